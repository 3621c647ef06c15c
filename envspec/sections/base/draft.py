"""A plan while the bound sections add their draws and their stages to it.

A section's `add_to_plan` usually takes three steps. It asks whether the plan `uses` a setting, so that one which is off
costs nothing. It adds the setting's columns with `draw_setting`. And it puts a stage into `stages`, which finds those
columns under the same address while episodes run.

Ask `uses`, and not whether the variant has the setting on. In evaluation a whole family of variants shares one
compilation, so each of their plans needs the stages of all, and a setting that is off draws its neutral value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from envspec.episodes.samplers import NO_ROOM, DrawEntry, SamplerRoom
from envspec.plan.edits import Edit
from envspec.spec.distributions import Distribution
from envspec.spec.families import Uniform
from envspec.spec.nodes import Address
from envspec.spec.settings import SettingType
from envspec.spec.variants import Variant
from envspec.stages.curriculum import Curriculum
from envspec.stages.observer import Observer
from envspec.stages.reward_shaping import RewardShaping
from envspec.stages.stage import Stage


class UsedSettings(NamedTuple):
    """The settings that a plan must have code for. Plans that agree in this differ only in their `values`.

    Attributes:
        largest: For each setting that is on in any of the variants, the largest value that it can draw. A delay's
            queue must be that long.
        is_shared: Whether the plan stands for a whole family of variants, as in evaluation and in the checks.
    """

    largest: dict[Address, float]
    room: SamplerRoom
    is_shared: bool

    @classmethod
    def of(cls, variants: Sequence[Variant], is_shared: bool) -> "UsedSettings":
        """Find the settings that are on in any of some variants."""
        largest: dict[Address, float] = {}
        by_variant = []
        for variant in variants:
            drawn = {address: setting.distribution for address, setting in variant.settings.items() if setting.on}
            by_variant.append(drawn.values())
            for address, distribution in drawn.items():
                largest[address] = max(largest.get(address, -np.inf), distribution.range[1])
        room = SamplerRoom.for_any_of(by_variant) if is_shared else NO_ROOM
        return cls(largest, room, is_shared)


@dataclass
class PlanDraft:
    """A plan while the sections are adding to it. The attributes without a description are those of `Plan`.

    Attributes:
        entries: What is drawn for each episode, and what at each step.
        lasting: The addresses that are drawn only once for each lane.
        params: The addresses of each randomize term's draws: one, or one for each of its parts.
        param_orders: For a term with several, what puts their columns into the order of its elements.
    """

    used: UsedSettings
    entries: dict[str, list[DrawEntry]] = field(default_factory=lambda: {"episode": [], "step": []})
    lasting: set[Address] = field(default_factory=set)
    params: dict[str, list[Address]] = field(default_factory=dict)
    param_orders: dict[str, np.ndarray] = field(default_factory=dict)
    param_labels: dict[str, list[str]] = field(default_factory=dict)
    edits: tuple[Edit, ...] = ()
    nominal: dict[str, np.ndarray] = field(default_factory=dict)
    pushed_bodies: dict[str, list[int]] = field(default_factory=dict)
    stages: dict[str, Stage[Any]] = field(default_factory=dict)
    observer: Observer | None = None
    rewards: RewardShaping = field(default_factory=RewardShaping)
    curriculum: Curriculum | None = None
    curriculum_paths: tuple[str, ...] = ()

    def uses(self, address: Address) -> bool:
        """Whether a setting is on in the variant or, if the plan is shared, in any variant of its family."""
        return address in self.used.largest

    def draw(
        self, address: Address, width: int, distribution: Distribution | np.ndarray, per: Literal["episode", "step"]
    ) -> None:
        """Add `width` columns to the draws, seeded by their address. An array gives each column a constant."""
        self.entries[per].append(DrawEntry(address, width, distribution))

    def draw_setting(self, variant: Variant, address: Address, setting_type: SettingType, width: int = 1) -> None:
        """Add the draws of one of a variant's settings. Where it is off, they have its neutral value."""
        distribution = variant.distribution(address) or Distribution.constant(setting_type.neutral or 0.0)
        if setting_type.is_chance:
            # The stage gets the chance plus a uniform number, and the event happens where that reaches one.
            chance = distribution.range[0]
            distribution = Distribution.of(Uniform, (chance, chance + 1))
        self.draw(address, width, distribution, setting_type.per)

"""A plan while the bound sections add their draws and their stages to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from envspec.episodes.samplers import NO_ROOM, DrawEntry, SamplerRoom
from envspec.plan.edits import Edit
from envspec.spec.distributions import Distribution, Uniform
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
        room: What the samplers must have room for.
        is_shared: Whether the plan stands for a whole family of variants, as in evaluation and in the checks.
    """

    largest: dict[Address, float]
    room: SamplerRoom
    is_shared: bool

    @classmethod
    def of(cls, variants: Sequence[Variant], is_shared: bool) -> "UsedSettings":
        """Find what some variants use between them.

        Args:
            variants: The variants.
            is_shared: Whether they are to share one compiled plan.

        Returns:
            The settings that are on in any of them.
        """
        tables = [{a: s.distribution for a, s in variant.settings.items() if s.on} for variant in variants]
        largest: dict[Address, float] = {}
        for table in tables:
            for address, distribution in table.items():
                largest[address] = max(largest.get(address, -np.inf), distribution.range[1])
        room = SamplerRoom.for_any_of(table.values() for table in tables) if is_shared else NO_ROOM
        return cls(largest, room, is_shared)


@dataclass
class PlanDraft:
    """A plan while the sections are adding to it. The attributes without a description are those of `Plan`.

    Attributes:
        used: The settings that the plan must have code for. A section leaves all others out, so they cost nothing.
        entries: What is drawn for each episode, and what at each step.
        lasting: The addresses that are drawn only once for each lane.
        params: The addresses of each randomize term's draws: one, or one for each axis.
    """

    used: UsedSettings
    entries: dict[str, list[DrawEntry]] = field(default_factory=lambda: {"episode": [], "step": []})
    lasting: set[Address] = field(default_factory=set)
    params: dict[str, list[Address]] = field(default_factory=dict)
    edits: tuple[Edit, ...] = ()
    nominal: dict[str, np.ndarray] = field(default_factory=dict)
    pushed_bodies: dict[str, list[int]] = field(default_factory=dict)
    stages: dict[str, Stage[Any]] = field(default_factory=dict)
    observer: Observer | None = None
    rewards: RewardShaping = field(default_factory=RewardShaping)
    curriculum: Curriculum | None = None
    curriculum_paths: tuple[str, ...] = ()

    def uses(self, address: Address) -> bool:
        """Find out whether the plan needs code for a setting.

        Args:
            address: The setting.

        Returns:
            Whether it is on in the variant or, if the plan is shared, in any variant of the family.
        """
        return address in self.used.largest

    def draw(
        self, address: Address, width: int, distribution: Distribution | np.ndarray, per: Literal["episode", "step"]
    ) -> None:
        """Add some columns to the draws. A stage finds them under the same address.

        Args:
            address: Seeds the draws.
            width: The number of columns.
            distribution: What each is drawn from; or an array with a constant for each.
            per: How often they are drawn.
        """
        self.entries[per].append(DrawEntry(address, width, distribution))

    def draw_setting(self, variant: Variant, address: Address, setting_type: SettingType, width: int = 1) -> None:
        """Add the draws of one of a variant's settings. Where it is off, they have its neutral value.

        Args:
            variant: The variant that the plan is for.
            address: The setting.
            setting_type: What the section declares of it.
            width: The number of columns.
        """
        distribution = variant.distribution(address) or Distribution.constant(setting_type.neutral or 0.0)
        if setting_type.is_chance:
            chance = distribution.range[0]
            distribution = Distribution.of(Uniform, (chance, chance + 1))
        self.draw(address, width, distribution, setting_type.per)

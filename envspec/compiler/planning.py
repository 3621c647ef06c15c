"""Makes the plan of one variant. Each bound section adds its own draws and its own stage to a draft."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from envspec.compiler.binding import Binding
from envspec.compiler.samplers import NO_ROOM, DrawEntry, SamplerRoom, make_draw_table, make_sampler
from envspec.physics.body_frames import BodyFramesStage
from envspec.plan.plan import EVAL, NO_LIMIT, TRAIN, BoundTasks, DrawTable, Edit, Plan
from envspec.plan.values import DrawParameters
from envspec.sections.curriculum.stage import Curriculum
from envspec.sections.interface import SettingType, Stage
from envspec.sections.observations.stage import Observer
from envspec.sections.rewards.stage import RewardShaping
from envspec.spec.distributions import Distribution, Uniform
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant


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


def make_plan(binding: Binding, variant: Variant, used: UsedSettings) -> Plan:
    """Make a variant's plan.

    Args:
        binding: The spec, bound to the variant's env.
        variant: The variant, or training.
        used: The settings that the plan must have code for.

    Returns:
        The plan.
    """
    draft, episode = PlanDraft(used), binding.spec.episode
    if binding.reader.body_frames:
        draft.stages["sources"] = BodyFramesStage(binding.reader.body_frames)
    for section in binding.sections.values():
        section.add_to_plan(draft, variant)
    assert draft.observer
    once, each_step = draft.entries["episode"], draft.entries["step"]
    episode_draws = make_draw_table(once)
    tasks = _plan_tasks(binding, episode_draws)
    split = tasks.split(variant.split) if tasks else range(0)
    is_lasting = np.array([entry.address in draft.lasting for entry in once for _ in range(entry.width)], bool)
    return Plan(
        name=variant.name,
        stream=TRAIN if variant.training else EVAL,
        updates_stats=variant.training,
        wiring=binding.wiring,
        values=DrawParameters(
            episode=make_sampler(once, used.room) if once else None,
            step=make_sampler(each_step, used.room) if each_step else None,
            time_limit=binding.episode_length(variant) or NO_LIMIT,
            first_task=split.start,
            task_count=len(split),
        ),
        episode_draws=episode_draws,
        step_draws=make_draw_table(each_step),
        per_lane=is_lasting if draft.lasting else None,
        params={name: _columns_of(episode_draws, addresses) for name, addresses in draft.params.items()},
        edits=draft.edits,
        nominal=draft.nominal,
        pushed_bodies=draft.pushed_bodies,
        stages=draft.stages,
        observer=draft.observer,
        tasks=tasks,
        rewards=draft.rewards,
        action_repeat=episode.action_repeat,
        on_nan=episode.on_nan,
        curriculum=draft.curriculum,
        curriculum_paths=draft.curriculum_paths,
        can_overflow=binding.opened_env.can_overflow,
    )


def _columns_of(table: DrawTable, addresses: list[Address]) -> slice | np.ndarray:
    """A term's draws come element after element, also if each axis is drawn from a distribution of its own."""
    if len(addresses) == 1:
        return table.columns[addresses[0]]
    return np.stack([np.arange(table.width)[table.columns[address]] for address in addresses], axis=1).ravel()


def _plan_tasks(binding: Binding, table: DrawTable) -> BoundTasks | None:
    if not (binding.spec.tasks and (found := binding.tasks)):
        return None
    quantiles = np.full((found.train + found.test, table.width), -1.0)
    for address, values in found.quantiles.items():
        quantiles[:, table.columns[address]] = values
    return BoundTasks(found.train, found.test, binding.spec.tasks.episodes, quantiles, found.objects)

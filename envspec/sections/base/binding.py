"""The base of a section whose names have been resolved against an env, and the binding that holds them all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

import numpy as np

from envspec.kinds.base import OpenedEnv
from envspec.layout.robot import Robot
from envspec.plan.plan import Wiring
from envspec.resolving.reader import Reader
from envspec.sections.table import Spec

if TYPE_CHECKING:
    from envspec.sections.base.draft import PlanDraft
    from envspec.spec.diagnostics import Findings, Mistake
    from envspec.spec.nodes import Address
    from envspec.spec.variants import Variant
    from envspec.types import Array


class TaskSet(NamedTuple):
    """The tasks of both splits.

    Attributes:
        train: The number of training tasks, which come first.
        test: The number of test tasks.
        quantiles: For each setting that is drawn per task, its uniform numbers, with a row for each task.
        objects: With `tasks.from`, what the env's `set_task` gets for each task.
    """

    train: int
    test: int
    quantiles: dict[Address, np.ndarray]
    objects: list[object] | None = None


class Cause(NamedTuple):
    """Why a setting has no effect, for a verdict of `envspec check`.

    Attributes:
        message: What is known.
        hint: What the user can do about it.
    """

    message: str
    hint: str


class Experiment(NamedTuple):
    """How `envspec check` looks for one setting's effect: it compares rollouts in which some draws are held still.

    In `baseline` and `trials`, a number holds the draws of an address at that value, and None turns them off.

    Attributes:
        baseline: What is held in the rollout that the others are compared with.
        trials: What is held in each of the other rollouts. One of them must differ from the baseline.
        group: The observation group that must differ, or None for the env's own outputs.
        beyond_rounding: Whether a difference counts only if it is more than the rounding of float32.
        only_field: If given, a first try leaves out the randomize terms on all other fields, which saves time.
        anywhere: Whether a difference in any observation or metric counts too.
    """

    baseline: dict[Address, float | None]
    trials: list[dict[Address, float | None]]
    group: str | None = None
    beyond_rounding: bool = False
    only_field: str | None = None
    anywhere: bool = False


class BoundSection:
    """A section whose names have been resolved against one env. There is one for each env that a spec makes.

    Attributes:
        binding: The spec with its env, and the sections that were bound before this one.
    """

    def __init__(self, binding: Binding, findings: Findings) -> None:
        """Resolve the section's names, for training and for each variant that uses this env.

        Args:
            binding: The spec with its env.
            findings: Collects the mistakes.
        """
        self.binding = binding

    def review(self, findings: Findings) -> None:
        """Warn of what shows only once every section is bound, and `binding.wiring` is there.

        Args:
            findings: Collects the warnings.
        """

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        """Add the section's draws and its stage to the plan of one variant.

        Args:
            draft: The plan so far, which this writes to.
            variant: The variant, or training.
        """

    def compare_with_training(self, trained: Self, variant: Variant) -> list[Mistake]:
        """Find why a variant would not play what it says, which shows only when it is set beside training.

        Args:
            trained: The same section, bound to training's env.
            variant: A variant that uses this section's env.

        Returns:
            The mistakes. Loading warns of them, and the variant cannot be played.
        """
        return []

    def why_not_held_out(self, trained: Self, variant: Variant, addresses: list[Address]) -> str | None:
        """Finish the proof of a variant's `held_out` claim, now that the env is known.

        Args:
            trained: The same section, bound to training's env.
            variant: The variant that makes the claim.
            addresses: The section's settings for which `Section.may_be_held_out` holds.

        Returns:
            None if the section proves the claim. Otherwise the reason, which is empty if there is nothing to explain.
        """
        return None if addresses else ""

    def draws_when_off(self, variant: Variant, address: Address) -> dict[Address, float]:
        """Say how to turn a setting off in a plan that is already compiled.

        Args:
            variant: The variant that has the setting.
            address: The setting.

        Returns:
            The values at which to hold some draws.
        """
        return {address: variant.settings[address].type.neutral or 0.0}

    def neutral_draw(self, variant: Variant, address: Address) -> Array | float:
        """Find the draw that changes least. A curriculum starts at the point of the range that is nearest to it.

        Args:
            variant: The variant that has the setting.
            address: The setting.

        Returns:
            One number, or one for each of the setting's columns. For the wait between two pushes, it is infinite.
        """
        neutral = variant.settings[address].type.neutral
        return float("inf") if neutral is None else neutral

    def is_possible(self, variant: Variant, address: Address, value: float) -> bool:
        """Say whether a real system could have a setting at some value. The search for margins stays within those.

        Args:
            variant: The variant that has the setting.
            address: The setting.
            value: A constant for it.

        Returns:
            True if so.
        """
        setting_type = variant.settings[address].type
        return setting_type.least <= value <= setting_type.most

    def takes_whole_numbers(self, variant: Variant, address: Address) -> bool:
        """Say whether a setting counts something, as a delay does.

        Args:
            variant: The variant that has the setting.
            address: The setting.

        Returns:
            True if so.
        """
        return variant.settings[address].type.counts_steps

    def is_neutral(self, variant: Variant, address: Address) -> bool:
        """Say whether a setting can only draw the value that changes nothing.

        Args:
            variant: The variant that has the setting.
            address: The setting.

        Returns:
            True if so.
        """
        setting = variant.settings[address]
        low, high = setting.distribution.range
        return low == high == setting.type.neutral

    def experiment(self, variant: Variant, address: Address, is_first: bool) -> Experiment:
        """Say how `envspec check` is to look for a setting's effect.

        Args:
            variant: The variant in which the setting is judged.
            address: The setting.
            is_first: False if it has been judged already, in training or in another variant.

        Returns:
            By default, the setting at the larger end of its range against the setting turned off.
        """
        setting = variant.settings[address]
        strongest = 1.0 if setting.type.is_chance else max(setting.distribution.typical_range, key=abs)
        return Experiment({address: None}, [{address: strongest}])

    def why_dead(self, variant: Variant, address: Address) -> Cause | None:
        """Explain why a setting can have no effect, where that is known without a rollout.

        Args:
            variant: The variant in which the setting is judged.
            address: The setting.

        Returns:
            The cause, or None if it may have an effect.
        """
        return None

    def why_no_effect(self, variant: Variant, address: Address) -> Cause:
        """Guess why no rollout has shown a setting's effect.

        Args:
            variant: The variant in which the setting was judged.
            address: The setting.

        Returns:
            The likely cause, whose message may be empty.
        """
        return Cause("", "does a clip, or a dropout of 1, hide it, or is the value that it delays constant?")


Bound = TypeVar("Bound", bound=BoundSection)


class Binding:
    """A spec whose names have been resolved against one env.

    Attributes:
        spec: The validated spec.
        opened_env: The env.
        training: The settings of training, whose terms are bound to every env, as they fix the layout.
        variants: The variants that use this env. Training may be one of them.
        reader: Resolves each `from`, and remembers what the simulation must read for them.
        sections: The bound sections by their keys.
        tasks: The fixed tasks, if the spec has any.
        wiring: How the env's values reach the layout.
        robot: What the slots mean in this env's own model.
    """

    # The compiler sets these three once every section is bound.
    tasks: TaskSet | None
    wiring: Wiring
    robot: Robot | None

    def __init__(self, spec: Spec, opened: OpenedEnv, training: Variant, variants: Sequence[Variant]) -> None:
        self.spec = spec
        self.opened_env = opened
        self.training = training
        self.variants = variants
        self.reader = Reader(opened)
        self.sections: dict[str, BoundSection] = {}

    def section(self, bound_type: type[Bound]) -> Bound:
        """Find one of the bound sections.

        Args:
            bound_type: Its class. While the spec is being bound, only the earlier sections are there.

        Returns:
            The section.
        """
        return next(section for section in self.sections.values() if isinstance(section, bound_type))

    def episode_length(self, variant: Variant) -> int | None:
        """Find a variant's time limit.

        Args:
            variant: The variant, or training.

        Returns:
            The limit in policy steps: the spec's, or else the env's own. None if neither has one.
        """
        if variant.length:
            return variant.length
        limit = self.opened_env.limit
        return max(1, limit // self.spec.episode.action_repeat) if limit else self.opened_env.default_length

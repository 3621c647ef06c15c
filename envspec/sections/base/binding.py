"""The base of a section whose names have been resolved against an env, and the `Binding` that holds them all.

A spec speaks of "the joint `knee`", and a stage needs an index. Binding is the step in between. The compiler opens
the env and makes one `BoundSection` for each section, in the order of the table, so each can ask the earlier ones. It
then has them add their draws and stages to a `PlanDraft`, once for training and once for each variant.

Two things are easy to miss. A section is bound once for each env, not for each variant, so it takes whatever differs
between variants from the `variant` argument. And `binding.wiring` does not exist until every section is bound.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

import numpy as np

from envspec.kinds.base import OpenedEnv
from envspec.layout.robot import Robot
from envspec.plan.plan import Wiring
from envspec.resolving.reader import Reader
from envspec.sections.base.draft import PlanDraft
from envspec.sections.table import Spec
from envspec.spec.diagnostics import Findings, Mistake
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant
from envspec.types import Array


class TaskSet(NamedTuple):
    """The tasks of both splits, with the training tasks first. `objects` are what `set_task` gets, with `tasks.from`.

    `quantiles` has the uniform numbers of each setting that is drawn per task, with a row for each task.
    """

    train: int
    test: int
    quantiles: dict[Address, np.ndarray]
    objects: list[object] | None = None


class Cause(NamedTuple):
    """Why a setting has no effect, and what the user can do about it, for a verdict of `envspec check`.

    If it `is_known`, the verdict guesses at no other.
    """

    message: str
    hint: str
    is_known: bool = False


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
        only_model: Whether the models that episodes start with are compared, in the place of rollouts.
        cause: The likely reason if no trial differs. Its message may be empty.
    """

    baseline: dict[Address, float | None]
    trials: list[dict[Address, float | None]]
    group: str | None = None
    beyond_rounding: bool = False
    only_field: str | None = None
    anywhere: bool = False
    only_model: bool = False
    cause: Cause = Cause("", "does a clip, or a dropout of 1, hide it, or is the value that it delays constant?")


class BoundSection:
    """A section whose names have been resolved against one env.

    Most sections need only `__init__` and `add_to_plan`. The defaults of the other methods follow from the
    `SettingType` of the setting at `address`, and are overridden where the env knows better.
    """

    # The compiler calls these, in this order.

    def __init__(self, binding: "Binding", findings: Findings) -> None:
        """Resolve the section's names, for training and for each of `binding.variants`. Mistakes go to `findings`."""
        self.binding = binding

    def review(self, findings: Findings) -> None:
        """Warn of what shows only once every section is bound, and `binding.wiring` is there."""

    def why_not_held_out(self, trained: Self, variant: Variant, addresses: list[Address]) -> str | None:
        """Finish the proof of a variant's `held_out` claim, now that the env is known.

        Args:
            trained: The same section, bound to training's env.
            addresses: The section's settings for which `Section.may_be_held_out` holds.

        Returns:
            None if the section proves the claim. Otherwise the reason, which is empty if there is nothing to explain.
        """
        return None if addresses else ""

    def compare_with_training(self, trained: Self, variant: Variant) -> list[Mistake]:
        """Find why a variant would not play what it says. Loading warns of each mistake, and playing is refused."""
        return []

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        """Add the section's draws and its stage to the plan of a variant, or of training."""

    # A curriculum and the search for margins move a setting away from its neutral draw.

    def neutral_draw(self, variant: Variant, address: Address) -> Array | float:
        """Find the draw that changes least: one number, or one for each column. For a wait, it is infinite."""
        neutral = variant.settings[address].type.neutral
        return float("inf") if neutral is None else neutral

    def is_possible(self, variant: Variant, address: Address, value: float) -> bool:
        """Say whether a real system could have the setting at this value. The search stays within those."""
        setting_type = variant.settings[address].type
        return setting_type.least <= value <= setting_type.most

    def as_played(self, address: Address, value: float) -> float:
        """Give the value that an episode has when a setting is held at this one, which its stage may round."""
        return value

    def takes_whole_numbers(self, variant: Variant, address: Address) -> bool:
        """Say whether the setting counts something, as a delay does."""
        return variant.settings[address].type.counts_steps

    # `envspec check` asks these, to see that a setting has an effect.

    def is_neutral(self, variant: Variant, address: Address) -> bool:
        """Say whether the setting can only draw the value that changes nothing. The search for margins asks too."""
        setting = variant.settings[address]
        low, high = setting.distribution.range
        return low == high == setting.type.neutral

    def why_dead(self, variant: Variant, address: Address) -> Cause | None:
        """Explain why the setting can have no effect, if that is known without a rollout."""
        return None

    def experiment(self, variant: Variant, address: Address, is_first: bool) -> Experiment:
        """Say how to look for the setting's effect. By default, its larger end is compared with it turned off.

        `is_first` is false if it has been judged already, in training or in another variant.
        """
        setting = variant.settings[address]
        strongest = max(setting.distribution.typical_range, key=abs)
        if setting.type.is_chance:
            strongest = 1.0
        return Experiment({address: None}, [{address: strongest}])

    def draws_when_off(self, variant: Variant, address: Address) -> dict[Address, float]:
        """Give the values at which to hold some draws, to turn the setting off in a plan that is already compiled."""
        return {address: variant.settings[address].type.neutral or 0.0}

    def changed_field(self, variant: Variant, address: Address) -> str | None:
        """Name the array that the setting changes before an episode starts, such as "geom_size" or "qpos", if any."""
        return None

    def is_rare(self, variant: Variant, address: Address) -> bool | None:
        """Say whether the spec marks the setting as `rare`. It is None where the spec has no such key."""
        term = variant.term_at(address)
        return term.rare if term else None


Bound = TypeVar("Bound", bound=BoundSection)


class Binding:
    """A spec whose names have been resolved against one env.

    Attributes:
        training: The settings of training, whose terms are bound to every env, as they fix the layout.
        variants: The variants that use this env. Training may be one of them.
        reader: Resolves each `from`, and remembers what the simulation must read for them.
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
        """Find a bound section by its class. While the spec is being bound, only the earlier ones are there."""
        return next(section for section in self.sections.values() if isinstance(section, bound_type))

    def episode_length(self, variant: Variant) -> int | None:
        """Find a variant's time limit in policy steps: the spec's, or else the env's own, if it has one."""
        if variant.length:
            return variant.length
        limit = self.opened_env.limit
        if not limit:
            return self.opened_env.default_length
        return max(1, limit // self.spec.episode.action_repeat)

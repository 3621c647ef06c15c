"""What the rest of envspec knows of a section: one small base class for each layer that a section takes part in.

Variants, sweeps, `show`, `diff` and `check` work on the settings that a `Section` declares, and need no code for any
one section. Every method has a default, so a section overrides only what it needs.

This module imports nothing at run time, so that `envspec validate` needs no NumPy and a robot needs no Pydantic.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

if TYPE_CHECKING:
    from envspec.compiler.binding import Binding
    from envspec.compiler.planning import PlanDraft
    from envspec.spec.diagnostics import Findings, Mistake
    from envspec.spec.models import Spec
    from envspec.spec.nodes import Address, KeyPath
    from envspec.spec.variants import Variant
    from envspec.stages.draws import Draws
    from envspec.stages.simulation import Control, InitialState, SimOutput, StepResult
    from envspec.types import Array, Namespace

Changes = TypeVar("Changes")
State = TypeVar("State")


@dataclass(frozen=True)
class SettingType:
    """One key of a section whose value is a distribution, such as a sensor's `noise`.

    Attributes:
        key: The key as a spec writes it.
        per: How often a new value is drawn.
        neutral: The value that changes nothing, which is drawn while the setting is off. It is None where that is the
            env's own value, which only the env can tell.
        is_timing: Whether it only says when or how something happens, as a push's `every` and a start's `rest` do.
            It then stays on when the thing itself is turned off.
        is_noise: Whether users mean it to vary, so that a plain number is probably a mistake.
        is_chance: Whether it is the probability of an event. Its stage then gets that probability plus a uniform
            number, and the event happens where the sum reaches one.
        each_slot: Whether each slot of an observation term or of the action has a draw of its own.
        least: The lowest value that it can have.
        most: The highest.
        counts_steps: Whether it is a whole number of steps.
    """

    key: str
    per: Literal["episode", "step"] = "episode"
    neutral: float | None = 0.0
    is_timing: bool = False
    is_noise: bool = False
    is_chance: bool = False
    each_slot: bool = False
    least: float = float("-inf")
    most: float = float("inf")
    counts_steps: bool = False

    def at(self, owner: Address) -> Address:
        """Make the address of one such setting.

        Args:
            owner: The address of a section, or of one of its terms.

        Returns:
            The setting's address.
        """
        return (*owner, self.key)


class Section(Generic[Changes]):
    """A section as the front end sees it, without the env. `Changes` is what a variant may write under its key.

    Attributes:
        key: The section's key in a spec.
        binding: The section's `BoundSection`, as "module:name". It is imported only when an env is bound.
        variant_type: The type of the section in a variant, or None if variants cannot change it.
        variant_description: What the schema and the manual say of the section in a variant.
        is_part_of_task: Whether its settings say what the task is, and do not disturb it. `nominal` then keeps them.
    """

    key: ClassVar[str]
    binding: ClassVar[str]
    variant_type: ClassVar[object] = None
    variant_description: ClassVar[str] = ""
    is_part_of_task: ClassVar[bool] = False

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        """Check the rules that join the section's keys, and add its distributions to training's settings.

        Args:
            spec: The validated spec.
            training: The settings of training, which this writes to.
            findings: Collects the mistakes.
        """

    def amend(self, spec: Spec, variant: Variant, changes: Changes, origin: KeyPath, findings: Findings) -> None:
        """Lay a variant's changes to this section over the settings that it inherits.

        Args:
            spec: The validated spec.
            variant: The new variant, which this writes to.
            changes: What the variant gives under the section's key.
            origin: The place of `changes` in the spec.
            findings: Collects the mistakes.
        """

    def named_parts(self, spec: Spec, variant: Variant) -> Iterable[Address]:
        """List the section's groups and terms. Their names may hold dots, at which a path must not be split.

        Args:
            spec: The validated spec.
            variant: The variant whose terms count.

        Returns:
            The address of each.
        """
        return ()

    def full_path(self, path: Address, variant: Variant) -> Address:
        """Complete a path that stops at a term, as a sweep's may, with the key of the term's distribution.

        Args:
            path: Keys within a variant, starting with the section's.
            variant: The variant whose terms count.

        Returns:
            The keys that lead to one value.

        Raises:
            Mistake: If the path names a term that does not exist.
        """
        return path

    def address_of(self, path: Address) -> Address:
        """Find a setting from the place where a variant writes it.

        Args:
            path: Keys within a variant that lead to a distribution.

        Returns:
            The setting's address. Its text seeds the draws, so it must never change once it is released.
        """
        return path

    def may_be_held_out(self, training: Variant, variant: Variant, address: Address) -> bool:
        """Judge, without the env, whether a setting can prove a variant's `held_out` claim.

        Args:
            training: The settings of training.
            variant: The variant that makes the claim.
            address: One of this section's settings that the variant changes.

        Returns:
            Whether the setting is on, and has no value in common with training's.
        """
        distribution, trained = variant.distribution(address), training.range(address) or (0, 0)
        return distribution is not None and not distribution.overlaps(trained)

    def foresee(self, training: Variant, variants: list[Variant], findings: Findings) -> None:
        """Report what is bound to fail on any env. Only `validate` calls this: binding says it with the real names.

        Args:
            training: The settings of training.
            variants: Every eval variant.
            findings: Collects the mistakes.
        """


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


class Stage(Generic[State]):
    """What a section does while episodes run. Its methods are pure functions on a batch of lanes.

    `State` is what the stage keeps through an episode: arrays with the lanes first, in tuples and dicts, or None. The
    engines store it, and replace it in the lanes that start again. The stages run in the order of the sections.

    Attributes:
        acts_only_before: Whether the stage does nothing in `after_reset` and `after_step` unless it keeps a state. The
            host engine may then skip those calls, to start episodes faster.
    """

    acts_only_before: ClassVar[bool] = False

    def before_reset(self, xp: Namespace, initial: InitialState, draws: Draws) -> InitialState:
        """Shape the start of some episodes. The engines call this ahead of time, and may never use the result.

        Args:
            xp: The array library.
            initial: What the simulation is to start from so far.
            draws: The episodes' draws.

        Returns:
            What the simulation is to start from.
        """
        return initial

    def after_reset(
        self, xp: Namespace, output: SimOutput, number: Array, draws: Draws
    ) -> tuple[State | None, SimOutput]:
        """Begin some episodes, before their first observation is made.

        Args:
            xp: The array library.
            output: What the simulation shows at the start.
            number: The number of each episode within its lane.
            draws: The episodes' draws, and those of their first observation.

        Returns:
            The stage's state, and the output, to which the stage may add channels for later stages to read.
        """
        return None, output

    def first_draws(self, state: State) -> dict[str, Array]:
        """Say what an episode began with, of the things that are drawn again while it runs. Reports show these.

        Args:
            state: The stage's state after the reset.

        Returns:
            A number for each lane, by the path of the draw.
        """
        return {}

    def before_step(
        self, xp: Namespace, state: State, control: Control, step_count: Array, draws: Draws
    ) -> tuple[State, Control]:
        """Shape what the simulation is to do in one step.

        Args:
            xp: The array library.
            state: The stage's state.
            control: What the simulation is to do so far.
            step_count: The steps that each episode has taken before this one.
            draws: The episodes' draws, and this step's.

        Returns:
            The new state, and what the simulation is to do.
        """
        return state, control

    def after_step(
        self, xp: Namespace, state: State, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[State, StepResult]:
        """Take in the result of one step, before the observation is made.

        Args:
            xp: The array library.
            state: The stage's state.
            result: What the step has given so far.
            step_count: The steps that each episode has taken, with this one.
            draws: The episodes' draws, and this step's.

        Returns:
            The new state and the result, to which the stage may add channels, rewards or endings.
        """
        return state, result

"""The interface of what a section does while episodes run."""

from typing import ClassVar, Generic, TypeVar

from envspec.spec.nodes import Address
from envspec.stages.channels import Channels
from envspec.stages.draws import Draws
from envspec.stages.simulation import Control, InitialState, SimOutput, StepResult
from envspec.types import Array, Namespace

State = TypeVar("State")


class Stage(Generic[State]):
    """What a section does while episodes run. Its methods are pure functions on a batch of lanes.

    `State` is what the stage keeps through an episode: arrays with the lanes first, in tuples and dicts, or None. The
    engines store it, and replace it in the lanes that start again. The stages run in the order of the sections.

    Both engines trace them. What looks at values or has an effect goes into a function that is `tracing`'s `untraced`.

    Attributes:
        acts_only_before: Whether the stage does nothing in `after_reset` and `after_step` unless it keeps a state. The
            host engine may then skip those calls, to start episodes faster.
    """

    acts_only_before: ClassVar[bool] = False

    def settle(self, xp: Namespace, draws: Draws) -> dict[Address, Array]:
        """Give the values that will really be used in the place of some of an episode's draws, as by rounding."""
        return {}

    def before_reset(self, xp: Namespace, initial: InitialState, draws: Draws) -> InitialState:
        """Shape what some episodes start from. The engines call this ahead of time, and may never use the result."""
        return initial

    def rejections(self, xp: Namespace, initial: InitialState, draws: Draws) -> dict[Address, Array]:
        """Flag the draws that have led to a start which will not do, so that they are drawn again."""
        return {}

    def after_reset(
        self, xp: Namespace, output: SimOutput, number: Array, draws: Draws
    ) -> tuple[State | None, SimOutput]:
        """Begin some episodes, before their first observation is made.

        Args:
            output: What the simulation shows at the start.
            number: The number of each episode within its lane.
            draws: The episodes' draws, and those of their first observation.

        Returns:
            The stage's state, and the output, to which the stage may add channels for later stages to read.
        """
        return None, output

    def first_draws(self, state: State) -> dict[str, Array]:
        """Give for reports, by path, what each lane's episode began with of the things that are drawn again in it."""
        return {}

    def before_step(
        self, xp: Namespace, state: State, control: Control, step_count: Array, draws: Draws
    ) -> tuple[State, Control]:
        """Shape what the simulation is to do in one step.

        Args:
            control: What the earlier stages have made of the policy's action.
            step_count: The steps that each episode has taken before this one.
            draws: The episodes' draws, and this step's.
        """
        return state, control

    def after_step(
        self, xp: Namespace, state: State, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[State, StepResult]:
        """Take in the result of one step, before the observation is made.

        Args:
            result: What the simulation and the earlier stages have given.
            step_count: The steps that each episode has taken, with this one.
            draws: The episodes' draws, and this step's.

        Returns:
            The new state and the result, to which the stage may add channels, rewards or endings.
        """
        return state, result

    def before_observation(
        self, xp: Namespace, state: State, channels: Channels, draws: Draws
    ) -> tuple[State, Channels]:
        """Add the channels that only the observation reads. This runs last, and `channels` has the next command."""
        return state, channels

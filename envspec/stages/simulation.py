"""The interface of a batch of simulations, and the data that passes through it.

A `Simulation` is the only part of envspec that touches the user's env while episodes run. It applies the drawn fields,
resets some lanes, steps all of them with their pushes, and reads the sources. Each kind of env names its own in the
table of kinds. Everything else, from draws to observations, is the same for all kinds.
"""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np

from envspec.errors import EnvspecError
from envspec.types import Array, ArrayTree, Namespace

Start = TypeVar("Start")
State = TypeVar("State")

Fields = dict[str, Array]
"""Drawn values by the name of their field, such as "body_mass" or "attr.length", with the lanes first."""


class JointChanges(NamedTuple):
    """What the `start` terms make of the pose and the velocity that a reset gives: each becomes value * factor + shift.

    Every array has a column for each degree of freedom. A joint's turning is given as roll, pitch and yaw.
    `physics.starts` applies them.

    Attributes:
        position_factor: Multiplies the pose. It is 0 where a term sets it.
        turn: The roll, pitch and yaw by which a free or a ball joint is turned after the shift.
        low: The lowest position that the joint's limits allow.
        high: The highest; for a ball joint, its largest angle.
    """

    position_factor: Array
    position_shift: Array
    turn: Array
    low: Array
    high: Array
    velocity_factor: Array
    velocity_shift: Array


class GivenState(NamedTuple):
    """The positions, the velocities and the activations that some lanes are to have, as in MuJoCo's data.

    Without `act`, the servos hold the given pose, as they do at an episode's start.
    """

    qpos: Array
    qvel: Array
    act: Array | None = None


class InitialState(NamedTuple):
    """What some episodes are to start from.

    Attributes:
        key: For each episode, the random key for the env's own reset.
        task: For each, the id of its task, or None if the spec has no tasks.
        time_limit: The limit in policy steps, or `NO_LIMIT`. It is one number for all of them, or one for each.
        fields: The whole of each field that a randomize term changes.
        set_cells: For the fields that have a `set`, which of their flattened cells it has written. Such a cell counts
            as drawn even if it has its nominal value.
        joints: How the start state is changed, or None if the plan has no `start` terms.
    """

    key: Array
    task: Array | None
    time_limit: int
    fields: Fields
    set_cells: Fields
    joints: JointChanges | None = None


class LateAction(NamedTuple):
    """With `actions.latency`: the action that is still in force, and for how many physics steps in each lane."""

    action: Array
    substeps: Array


class Control(NamedTuple):
    """What the simulation is to do in one policy step.

    Attributes:
        action: The env's action, which is repeated `action_repeat` times.
        pushes: For "force" and for "velocity", six numbers for each of the plan's pushed bodies.
        skipped: The lanes that take no step, or None if all do. Their results are never used, so a simulation that
            cannot leave lanes out may step them all the same.
        late: What comes before `action`, or None if the plan has no latency.
    """

    action: ArrayTree
    pushes: dict[str, Array]
    skipped: Array | None
    late: LateAction | None = None

    def for_each_substep(self, xp: Namespace, substeps: int) -> Array:
        """Spell out a bare model's controls in a policy step, as an array of (lanes, substeps, controls)."""
        action = cast(Array, self.action)[:, None]
        if not self.late:
            return xp.repeat(action, substeps, axis=1)
        if xp is np:  # which copies whole rows five times as fast as it chooses value by value
            lanes = len(action)
            rows = np.arange(lanes) + lanes * (np.arange(substeps)[:, None] < self.late.substeps)
            return np.concatenate([action[:, 0], self.late.action], dtype=float).take(rows.T, axis=0)
        is_early = xp.arange(substeps)[:, None] < self.late.substeps[:, None, None]
        return xp.where(is_early, self.late.action[:, None], action)


class SimOutput(NamedTuple):
    """The arrays of `Wiring.channels` after a reset or a step, and whether each lane's physics is sound.

    Those of MuJoCo's data and model hold only until the simulation's next call. What sources and feeds take is a copy.
    """

    channels: dict[str, Array]
    is_finite: Array

    def with_channels(self, added: dict[str, Array]) -> "SimOutput":
        """Return a copy that has more channels."""
        return SimOutput(self.channels | added, self.is_finite)


class Samples(NamedTuple):
    """One channel after each env step of a policy step, as (lanes, repeats, size), with zeros where there is none.

    `is_given` has a flag for each lane and repeat. It is false after an ending, and while an info lacks the key.
    """

    values: Array
    is_given: Array


class StepResult(NamedTuple):
    """What one policy step of the simulation has given.

    Attributes:
        reward: The env's reward, summed over the repeats.
        terminated: Whether the env itself has ended the episode, and `truncated` whether it has cut it short.
        samples: Those of each of `Wiring.sampled_channels`.
        env_metrics: The metrics that a JAX env keeps in its own state, summed over the repeats.
        trace: What `Simulation.trace` needs of this step, if anything.
        next_channels: The channels in which the observation differs from what the stages see, as it shows the next
            command. Only stages give any.
        objective_terms: If the spec has an objective, the value of each reward term and of each termination.
        overflow: On Warp, the lanes in which contacts or constraints may have been dropped for lack of room.
        physics_steps: Each of `Wiring.recorded_channels` after each physics step, as (lanes, physics steps, ...).
    """

    output: SimOutput
    reward: Array
    terminated: Array
    truncated: Array
    samples: dict[str, Samples]
    env_metrics: dict[str, Array]
    trace: Array | None = None
    next_channels: dict[str, Array] | None = None
    objective_terms: dict[str, Array] | None = None
    overflow: Array | None = None
    physics_steps: dict[str, Array] | None = None

    def with_channels(self, added: dict[str, Array]) -> "StepResult":
        """Return a copy whose output has more channels."""
        return self._replace(output=self.output.with_channels(added))


class Simulation(ABC, Generic[Start, State]):
    """A batch of lanes, each with a simulation of its own.

    `Start` is what is prepared for episodes ahead of time, and `State` is what a step needs of the one before. Both are
    trees of arrays with the lanes first. A simulation that keeps its state in itself, as a pool of Gymnasium envs does,
    has None for its `State`.
    """

    @abstractmethod
    def prepare(self, initial: InitialState) -> Start:
        """Do the part of a reset that changes no lane. The engines call this for many episodes at once, ahead of time.

        The result is what `reset` needs, with a row for each episode.
        """

    @abstractmethod
    def reset(self, state: State | None, lanes: Array | None, start: Start) -> tuple[State, SimOutput]:
        """Start new episodes in some lanes, and leave the others as they are.

        Args:
            state: The state of all the lanes. It may be None if they all start.
            lanes: The lanes that start, in the form that `arrays.replace_lanes` takes; or None for all.
            start: Rows of what `prepare` gave, to go with `lanes`.

        Returns:
            The state of all the lanes, and what the new episodes show, with a row for each row of `start`.
        """

    @abstractmethod
    def step(self, state: State, control: Control) -> tuple[State, StepResult]:
        """Take one policy step, and return the new state and the result, for all the lanes."""

    def set_state(self, state: State, lanes: Array | None, given: GivenState) -> tuple[State, SimOutput]:
        """Put some lanes into a state. They keep their drawn models, and all else is as after a reset.

        Args:
            state: The state of all the lanes, which must have been reset before.
            lanes: The lanes, in the form that `arrays.replace_lanes` takes; or None for all.
            given: Rows to go with `lanes`.

        Returns:
            The state of all the lanes, and what those lanes show, with a row for each row of `given`.
        """
        raise EnvspecError("only the kind mujoco can be given a state, as an env's code keeps a state of its own")

    @abstractmethod
    def trace(self, result: StepResult) -> Array:
        """Collect what the env itself gave in the last step, before any stage, for `envspec check` to compare.

        Returns:
            A flat row for each lane, with the env's own observation, its positions and velocities, and the channels.
        """

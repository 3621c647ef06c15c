"""The interface of a batch of simulations, and the data that passes through it.

A `Simulation` is the only part of envspec that touches the user's env while episodes run. It applies the drawn fields,
resets some lanes, steps all of them with their pushes, and reads the sources. Each kind of env names its own in the
table of kinds. Everything else, from draws to observations, is the same for all kinds.
"""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

from envspec.types import Array, ArrayTree

Start = TypeVar("Start")
State = TypeVar("State")

Fields = dict[str, Array]
"""Drawn values by the name of their field, such as "body_mass" or "attr.length", with the lanes first."""


class InitialState(NamedTuple):
    """What some episodes are to start from.

    Attributes:
        key: For each episode, the random key for the env's own reset.
        task: For each, the id of its task, or None if the spec has no tasks.
        time_limit: The limit in policy steps, or `NO_LIMIT`. It is one number for all of them.
        fields: The whole of each field that a randomize term changes.
        set_cells: For the fields that have a `set`, which of their flattened cells it has written. Such a cell counts
            as drawn even if it has its nominal value.
    """

    key: Array
    task: Array | None
    time_limit: int
    fields: Fields
    set_cells: Fields


class Control(NamedTuple):
    """What the simulation is to do in one policy step.

    Attributes:
        action: The env's action, which is repeated `action_repeat` times.
        pushes: For "force" and for "velocity", six numbers for each of the plan's pushed bodies.
        skipped: The lanes that take no step, or None if all do. Their results are never used, so a simulation that
            cannot leave lanes out may step them all the same.
    """

    action: ArrayTree
    pushes: dict[str, Array]
    skipped: Array | None


class SimOutput(NamedTuple):
    """What the simulation shows after a reset or a step.

    Attributes:
        channels: The arrays that the spec reads from the env, by the names in `Wiring.channels`.
        is_finite: For each lane, whether its physics is sound: no NaN or infinity in its positions and velocities.
    """

    channels: dict[str, Array]
    is_finite: Array


class StepResult(NamedTuple):
    """What one policy step of the simulation has given.

    Attributes:
        output: What it shows now.
        reward: The env's reward, summed over the repeats.
        terminated: Whether the env has ended the episode.
        truncated: Whether the env has cut it short.
        metric_samples: For each of the spec's metrics, a column for each repeat. NaN marks one that gave no sample.
        env_metrics: The metrics that a JAX env keeps in its own state, summed over the repeats.
        trace: What `Simulation.trace` needs of this step, if anything.
    """

    output: SimOutput
    reward: Array
    terminated: Array
    truncated: Array
    metric_samples: dict[str, Array]
    env_metrics: dict[str, Array]
    trace: Array | None = None


class Simulation(ABC, Generic[Start, State]):
    """A batch of lanes, each with a simulation of its own.

    `Start` is what is prepared for episodes ahead of time, and `State` is what a step needs of the one before. Both are
    trees of arrays with the lanes first. A simulation that keeps its state in itself, as a pool of Gymnasium envs does,
    has None for its `State`.
    """

    @abstractmethod
    def prepare(self, initial: InitialState) -> Start:
        """Do the part of a reset that changes no lane. The engines call this for many episodes at once, ahead of time.

        Args:
            initial: What the episodes are to start from.

        Returns:
            What `reset` needs, with a row for each episode.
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
        """Take one policy step.

        Args:
            state: The state of all the lanes.
            control: Their actions and pushes.

        Returns:
            The new state and the result, for all the lanes.
        """

    @abstractmethod
    def trace(self, result: StepResult) -> Array:
        """Collect what the env itself has given, before any stage. `envspec check` compares this between rollouts.

        Args:
            result: That of the last step.

        Returns:
            A flat row for each lane, with the env's own observation, its positions and velocities, and the channels.
        """

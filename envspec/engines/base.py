"""What evaluation, the checks, the task collector and the adapters see of an engine."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from envspec.episodes.lanes import LaneState
from envspec.episodes.record import StepRecord
from envspec.kinds.base import OpenedEnv
from envspec.kinds.table import EngineName
from envspec.physics.rendering import Pose
from envspec.plan.plan import Plan
from envspec.types import Array, ArrayTree, Namespace

RunnerState = LaneState[object]
"""The lanes of a runner. Only their `episode` is for the caller to read."""


class Runner(Protocol):
    """Plays episodes in lockstep: all lanes start together, and one whose episode has ended stands still.

    One runner serves a whole family: the variants that differ only in their values. All that it returns is NumPy.
    """

    @property
    def policy_xp(self) -> Namespace:
        """The array library in which policies for this engine expect their inputs."""

    def reset(
        self,
        plan: Plan,
        seed: int,
        lanes: np.ndarray,
        number: int = 0,
        tasks: np.ndarray | None = None,
        previous: RunnerState | None = None,
    ) -> RunnerState:
        """Start one episode in every lane.

        Args:
            plan: The plan of a variant of the runner's family.
            seed: Picks the starts and the draws.
            lanes: The number of each lane, from which its draws follow.
            number: The episode's number within the lanes.
            tasks: The task that each lane is pinned to. By default they draw their own.
            previous: The lanes at the end of the episode before, if both are in one trial.

        Returns:
            The lanes.
        """

    def step(self, state: RunnerState, running: Array, action: ArrayTree) -> tuple[RunnerState, StepRecord]:
        """Step the lanes whose episode goes on.

        Args:
            state: What the last `reset` or `step` gave.
            running: Those lanes.
            action: An action for every lane.

        Returns:
            The lanes, and a record that holds only for those that were running.

        Raises:
            EnvspecError: If an action does not fit the action space.
        """

    def trace(self) -> np.ndarray:
        """Return what the env itself gave in the last step, as `Simulation.trace` describes it."""

    def picture(self, state: RunnerState, row: int) -> np.ndarray | Pose:
        """Show one lane, on a runner that was made to render.

        Args:
            state: What the last `reset` or `step` gave.
            row: The lane.

        Returns:
            The env's own image; or, where envspec renders the model itself, the pose to draw.
        """

    def close(self) -> None:
        """Release the envs."""


class Engine(Protocol):
    """One of the two engines.

    Attributes:
        name: What the table of kinds calls it.
        is_pure: Whether its envs and runners hold no state. A runner is then kept for its compiled code, and a new
            one would give nothing that a used one does not.
        max_lanes: The most lanes of one batch.
        eval_lanes: The lanes that an evaluation uses by default.
        env_type: The class of its self-resetting env. It takes `(plan, opened, num_envs, stats, first_lane)`, and
            the engine's options as keyword-only arguments.
    """

    name: EngineName
    is_pure: bool
    max_lanes: int
    eval_lanes: int
    env_type: type

    def share_statistics(self, train_env: Any, eval_env: Any) -> None:
        """Let an eval env normalize with a training env's latest statistics, if the engine's envs hold theirs.

        Args:
            train_env: An `env_type` for training.
            eval_env: One for a variant.
        """

    def repeatable(self) -> AbstractContextManager[object]:
        """Return a context in which two rollouts with the same inputs give the same bits.

        Raises:
            EnvspecError: If this process has no device on which they do.
        """

    def make_runner(self, plan: Plan, opened: OpenedEnv, lanes: int, renders: bool = False) -> Runner:
        """Make a runner.

        Args:
            plan: The plan of any variant of the family that it is to serve.
            opened: The family's env.
            lanes: The number of lanes that it is to play.
            renders: Whether it will be asked for pictures.

        Returns:
            The runner, which the caller must close.
        """

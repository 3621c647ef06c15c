"""What evaluation, the checks, the task collector and the adapters see of an engine."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from envspec.engines.arguments import task_ids
from envspec.episodes.lanes import LaneState
from envspec.episodes.record import StepRecord
from envspec.kinds.base import OpenedEnv
from envspec.kinds.table import EngineName
from envspec.physics.rendering import Pose
from envspec.plan.plan import Plan
from envspec.plan.values import DrawParameters
from envspec.types import Array, ArrayTree, Namespace

RunnerState = LaneState[object]
"""The lanes of a runner. Only their `episode` is for the caller to read."""


class Lineup(NamedTuple):
    """Which episode each row of a runner plays. Its draws follow from these, and not from the row.

    Attributes:
        values: Those of a plan of the runner's family or, with a lane axis, of one for each row.
        lanes: The number of the lane that the episode belongs to.
        numbers: The episode's number within that lane.
        tasks: The task that it is pinned to, or `UNPINNED`.
    """

    values: DrawParameters
    seed: int
    lanes: np.ndarray
    numbers: np.ndarray
    tasks: Array


class Runner(Protocol):
    """Plays the episodes that it is told to. A lane whose episode has ended stands still until it is started again.

    One runner serves a whole family: the variants that differ only in their values. All that it returns is NumPy.

    Attributes:
        start_cost: Roughly how many steps it is worth losing in every row to save one call of `start`.
    """

    start_cost: int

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
        """
        count = len(lanes)
        episodes = Lineup(plan.values, seed, lanes, np.full(count, number), task_ids(np, plan, tasks, count))
        return self.start(plan, episodes, previous, np.ones(count, bool))

    def start(self, plan: Plan, episodes: Lineup, state: RunnerState | None, starting: np.ndarray) -> RunnerState:
        """Start episodes in the flagged rows. The others go on from `state`, and must be listed as they were.

        Without a state, all must start. The plan's own values are not used.
        """

    def step(self, state: RunnerState, running: Array, action: ArrayTree) -> tuple[RunnerState, StepRecord]:
        """Step the `running` lanes of the last state, with an action for each lane. The record holds only for those."""

    def intervene(self, plan: Plan, episodes: Lineup, state: RunnerState, stage_states: dict[str, Any]) -> RunnerState:
        """Let the episodes under way go on with the lineup's values, and with other states of some stages."""

    def trace(self) -> np.ndarray:
        """Return what the env itself gave in the last step, as `Simulation.trace` describes it."""

    def picture(self, state: RunnerState, row: int) -> np.ndarray | Pose:
        """Give one lane's image or, where envspec renders the model itself, its pose. This needs `renders`."""

    def close(self) -> None:
        """Release the envs."""


class Engine(Protocol):
    """One of the two engines.

    Attributes:
        name: What the table of kinds calls it.
        is_pure: Whether its envs and runners hold no state. A runner is then kept for its compiled code, and a new
            one would give nothing that a used one does not.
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
        """Let an eval env normalize with a training env's latest statistics, if the engine's envs hold theirs."""

    def repeatable(self) -> AbstractContextManager[object]:
        """Return a context in which two rollouts with the same inputs give the same bits, or raise if none does."""

    def make_runner(self, plan: Plan, opened: OpenedEnv, lanes: int, renders: bool = False) -> Runner:
        """Make a runner for the family of a plan, which the caller must close. `renders` allows `picture`."""

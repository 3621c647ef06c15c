"""Holds the lanes of the host engine, and starts and steps them. Its users decide when: `batch.py` and `runner.py`."""

from collections.abc import Mapping, Sequence
from operator import itemgetter

import numpy as np

from envspec.arrays import replace_lanes, select, tree_map
from envspec.engines.actions import ActionRanges, as_action
from envspec.engines.host import single_pass
from envspec.engines.host.upcoming import UpcomingEpisodes
from envspec.episodes import life
from envspec.episodes.lanes import LaneState, start_episodes, step_lanes
from envspec.episodes.life import EpisodeState
from envspec.episodes.record import StepRecord
from envspec.errors import EnvspecError
from envspec.kinds.base import OpenedEnv
from envspec.kinds.making import make_host_simulation
from envspec.kinds.simulation import HostSimulation, Info
from envspec.limits import MAX_HOST_LANES, require_within
from envspec.plan.plan import Plan
from envspec.plan.values import DrawParameters
from envspec.stages.masks import illegal_heads
from envspec.stages.simulation import StepResult
from envspec.types import Array, ArrayTree


class HostLanes:
    """A batch of simulations, with the episode that is under way in each lane.

    Attributes:
        simulation: The batch of simulations.
        upcoming: The episodes that the lanes will play.
        count: The number of lanes.
        everyone: Their indices.
        episode: Their episodes, once they have been started. Later calls replace it, and never change its arrays.
        last_result: What the simulation gave in the last step.
        is_interrupted: Whether a step or a reset has begun and not finished, so that the envs may be ahead of
            `episode`. A step sets it, and the caller clears it when its own work is done too.
    """

    episode: EpisodeState
    last_result: StepResult

    def __init__(self, plan: Plan, opened: OpenedEnv, count: int, **options: object) -> None:
        """Make the envs.

        Args:
            plan: The plan to run.
            opened: The env.
            count: The number of lanes.
            **options: For the kind's simulation.

        Raises:
            EnvspecError: If there are too many lanes.
        """
        require_within("the number of lanes", count, MAX_HOST_LANES)
        self.simulation: HostSimulation[object] = make_host_simulation(plan, opened, count, **options)
        self.upcoming = UpcomingEpisodes(plan, self.simulation, count, ahead=True)
        self.count = count
        self.everyone = np.arange(count)
        self.is_interrupted = False
        self._ranges = ActionRanges(plan)
        self._has_started = False
        self._step_draws = np.zeros((count, self.upcoming.block_length, plan.step_draws.width), np.float32)
        self._cursor = 0  # the last step of that block that has been used

    def set_values(self, values: DrawParameters) -> None:
        """Draw from other distributions, from the next step and the next episode on.

        Args:
            values: Values with the structure of the plan's own.
        """
        self.upcoming.values = values
        self._cursor = self.upcoming.block_length - 1

    def start(
        self, rows: np.ndarray, seeds: Mapping[int, int] | None = None, options: Sequence[Info | None] | None = None
    ) -> None:
        """Start in some lanes the episode that `upcoming.number` says.

        Args:
            rows: The lanes, in order.
            seeds: For some of them, a seed for the env's own reset in place of the episode's.
            options: For every lane, the options of the env's own reset. Give both of these or neither.
        """
        plan = self.upcoming.plan
        is_everyone = len(rows) == self.count
        prepared, block = self.upcoming.take(rows)
        if seeds is not None and options is not None:
            start = self.simulation.with_reset_arguments(prepared.start, rows.tolist(), seeds, options)
            prepared = prepared._replace(start=start)
        state = LaneState(self.episode, None) if self._has_started else None
        lanes = None if is_everyone else rows
        self.episode = start_episodes(np, plan, self.simulation, state, lanes, prepared, block[:, 0]).episode
        self._has_started = True
        self._cursor = 0 if is_everyone else self._cursor
        self._take_block(rows, block)

    def step(self, action: object, idle: Array | None, keep_idle: bool, refuse_illegal: bool) -> StepRecord:
        """Take one step.

        Args:
            action: What the caller gave for all the lanes.
            idle: The lanes that take no step because their episode has ended, or None if there are none.
            keep_idle: Whether their `episode` must stay as it is. Otherwise they must start again before it is read.
            refuse_illegal: Whether `on_illegal: error` raises here, or the fault is only flagged.

        Returns:
            The record, in which the idle lanes have no reward, no ending and no fault.

        Raises:
            EnvspecError: If an action is refused. Nothing has changed then.
        """
        actions, out_of_range = self._accept(action, idle, refuse_illegal)
        before = self.episode
        self._move_cursor(before)
        record = self._step_stages(before, actions, out_of_range, idle)
        if keep_idle and idle is not None:
            self.episode = select(np, idle, before, self.episode)
        return record if idle is None else _without(record, idle)

    def step_or_start(self, action: object, idle: np.ndarray) -> StepRecord:
        """Start the next episode in some lanes and step all the others, if `single_pass.is_possible`.

        Args:
            action: What the caller gave for all the lanes.
            idle: A flag for each lane whose episode has ended.

        Returns:
            The record, in which the lanes that have started have no reward, no ending and no fault.

        Raises:
            EnvspecError: If an action is refused. Nothing has changed then.
        """
        actions, out_of_range = self._accept(action, idle, refuse_illegal=True)
        rows = idle.nonzero()[0]
        self.upcoming.number[rows] += 1
        prepared, block = self.upcoming.take(rows)
        self.simulation.restart(rows.tolist(), prepared.start)
        before = single_pass.before_first_step(self.episode, rows, prepared.draws)
        if not self._move_cursor(before):
            self._take_block(rows, block)
        record = self._step_stages(before, actions, out_of_range, idle)
        if np.count_nonzero(record.faults["nan"]):  # a step and a start answer a NaN in different ways
            output = tree_map(itemgetter(rows), self.last_result.output)
            fresh = life.reset(np, self.upcoming.plan, prepared.number, prepared.draws, block[:, 0], output, {})
            self.episode = replace_lanes(np, rows, fresh, self.episode)
            return _without(record, idle)
        single_pass.fill_history(self.episode, rows)
        return record

    def _accept(self, action: object, idle: Array | None, refuse_illegal: bool) -> tuple[ArrayTree, Array | None]:
        """Check the actions. Returns them as arrays, with the lanes that are to end as theirs is out of range."""
        plan = self.upcoming.plan
        actions = as_action(np, plan, action, self.count)
        out_of_range = self._ranges.require(actions, idle, self._name_of)
        if refuse_illegal and plan.wiring.mask and plan.wiring.mask.on_illegal == "error":
            self._refuse_illegal(actions, idle)
        self.is_interrupted = True
        return actions, out_of_range

    def _move_cursor(self, episode: EpisodeState) -> bool:
        """Go on to the next step's draws. Returns whether a new block was drawn for that."""
        self._cursor = (self._cursor + 1) % self.upcoming.block_length
        if self._cursor == 0 and self._step_draws.size:
            self._step_draws = self.upcoming.step_block(episode.draws.key, episode.step_count + 1)
        return self._cursor == 0

    def _take_block(self, rows: np.ndarray, block: np.ndarray) -> None:
        """Let some lanes go on with the draws of their new episodes, from the present step."""
        self._step_draws[rows, self._cursor :] = block[:, : block.shape[1] - self._cursor]

    def _step_stages(
        self, episode: EpisodeState, actions: ArrayTree, out_of_range: Array | None, idle: Array | None
    ) -> StepRecord:
        plan = self.upcoming.plan
        values = self.upcoming.values
        draws = self._step_draws[:, self._cursor]
        (self.episode, _), record, self.last_result = step_lanes(
            np, plan, values, self.simulation, LaneState(episode, None), actions, draws, out_of_range, idle
        )
        return record

    def _name_of(self, row: int) -> str:
        return f"lane {self.simulation.lane_ids[row]}"

    def _refuse_illegal(self, action: np.ndarray, idle: Array | None) -> None:
        mask = self.episode.action_mask
        assert mask is not None
        illegal = illegal_heads(np, self.upcoming.plan.layout.actions, mask, action)
        for row, head in np.argwhere(illegal if idle is None else illegal & ~idle[:, None]):
            raise EnvspecError(
                f"illegal action in {self._name_of(row)}, head {head}: {action[row]} meets the mask "
                f"{mask[row].astype(int)}. Sample from the mask, or set actions.mask.on_illegal"
            )


def _without(record: StepRecord, idle: Array) -> StepRecord:
    """Clear what the stages have made of the idle lanes' stale outputs."""
    stepped = ~idle
    return record._replace(
        reward=np.where(idle, 0, record.reward),
        terminated=record.terminated & stepped,
        truncated=record.truncated & stepped,
        done=record.done & stepped,
        counts=record.counts & stepped,
        faults={name: lanes & stepped for name, lanes in record.faults.items()},
    )

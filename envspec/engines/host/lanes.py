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
from envspec.stages.actions import illegal_heads
from envspec.stages.simulation import StepResult
from envspec.types import Array, ArrayTree


class HostLanes:
    """A batch of simulations, with the episode that is under way in each lane.

    Attributes:
        everyone: The indices of all the lanes.
        episode: Their episodes, once they have been started. Later calls replace it, and never change its arrays.
        is_interrupted: Whether a step or a reset has begun and not finished, so that the envs may be ahead of
            `episode`. A step sets it, and the caller clears it when its own work is done too.
    """

    episode: EpisodeState
    last_result: StepResult

    def __init__(self, plan: Plan, opened: OpenedEnv, count: int, **options: object) -> None:
        require_within("the number of lanes", count, MAX_HOST_LANES)
        self.simulation: HostSimulation[object] = make_host_simulation(plan, opened, count, **options)
        self.upcoming = UpcomingEpisodes(plan, self.simulation, count)
        self.count = count
        self.everyone = np.arange(count)
        self.is_interrupted = False
        self._ranges = ActionRanges(plan)
        self._has_started = False
        self._step_draws = np.zeros((count, self.upcoming.block_length, plan.step_draws.width), np.float32)
        self._cursor = 0  # the last step of that block that has been used

    def set_values(self, values: DrawParameters) -> None:
        """Draw from other distributions of the same structure, from the next step and the next episode on."""
        self.upcoming.values = values
        self._cursor = self.upcoming.block_length - 1

    def start(
        self, rows: np.ndarray, seeds: Mapping[int, int] | None = None, options: Sequence[Info | None] | None = None
    ) -> None:
        """Start in some lanes, given in order, the episode that `upcoming.number` says.

        `seeds` and `options` are for the envs' own resets, by lane. Give both or neither.
        """
        prepared, block = self.upcoming.take(rows)
        if seeds is not None and options is not None:
            start = self.simulation.with_reset_arguments(prepared.start, rows.tolist(), seeds, options)
            prepared = prepared._replace(start=start)

        lanes: np.ndarray | None = rows
        if len(rows) == self.count:
            lanes = None
            self._cursor = 0
        plan = self.upcoming.plan
        state = LaneState(self.episode, None) if self._has_started else None
        self.episode = start_episodes(np, plan, self.simulation, state, lanes, prepared, block[:, 0]).episode
        self._has_started = True
        self._take_block(rows, block)

    def step(self, action: object, idle: Array | None, keep_idle: bool, refuse_illegal: bool) -> StepRecord:
        """Step all but the `idle` lanes, which get no reward, ending or fault. A refused action changes nothing.

        Without `keep_idle`, those must start again before their `episode` is read. Without `refuse_illegal`,
        `on_illegal: error` only flags the fault.
        """
        actions, out_of_range = self._accept(action, idle, refuse_illegal)
        before = self.episode
        self._move_cursor(before)
        record = self._step_stages(before, actions, out_of_range, idle)
        if idle is None:
            return record
        if keep_idle:
            self.episode = select(np, idle, before, self.episode)
        return self._without(record, idle)

    def step_or_start(self, action: object, idle: np.ndarray) -> StepRecord:
        """Start the next episode in the `idle` lanes and step all the others, if `single_pass.is_possible`."""
        actions, out_of_range = self._accept(action, idle, refuse_illegal=True)
        rows = idle.nonzero()[0]
        self.upcoming.number[rows] += 1
        prepared, block = self.upcoming.take(rows)
        self.simulation.restart(rows.tolist(), prepared.start)

        before = single_pass.before_first_step(self.episode, rows, prepared.draws)
        if not self._move_cursor(before):
            self._take_block(rows, block)
        record = self._step_stages(before, actions, out_of_range, idle)
        if not np.count_nonzero(record.faults["nan"]):
            single_pass.fill_history(self.episode, rows)
            return record

        # A step and a start answer a NaN in different ways, so these lanes start again in the ordinary way.
        output = tree_map(itemgetter(rows), self.last_result.output)
        fresh = life.reset(np, self.upcoming.plan, prepared.number, prepared.draws, block[:, 0], output, {})
        self.episode = replace_lanes(np, rows, fresh, self.episode)
        return self._without(record, idle)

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
        upcoming = self.upcoming
        state = LaneState(episode, None)
        draws = self._step_draws[:, self._cursor]
        state, record, self.last_result = step_lanes(
            np, upcoming.plan, upcoming.values, self.simulation, state, actions, draws, out_of_range, idle
        )
        self.episode = state.episode
        return record

    def _without(self, record: StepRecord, idle: Array) -> StepRecord:
        """Clear what the stages have made of the idle lanes' stale outputs."""
        stepped = ~idle
        reward = np.where(idle, 0, record.reward)
        terminated = record.terminated & stepped
        truncated = record.truncated & stepped
        faults = {name: lanes & stepped for name, lanes in record.faults.items()}
        return life.record_of(
            self.episode, reward, terminated, truncated, record.unpaid, faults, record.objective_terms
        )

    def _name_of(self, row: int) -> str:
        return f"lane {self.simulation.lane_ids[row]}"

    def _refuse_illegal(self, action: np.ndarray, idle: Array | None) -> None:
        mask = self.episode.action_mask
        assert mask is not None
        illegal = illegal_heads(np, self.upcoming.plan.layout.actions, mask, action)
        if idle is not None:
            illegal = illegal & ~idle[:, None]
        for row, head in np.argwhere(illegal):
            raise EnvspecError(
                f"illegal action in {self._name_of(row)}, head {head}: {action[row]} meets the mask "
                f"{mask[row].astype(int)}. Sample from the mask, or set actions.mask.on_illegal"
            )

"""A batch in which each row plays an episode with values of its own. The `scheduler` says which, and when."""

from collections.abc import Callable, Collection
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from envspec.arrays import tree_map
from envspec.engines.arguments import require_an_end
from envspec.engines.base import Lineup, Runner, RunnerState
from envspec.engines.rollout import Transition
from envspec.episodes.faults import fault_names
from envspec.episodes.life import EpisodeState
from envspec.episodes.sampling import UNPINNED
from envspec.evaluation.acting import Acting
from envspec.evaluation.playing import Played
from envspec.evaluation.results import episodes_of
from envspec.evaluation.time_limits import Course
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.plan.values import DrawParameters

Watcher = Callable[[RunnerState, Transition | None], None]
"""Is called with the lanes after each start, and with the lanes and the transition after each step."""


class Starting(NamedTuple):
    """Some rows that are to start episodes with the same values: each has the number of its lane, and one within it."""

    rows: np.ndarray
    values: DrawParameters
    lanes: np.ndarray
    numbers: np.ndarray


class SharedBatch:
    """A runner with a policy, and what is counted in each row's episode. Any plan of the family will do as `plan`.

    After each of the `marks`, which count an episode's steps, its return so far is noted.

    Attributes:
        running: The rows whose episode goes on. The others stand still, with all that `played` reads.
    """

    state: RunnerState

    def __init__(
        self, runner: Runner, plan: Plan, acting: Acting, lanes: int, seed: int, marks: Collection[int], see: Watcher
    ) -> None:
        self._runner = runner
        self._plan = plan
        self.acting = acting
        self.start_cost = runner.start_cost
        self._see = see
        self.running = np.zeros(lanes, bool)
        self._has_started = False

        values = tree_map(lambda each: np.repeat(np.asarray(each)[None], lanes, axis=0), plan.values)
        zeros = np.zeros(lanes, int)
        self._lineup = Lineup(values, seed, zeros, zeros, np.full(lanes, UNPINNED, np.int32))
        self._may_be_endless = False

        self._faults = {name: np.zeros(lanes, int) for name in fault_names(plan)}
        self._terminated = np.zeros(lanes, bool)
        self._returns_after = {mark: np.zeros(lanes) for mark in marks}
        self._metrics_after: dict[int, dict[str, np.ndarray]] = {mark: {} for mark in marks}
        self._first_draws: dict[str, np.ndarray] = {}

    def start(self, groups: list[Starting]) -> None:
        """Start episodes in rows that are not running. The first call also resets all others, to fill the batch."""
        starting = np.zeros(len(self.running), bool)
        lineup = self._lineup
        values, lanes, numbers = tree_map(np.copy, (lineup.values, lineup.lanes, lineup.numbers))
        if not self._has_started:
            lanes[:] = groups[0].lanes[0]
        for group in groups:
            starting[group.rows] = True
            _write(values, group.rows, group.values)
            lanes[group.rows] = group.lanes
            numbers[group.rows] = group.numbers
        self._lineup = lineup._replace(values=values, lanes=lanes, numbers=numbers)
        self._may_be_endless = bool(np.any(values.time_limit == NO_LIMIT))

        if self._has_started:
            self.state = self._runner.start(self._plan, self._lineup, self.state, starting)
        else:
            self.state = self._runner.start(self._plan, self._lineup, None, np.ones_like(starting))
        self._has_started = True
        self.running = self.running | starting

        for counted in (*self._faults.values(), self._terminated):
            counted[starting] = 0
        for path, drawn in _first_draws(self._plan, self.state.episode).items():
            self._first_draws.setdefault(path, drawn)[starting] = drawn[starting]
        self._see(self.state, None)

    def step(self) -> None:
        """Let the policy act, and step the running rows."""
        running = self.running
        before = self.state.episode
        if self._may_be_endless:
            is_open = running & (self._lineup.values.time_limit == NO_LIMIT)
            require_an_end(before.step_count * is_open)
        action = self.acting.act(before, running)
        self.state, outcome = self._runner.step(self.state, running, action)
        self.running = running & ~outcome.done

        after = self.state.episode
        self._terminated |= outcome.terminated & running
        for name, count in self._faults.items():
            count += outcome.faults[name] & running
        for mark, returns in self._returns_after.items():
            is_before = after.step_count <= mark  # an episode that ends before a mark has earned everything by then
            np.copyto(returns, after.episode_return, where=is_before)
            for name, values in after.metrics.items():
                kept = self._metrics_after[mark].setdefault(name, np.zeros(len(returns)))
                np.copyto(kept, values, where=is_before)
        self._see(self.state, Transition(running, before, action, outcome, after))

    def played(self, plan: Plan, rows: np.ndarray) -> Played:
        """Copy out the episodes that have ended in some rows, and that had the values of a plan."""
        ended = self.state.episode
        course = Course(self._terminated, self._returns_after, self._metrics_after)
        columns = np.asarray(ended.draws.columns)
        everyone = Played(episodes_of(plan, ended, self._faults), columns, self._first_draws, course)
        return tree_map(itemgetter(rows), everyone)


def _write(values: DrawParameters, rows: np.ndarray, own: DrawParameters) -> None:
    tree_map(lambda everyone, each: everyone.__setitem__(rows, each), values, own)


def _first_draws(plan: Plan, episode: EpisodeState) -> dict[str, np.ndarray]:
    by_stage = [plan.stages[key].first_draws(state) for key, state in episode.stage_states.items()]
    return {path: np.array(values) for drawn in by_stage for path, values in drawn.items()}

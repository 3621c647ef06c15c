"""The stages joined to the single envs: how lanes start and step, whoever decides when."""

from collections.abc import Sequence
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np

from envspec.engines.actions import ActionRanges, as_action
from envspec.engines.host.starts import Beginning, Streams
from envspec.errors import EnvspecError, require_whole
from envspec.kinds.base import Source
from envspec.kinds.gymnasium.lane import Duties, Report
from envspec.kinds.gymnasium.pools import LocalPool
from envspec.kinds.gymnasium.reports import columns_of, outcome_of, reading_of
from envspec.kinds.gymnasium.workers import WorkerPool
from envspec.limits import MAX_HOST_LANES, require_within
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.stages import actions, episodes
from envspec.stages.arrays import select, tree_map, unstack
from envspec.stages.episodes import Command, Ending, Episode


class HostLanes:
    episode: Episode

    def __init__(
        self, plan: Plan, source: Source, count: int, render_mode: str | None = None, workers: int = 0
    ) -> None:
        require_whole("workers", workers, 0)
        require_within("the number of lanes", count, MAX_HOST_LANES)
        self._ranges = ActionRanges(plan)
        self.is_torn = False  # a step or a reset has begun and not finished, so the envs may be ahead of the stages
        making = (source.recipe, Duties.of(plan), render_mode, count)
        self.pool = WorkerPool(*making, workers) if workers else LocalPool(*making)
        self.streams, self.count, self.everyone = Streams(plan, source, count, ahead=True), count, np.arange(count)
        self.ids = self.everyone  # the lanes' numbers across all workers, for messages
        self._reports: list[tuple[Any, ...]] = [Report(None, 0.0, False, False, {})] * count
        self._noise = np.zeros((count, self.streams.block_length, len(plan.step_draws.salts)), np.float32)
        self._cursor = 0  # the last step of the block that has been used

    @property
    def observations(self) -> list[Any]:
        """Each env's own last one."""
        return [report[0] for report in self._reports]

    @property
    def infos(self) -> list[dict[str, Any]]:
        return [report[4] for report in self._reports]

    def begin(self, rows: np.ndarray, seeds: dict[int, int], options: Sequence[Any] = ()) -> None:
        """Start the current episode of some lanes' streams. `seeds` and `options` are for the envs' resets, by row."""
        plan, is_whole = self.streams.plan, len(rows) == self.count
        beginning = self.streams.take(rows)
        reports = self._reset_envs(rows.tolist(), beginning, seeds, options)
        reading = reading_of(plan, columns_of(reports), self.ids[rows])
        self._cursor = 0 if is_whole else self._cursor
        self._noise[rows, self._cursor :] = beginning.noise[:, : self._noise.shape[1] - self._cursor]
        fresh = episodes.begin(np, plan, beginning.start, beginning.noise[:, 0], reading, self._inherited(rows))

        def replaced(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            result = old.copy()  # the episode that ended may still be in use
            result[rows] = new
            return result

        self.episode = fresh if is_whole else tree_map(replaced, self.episode, fresh)

    def advance(self, action: Any, active: np.ndarray | None, keep_others: bool, raising: bool) -> Ending:
        """Step the `active` lanes, or all. Unless `keep_others`, the rest must begin again before they are read.

        A refused action changes nothing. From then on `is_torn` is set, and the caller clears it when all is done.
        """
        plan, before = self.streams.plan, self.episode
        action = as_action(np, plan, action, self.count)
        outside = self._ranges.require(action, active, self._name_of)
        if raising and plan.wiring.mask and plan.wiring.mask.on_illegal == "error":
            self._refuse_illegal(action, active)
        self.is_torn = True
        self._cursor = (self._cursor + 1) % self._noise.shape[1]
        if self._cursor == 0 and self._noise.size:
            self._noise = self.streams.noise_block(before.start.key, before.age + 1)
        drawn = episodes.draws_now(plan, before, self._noise[:, self._cursor])
        episode, command = episodes.prepare(np, plan, before, action, drawn, outside)
        if active is None and not np.count_nonzero(command.skipped):
            self._step_envs(command, None)
        else:
            self._step_envs(command, (~command.skipped if active is None else active & ~command.skipped).nonzero()[0])
        outcome = outcome_of(plan, columns_of(self._reports), self.ids)
        episode, ending = episodes.conclude(np, plan, episode, action, command, outcome, drawn)
        self.episode = select(np, ~active, before, episode) if active is not None and keep_others else episode
        return ending

    def _name_of(self, row: int) -> str:
        return f"lane {self.ids[row]}"

    def _inherited(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        plan, number = self.streams.plan, self.streams.number
        if plan.trial == 1 or not (number[rows] % plan.trial).any():
            return {}
        return tree_map(lambda values: values[rows], episodes.inherited(np, plan, self.episode, number))

    def _reset_envs(self, rows: list[int], beginning: Beginning, seeds: dict[int, int], options: Any) -> list[Any]:
        plan, ids = self.streams.plan, beginning.start.task
        objects, has_limit = plan.tasks and plan.tasks.objects, plan.values.length != NO_LIMIT
        tasks = [[objects[task]] for task in ids] if objects else [[]] * len(rows)  # type: ignore[union-attr]
        own = zip(rows, beginning.seeds.tolist(), unstack(beginning.fields, len(rows)), tasks, strict=True)
        arguments = [
            (seeds.get(row, seed), fields, task, (options and options[row]) or None, has_limit)
            for row, seed, fields, task in own
        ]
        return self._ask("begin", rows, arguments)

    def _step_envs(self, command: Command, rows: np.ndarray | None) -> None:
        """Step some lanes' envs, or all."""
        count = self.count if rows is None else len(rows)
        # Both copy the batch once, so an env that writes to its action changes nothing of the caller's.
        take = methodcaller("copy") if rows is None else itemgetter(rows)
        own = command.action
        if type(own) is np.ndarray and own.ndim == 1 and own.dtype.kind != "f":
            columns = [(own if rows is None else own[rows]).tolist()]
        else:
            columns = [unstack(tree_map(take, own), count)]
        if command.pushes:
            columns.append(unstack(tree_map(take, command.pushes), count))
        arguments = zip(*columns, strict=True)
        if rows is None:
            self._reports = self.pool.map("advance", range(count), arguments)
        else:
            self._ask("advance", rows.tolist(), arguments)

    def _ask(self, method: str, rows: list[int], arguments: Any) -> list[Any]:
        reports = self.pool.map(method, rows, arguments)
        for row, report in zip(rows, reports, strict=True):
            self._reports[row] = report
        return reports

    def _refuse_illegal(self, action: np.ndarray, active: np.ndarray | None) -> None:
        """Before anything has moved, so that the caller may try again."""
        mask: Any = self.episode.mask
        illegal = actions.illegal_heads(np, self.streams.plan.layout.actions.levels or (), mask, action)
        for row, head in np.argwhere(illegal if active is None else illegal & active[:, None]):
            raise EnvspecError(
                f"illegal action in lane {self.ids[row]}, head {head}: {action[row]} meets the mask "
                f"{mask[row].astype(int)}. Sample from the mask, or set actions.mask.on_illegal"
            )

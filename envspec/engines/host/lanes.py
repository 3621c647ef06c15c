"""The stages joined to the single envs: how lanes start and step, whoever decides when."""

from typing import Any

import numpy as np

from envspec.engines import common
from envspec.engines.host.pools import LocalPool, WorkerPool
from envspec.engines.host.reports import outcome_of
from envspec.engines.host.starts import Starts, Streams, block_length, noise_block
from envspec.errors import EnvspecError
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.sources.base import Source
from envspec.sources.lane import Duties, Report
from envspec.stages import actions, episodes
from envspec.stages.arrays import select, tree_map, unstack
from envspec.stages.episodes import Command, Ending, Episode


class HostLanes:
    episode: Episode

    def __init__(
        self, plan: Plan, source: Source, count: int, render_mode: str | None = None, workers: int = 0
    ) -> None:
        if not isinstance(workers, int) or workers < 0:
            raise EnvspecError(f"workers must be a whole number, zero or more; got {workers!r}")
        making = (source.recipe, Duties.of(plan), render_mode, count)
        self.pool = WorkerPool(*making, workers) if workers else LocalPool(*making)
        self.starts, self.count, self.everyone = Starts(plan, source, ahead=True), count, np.arange(count)
        self.ids = self.everyone  # the lanes' numbers across all workers, for messages
        self.reports: list[Report] = [Report(None, {})] * count  # each lane's last
        self._noise = np.zeros((count, block_length(plan), len(plan.step_draws.salts)), np.float32)
        self._cursor = 0  # the last step of the block that has been used

    @property
    def infos(self) -> list[dict[str, Any]]:
        return [report[1] for report in self.reports]

    def begin(self, rows: np.ndarray, streams: Streams, seeds: dict[int, int], options: Any = None) -> None:
        """Start the current episode of some lanes' streams. `seeds` replaces the seed of the env's reset, by row."""
        plan, is_whole = self.starts.plan, len(rows) == self.count
        start, fields, own_seeds, noise = self.starts.take(streams, rows)
        objects = plan.tasks and plan.tasks.objects
        tasks = [[objects[task]] for task in start.task] if objects else [[]] * len(rows)  # type: ignore[union-attr]
        reset_seeds = map(seeds.get, rows.tolist(), own_seeds.tolist())
        reports = self._ask(
            "begin",
            rows,
            zip(
                reset_seeds,
                unstack(fields, len(rows)),
                tasks,
                *([each] * len(rows) for each in (options, plan.values.length != NO_LIMIT)),
                strict=True,
            ),
        )

        self._cursor = 0 if is_whole else self._cursor
        self._noise[rows, self._cursor :] = noise[:, : noise.shape[1] - self._cursor]
        carried = {}
        if plan.trial > 1 and (streams.number[rows] % plan.trial).any():
            last = tree_map(lambda values: values[rows], self.episode)
            carried = episodes.inherited(np, plan, last, streams.number[rows])
        fresh = episodes.begin(np, plan, start, noise[:, 0], outcome_of(plan, reports, self.ids[rows]).reading, carried)

        def replaced(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            result = old.copy()  # the episode that ended may still be in use
            result[rows] = new
            return result

        self.episode = fresh if is_whole else tree_map(replaced, self.episode, fresh)

    def advance(self, action: Any, active: np.ndarray | None, keep_others: bool, raising: bool) -> Ending:
        """Step the `active` lanes, or all. Unless `keep_others`, the rest must begin again before they are read."""
        plan, before = self.starts.plan, self.episode
        action = common.as_action(np, plan, action, self.count)
        if raising and plan.wiring.mask and plan.wiring.mask.on_illegal == "error":
            self._refuse_illegal(action, active)
        self._cursor = (self._cursor + 1) % self._noise.shape[1]
        if self._cursor == 0 and self._noise.size:
            self._noise = noise_block(plan, before.start.key, before.age + 1)
        drawn = episodes.draws_now(plan, before, self._noise[:, self._cursor])
        episode, command = episodes.prepare(np, plan, before, action, drawn)
        self._step_envs(command, (~command.skipped if active is None else active & ~command.skipped).nonzero()[0])
        episode, ending = episodes.conclude(
            np, plan, episode, action, command, outcome_of(plan, self.reports, self.ids), drawn
        )
        self.episode = select(np, ~active, before, episode) if active is not None and keep_others else episode
        return ending

    def _step_envs(self, command: Command, rows: np.ndarray) -> None:
        # Indexing copies the batch once, so an env that writes to its action changes nothing of the caller's.
        own = tree_map(lambda values: values[rows], command.action)
        is_discrete = isinstance(own, np.ndarray) and own.ndim == 1 and own.dtype.kind != "f"
        columns = [own.tolist() if is_discrete else unstack(own, len(rows))]
        if command.pushes:
            columns.append(unstack({kind: values[rows] for kind, values in command.pushes.items()}, len(rows)))
        self._ask("advance", rows, zip(*columns, strict=True))

    def _ask(self, method: str, rows: np.ndarray, arguments: Any) -> list[Report]:
        reports = self.pool.map(method, indices := rows.tolist(), arguments)
        for row, report in zip(indices, reports, strict=True):
            self.reports[row] = report
        return reports

    def _refuse_illegal(self, action: np.ndarray, active: np.ndarray | None) -> None:
        """Before anything has moved, so that the caller may try again."""
        mask: Any = self.episode.mask
        illegal = actions.illegal_heads(np, self.starts.plan.layout.actions.levels or (), mask, action)
        for row, head in np.argwhere(illegal if active is None else illegal & active[:, None]):
            raise EnvspecError(
                f"illegal action in lane {self.ids[row]}, head {head}: {action[row]} meets the mask "
                f"{mask[row].astype(int)}. Sample from the mask, or set actions.mask.on_illegal"
            )

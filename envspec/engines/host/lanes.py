"""The stages joined to the single envs: how lanes start and step, whoever decides when."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from envspec.engines import common
from envspec.engines.host.pools import LocalPool, WorkerPool
from envspec.errors import EnvspecError
from envspec.physics.edits import edited_fields
from envspec.plan.plan import Channel, Plan
from envspec.sources.base import Source
from envspec.sources.lane import Duties, plain_number
from envspec.stages import actions, draws, episodes
from envspec.stages.arrays import dig, select, tree_map
from envspec.stages.episodes import Command, Ending, Episode, Outcome, Reading
from envspec.stages.host_random import HOST, fold

_NOISE_BLOCK = 32  # steps of noise drawn at once: a draw costs much the same for one number as for a hundred


class HostLanes:
    episode: Episode

    def __init__(
        self, plan: Plan, source: Source, count: int, render_mode: str | None = None, workers: int = 0
    ) -> None:
        if not isinstance(workers, int) or workers < 0:
            raise EnvspecError(f"workers must be a whole number, zero or more; got {workers!r}")
        making = (source.recipe, Duties.of(plan), render_mode, count)
        self.pool = WorkerPool(*making, workers) if workers else LocalPool(*making)
        self.plan, self.count, self.everyone = plan, count, np.arange(count)
        self.ids = self.everyone  # the lanes' numbers across all workers, for messages
        self.reports: list[Any] = [None] * count  # each lane's last
        self._source = source
        width = len(plan.step_draws.salts)
        self._noise = np.zeros((count, max(1, min(_NOISE_BLOCK, 2048 // max(1, width))), width), np.float32)
        self._cursor = 0  # the last step of the block that has been used

    def begin(
        self,
        rows: np.ndarray,
        keys: np.ndarray,
        number: np.ndarray,
        pinned: np.ndarray,
        seeds: dict[int, int],
        options: Any = None,
    ) -> None:
        """Start episode `number` in some rows. `seeds` replaces the seed of the env's own reset, by row."""
        plan, is_whole = self.plan, len(rows) == self.count
        start = draws.draw_start(HOST, plan, keys, number, pinned)
        model = self._source.simulator and self._source.simulator.model
        fields = edited_fields(
            np, plan.edits, episodes.params(plan, start.draws), plan.values.enabled, self._source.nominal, model
        )
        objects = plan.tasks and plan.tasks.objects
        own_seeds = (fold(start.key, draws.RESET_SALT) >> np.uint64(32)).tolist()
        arguments = [
            (
                seeds.get(row, seed),
                {name: values[i] for name, values in fields.items()},
                [objects[start.task[i]]] if objects else [],
                options,
            )  # type: ignore[index]
            for i, (row, seed) in enumerate(zip(rows.tolist(), own_seeds, strict=True))
        ]
        reports = self._ask("begin", rows, arguments)

        if is_whole:
            self._cursor = 0
        self._noise[rows, self._cursor :] = self._draw_noise(start.key, np.zeros(len(rows), int), self._cursor)
        carried = {}
        if plan.trial > 1 and (number % plan.trial).any():
            carried = episodes.inherited(np, plan, tree_map(lambda values: values[rows], self.episode), number)
        fresh = episodes.begin(np, plan, start, self._noise[rows, self._cursor], self._reading(reports, rows), carried)
        self.episode = fresh if is_whole else tree_map(lambda old, new: _replaced(old, rows, new), self.episode, fresh)

    def advance(self, action: Any, active: np.ndarray | None, keep_others: bool, raising: bool) -> Ending:
        """Step the `active` lanes, or all. Unless `keep_others`, the other lanes must begin again before they are read."""
        plan, before = self.plan, self.episode
        action = common.as_action(np, plan, action, self.count)
        self._cursor = (self._cursor + 1) % self._noise.shape[1]
        if self._cursor == 0 and self._noise.size:
            self._noise = self._draw_noise(before.start.key, before.age + 1, 0)
        drawn = episodes.draws_now(plan, before, self._noise[:, self._cursor])
        episode, command = episodes.prepare(np, plan, before, action, drawn)
        if raising and plan.wiring.mask and plan.wiring.mask.on_illegal == "error":
            self._refuse_illegal(action, command.illegal if active is None else command.illegal & active)

        moving = ~command.skipped if active is None else active & ~command.skipped
        self._step_envs(command, np.flatnonzero(moving))
        episode, ending = episodes.conclude(np, plan, episode, action, command, self._outcome(), drawn)
        self.episode = select(np, ~active, before, episode) if active is not None and keep_others else episode
        return ending

    def _step_envs(self, command: Command, rows: np.ndarray) -> None:
        # Indexing copies the batch once, so an env that writes to its action changes nothing of the caller's.
        own: list[Any] = [_each(tree_map(lambda values: values[rows], command.action), len(rows))]
        if command.pushes:
            own.append([{kind: values[row] for kind, values in command.pushes.items()} for row in rows])
        self._ask("advance", rows, zip(*own, strict=True))

    def _ask(self, method: str, rows: np.ndarray, arguments: Any) -> list[Any]:
        reports = self.pool.map(method, indices := rows.tolist(), arguments)
        if len(reports) == self.count:
            self.reports = reports
        else:
            self.reports = list(self.reports)
            for row, report in zip(indices, reports, strict=True):
                self.reports[row] = report
        return reports

    def _draw_noise(self, keys: np.ndarray, first_step: np.ndarray, cursor: int) -> np.ndarray:
        steps, width = self._noise.shape[1] - cursor, self._noise.shape[2]
        numbers = (first_step[:, None] + np.arange(steps)).ravel()
        return draws.draw_step(HOST, self.plan, keys.repeat(steps), numbers).reshape(len(keys), steps, width)

    def _outcome(self) -> Outcome:
        reports, plan = self.reports, self.plan
        rewards, terminated, truncated = ([report[index] for report in reports] for index in (2, 3, 4))
        try:
            reward = np.array(rewards, float).reshape(self.count)
        except ValueError:
            reward = np.array(list(map(plain_number, rewards)))
        blank = [np.nan] * plan.action_repeat
        samples = {
            name: np.array([r.samples[name] if r.samples else blank for r in reports]) for name in plan.wiring.metrics
        }
        flags = np.array([terminated, truncated], bool).reshape(2, self.count)
        return Outcome(self._reading(reports, self.everyone), reward, flags[0], flags[1], samples)

    def _reading(self, reports: list[Any], rows: np.ndarray) -> Reading:
        channels = {}
        for name, channel in self.plan.wiring.channels.items():
            values = _channel_values(name, channel, reports)
            try:
                channels[name] = np.array(values, float if channel.origin != "obs" else channel.dtype).reshape(
                    len(reports), -1
                )
                if channels[name].shape[1] != channel.size:
                    raise ValueError
            except (ValueError, TypeError):
                wrong = next(
                    (i for i, value in enumerate(values) if value is None or np.shape(value) != channel.shape), 0
                )
                raise EnvspecError(
                    f"{name} of lane {self.ids[rows[wrong]]} is {values[wrong]!r:.80}, and must have the shape {channel.shape}"
                ) from None
        return Reading(channels, np.array([len(report) == 5 or report.finite for report in reports]))

    def _refuse_illegal(self, action: np.ndarray, illegal: np.ndarray) -> None:
        if illegal.any():
            self._cursor = (self._cursor - 1) % self._noise.shape[1]  # nothing has moved: the caller may try again
            row, heads, mask = illegal.argmax(), self.plan.layout.actions.levels or (), self.episode.mask
            head = actions.illegal_heads(np, heads, mask, action)[row].argmax()
            raise EnvspecError(
                f"illegal action in lane {self.ids[row]}, head {head}: {action[row]} meets the mask {mask[row].astype(int)}. "  # type: ignore[index]
                "Sample from the mask, or set actions.mask.on_illegal"
            )


def _channel_values(name: str, channel: Channel, reports: list[Any]) -> list[Any]:
    if channel.origin == "obs":
        return (
            [dig(report[0], channel.path) for report in reports] if channel.path else [report[0] for report in reports]
        )
    if channel.origin != "info":
        return [report.extras[name] for report in reports]

    def from_info(info: Any) -> Any:
        try:
            return dig(info, channel.path)
        except KeyError:  # many envs give some keys only after a step
            return np.zeros(channel.shape)

    return [from_info(report[1]) for report in reports]


def _each(batch: Any, count: int) -> Sequence[Any]:
    """A batch of actions as one for each lane."""
    if isinstance(batch, np.ndarray):
        return batch.tolist() if batch.ndim == 1 and batch.dtype.kind != "f" else list(batch)
    return [tree_map(itemgetter(row), batch) for row in range(count)]


def _replaced(old: np.ndarray, rows: np.ndarray, new: np.ndarray) -> np.ndarray:
    result = old.copy()
    result[rows] = new
    return result

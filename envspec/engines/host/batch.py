"""Lanes with seeds, statistics and auto-reset. Each trainer's env only dresses this in its own conventions."""

import secrets
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from envspec.engines import common
from envspec.engines.host.lanes import HostLanes
from envspec.errors import EnvspecError
from envspec.kinds.base import Source
from envspec.limits import MAX_HOST_LANES
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.stages import actions, draws, episodes, observations, statistics
from envspec.stages.arrays import unstack
from envspec.stages.episodes import Episode
from envspec.stages.faults import fatal_faults, fault_names, raise_fatal
from envspec.stages.host_random import lane_keys
from envspec.stages.probation import Probation, watch_on_host
from envspec.stages.statistics import Moments, Stats


class Step(NamedTuple):
    obs: Any
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    done: list[int]  # the rows that ended
    ended: Episode  # as it was before any of those started again
    final_obs: Any  # the same, where they have
    final_infos: dict[int, dict[str, Any]]


class HostBatch:
    def __init__(
        self,
        plan: Plan,
        source: Source,
        num_envs: int,
        stats: Stats | None = None,
        first_lane: int = 0,
        render_mode: str | None = None,
        workers: int = 0,
    ) -> None:
        common.require_lanes(num_envs, first_lane, MAX_HOST_LANES)
        self.plan = plan
        self.teacher: HostBatch | None = None  # the train env, for the eval env of a pair
        self._stats: Stats | None = None
        if stats is not None or plan.training:
            self.stats = stats  # type: ignore[assignment]
        self.lanes = HostLanes(plan, source, num_envs, render_mode, workers)
        self.lanes.ids = first_lane + self.lanes.everyone
        self.errors = {name: np.zeros(num_envs, int) for name in fault_names(plan)}
        self.seed: int | None = None
        self._has_fatal_faults = bool(fatal_faults(plan))
        self._streams = self.lanes.streams
        self._waiting: np.ndarray | None = None  # lanes that have ended, and not started again
        self._probation: dict[str | None, Probation | None] = {}  # by group, and under None for the returns

    @property
    def stats(self) -> Stats:
        if self.teacher:
            return self.teacher.stats
        return self._stats or statistics.starting_stats(self.plan, None)

    @stats.setter
    def stats(self, stats: Stats) -> None:
        self._stats, self.teacher = statistics.on_host(statistics.starting_stats(self.plan, stats)), None

    def reset(self, seed: Any = None, options: Any = None, by_lane: list[dict[str, Any]] | None = None) -> Any:
        """Start new episodes. A seed starts the lanes' streams over; the statistics and pinned tasks stay.

        The envs get what the engine leaves of `options`, or else their own of `by_lane`.
        """
        options, lanes, stats = dict(options or {}), self.lanes, self.stats
        chosen = options.pop("reset_mask", None)
        if chosen is not None and (self.seed is None or np.shape(chosen) != (lanes.count,) or not np.any(chosen)):
            raise EnvspecError(f"a reset_mask has {lanes.count} flags, one of them true, and comes after a whole reset")
        if lanes.is_torn:
            if chosen is not None and not np.all(chosen):
                raise _torn("a reset of some lanes")
            self._waiting = None
        rows = lanes.everyone if chosen is None else np.flatnonzero(chosen)
        # A trial goes on only from an episode that has ended, with the same task.
        goes_on = self._waiting[rows] if self._waiting is not None and "tasks" not in options else False
        trial, number = self.plan.trial, self._streams.number[rows]
        if "tasks" in options:
            self._streams.pin(rows, common.task_ids(np, self.plan, options.pop("tasks"), lanes.count)[rows])
        lanes.is_torn = True
        self._streams.number[rows] = np.where(goes_on, number + 1, (number // trial + 1) * trial)
        if self.seed is None and not isinstance(seed, int | np.integer):
            inherited = self.teacher and self.teacher.seed
            self._seed(rows, secrets.randbits(63) if inherited is None else inherited)
        self._begin(rows, self._seed(rows, seed), by_lane or [options] * lanes.count)
        if self._waiting is not None:
            self._waiting[rows] = False
            self._waiting = self._waiting if self._waiting.any() else None
        obs = self._observe(stats, None if chosen is None else np.asarray(chosen, bool), None)
        lanes.is_torn = False
        return obs

    def step(self, action: Any, mode: AutoresetMode) -> Step:
        plan, lanes, waiting = self.plan, self.lanes, self._waiting
        if lanes.is_torn:
            raise _torn("a step")
        if self.seed is None or (waiting is not None and mode is AutoresetMode.DISABLED):
            which = "the env" if waiting is None else f"lane {lanes.ids[waiting.argmax()]}, whose episode has ended,"
            raise EnvspecError(f"{which} needs a reset before it can step")
        active = None if waiting is None else ~waiting
        reward, terminated, truncated, _, faults = lanes.advance(
            action, active, keep_others=plan.trial > 1, raising=True
        )
        if active is not None:  # in next-step mode, the lanes that start again take no step
            reward, terminated, truncated = np.where(active, reward, 0), terminated & active, truncated & active
        ended, is_done = lanes.episode, terminated | truncated
        done = is_done.nonzero()[0]
        self._waiting = is_done if len(done) and mode is not AutoresetMode.SAME_STEP else None
        stats, failed = self.stats, None
        if len(done):
            failed = faults["nan"] if active is None else faults["nan"] & active
        if plan.rewards.normalize:
            returns = self._learn(None, stats.returns, ended.discounted, active, failed)  # type: ignore[arg-type]
            stats = Stats(stats.observations, returns, stats.layout)
        reward = statistics.shape_reward(np, plan.rewards, stats, reward.copy())  # a trial keeps the raw array

        final_infos = {}
        if waiting is not None:
            self._continue(waiting.nonzero()[0])
        elif len(done) and mode is AutoresetMode.SAME_STEP:
            infos = lanes.infos
            final_infos = {row: snapshot(infos[row]) for row in done.tolist()}
            self._continue(done)
        obs = self._observe(stats, None, failed)
        lanes.is_torn = False
        if plan.wiring.mask or (failed is not None and np.count_nonzero(failed)):
            self._count(faults, active, ended)
        if not plan.training and plan.values.length == NO_LIMIT and ended.age.max() >= common.ENDLESS:
            raise common.endless_episode()
        final_obs = self._present(self.stats, self._groups(ended)) if final_infos else None
        return Step(obs, reward, terminated, truncated, done.tolist(), ended, final_obs, final_infos)

    def notes(self, episode: Episode) -> dict[str, Any]:
        """What goes into the info beside each observation, with the lanes first."""
        notes: dict[str, Any] = {}
        if self.plan.params or "params" not in self.lanes.infos[0]:  # an empty dict should not hide the env's own
            notes["params"] = episodes.params(self.plan, episode.start.draws.copy())
        if episode.mask is not None:
            notes["action_mask"] = episode.mask.astype(np.int8)  # as Gymnasium's `sample` takes it
        if episode.start.task is not None:
            notes["task"] = episode.start.task.copy()
        return notes

    def lane_infos(self) -> list[dict[str, Any]]:
        """Each env's own last info with the notes, for the interfaces that have a dict for each lane."""
        notes = unstack(self.notes(self.lanes.episode), self.lanes.count)
        return [snapshot(info) | own if info else own for info, own in zip(self.lanes.infos, notes, strict=True)]

    def summary(self, episode: Episode) -> dict[str, Any]:
        """What goes into the info of an episode's last step."""
        metrics = {name: tally.value.copy() for name, tally in episode.tallies.items()}
        summary = {"episode_return": episode.total.copy(), "episode_length": episode.age.copy()}
        return summary | {"metrics": metrics} if metrics else summary

    def ask(self, method: str, rows: Iterable[int] | None, *arguments: Any) -> list[Any]:
        """Call a method of `Lane`, such as `get` or `call`, on some or all lanes."""
        rows = list(range(self.lanes.count) if rows is None else rows)
        return self.lanes.pool.map(method, rows, [arguments] * len(rows))

    def _seed(self, rows: np.ndarray, seed: Any) -> dict[int, int]:
        """Start streams over. Returns the seeds that the envs' own resets take as they are."""
        seeds = [seed] * self.lanes.count if np.ndim(seed) == 0 else list(seed)
        if len(seeds) != self.lanes.count:
            raise EnvspecError(f"a list of seeds needs one for each of the {self.lanes.count} lanes")
        stream, ids = draws.stream_of(self.plan), self.lanes.ids
        for value in {seeds[row] for row in rows} - {None}:
            chosen = [row for row in rows if seeds[row] == value]
            self._streams.seed(chosen, lane_keys(value, stream, ids[chosen]))
            self.seed = value
        # Training's very first episode is the one that the bare env gives for this seed.
        return {0: int(seeds[0])} if self.plan.training and ids[0] == 0 and seeds[0] is not None else {}

    def _continue(self, rows: np.ndarray) -> None:
        self._streams.number[rows] += 1
        self._begin(rows, {}, ())

    def _begin(self, rows: np.ndarray, seeds: dict[int, int], options: Sequence[Any]) -> None:
        self.lanes.begin(rows, seeds, options)
        if self._has_fatal_faults:
            episode, levels = self.lanes.episode, self.plan.layout.actions.levels or ()
            faults = {"nan": episode.broken}
            if episode.mask is not None:
                faults["empty_mask"] = actions.empty_heads(np, levels, episode.mask).any(axis=1)
            begun = np.zeros(self.lanes.count, bool)
            begun[rows] = True
            self._raise_fatal({name: lanes & begun for name, lanes in faults.items()}, episode)

    def _groups(self, episode: Episode) -> dict[str, np.ndarray]:
        return observations.stacked(np, self.plan.layout.groups, episode.memory)

    def _observe(self, stats: Stats, rows: np.ndarray | None, failed: np.ndarray | None) -> Any:
        groups = self._groups(self.lanes.episode)
        if self.plan.training:
            if known := stats.observations:
                moments = {name: self._learn(name, old, groups[name], rows, failed) for name, old in known.items()}
                stats = Stats(moments, stats.returns, stats.layout)
            self._stats = stats
        return self._present(stats, groups)

    def _learn(
        self, group: str | None, old: Moments, samples: np.ndarray, rows: np.ndarray | None, failed: np.ndarray | None
    ) -> Moments:
        new, self._probation[group] = watch_on_host(old, self._probation.get(group), samples, rows, failed)
        return new

    def _present(self, stats: Stats, groups: dict[str, np.ndarray]) -> Any:
        return observations.assemble(self.plan.layout, statistics.normalize(np, stats, groups))

    def _count(self, faults: dict[str, np.ndarray], active: np.ndarray | None, ended: Episode) -> None:
        faults = {name: lanes if active is None else lanes & active for name, lanes in faults.items()}
        for name, count in self.errors.items():
            count += faults[name]
        if self._has_fatal_faults:
            self._raise_fatal(faults, ended)

    def _raise_fatal(self, faults: dict[str, np.ndarray], episode: Episode) -> None:
        ids = self.lanes.ids
        raise_fatal(self.plan, faults, episode.mask, lambda row: (f"lane {ids[row]}", f"at step {episode.age[row]}"))


def _torn(call: str) -> EnvspecError:
    return EnvspecError(
        f"{call} is not possible: an earlier step or reset failed or was interrupted, and left the lanes out of step; "
        "call reset() for all lanes first"
    )


def snapshot(info: Any) -> Any:
    """An env may reuse its info's dicts, lists and arrays, and the caller may change them."""
    if type(info) is list:
        return [snapshot(value) for value in info]
    if isinstance(info, dict):
        return {key: snapshot(value) for key, value in info.items()}
    return info.copy() if isinstance(info, np.ndarray) else info

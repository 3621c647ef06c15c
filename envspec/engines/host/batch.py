"""A batch of envs that handles seeding, normalization statistics and auto-reset.

`vector.py`, `single.py` and the adapters wrap it in the conventions of Gymnasium and of each trainer.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium.vector import AutoresetMode

from envspec.arrays import any_in_lane, unstack
from envspec.engines.arguments import require_episodes_to_end, require_lanes, require_resumable, task_ids
from envspec.engines.host import single_pass
from envspec.engines.host.lanes import HostLanes
from envspec.engines.host.run import HostRun
from envspec.episodes.faults import fatal_faults, fault_names, raise_fatal
from envspec.episodes.host_random import lane_keys
from envspec.episodes.life import EpisodeState
from envspec.errors import EnvspecError
from envspec.kinds.base import OpenedEnv
from envspec.kinds.simulation import Info
from envspec.limits import MAX_HOST_LANES
from envspec.plan.plan import TRAIN, Plan, params_of
from envspec.sections.metrics.stage import metric_values
from envspec.stages.masks import empty_heads
from envspec.stages.observer import assemble, stacked
from envspec.stats import statistics
from envspec.stats.probation import Probation, update_on_host
from envspec.stats.statistics import Moments, Stats
from envspec.stats.training_progress import Levels, TrainingProgress, with_levels
from envspec.types import Array, ArrayTree

_HostOutcome = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]
Seed = int | Sequence[int | None] | None


class BatchStep(NamedTuple):
    """One step of all the lanes.

    Attributes:
        obs: The observations, as the policy gets them. Where a lane has started again, that of its new episode.
        reward: The rewards, shaped for training.
        terminated: The lanes whose episode has ended by itself.
        truncated: The lanes whose episode was cut short.
        done: The indices of both.
        ended: The episodes after this step, before any lane started again.
        final_obs: The last observation of each episode that ended in this step. It is None unless their lanes have
            started again already.
        final_infos: The env's own last info in each of those episodes, by lane.
    """

    obs: ArrayTree
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    done: list[int]
    ended: EpisodeState
    final_obs: ArrayTree | None
    final_infos: dict[int, Info]


class HostBatch:
    """Lanes that play one episode after another.

    Attributes:
        plan: The plan that they run.
        lanes: The lanes.
        stats_source: For the eval env of a pair, the training env whose statistics it uses.
        run: In training, how far it has come.
        errors: For each fault, how often it has come in each lane.
        seed: The last seed, or None before the first reset.
        normalizes: Whether it applies the statistics to the observations. An adapter may take that over.
    """

    normalizes = True

    def __init__(
        self,
        plan: Plan,
        opened: OpenedEnv,
        num_envs: int,
        stats: Stats | None,
        first_lane: int,
        resume: bool = False,
        **options: object,
    ) -> None:
        """Make the envs.

        Args:
            plan: The plan to run.
            opened: The env.
            num_envs: The number of lanes.
            stats: The statistics to start from, or to keep.
            first_lane: The number of the first lane, from which the draws follow.
            resume: Whether training goes on from the progress in `stats`.
            **options: For the kind's simulation.

        Raises:
            EnvspecError: If the number of lanes is wrong, or the statistics belong to another layout.
        """
        require_lanes(num_envs, first_lane, MAX_HOST_LANES)
        require_resumable(plan, resume)
        self.plan = plan
        earlier = statistics.to_resume(stats).progress if resume else None
        self.stats_source: HostBatch | None = None
        self._stats: Stats | None = None
        if stats is not None or plan.updates_stats:
            self._stats = statistics.on_host(statistics.starting_stats(plan, stats))
        self.lanes = HostLanes(plan, opened, num_envs, **options)
        self.run = HostRun(plan, self.lanes, earlier and earlier.on_host()) if plan.updates_stats else None
        self._lane_ids = self.lanes.simulation.lane_ids = first_lane + self.lanes.everyone
        self.errors = {name: np.zeros(num_envs, int) for name in fault_names(plan)}
        self.seed: int | None = None
        self._has_fatal_faults = bool(fatal_faults(plan))
        self._idle: np.ndarray | None = None  # the lanes that have ended, and not started again
        self._probation: dict[str | None, Probation | None] = {}  # by group, and under None for the returns

    @property
    def stats(self) -> Stats:
        """The statistics as they are now. Setting them ends the link to `stats_source`, and leaves the run as it is."""
        if self.stats_source:
            return self.stats_source.stats
        if self.run and self.moments.progress is not self.run.progress:
            self._stats = replace(self.moments, progress=self.run.progress)
        return self.moments

    @stats.setter
    def stats(self, stats: Stats) -> None:
        self._stats = statistics.on_host(statistics.starting_stats(self.plan, stats))
        self.stats_source = None

    @property
    def levels(self) -> Levels:
        """The curriculum's levels as they are now."""
        return self.run.progress.by_path() if self.run else dict.fromkeys(self.plan.curriculum_paths, (1.0, 1.0))

    @property
    def action_mask(self) -> np.ndarray:
        """Each lane's legal actions, for a spec that has a mask."""
        return np.asarray(self.lanes.episode.action_mask)

    def reset(self, seed: Seed = None, options: Info | None = None, by_lane: list[Info] | None = None) -> ArrayTree:
        """Start new episodes. The statistics and the pinned tasks stay.

        Args:
            seed: Starts the lanes' streams of episodes over: one number, or a list with one for each lane.
            options: May have `tasks` and `reset_mask`. The rest goes to every env's own reset.
            by_lane: Options for each env's own reset, in place of that rest.

        Returns:
            The observations of all the lanes.

        Raises:
            EnvspecError: If the seed, the tasks or the mask do not fit the lanes.
        """
        options = dict(options or {})
        lanes = self.lanes
        upcoming = self.lanes.upcoming
        stats = self.moments
        chosen = options.pop("reset_mask", None)
        if chosen is not None and (self.seed is None or np.shape(chosen) != (lanes.count,) or not np.any(chosen)):
            raise EnvspecError(f"a reset_mask has {lanes.count} flags, one of them true, and comes after a whole reset")
        if lanes.is_interrupted:
            if chosen is not None and not np.all(chosen):
                raise _interrupted("a reset of some lanes")
            self._idle = None
        rows = lanes.everyone if chosen is None else np.flatnonzero(chosen)
        # A trial goes on only from an episode that has ended, with the same task.
        goes_on = self._idle[rows] if self._idle is not None and "tasks" not in options else False
        trial = self.plan.trial
        number = upcoming.number[rows]
        if "tasks" in options:
            upcoming.pin(rows, task_ids(np, self.plan, options.pop("tasks"), lanes.count)[rows])

        lanes.is_interrupted = True
        if self.run:
            self.run.after_reset()
        upcoming.number[rows] = np.where(goes_on, number + 1, (number // trial + 1) * trial)
        if self.seed is None and not isinstance(seed, int | np.integer):
            inherited = self.stats_source.seed if self.stats_source else None
            self._seed(rows, secrets.randbits(63) if inherited is None else inherited)
        lanes.start(rows, self._seed(rows, seed), by_lane or [options] * lanes.count)
        self._check_starts(rows)
        if self._idle is not None:
            self._idle[rows] = False
            self._idle = self._idle if self._idle.any() else None
        obs = self._update_stats_and_observe(stats, None if chosen is None else np.asarray(chosen, bool), None)
        lanes.is_interrupted = False
        return obs

    def step(self, action: object, mode: AutoresetMode) -> BatchStep:
        """Step every lane.

        Args:
            action: One action for each lane.
            mode: When a lane whose episode has ended starts again: in the same step, in place of its next step, or
                only at a `reset`.

        Returns:
            The step.

        Raises:
            EnvspecError: If an action is refused, a lane needs a reset, or a fault comes for which the spec asks for
                an error.
        """
        plan = self.plan
        lanes = self.lanes
        idle = self._idle
        self._require_ready(mode)
        if idle is not None and self._starts_in_single_pass:
            outcome = lanes.step_or_start(action, idle)
        else:
            outcome = lanes.step(action, idle, keep_idle=plan.trial > 1, refuse_illegal=True)
        reward, terminated, truncated, unpaid, faults = cast("_HostOutcome", outcome[:5])
        ended = lanes.episode
        is_done = terminated | truncated
        done = is_done.nonzero()[0]
        self._idle = is_done if len(done) and mode is not AutoresetMode.SAME_STEP else None
        failed = faults["nan"] if len(done) and np.count_nonzero(faults["nan"]) else None

        if self.run:
            self.run.after_step(ended, is_done, len(done), faults["nan"])

        stats = self.moments
        if stats.returns and ended.discounted_return is not None:
            stepped = None if idle is None else ~idle
            returns = self._updated(None, stats.returns, ended.discounted_return, stepped, failed)
            stats = Stats(stats.observations, returns, stats.layout)
        reward = np.array(
            plan.rewards.shaped(np, reward, unpaid, stats.returns)
        )  # a copy, as a trial keeps the raw array

        final_infos = {}
        if idle is not None and self._starts_in_single_pass:
            self._check_starts(idle)
        elif idle is not None:
            self._start_next(idle.nonzero()[0])
        elif len(done) and mode is AutoresetMode.SAME_STEP:
            infos = lanes.simulation.infos
            final_infos = {row: snapshot(infos[row]) for row in done.tolist()}
            self._start_next(done)
        obs = self._update_stats_and_observe(stats, None, failed)
        lanes.is_interrupted = False

        if plan.wiring.mask or plan.can_overflow or failed is not None:
            self._count_faults(faults, ended)
        if not plan.updates_stats:
            require_episodes_to_end(plan, ended)
        final_obs = self._for_policy(self.moments, self._raw_groups(ended)) if final_infos else None
        return BatchStep(obs, reward, terminated, truncated, done.tolist(), ended, final_obs, final_infos)

    def resume(self, progress: TrainingProgress) -> None:
        """Go on from the steps and the levels of an earlier run, and from the next reset on with new episodes."""
        self.run = HostRun(self.plan, self.lanes, progress.on_host())

    def set_levels(self, levels: Mapping[str, object]) -> None:
        """Set some of the curriculum's levels by hand.

        Args:
            levels: For each of some paths, one level or a pair.

        Raises:
            EnvspecError: If a path or a level is wrong, or the env has none. Nothing has changed then.
        """
        progress = with_levels(np, self.plan, self.run.progress if self.run else None, levels, lambda _: False)
        cast(HostRun, self.run).progress = progress

    def step_info(self, episode: EpisodeState) -> Info:
        """Collect what envspec adds to the info beside each observation.

        Args:
            episode: The episodes that the observations belong to.

        Returns:
            `params`, and `action_mask` and `task` where the spec has them, as new arrays with the lanes first.
        """
        info: Info = {}
        if self.plan.params or "params" not in self.lanes.simulation.infos[0]:  # an empty one must not hide the env's
            info["params"] = params_of(self.plan, episode.draws.columns.copy())
        if episode.action_mask is not None:
            info["action_mask"] = episode.action_mask.astype(np.int8)  # as Gymnasium's `sample` takes it
        if episode.draws.task is not None:
            info["task"] = episode.draws.task.copy()
        return info

    def episode_info(self, episode: EpisodeState) -> Info:
        """Collect what envspec adds to the info of an episode's last step.

        Args:
            episode: The episodes after that step.

        Returns:
            `episode_return`, `episode_length`, and `metrics` if the spec has any, as new arrays with the lanes first.
        """
        info: Info = {"episode_return": episode.episode_return.copy(), "episode_length": episode.step_count.copy()}
        metrics = metric_values(episode)
        if metrics:
            info["metrics"] = {name: values.copy() for name, values in metrics.items()}
        return info

    def lane_infos(self) -> list[Info]:
        """Return a dict for each lane, with a copy of its env's own last info and its part of `step_info`."""
        added = unstack(self.step_info(self.lanes.episode), self.lanes.count)
        return [
            snapshot(own) | more if own else more for own, more in zip(self.lanes.simulation.infos, added, strict=True)
        ]

    def ask(self, request: str, rows: Iterable[int] | None, *arguments: object) -> list[Any]:
        """Make the same request of some lanes' envs.

        Args:
            request: "get", "set" or "call".
            rows: The lanes, or None for all.
            *arguments: As `HostSimulation.ask` takes them for one lane.

        Returns:
            The result of each.
        """
        rows = list(range(self.lanes.count) if rows is None else rows)
        return self.lanes.simulation.ask(request, rows, [arguments] * len(rows))

    @property
    def moments(self) -> Stats:
        """The statistics whose progress may be out of date, as a step does not need it."""
        if self.stats_source:
            return self.stats_source.moments
        return self._stats or statistics.starting_stats(self.plan, None)

    @cached_property
    def _starts_in_single_pass(self) -> bool:
        return single_pass.is_possible(self.plan, self.lanes.episode)

    def _require_ready(self, mode: AutoresetMode) -> None:
        if self.lanes.is_interrupted:
            raise _interrupted("a step")
        idle = self._idle
        if self.seed is None or (idle is not None and mode is AutoresetMode.DISABLED):
            which = "the env" if idle is None else f"lane {self._lane_ids[idle.argmax()]}, whose episode has ended,"
            raise EnvspecError(f"{which} needs a reset before it can step")

    def _seed(self, rows: np.ndarray, seed: Any) -> dict[int, int]:
        """Start some lanes' streams over. Returns the seeds that the envs' own resets are to take as they are."""
        seeds = [seed] * self.lanes.count if np.ndim(seed) == 0 else list(seed)
        if len(seeds) != self.lanes.count:
            raise EnvspecError(f"a list of seeds needs one for each of the {self.lanes.count} lanes")
        stream = self.plan.stream
        ids = self._lane_ids
        for value in {seeds[row] for row in rows} - {None}:
            chosen = [row for row in rows if seeds[row] == value]
            self.lanes.upcoming.seed(chosen, lane_keys(value, stream, ids[chosen]))
            self.seed = value
        # Training's very first episode is the one that the bare env gives for this seed.
        is_first = stream == TRAIN and ids[0] == 0 and not (self.run and self.run.is_resumed)
        return {0: int(seeds[0])} if is_first and seeds[0] is not None else {}

    def _start_next(self, rows: np.ndarray) -> None:
        self.lanes.upcoming.number[rows] += 1
        self.lanes.start(rows)
        self._check_starts(rows)

    def _check_starts(self, started: np.ndarray) -> None:
        """A faulty start ends its episode at the first step. Where the spec asks for an error, that comes at once."""
        if not self._has_fatal_faults:
            return
        episode = self.lanes.episode
        has_started = np.zeros(self.lanes.count, bool)
        has_started[started] = True  # indices or flags
        faults = {"nan": episode.invalid_start}
        if episode.action_mask is not None:
            faults["empty_mask"] = any_in_lane(empty_heads(np, self.plan.layout.actions, episode.action_mask))
        self._raise_fatal({name: lanes & has_started for name, lanes in faults.items()}, episode)

    def _update_stats_and_observe(self, stats: Stats, chosen: Array | None, failed: Array | None) -> ArrayTree:
        """Make the lanes' observations. In training, those of the `chosen` flags first go into the statistics."""
        groups = self._raw_groups(self.lanes.episode)
        if self.plan.updates_stats:
            known = stats.observations
            if known:
                moments = {name: self._updated(name, old, groups[name], chosen, failed) for name, old in known.items()}
                stats = Stats(moments, stats.returns, stats.layout)
            self._stats = stats
        return self._for_policy(stats, groups)

    def _updated(
        self, group: str | None, old: Moments, samples: Array, chosen: Array | None, failed: Array | None
    ) -> Moments:
        new, self._probation[group] = update_on_host(old, self._probation.get(group), samples, chosen, failed)
        return new

    def _raw_groups(self, episode: EpisodeState) -> dict[str, Array]:
        return stacked(np, self.plan.layout.groups, episode.observations)

    def _for_policy(self, stats: Stats, groups: dict[str, Array]) -> ArrayTree:
        if self.normalizes:
            groups = statistics.normalize(np, stats, groups)
        return assemble(self.plan.layout, groups)

    def _count_faults(self, faults: Mapping[str, Array], ended: EpisodeState) -> None:
        for name, count in self.errors.items():
            count += faults[name]
        if self._has_fatal_faults:
            self._raise_fatal(faults, ended)

    def _raise_fatal(self, faults: Mapping[str, Array], episode: EpisodeState) -> None:
        def place(row: int) -> tuple[str, str]:
            return f"lane {self._lane_ids[row]}", f"at step {episode.step_count[row]}"

        raise_fatal(self.plan, faults, episode.action_mask, place)


def _interrupted(call: str) -> EnvspecError:
    return EnvspecError(
        f"{call} is not possible: an earlier step or reset failed or was interrupted, and left the lanes out of step; "
        "call reset() for all lanes first"
    )


def snapshot(info: Any) -> Any:
    """Copy an env's info, since the env may reuse its dicts, lists and arrays, and the caller may change them.

    Args:
        info: The info, or any value within it.

    Returns:
        A copy that shares only the other kinds of object.
    """
    if type(info) is list:
        return [snapshot(value) for value in info]
    if isinstance(info, dict):
        return {key: snapshot(value) for key, value in info.items()}
    return info.copy() if isinstance(info, np.ndarray) else info

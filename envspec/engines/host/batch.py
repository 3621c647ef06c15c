"""A batch of envs that handles seeding, normalization statistics and auto-reset.

`vector.py`, `single.py` and the adapters wrap it in the conventions of Gymnasium and of each trainer.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium.vector import AutoresetMode

from envspec.arrays import replace_lanes, unstack
from envspec.engines.arguments import require_episodes_to_end, require_lanes, require_resumable, task_ids
from envspec.engines.bookkeeping import Bookkeeper, count_faults, count_starts
from envspec.engines.host import single_pass
from envspec.engines.host.infos import snapshot, step_info
from envspec.engines.host.lanes import HostLanes
from envspec.engines.host.run import HostRun
from envspec.episodes.faults import OVERLAP, fatal_faults, fault_names, raise_fatal
from envspec.episodes.host_random import lane_keys
from envspec.episodes.life import EpisodeState, is_stuck
from envspec.episodes.record import StepRecord
from envspec.errors import EnvspecError
from envspec.kinds.base import OpenedEnv
from envspec.kinds.infos import are_empty
from envspec.kinds.simulation import Info
from envspec.limits import MAX_HOST_LANES
from envspec.plan.plan import TRAIN, Plan
from envspec.stages.observer import ObservationState
from envspec.stats import statistics
from envspec.stats.host_updates import update_on_host
from envspec.stats.probation import Probation
from envspec.stats.statistics import Moments, Stats
from envspec.stats.training_progress import Levels, TrainingProgress, with_levels
from envspec.types import Array, ArrayTree

Seed = int | Sequence[int | None] | None


class Finals(NamedTuple):
    """The last that some episodes have shown, where their lanes have started again in the same step.

    Attributes:
        rows: Those lanes, in order.
        last_obs: The last observation of each, and `infos` a copy of its env's own last info.
        episode: The episodes of all the lanes before any started again, for `HostBatch.step_info`.
        next_obs: The observations of all the lanes since.
    """

    rows: np.ndarray
    last_obs: ArrayTree
    infos: list[Info]
    episode: EpisodeState
    next_obs: ArrayTree

    @property
    def obs(self) -> ArrayTree:
        """What every lane has shown at the end of the step, before any started again."""
        return replace_lanes(np, self.rows, self.last_obs, self.next_obs)


class HostBatch:
    """Lanes that play one episode after another. `options` are for the kind's simulation.

    Attributes:
        stats_source: For the eval env of a pair, the training env whose statistics it uses.
        run: In training, how far it has come.
        idle: Flags the lanes that have ended and not started again, or is None if there are none.
        errors: For each fault, how often it has come in each lane.
        seed: The last seed, or None before the first reset.
    """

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
        require_lanes(num_envs, first_lane, MAX_HOST_LANES)
        require_resumable(plan, resume)
        earlier = statistics.to_resume(stats).progress if resume else None
        self.plan = plan

        self.bookkeeper = Bookkeeper(plan)
        self.stats_source: HostBatch | None = None
        self._stats: Stats | None = None  # an eval env may get its statistics later
        if stats is not None or plan.updates_stats:
            self._stats = statistics.on_host(statistics.starting_stats(plan, stats))
        self._probation: dict[str | None, Probation | None] = {}  # by group, and under None for the returns

        self.lanes = HostLanes(plan, opened, num_envs, **options)
        self._lane_ids = first_lane + self.lanes.everyone
        self.lanes.simulation.lane_ids = self._lane_ids
        self.idle: np.ndarray | None = None
        self.run = HostRun(plan, self.lanes, earlier and earlier.on_host()) if plan.updates_stats else None
        self.seed: int | None = None

        self.errors: dict[str, Any] = {name: np.zeros(num_envs, int) for name in fault_names(plan)}
        self._has_fatal_faults = bool(fatal_faults(plan))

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
    def moments(self) -> Stats:
        """The statistics whose progress may be out of date, as a step does not need it."""
        if self.stats_source:
            return self.stats_source.moments
        return self._stats or statistics.starting_stats(self.plan, None)

    @property
    def levels(self) -> Levels:
        """The curriculum's levels as they are now."""
        if self.run:
            return self.run.progress.by_path()
        return dict.fromkeys(self.plan.curriculum_paths, (1.0, 1.0))

    @property
    def action_mask(self) -> np.ndarray:
        """Each lane's legal actions, for a spec that has a mask."""
        return np.asarray(self.lanes.episode.action_mask)

    def reset(self, seed: Seed = None, options: Info | None = None, by_lane: list[Info] | None = None) -> ArrayTree:
        """Start new episodes, and return the observations of all the lanes. The statistics and the pinned tasks stay.

        `options` may have `tasks` and `reset_mask`. The rest goes to every env's own reset, unless `by_lane` is given.
        """
        lanes = self.lanes
        stats = self.moments
        options = dict(options or {})
        chosen = self._chosen_lanes(options.pop("reset_mask", None))
        rows = lanes.everyone if chosen is None else np.flatnonzero(chosen)

        # A trial goes on only from an episode that has ended, with the same task.
        goes_on: np.ndarray | bool = False
        if "tasks" in options:
            lanes.upcoming.pin(rows, task_ids(np, self.plan, options.pop("tasks"), lanes.count)[rows])
        elif self.idle is not None and not lanes.is_interrupted:
            goes_on = self.idle[rows]
        number = lanes.upcoming.number[rows]
        next_trial = (number // self.plan.trial + 1) * self.plan.trial
        lanes.upcoming.number[rows] = np.where(goes_on, number + 1, next_trial)

        lanes.is_interrupted = True
        if self.run:
            self.run.after_reset()
        if self.seed is None and not isinstance(seed, int | np.integer):
            inherited = self.stats_source.seed if self.stats_source else None
            self._seed(rows, secrets.randbits(63) if inherited is None else inherited)
        lanes.start(rows, self._seed(rows, seed), by_lane or [options] * lanes.count)
        self._check_starts(rows)

        if self.idle is not None:
            still_idle = self.idle.copy()
            still_idle[rows] = False
            self.idle = still_idle if still_idle.any() else None
        obs = self._observe(stats, chosen, None)
        lanes.is_interrupted = False
        return obs

    def advance(self, action: object, mode: AutoresetMode) -> tuple[ArrayTree, np.ndarray, StepRecord, Finals | None]:
        """Step every lane, and start those that have ended when `mode` says.

        Returns the observations, the shaped rewards, the record, and the finals if a lane has started in the same step.
        """
        plan = self.plan
        lanes = self.lanes
        idle = self.idle
        self._require_ready(mode)
        if idle is not None and self._starts_in_single_pass:
            record = lanes.step_or_start(action, idle)
        else:
            record = lanes.step(action, idle, keep_idle=plan.trial > 1, refuse_illegal=True)
        ended = lanes.episode
        is_done: Any = record.done
        done = is_done.nonzero()[0]
        failed = record.faults["nan"] if len(done) and np.count_nonzero(record.faults["nan"]) else None

        if self.run:
            self.run.after_step(ended, record, done)
        stats, reward = self.bookkeeper.pay(np, self.moments, record, partial(self._add_return, idle, failed))

        # The lanes that ended in the last step start now; with SAME_STEP, those that have just ended.
        final_infos = None
        self.idle = None
        if idle is not None and self._starts_in_single_pass:
            self._check_starts(idle)  # they have started already
        elif idle is not None:
            self._start_next(idle.nonzero()[0])
        if len(done) and mode is AutoresetMode.SAME_STEP:
            infos = lanes.simulation.infos
            final_infos = [snapshot(infos[row]) for row in done.tolist()]
            self._start_next(done)
        elif len(done):
            self.idle = is_done
        obs = self._observe(stats, None, failed)
        lanes.is_interrupted = False

        if failed is not None or plan.wiring.mask or plan.can_overflow:
            self.errors = count_faults(self.errors, record)
            self._raise_fatal(record.faults, ended)
        if not plan.updates_stats:
            require_episodes_to_end(plan, ended)

        finals = None
        if final_infos:
            frames = {name: values[done] for name, values in ended.observations.frames.items()}
            _, last_obs = self.bookkeeper.observe(
                np, self.moments, ended._replace(observations=ObservationState(frames, {}))
            )
            finals = Finals(done, last_obs, final_infos, ended, obs)
        return obs, np.array(reward), record, finals  # a copy, as a trial keeps the raw array

    def resume(self, progress: TrainingProgress) -> None:
        """Go on from the steps and the levels of an earlier run, and from the next reset on with new episodes."""
        self.run = HostRun(self.plan, self.lanes, progress.on_host())

    def set_levels(self, levels: Mapping[str, object]) -> None:
        """Set some of the curriculum's levels by hand: for each path, one level or a pair."""
        progress = with_levels(np, self.plan, self.run.progress if self.run else None, levels, lambda _: False)
        cast(HostRun, self.run).progress = progress

    def step_info(self, episode: EpisodeState) -> Info:
        """Collect what envspec adds to the info beside the observations of some episodes."""
        return step_info(self.plan, episode, self.lanes.simulation.infos[0])

    def lane_infos(self) -> list[Info]:
        """Return a dict for each lane, with a copy of its env's own last info and its part of `step_info`."""
        infos = self.lanes.simulation.infos
        added = unstack(self.step_info(self.lanes.episode), self.lanes.count)
        if are_empty(infos):
            return added
        return [snapshot(own) | more for own, more in zip(infos, added, strict=True)]

    def ask(self, request: str, rows: Iterable[int] | None, *arguments: object) -> list[Any]:
        """Make the same request of some lanes' envs, or of all, as `HostSimulation.ask` takes it for one."""
        rows = list(range(self.lanes.count) if rows is None else rows)
        return self.lanes.simulation.ask(request, rows, [arguments] * len(rows))

    @cached_property
    def _starts_in_single_pass(self) -> bool:
        return single_pass.is_possible(self.plan, self.lanes.episode)

    def _require_ready(self, mode: AutoresetMode) -> None:
        if self.lanes.is_interrupted:
            raise _interrupted("a step")
        if self.idle is not None and mode is AutoresetMode.DISABLED:
            lane = self._lane_ids[self.idle.argmax()]
            raise EnvspecError(f"lane {lane}, whose episode has ended, needs a reset before it can step")
        if self.seed is None:
            raise EnvspecError("the env needs a reset before it can step")

    def _chosen_lanes(self, reset_mask: Any) -> np.ndarray | None:
        """Check which lanes a reset is for. Returns their flags, or None for all."""
        if reset_mask is None:
            return None
        count = self.lanes.count
        if self.seed is None or np.shape(reset_mask) != (count,) or not np.any(reset_mask):
            raise EnvspecError(f"a reset_mask has {count} flags, one of them true, and comes after a whole reset")
        if self.lanes.is_interrupted and not np.all(reset_mask):
            raise _interrupted("a reset of some lanes")
        return np.asarray(reset_mask, bool)

    def _seed(self, rows: np.ndarray, seed: Any) -> dict[int, int]:
        """Start some lanes' streams over. Returns the seeds that the envs' own resets are to take as they are."""
        seeds = [seed] * self.lanes.count if np.ndim(seed) == 0 else list(seed)
        if len(seeds) != self.lanes.count:
            raise EnvspecError(f"a list of seeds needs one for each of the {self.lanes.count} lanes")
        for value in {seeds[row] for row in rows} - {None}:
            chosen = [row for row in rows if seeds[row] == value]
            self.lanes.upcoming.seed(chosen, lane_keys(value, self.plan.stream, self._lane_ids[chosen]))
            self.seed = value

        # Training's very first episode is the one that the bare env gives for this seed.
        is_first = self.plan.stream == TRAIN and self._lane_ids[0] == 0 and not (self.run and self.run.is_resumed)
        return {0: int(seeds[0])} if is_first and seeds[0] is not None else {}

    def _start_next(self, rows: np.ndarray) -> None:
        self.lanes.upcoming.number[rows] += 1
        self.lanes.start(rows)
        self._check_starts(rows)

    def _observe(self, stats: Stats, chosen: Array | None, failed: Array | None) -> ArrayTree:
        """Make the lanes' observations. In training, those of the `chosen` flags first go into the statistics."""
        stats, obs = self.bookkeeper.observe(np, stats, self.lanes.episode, partial(self._add, chosen, failed))
        if self.plan.updates_stats:
            self._stats = stats
        return obs

    def _add(
        self, chosen: Array | None, failed: Array | None, group: str | None, old: Moments, samples: Array
    ) -> Moments:
        new, self._probation[group] = update_on_host(old, self._probation.get(group), samples, chosen, failed)
        return new

    def _add_return(self, idle: Array | None, failed: Array | None, _: object, old: Moments, samples: Array) -> Moments:
        return self._add(None if idle is None else ~idle, failed, None, old, samples)

    def _check_starts(self, started: np.ndarray) -> None:
        """A faulty start ends its episode at the first step. Where the spec asks for an error, that comes at once."""
        if not self._has_fatal_faults and OVERLAP not in self.errors:
            return
        episode = self.lanes.episode
        has_started = np.zeros(self.lanes.count, bool)
        has_started[started] = True
        self.errors = count_starts(self.plan, self.errors, episode, has_started)
        faults = {"nan": episode.invalid_start & has_started}
        if episode.action_mask is not None:
            faults["empty_mask"] = is_stuck(np, self.plan, episode.action_mask) & has_started
        self._raise_fatal(faults, episode)

    def _raise_fatal(self, faults: Mapping[str, Array], episode: EpisodeState) -> None:
        def place(row: int) -> tuple[str, str]:
            return f"lane {self._lane_ids[row]}", f"at step {episode.step_count[row]}"

        if self._has_fatal_faults:
            raise_fatal(self.plan, faults, episode.action_mask, place)


def _interrupted(call: str) -> EnvspecError:
    return EnvspecError(
        f"{call} is not possible: an earlier step or reset failed or was interrupted, and left the lanes out of step; "
        "call reset() for all lanes first"
    )

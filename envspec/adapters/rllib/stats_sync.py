"""Keeps the normalization statistics, and with them the steps and the levels, the same in all of RLlib's env runners.

Each runner's env normalizes by itself, and so learns only from its own samples. RLlib regularly merges the state of
every runner's connectors on the driver and sends the result back. `StatsSync` is a connector whose state is the
statistics, so that they travel the same way, and are saved in RLlib's checkpoints too.

A remote runner only collects the results of an adaptive curriculum. The driver judges them, and so moves the levels.
"""

import uuid
from dataclasses import replace
from typing import TypedDict

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.connectors.connector_v2 import ConnectorV2

from envspec.adapters.rllib.env import Setup
from envspec.compat.rllib import set_checkpoint_name
from envspec.engines.host.vector import HostEnv, batch_of
from envspec.layout.changes import require_same_layout
from envspec.plan.plan import Plan
from envspec.stages.curriculum import Results
from envspec.stats import statistics
from envspec.stats.statistics import Moments, Stats
from envspec.stats.training_progress import Levels, TrainingProgress, after_steps, starting_progress, with_results


class SyncState(TypedDict):
    """The state of a `StatsSync`. Checkpoints store it, so its keys must not change.

    Attributes:
        counted: By runner id, the number of the last update that the driver has merged.
        author: This runner's id.
        entries: This runner's updates that the driver is not yet known to have merged, by number.
    """

    stats: Stats
    counted: dict[str, int]
    author: str
    entries: dict[int, Stats]


class StatsSync(ConnectorV2):
    """A connector that carries an env's statistics between runners, and leaves the data unchanged.

    A remote training runner `reports` its new samples as numbered updates, and keeps each until the driver's state
    shows that it has been merged. So every sample counts once, however often or late RLlib merges.
    """

    def __init__(self, setup: Setup, reports: bool = False) -> None:
        super().__init__()  # which keeps these arguments for RLlib to pickle, so none may be a plan
        self._env: HostEnv | None = None
        self._plan = setup.plan
        # The env's, when they were last read or written.
        self._stats = replace(setup.stats, progress=starting_progress(np, setup.plan, setup.stats.progress))
        self._reports = reports
        self._runner_id = uuid.uuid4().hex
        self._update_count = 0
        self._updates: dict[int, Stats] = {}
        self._counted: dict[str, int] = {}  # by runner id, the number of the last update that `_stats` includes

    def __call__(self, *, batch: dict[str, object], **kwargs: object) -> dict[str, object]:
        return batch

    @property
    def stats(self) -> Stats:
        """The current statistics, including the samples that the env has seen since the last sync."""
        self._read_env()
        return self._stats

    @property
    def levels(self) -> Levels:
        """The curriculum's levels at which this runner's env draws."""
        return self._env.levels if self._env else self._stats.levels

    def attach(self, env: HostEnv) -> None:
        """Read and write the statistics of an env from now on. It must have been made with this connector's `stats`."""
        self._env = env
        run = batch_of(env).run
        if run:
            run.is_judge = not self._reports

    def get_state(self, *args: object, **kwargs: object) -> SyncState:
        """Collect the whole state for a merge or a checkpoint, whichever components RLlib asks for."""
        stats = self.stats  # reading them may add an update
        return {
            "stats": stats,
            "counted": dict(self._counted),
            "author": self._runner_id,
            "entries": dict(self._updates),
        }

    def set_state(self, state: SyncState) -> None:
        """Take over the statistics of the driver or of a checkpoint, and add this runner's unmerged updates to them."""
        require_same_layout("these statistics", state["stats"].layout, self._stats.layout)
        self._read_env()
        self._counted = dict(state["counted"])
        self._updates = self._uncounted(self._runner_id, self._updates)
        self._write(state["stats"], list(self._updates.values()), judge=False)

    def merge_states(self, states: list[SyncState]) -> SyncState:
        """Add the other runners' updates to the driver's statistics, skipping those that are already merged."""
        for state in states:
            updates = self._uncounted(state["author"], state["entries"])
            if updates:
                self._counted[state["author"]] = max(updates)
                self._write(self.stats, list(updates.values()), judge=True)
        return self.get_state()

    def _uncounted(self, runner_id: str, updates: dict[int, Stats]) -> dict[int, Stats]:
        return {number: update for number, update in updates.items() if number > self._counted.get(runner_id, 0)}

    def _read_env(self) -> None:
        """Take the env's current statistics and, in a runner that reports, record the new samples as an update."""
        if self._env is None:
            return
        old = self._stats
        new = self._env.stats
        if self._reports and old.progress and new.progress and new.progress.episodes != old.progress.episodes:
            self._update_count += 1
            update = replace(_combined(new, old, sign=-1), progress=_progress_since(new.progress, old.progress))
            self._updates[self._update_count] = update
        self._stats = new

    def _write(self, stats: Stats, updates: list[Stats], judge: bool) -> None:
        # A checkpoint may come from a spec that differs in whether it normalizes rewards.
        progress = starting_progress(np, self._plan, stats.progress)
        stats = Stats(stats.observations, stats.returns or self._stats.returns, self._stats.layout)
        for update in updates:
            stats = _combined(stats, update)
            if update.progress:
                progress = _progress_with(self._plan, progress, update.progress, judge)
        stats = replace(stats, progress=progress)

        if self._env is not None:
            self._env.stats = stats
            run = batch_of(self._env).run
            if run:
                run.progress = progress
            stats = self._env.stats
        self._stats = stats


# Released checkpoints keep the statistics under this name.
set_checkpoint_name(StatsSync, "Ledger")


def _combined(stats: Stats, other: Stats, sign: int = 1) -> Stats:
    """Add the samples of `other`, or remove them if `sign` is -1. Chan's update holds for a negative count too."""

    def combine(old: Moments, new: Moments) -> Moments:
        if old.count + sign * new.count == 0:
            return Moments.of(old.mean, old.variance, 0)
        merged = statistics.merge(old, sign * new.count, new.mean, new.variance)
        return Moments.of(merged.mean, np.maximum(merged.variance, 0), merged.count)

    observations = {name: combine(old, other.observations[name]) for name, old in stats.observations.items()}
    returns = stats.returns
    if returns and other.returns:
        returns = combine(returns, other.returns)
    return Stats(observations, returns, stats.layout)


def _progress_since(new: TrainingProgress, old: TrainingProgress) -> TrainingProgress:
    """The steps and the results that a runner has added, with the levels at which it has got those results."""
    results = new.results and old.results and Results(*map(np.subtract, new.results, old.results))
    added = TrainingProgress.after(new.steps - old.steps, new.episodes - old.episodes)
    return replace(added, levels=old.levels, results=results, paths=old.paths)


def _progress_with(plan: Plan, progress: TrainingProgress, added: TrainingProgress, judge: bool) -> TrainingProgress:
    if added.results and added.paths == progress.paths:
        results = added.results.only_at(np, added.levels == progress.levels)
        progress = with_results(np, plan, progress, results, judge)
    return after_steps(np, plan, progress, added.steps, added.episodes)


def merge_runner_stats(algorithm: Algorithm) -> StatsSync:
    """Merge all training runners' statistics into the driver's connector. RLlib does so only after it evaluates."""
    local: StatsSync = algorithm.env_runner.stats_sync
    runners = algorithm.env_runner_group
    local.merge_states(runners.foreach_env_runner(lambda runner: runner.stats_sync.get_state(), local_env_runner=False))
    return local


def share_with_evaluation(*, algorithm: Algorithm, **kwargs: object) -> None:
    """Send the training statistics to the evaluation runners, as an `on_evaluate_start` callback.

    RLlib itself sends no connector state to a local evaluation runner.
    """
    # Runners that sample in parallel cannot be asked, so the last merge must do.
    if not algorithm.config.evaluation_parallel_to_training:
        merge_runner_stats(algorithm)
    state = algorithm.env_runner.stats_sync.get_state()
    algorithm.eval_env_runner_group.foreach_env_runner(lambda runner: runner.stats_sync.set_state(state))

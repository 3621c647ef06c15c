"""Statistics across env runners. Each env normalizes by itself; RLlib's connector sync carries what it has learned."""

import uuid
from typing import Any

import numpy as np
from ray.rllib.connectors.connector_v2 import ConnectorV2

from envspec.engines.host.vector import HostEnv
from envspec.plan.changes import require_same_layout
from envspec.stages import statistics
from envspec.stages.statistics import Moments, Stats

State = dict[str, Any]


class Ledger(ConnectorV2):
    """A connector that changes no data.

    A remote runner reports its new samples as numbered entries, until the driver's state says that they are counted.
    So each counts once, however often, or late, RLlib merges.
    """

    def __init__(self, stats: Stats, reports: bool = False) -> None:
        super().__init__()
        self._env: HostEnv | None = None
        self._stats = stats  # the env's, when they were last read or written
        self._reports, self._author, self._number = reports, uuid.uuid4().hex, 0
        self._entries: dict[int, Stats] = {}
        self._counted: dict[str, int] = {}  # each author's last entry that is in the statistics

    def __call__(self, *, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return batch

    @property
    def stats(self) -> Stats:
        self._catch_up()
        return self._stats

    def follow(self, env: HostEnv) -> None:
        """`env` must start from `stats`."""
        self._env = env

    def get_state(self, *args: Any, **kwargs: Any) -> State:
        stats = self.stats
        return {"stats": stats, "counted": dict(self._counted), "author": self._author, "entries": dict(self._entries)}

    def set_state(self, state: State) -> None:
        require_same_layout("these statistics", state["stats"].layout, self._stats.layout)
        self._catch_up()
        self._counted = dict(state["counted"])
        self._entries = self._uncounted(self._author, self._entries)
        self._write(state["stats"], list(self._entries.values()))

    def merge_states(self, states: list[State]) -> State:
        for state in states:
            if entries := self._uncounted(state["author"], state["entries"]):
                self._counted[state["author"]] = max(entries)
                self._write(self.stats, list(entries.values()))
        return self.get_state()

    def _uncounted(self, author: str, entries: dict[int, Stats]) -> dict[int, Stats]:
        return {number: entry for number, entry in entries.items() if number > self._counted.get(author, 0)}

    def _catch_up(self) -> None:
        if self._env is None or self._env.stats is self._stats:
            return
        if self._reports:
            self._number += 1
            self._entries[self._number] = _combined(self._env.stats, self._stats, sign=-1)
        self._stats = self._env.stats

    def _write(self, stats: Stats, entries: list[Stats]) -> None:
        # A checkpoint may come from a spec that differs in whether it normalizes rewards.
        stats = Stats(stats.observations, stats.returns or self._stats.returns, self._stats.layout)
        for entry in entries:
            stats = _combined(stats, entry)
        if self._env is not None:
            self._env.stats = stats
            stats = self._env.stats
        self._stats = stats


def _combined(stats: Stats, other: Stats, sign: int = 1) -> Stats:
    """With the samples of `other` added, or taken out: Chan's update holds for a negative count too."""

    def combine(old: Moments, new: Moments) -> Moments:
        if old.count + sign * new.count == 0:
            return Moments.of(old.mean, old.variance, 0)
        merged = statistics.merge(old, sign * new.count, new.mean, new.variance)
        return Moments.of(merged.mean, np.maximum(merged.variance, 0), merged.count)

    observations = {name: combine(old, other.observations[name]) for name, old in stats.observations.items()}
    returns = combine(stats.returns, other.returns) if stats.returns and other.returns else stats.returns
    return Stats(observations, returns, stats.layout)


def gather(algorithm: Any) -> Ledger:
    """The driver's ledger, with all that the training runners have seen. RLlib merges only after it has evaluated."""
    ledger: Ledger = algorithm.env_runner.ledger
    runners = algorithm.env_runner_group
    ledger.merge_states(runners.foreach_env_runner(lambda runner: runner.ledger.get_state(), local_env_runner=False))
    return ledger


def share_with_evaluation(*, algorithm: Any, **kwargs: Any) -> None:
    """A callback for an evaluation's start. RLlib itself sends no connector state to a local evaluation runner."""
    is_sampling = algorithm.config.evaluation_parallel_to_training
    state = (algorithm.env_runner.ledger if is_sampling else gather(algorithm)).get_state()
    algorithm.eval_env_runner_group.foreach_env_runner(lambda runner: runner.ledger.set_state(state))

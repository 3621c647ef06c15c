"""What the rsl_rl env needs of an engine: lanes that keep their own state, and take and give tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import torch
from gymnasium.vector import AutoresetMode

from envspec.engines.host.vector import HostEnv, batch_of
from envspec.episodes.life import EpisodeState
from envspec.episodes.record import StepRecord
from envspec.episodes.stagger import cut_after
from envspec.stages.moments import Moments
from envspec.stats.statistics import Stats, normalize
from envspec.stats.training_progress import TrainingProgress
from envspec.types import Array, ArrayTree

Groups = dict[str, Array]


class Batch(Protocol):
    """The lanes of either engine, which have been reset.

    Attributes:
        device: Where their tensors are.
        first_obs: What the last reset gave, before normalization.
    """

    device: torch.device
    first_obs: ArrayTree

    @property
    def episodes(self) -> EpisodeState:
        """The episodes that are under way."""

    @property
    def stats(self) -> Stats:
        """The statistics of these lanes as they are now, in NumPy."""

    @property
    def errors(self) -> Mapping[str, Array]:
        """For each fault, how often it has come in each lane."""

    @property
    def levels(self) -> Mapping[str, tuple[Any, Any]]:
        """The curriculum's levels, in the engine's own numbers."""

    def set_levels(self, levels: Mapping[str, Any]) -> None:
        """Set some of them: for each path, one level or a pair."""

    def set_moments(self, stats: Stats) -> None:
        """Replace the means and variances, and leave the progress as it is."""

    def set_progress(self, progress: TrainingProgress) -> None:
        """Replace the levels and their results, while the episodes go on."""

    def restart(self, stats: Stats) -> None:
        """Reset the lanes, to go on from the progress in some statistics."""

    def normalized(self, observations: Sequence[Groups], moments: Mapping[str, Moments]) -> list[Groups]:
        """Normalize raw groups with the lanes' own statistics, but for the groups that have other `moments`."""

    def step(self, actions: torch.Tensor) -> tuple[ArrayTree, ArrayTree, Array, StepRecord]:
        """Step every lane, and start the next episode in those that end.

        Returns the observations and the final ones, both before normalization, the shaped rewards and the record.
        """

    def cut_after(self, steps: np.ndarray) -> None:
        """Let each episode that is under way take at most so many more steps."""

    def tensor(self, values: Array) -> torch.Tensor:
        """Convert one of the engine's arrays to a tensor on `device`, which may share its memory."""

    def close(self) -> None:
        """Release the envs."""


class BatchOnHost(Batch):
    """The host engine's lanes."""

    def __init__(self, env: HostEnv, seed: int) -> None:
        self._env = env
        self._seed = seed
        self._batch = batch_of(env)
        self._batch.bookkeeper.normalizes = False
        self.device = torch.device("cpu")
        self.first_obs = self._batch.reset(seed)

    @property
    def episodes(self) -> EpisodeState:
        return self._batch.lanes.episode

    @property
    def stats(self) -> Stats:
        return self._batch.stats

    @property
    def errors(self) -> Mapping[str, Array]:
        return self._batch.errors

    @property
    def levels(self) -> Mapping[str, tuple[Any, Any]]:
        return self._batch.levels

    def set_levels(self, levels: Mapping[str, Any]) -> None:
        self._batch.set_levels(levels)

    def set_moments(self, stats: Stats) -> None:
        self._batch.stats = stats

    def set_progress(self, progress: TrainingProgress) -> None:
        assert self._batch.run
        self._batch.run.progress = progress

    def restart(self, stats: Stats) -> None:
        assert stats.progress
        self._batch.resume(stats.progress)
        self.first_obs = self._batch.reset(self._seed)

    def normalized(self, observations: Sequence[Groups], moments: Mapping[str, Moments]) -> list[Groups]:
        stats = self._batch.moments
        if moments:
            stats = replace(stats, observations={**stats.observations, **moments})
        return [normalize(np, stats, groups) for groups in observations]

    def step(self, actions: torch.Tensor) -> tuple[ArrayTree, ArrayTree, Array, StepRecord]:
        obs, reward, record, finals = self._batch.advance(actions.numpy(force=True), AutoresetMode.SAME_STEP)
        return obs, finals.obs if finals else obs, reward, record

    def cut_after(self, steps: np.ndarray) -> None:
        self._batch.lanes.episode = cut_after(self.episodes, steps)

    def tensor(self, values: Array) -> torch.Tensor:
        return torch.from_numpy(values)

    def close(self) -> None:
        self._env.close()

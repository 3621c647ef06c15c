"""What the rsl_rl env needs of an engine: lanes that keep their own state, and take and give tensors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from tensordict import TensorDict

from envspec.adapters.groups import by_group
from envspec.adapters.rsl_rl.logs import Logged
from envspec.adapters.rsl_rl.tensors import as_tensordict
from envspec.engines.host.vector import HostEnv, batch_of
from envspec.episodes.life import EpisodeState
from envspec.episodes.stagger import cut_after
from envspec.stages.moments import Moments
from envspec.stats.statistics import Stats, normalize
from envspec.stats.training_progress import TrainingProgress
from envspec.types import Array, ArrayTree

Groups = dict[str, Array]


class Outcome(NamedTuple):
    """What a step gives beside the observations. The reward is the shaped one."""

    reward: torch.Tensor
    done: torch.Tensor
    truncated: torch.Tensor
    log: Mapping[str, torch.Tensor]


class Batch(Protocol):
    """The lanes of either engine, which have been reset. Their tensors are on `device`."""

    device: torch.device

    @property
    def episodes(self) -> EpisodeState:
        """The episodes that are under way."""

    @property
    def stats(self) -> Stats:
        """The statistics of these lanes as they are now, in NumPy."""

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

    def observations(self, moments: Mapping[str, Moments]) -> tuple[TensorDict, TensorDict]:
        """Return the latest observations, and the same with the final ones of the episodes that have just ended.

        They are normalized with the lanes' own statistics, but for the groups that have other `moments`.
        """

    def step(self, actions: torch.Tensor) -> Outcome:
        """Step every lane, and start the next episode in those that end."""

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
        self._raw_obs = self._batch.reset(seed)
        self._raw_final_obs: ArrayTree | None = None

    @property
    def episodes(self) -> EpisodeState:
        return self._batch.lanes.episode

    @property
    def stats(self) -> Stats:
        return self._batch.stats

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
        self._raw_obs = self._batch.reset(self._seed)
        self._raw_final_obs = None

    def observations(self, moments: Mapping[str, Moments]) -> tuple[TensorDict, TensorDict]:
        stats = self._batch.moments
        if moments:
            stats = replace(stats, observations={**stats.observations, **moments})

        def normalized(raw: ArrayTree) -> TensorDict:
            return as_tensordict(normalize(np, stats, by_group(stats.layout.structure, raw)), self.tensor)

        latest = normalized(self._raw_obs)
        return latest, latest if self._raw_final_obs is None else normalized(self._raw_final_obs)

    def step(self, actions: torch.Tensor) -> Outcome:
        self._raw_obs, reward, record, finals = self._batch.advance(actions.numpy(force=True), AutoresetMode.SAME_STEP)
        self._raw_final_obs = finals.obs if finals else None
        errors = self._batch.errors if finals else {}
        levels = self.levels if self._batch.plan.curriculum else {}
        log = Logged.of(record, errors, levels).entries()
        return Outcome(self.tensor(reward).float(), self.tensor(record.done), self.tensor(record.truncated), log)

    def cut_after(self, steps: np.ndarray) -> None:
        self._batch.lanes.episode = cut_after(self.episodes, steps)

    def tensor(self, values: Array) -> torch.Tensor:
        return torch.from_numpy(values)

    def close(self) -> None:
        self._env.close()

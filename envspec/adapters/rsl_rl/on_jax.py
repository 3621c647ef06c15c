"""The JAX engine's lanes for rsl_rl. Arrays pass between JAX and PyTorch by DLPack, so on a GPU they stay there."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

from envspec.adapters.rsl_rl.batches import Batch, Groups
from envspec.engines.jax.env import JaxEnv, step_with_record, without_normalization
from envspec.engines.jax.state import State, episodes_in, with_episodes, with_moments, with_progress
from envspec.episodes.life import EpisodeState
from envspec.episodes.record import StepRecord
from envspec.episodes.stagger import cut_after
from envspec.stages.moments import Moments
from envspec.stats.statistics import Stats, normalize, on_host
from envspec.stats.training_progress import TrainingProgress
from envspec.types import Array, ArrayTree

_READ = ("truncated", "done", "counts", "episode_return", "metrics", "env_metrics")  # by the env, of a step's record


class BatchOnJax(Batch):
    """Holds the state of a JAX env. `local_rank` picks this process's device, and with None JAX chooses."""

    _state: State

    def __init__(self, env: JaxEnv, seed: int, local_rank: int | None) -> None:
        without_normalization(env)
        self._env = env
        self._seed = seed
        self._own_device = None
        if local_rank is not None:
            devices = jax.local_devices()  # only one, if the launcher hides the other ranks'
            self._own_device = devices[local_rank % len(devices)]
        self._reset(None)
        self._step = jax.jit(self._pure_step)
        first, *others = self._state.reward.devices()
        self._is_shared = not others and (first.platform == "cpu" or torch.cuda.is_available())
        self.device = self.tensor(self._state.reward).device

    def __getstate__(self) -> dict[str, Any]:
        """A jitted function cannot be pickled, so a copy makes its own."""
        return {name: value for name, value in vars(self).items() if name != "_step"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _step=jax.jit(self._pure_step))

    @property
    def episodes(self) -> EpisodeState:
        return episodes_in(self._state)

    @property
    def stats(self) -> Stats:
        return on_host(self._state.stats)

    @property
    def errors(self) -> Mapping[str, Array]:
        return self._state.errors

    @property
    def levels(self) -> Mapping[str, tuple[Any, Any]]:
        return self._state.levels

    def set_levels(self, levels: Mapping[str, Any]) -> None:
        self._state = self._env.set_levels(self._state, levels)

    def set_moments(self, stats: Stats) -> None:
        self._state = with_moments(self._state, stats)

    def set_progress(self, progress: TrainingProgress) -> None:
        self._state = with_progress(self._state, progress)

    def restart(self, stats: Stats) -> None:
        self._reset(stats)

    def normalized(self, observations: Sequence[Groups], moments: Mapping[str, Moments]) -> list[Groups]:
        own = self._state.stats
        if not own.observations:
            return list(observations)
        return _normalized(Stats({**own.observations, **moments}, None, own.layout), observations)

    def step(self, actions: torch.Tensor) -> tuple[ArrayTree, ArrayTree, Array, StepRecord]:
        own = actions.detach().to(self.device, copy=True, memory_format=torch.contiguous_format)
        action = jnp.from_dlpack(own) if self._is_shared else own.numpy()
        if self._own_device:
            action = jax.device_put(action, self._own_device)
        self._state, record = self._step(self._state, action)
        return self._state.obs, self._state.final_obs, self._state.reward, record

    def cut_after(self, steps: np.ndarray) -> None:
        self._state = with_episodes(self._state, cut_after(self.episodes, steps))

    def tensor(self, values: Array) -> torch.Tensor:
        return torch.from_dlpack(values) if self._is_shared else torch.from_numpy(np.array(values))

    def close(self) -> None:
        """There is nothing to release."""

    def _reset(self, stats: Stats | None) -> None:
        if self._own_device:
            with jax.default_device(self._own_device):
                state = self._env.reset(jax.random.key(self._seed), stats=stats)
            self._state = jax.device_put(state, self._own_device)  # a step runs where its state is committed
        else:
            self._state = self._env.reset(jax.random.key(self._seed), stats=stats)
        self.first_obs = self._state.obs

    def _pure_step(self, old: State, actions: Array) -> tuple[State, StepRecord]:
        """Every array that leaves a jitted function costs a buffer, so the record keeps only what the env reads."""
        new, record = step_with_record(self._env, old, actions)
        scalars = {
            name: values
            for name, values in (record.env_metrics or {}).items()
            if name not in record.metrics and getattr(values, "ndim", None) == 1
        }
        unused: dict[str, Any] = {name: None for name in record._fields if name not in _READ}
        return new, record._replace(env_metrics=scalars, **unused)


@jax.jit
def _normalized(stats: Stats, observations: Sequence[Groups]) -> list[Groups]:
    return [normalize(jnp, stats, groups) for groups in observations]

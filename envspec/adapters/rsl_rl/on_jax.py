"""The JAX engine's lanes for rsl_rl. Arrays pass between JAX and PyTorch by DLPack, so on a GPU they stay there.

A step is one call of a jitted function with few arrays, and reads none of their values.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from tensordict import TensorDict

from envspec.adapters.groups import by_group
from envspec.adapters.rsl_rl.batches import Batch, Groups, Outcome
from envspec.adapters.rsl_rl.logs import LateLog, Logged
from envspec.adapters.rsl_rl.tensors import as_tensordict
from envspec.engines.jax.env import JaxEnv, step_with_record, without_normalization
from envspec.engines.jax.flat import Flat
from envspec.engines.jax.state import State, episodes_in, with_episodes, with_moments, with_progress
from envspec.episodes.life import EpisodeState
from envspec.episodes.stagger import cut_after
from envspec.stages.moments import Moments
from envspec.stats.statistics import Stats, normalize, on_host
from envspec.stats.training_progress import TrainingProgress
from envspec.types import Array


class BatchOnJax(Batch):
    """Holds the state of a JAX env. `local_rank` picks this process's device, and with None JAX chooses."""

    _flat: Flat[State]
    _observations: tuple[TensorDict, TensorDict] | None  # as the last step gave them, if nothing has changed since

    def __init__(self, env: JaxEnv, seed: int, local_rank: int | None) -> None:
        without_normalization(env)
        self._env = env
        self._seed = seed
        self._own_device = None
        if local_rank is not None:
            devices = jax.local_devices()  # only one, if the launcher hides the other ranks'
            self._own_device = devices[local_rank % len(devices)]
        self.restart(None)
        self._step = jax.jit(self._pure_step)

    def __getstate__(self) -> dict[str, Any]:
        """A jitted function cannot be pickled, so a copy makes its own."""
        kept = {name: value for name, value in vars(self).items() if name not in ("_step", "_flat")}
        return kept | {"state": self._state()}

    def __setstate__(self, kept: dict[str, Any]) -> None:
        state = kept.pop("state")
        vars(self).update(kept, _step=jax.jit(self._pure_step))
        self._hold(state)

    @property
    def episodes(self) -> EpisodeState:
        return episodes_in(self._state())

    @property
    def stats(self) -> Stats:
        return on_host(_part_of(self._flat, "stats"))

    @property
    def levels(self) -> Mapping[str, tuple[Any, Any]]:
        return _part_of(self._flat, "levels")

    def set_levels(self, levels: Mapping[str, Any]) -> None:
        self._hold(self._env.set_levels(self._state(), levels))

    def set_moments(self, stats: Stats) -> None:
        self._hold(with_moments(self._state(), stats))

    def set_progress(self, progress: TrainingProgress) -> None:
        self._hold(with_progress(self._state(), progress))

    def restart(self, stats: Stats | None) -> None:
        with jax.default_device(self._own_device) if self._own_device else nullcontext():
            state = self._env.reset(jax.random.key(self._seed), stats=stats)
        self._hold(state)

    def observations(self, moments: Mapping[str, Moments]) -> tuple[TensorDict, TensorDict]:
        if self._observations and not moments:
            return self._observations
        latest, final = _observations_of(self._flat, dict(moments))
        return as_tensordict(latest, self.tensor), as_tensordict(final, self.tensor)

    def step(self, actions: torch.Tensor) -> Outcome:
        # The caller may reuse its tensor while JAX still reads it.
        own = actions.detach().to(self.device, copy=True, memory_format=torch.contiguous_format)
        action = jax.dlpack.from_dlpack(own) if self._is_shared else own.numpy()
        if self._own_device:
            action = jax.device_put(action, self._own_device)
        self._flat, shown, logged = self._step(self._flat, action)

        tensors: list[Any] = [self.tensor(values) for values in shown.arrays]
        (latest, final), reward, done, truncated = replace(shown, arrays=tensors).tree()
        self._observations = as_tensordict(latest, torch.as_tensor), as_tensordict(final, torch.as_tensor)
        return Outcome(reward, done, truncated, LateLog.of(lambda: jax.device_get(logged).tree()))

    def cut_after(self, steps: np.ndarray) -> None:
        state = self._state()
        self._hold(with_episodes(state, cut_after(episodes_in(state), steps)))

    def tensor(self, values: Array) -> torch.Tensor:
        return torch.from_dlpack(values) if self._is_shared else torch.from_numpy(np.array(values))

    def close(self) -> None:
        """There is nothing to release."""

    def _state(self) -> State:
        return _unflattened(self._flat)

    def _hold(self, state: State) -> None:
        first, *others = jnp.asarray(state.reward).devices()
        self._is_on_one_device = not others
        self._is_shared = not others and (first.platform == "cpu" or torch.cuda.is_available())
        self.device = self.tensor(jnp.asarray(state.reward)).device
        self._flat = _flattened(state, self._is_on_one_device)
        if self._is_on_one_device:
            # A step runs where its state is committed, and returns it so. Otherwise the second would compile again.
            self._flat = jax.device_put(self._flat, self._own_device or first)
        self._observations = None

    def _pure_step(self, flat: Flat[State], actions: Array) -> tuple[Flat[State], Flat[Any], Flat[Logged]]:
        state, record = step_with_record(self._env, flat.tree(), actions)
        shown = _normalized(state, {}), state.reward.astype(np.float32), record.done, record.truncated
        logged = Logged.of(record, state.errors, state.levels)
        joins = self._is_on_one_device
        return Flat.of(state, joins), Flat.of(shown, joins), Flat.of(logged, joins)


def _normalized(state: State, moments: dict[str, Moments]) -> tuple[Groups, Groups]:
    layout = state.stats.layout
    stats = Stats({**state.stats.observations, **moments}, None, layout)
    latest = normalize(jnp, stats, by_group(layout.structure, state.obs))
    final = normalize(jnp, stats, by_group(layout.structure, state.final_obs))
    return latest, final


_flattened = jax.jit(Flat.of, static_argnums=1)
_unflattened = jax.jit(Flat.tree)


@partial(jax.jit, static_argnums=1)
def _part_of(flat: Flat[State], name: str) -> Any:
    return getattr(flat.tree(), name)


@jax.jit
def _observations_of(flat: Flat[State], moments: dict[str, Moments]) -> tuple[Groups, Groups]:
    return _normalized(flat.tree(), moments)

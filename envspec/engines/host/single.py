"""The host engine as one `gymnasium.Env`.

`adapters.gymnasium.make_env` gives such an env, and so does `gymnasium.make` for a generated package's id.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from envspec.arrays import tree_map
from envspec.engines.host.clients import with_episode
from envspec.engines.host.infos import episode_info, row_of, snapshot
from envspec.engines.host.vector import HostEnv, batch_of
from envspec.kinds.simulation import Info
from envspec.plan.plan import env_repr
from envspec.stats.statistics import Stats

_OWN = ("observation_space", "action_space", "layout", "_batch", "vector_env")


class SingleEnv(gymnasium.Env[Any, Any]):
    """One lane, which waits for `reset` when its episode ends. The env's own attributes can be read and set."""

    def __init__(self, vector: HostEnv) -> None:
        """Take over a vector env that has one lane."""
        self._batch = batch_of(vector)
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        self.metadata = {key: value for key, value in vector.metadata.items() if key != "autoreset_mode"}
        self.render_mode = vector.render_mode
        self.layout = vector.layout
        self.vector_env = vector

    def __repr__(self) -> str:
        return env_repr("Gymnasium env", self._batch.plan, 1)

    @property
    def stats(self) -> Stats:
        """The statistics as they are now."""
        return self._batch.stats

    @stats.setter
    def stats(self, stats: Stats) -> None:
        self._batch.stats = stats

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start the next episode. A seed starts the stream over; `options` may have `tasks`, and the env's own."""
        super().reset(seed=seed)
        return row_of(self._batch.reset(seed, options), 0), self._info()

    def step(self, action: object) -> tuple[Any, float, bool, bool, Info]:
        """Take one step. An action that does not fit the action space is refused, and changes nothing."""
        batch = self._batch
        actions = tree_map(lambda _, part: np.asarray(part)[None], batch.plan.wiring.zero_action, action)
        obs, reward, record, _ = batch.advance(actions, AutoresetMode.DISABLED)
        info = self._info()
        if record.counts[0]:
            episode = {"r": float(record.episode_return[0]), "l": int(record.episode_length[0])}
            info |= row_of(episode_info(record), 0)
            info = with_episode(info, {"episode": episode}, batch.plan.rewards)
        return row_of(obs, 0), float(reward[0]), bool(record.terminated[0]), bool(record.truncated[0]), info

    def render(self) -> Any:
        """Return what the env's own `render` gives."""
        return self.vector_env.render()[0]

    def close(self) -> None:
        self.vector_env.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in _OWN or "_batch" not in vars(self):  # as while it is being unpickled
            raise AttributeError(name)
        if name == "action_masks" and self._batch.plan.wiring.mask:  # where MaskablePPO looks
            return lambda: self._batch.action_mask[0].copy()
        if name in ("levels", "set_levels") and self._batch.plan.curriculum_paths:  # else they may be the env's own
            return getattr(self.vector_env, name)
        return self._batch.ask("get", None, name)[0]

    def __setattr__(self, name: str, value: object) -> None:
        """An attribute that is read from the env inside is also written there, as by `set_wrapper_attr`."""
        is_own = name in _OWN or name in vars(self) or hasattr(type(self), name) or "_batch" not in vars(self)
        if not is_own and self._is_inside(name):
            self._batch.ask("set", None, name, value)
        else:
            super().__setattr__(name, value)

    def _info(self) -> Info:
        lanes = self._batch.lanes
        return snapshot(lanes.simulation.infos[0]) | row_of(self._batch.step_info(lanes.episode), 0)

    def _is_inside(self, name: str) -> bool:
        try:
            self._batch.ask("get", None, name)
        except AttributeError:
            return False
        return True

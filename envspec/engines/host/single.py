"""The host engine as one `gymnasium.Env`, and its entry in Gymnasium's registry."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from envspec.engines.host.clients import with_episode
from envspec.stages.arrays import tree_map
from envspec.stages.statistics import Stats

if TYPE_CHECKING:
    from envspec.engines.host.vector import HostEnv
    from envspec.pipeline import Pipeline

_only = itemgetter(0)
_OWN = ("observation_space", "action_space", "layout")


class SingleEnv(gymnasium.Env[Any, Any]):
    """One lane, which waits for `reset` when its episode ends. The env's own attributes can be read and set."""

    def __init__(self, vector: HostEnv) -> None:
        self._batch = vector._batch
        self.observation_space, self.action_space = vector.single_observation_space, vector.single_action_space
        self.metadata = {key: value for key, value in vector.metadata.items() if key != "autoreset_mode"}
        self.render_mode, self.layout, self._vector = vector.render_mode, vector.layout, vector

    @property
    def stats(self) -> Stats:
        return self._batch.stats

    @stats.setter
    def stats(self, stats: Stats) -> None:
        self._batch.stats = stats

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return tree_map(_only, self._batch.reset(seed, options)), self._batch.lane_infos()[0]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        batch = self._batch
        actions = tree_map(lambda _, part: np.asarray(part)[None], batch.plan.wiring.blank_action, action)
        step = batch.step(actions, AutoresetMode.DISABLED)
        info = batch.lane_infos()[0]
        if step.done:
            record = {"r": float(step.ended.total[0]), "l": int(step.ended.age[0])}
            info |= tree_map(_only, batch.summary(step.ended))
            info = with_episode(info, {"episode": record}, batch.plan.rewards)
        return tree_map(_only, step.obs), float(step.reward[0]), bool(step.terminated[0]), bool(step.truncated[0]), info

    def render(self) -> Any:
        return self._vector.render()[0]

    def close(self) -> None:
        self._vector.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "action_masks" and self._batch.plan.wiring.mask:  # where MaskablePPO looks
            return lambda: self._batch.lanes.episode.mask[0].copy()  # type: ignore[index]
        return self._batch.ask("get", None, name)[0]

    def __setattr__(self, name: str, value: Any) -> None:
        """An attribute that is read from the env inside is also written there, as by `set_wrapper_attr`."""
        is_own = name.startswith("_") or name in _OWN or name in vars(self) or hasattr(type(self), name)
        if not is_own and hasattr(self, name):
            self._batch.ask("set", None, name, value)
        else:
            super().__setattr__(name, value)


def register(env_id: str, pipeline: Callable[[], Pipeline], learns: bool) -> None:
    """`make` and `make_vec` then take `variant=` and the factories' options. Without a variant they give training."""

    def vector(num_envs: int = 1, variant: str | None = None, **options: Any) -> HostEnv:
        return pipeline()._make_either(variant, num_envs, **options)

    def single(variant: str | None = None, stats: Any = None, first_lane: int = 0, render_mode: Any = None) -> Any:
        return SingleEnv(vector(1, variant, stats=stats, first_lane=first_lane, render_mode=render_mode))

    gymnasium.registry.pop(env_id, None)
    # While statistics are being learned, a seed alone does not fix the observations.
    gymnasium.register(env_id, single, vector_entry_point=vector, nondeterministic=learns)  # type: ignore[arg-type]

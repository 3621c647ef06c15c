"""Stable-Baselines3 and sb3-contrib: a native `VecEnv` pair, and checkpoints that carry their statistics."""

import importlib
import inspect
import io
import time
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from envspec.adapters.groups import key_of, pick, warn_of_critic
from envspec.engines.host.vector import HostEnv
from envspec.errors import EnvspecError
from envspec.files import PathLike
from envspec.pipeline import Pipeline
from envspec.policy import Policy
from envspec.stages.arrays import tree_map
from envspec.stages.statistics import Stats
from envspec.storage import Checkpoint, read_checkpoint, write_checkpoint

try:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import VecEnv
except ModuleNotFoundError as error:
    raise EnvspecError("this needs Stable-Baselines3: install envspec with its extra `sb3`") from error

__all__ = ["SaveCheckpoint", "load", "load_model", "make_pair", "save", "to_policy"]


def make_pair(
    pipeline: Pipeline,
    num_envs: int = 1,
    num_eval_envs: int = 1,
    variant: str = "default",
    *,
    group: str | None = None,
    **options: Any,
) -> tuple[VecEnv, VecEnv]:
    """The training env, and an eval env that always reads its statistics. `options` are those of `Pipeline.make_pair`.

    SB3 gives its actor the whole observation, so `group` picks one of several.
    """
    pipeline._require_engine("Stable-Baselines3", on_host=True)
    warn_of_critic(pipeline.layout, group, "SB3")
    group = key_of(pipeline.layout, group)
    pair = pipeline.make_pair(num_envs, num_eval_envs, variant, autoreset_mode=AutoresetMode.SAME_STEP, **options)
    return _VecEnv(pair[0], group), _VecEnv(pair[1], group)


class _VecEnv(VecEnv):
    def __init__(self, env: HostEnv, group: str | None) -> None:
        self._env, self._batch, self.group, self._began = env, env._batch, group, time.time()
        super().__init__(env.num_envs, pick(env.single_observation_space, group), env.single_action_space)
        self.metadata = env.metadata | self.metadata

    @property
    def stats(self) -> Stats:
        return self._env.stats

    def reset(self) -> Any:
        by_lane, pins = [dict(own) for own in self._options], {}
        if any("tasks" in own for own in by_lane):
            if not all("tasks" in own for own in by_lane):
                raise EnvspecError("only some lanes' options have `tasks`; give it to all of them, or to none")
            given = [own.pop("tasks") for own in by_lane]  # SB3 copies a single dict to every lane
            pins["tasks"] = given[0] if np.ndim(given[0]) else given
        # SB3 hands out seed + lane, which neighbouring runs would share. The first is enough.
        obs = self._batch.reset(self._seeds[0], pins, by_lane)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = self._batch.lane_infos()
        return pick(obs, self.group)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        batch = self._batch
        step = batch.step(self._actions, AutoresetMode.SAME_STEP)
        infos = batch.lane_infos()
        last_words = batch.notes(step.ended) | batch.summary(step.ended) if step.done else {}
        for row in step.done:
            own = tree_map(itemgetter(row), last_words)
            seconds = round(time.time() - self._began, 6)
            self.reset_infos[row] = infos[row]
            infos[row] = step.final_infos[row] | own
            infos[row]["terminal_observation"] = tree_map(itemgetter(row), pick(step.final_obs, self.group))
            infos[row]["episode"] = {"r": float(own["episode_return"]), "l": int(own["episode_length"]), "t": seconds}
        for info, truncated in zip(infos, step.truncated.tolist(), strict=True):
            info["TimeLimit.truncated"] = truncated
        return pick(step.obs, self.group), step.reward.astype(np.float32), step.terminated | step.truncated, infos

    def has_attr(self, attr_name: str) -> bool:
        return self._has_masks(attr_name) or super().has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return self._batch.ask("get", self._get_indices(indices), attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._batch.ask("set", self._get_indices(indices), attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        if self._has_masks(method_name):
            return list(self._batch.lanes.episode.mask[list(self._get_indices(indices))])  # type: ignore[index]
        return self._batch.ask("call", self._get_indices(indices), method_name, args, kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]  # as a Monitor, it reports raw returns

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self._env.render()

    def close(self) -> None:
        self._env.close()

    def _has_masks(self, name: str) -> bool:
        return name == "action_masks" and self._batch.plan.wiring.mask is not None


def to_policy(model: BaseAlgorithm) -> tuple[Policy, Stats]:
    """The deterministic policy of a model that trains on an env of `make_pair`, for `envspec.evaluate`."""
    env = _env_of(model)
    return _policy(model, env.group), env.stats


def save(model: BaseAlgorithm, path: PathLike) -> None:
    """`model.save`, with the statistics and the fingerprint in the same zip file."""
    env, archive = _env_of(model), io.BytesIO()
    model.save(archive)
    options = {"module": type(model).__module__, "class": type(model).__qualname__, "group": env.group}
    write_checkpoint(path, Checkpoint("sb3", options, env.stats), archive)


def load_model(path: PathLike, pipeline: Pipeline, num_envs: int = 1, **options: Any) -> BaseAlgorithm:
    """A saved model on a new training env that goes on from its statistics. `options` are those of `make_pair`."""
    checkpoint = read_checkpoint(path, pipeline.layout, "sb3")
    train, evaluation = make_pair(
        pipeline, num_envs, group=checkpoint.options["group"], stats=checkpoint.stats, **options
    )
    evaluation.close()
    return _algorithm(checkpoint).load(path, env=train)


def load(path: PathLike, pipeline: Pipeline | None = None) -> tuple[Policy, Stats]:
    """A saved model as a policy, with its statistics. `pipeline`, of either engine, must have its fingerprint.

    SB3's files hold pickles: load only trusted ones.
    """
    checkpoint = read_checkpoint(path, pipeline.layout if pipeline else None, "sb3")
    # HER's replay buffer would want an env.
    no_replay: Any = {"replay_buffer_class": None, "replay_buffer_kwargs": {}, "buffer_size": 1}
    model = _algorithm(checkpoint).load(path, custom_objects=no_replay)
    return _policy(model, checkpoint.options["group"]), checkpoint.stats


class SaveCheckpoint(BaseCallback):
    """Saves the model with its statistics. Give it to an eval callback as `callback_on_new_best`."""

    def __init__(self, path: PathLike) -> None:
        super().__init__()
        self._path = path

    def _on_step(self) -> bool:
        save(self.model, self._path)
        return True


def _env_of(model: BaseAlgorithm) -> _VecEnv:
    env = model.get_env()
    if env is None or not isinstance(env.unwrapped, _VecEnv):
        raise EnvspecError("the model's env is not from envspec.adapters.sb3.make_pair, so its statistics are unknown")
    if model.get_vec_normalize_env():
        raise EnvspecError(
            "the env is wrapped in VecNormalize, whose statistics would be lost; use the spec's `normalize`"
        )
    return env.unwrapped


def _algorithm(checkpoint: Checkpoint) -> Any:
    return getattr(importlib.import_module(checkpoint.options["module"]), checkpoint.options["class"])


def _policy(model: Any, group: str | None) -> Policy:
    takes_masks = "action_masks" in inspect.signature(model.predict).parameters

    def act(obs: Any, mask: Any, key: Any, carry: Any) -> tuple[Any, Any]:
        obs = tree_map(np.array, pick(obs, group) if isinstance(obs, dict) else obs)  # a runtime gives the group itself
        masks = {"action_masks": np.asarray(mask)} if takes_masks and mask is not None else {}
        # SB3 keeps a recurrent state with the lanes second.
        action, state = model.predict(obs, _swapped(carry), deterministic=True, **masks)
        return action, _swapped(state)

    return Policy(act)


def _swapped(state: Any) -> Any:
    return tree_map(lambda values: values.swapaxes(0, 1), state)

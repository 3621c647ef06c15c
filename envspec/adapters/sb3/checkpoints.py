"""An SB3 model as a policy, and on disk with its statistics."""

import importlib
import io
import os
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from envspec.adapters.sb3.env import SpecVecEnv, make_pair
from envspec.adapters.sb3.models import takes_masks
from envspec.adapters.sb3.view import View
from envspec.adapters.sb3.wrappers import objection, wrappers_of
from envspec.errors import EnvspecError
from envspec.files import PathLike
from envspec.pipeline import Pipeline
from envspec.policy import Policy
from envspec.stages.arrays import tree_map
from envspec.stages.statistics import Stats
from envspec.storage import Checkpoint, read_checkpoint, write_checkpoint


def to_policy(model: BaseAlgorithm) -> tuple[Policy, Stats]:
    """Make a deterministic policy for `envspec.evaluate`, or for a runtime.

    Args:
        model: A model that trains on an env of `make_pair`.

    Returns:
        The policy, and the statistics that normalize its observations.

    Raises:
        EnvspecError: The env is another, or is in a wrapper that changes observations or actions.
    """
    env = _env_of(model)
    return _policy(model, env.view), env.stats


def save(model: BaseAlgorithm, path: PathLike) -> None:
    """Write what `model.save` does, with the statistics and the fingerprint in the same zip file.

    Args:
        model: A model that trains on an env of `make_pair`.
        path: The file.

    Raises:
        EnvspecError: The env is another, or is in a wrapper that changes observations or actions.
    """
    env, archive = _env_of(model), io.BytesIO()
    model.save(archive)
    options = {"module": type(model).__module__, "class": type(model).__qualname__, "steps_taken": env.steps_taken}
    write_checkpoint(path, Checkpoint("sb3", options | env.view._asdict(), env.stats), archive)


def load_model(path: PathLike, pipeline: Pipeline, num_envs: int = 1, **options: Any) -> BaseAlgorithm:
    """Read a model to train on.

    Args:
        path: A file that `save` wrote. SB3's files hold pickles: load only trusted ones.
        pipeline: A pipeline with the checkpoint's fingerprint.
        num_envs: The lanes of the new training env.
        **options: Those of `make_pair`.

    Returns:
        The model, on a new training env that goes on from its statistics and draws new episodes.

    Raises:
        EnvspecError: The file is not a checkpoint of this adapter, or has another fingerprint.
    """
    checkpoint = read_checkpoint(path, pipeline.layout, "sb3")
    group = checkpoint.options["group"]
    train, evaluation = make_pair(pipeline, num_envs, group=group, stats=checkpoint.stats, **options)
    evaluation.close()
    model = _algorithm(checkpoint).load(os.fspath(path), env=train)
    assert isinstance(train, SpecVecEnv)
    # The model's own count starts again with each `learn`, unless it is told otherwise.
    train.resume_after(max(checkpoint.options.get("steps_taken", 0), model.num_timesteps))
    return model


def load(path: PathLike, pipeline: Pipeline | None = None) -> tuple[Policy, Stats]:
    """Read a model as a deterministic policy.

    Args:
        path: A file that `save` wrote. SB3's files hold pickles: load only trusted ones.
        pipeline: A pipeline, of either engine, that must have the checkpoint's fingerprint.

    Returns:
        The policy, and the statistics that normalize its observations.

    Raises:
        EnvspecError: The file is not a checkpoint of this adapter, or has another fingerprint.
    """
    checkpoint = read_checkpoint(path, pipeline.layout if pipeline else None, "sb3")
    # HER's replay buffer would want an env.
    no_replay: Any = {"replay_buffer_class": None, "replay_buffer_kwargs": {}, "buffer_size": 1}
    model = _algorithm(checkpoint).load(os.fspath(path), custom_objects=no_replay)
    return _policy(model, View(*map(checkpoint.options.get, View._fields))), checkpoint.stats


class SaveCheckpoint(BaseCallback):
    """Saves the model with its statistics. Give it to an eval callback as `callback_on_new_best`."""

    def __init__(self, path: PathLike) -> None:
        super().__init__()
        self._path = path

    def _init_callback(self) -> None:
        _env_of(self.model)  # a refusal comes now, and not after the training that it would waste

    def _on_step(self) -> bool:
        save(self.model, self._path)
        return True


def _env_of(model: BaseAlgorithm) -> SpecVecEnv:
    env = model.get_env()
    if env is None or not isinstance(env.unwrapped, SpecVecEnv):
        raise EnvspecError("the model's env is not from envspec.adapters.sb3.make_pair, so its statistics are unknown")
    for wrapper in wrappers_of(env):
        if reason := objection(wrapper):
            raise EnvspecError(f"the env is wrapped in {reason}")
    return env.unwrapped


def _algorithm(checkpoint: Checkpoint) -> type[BaseAlgorithm]:
    return getattr(importlib.import_module(checkpoint.options["module"]), checkpoint.options["class"])


def _policy(model: BaseAlgorithm, view: View) -> Policy:
    is_masked = takes_masks(model)

    def act(obs: Any, mask: Any, key: Any, carry: Any) -> tuple[Any, Any]:
        masks: dict[str, Any] = {"action_masks": np.asarray(mask)} if is_masked and mask is not None else {}
        obs = tree_map(np.array, view.observation(obs))
        # SB3 keeps a recurrent state with the lanes second.
        action, state = model.predict(obs, _swapped(carry), deterministic=True, **masks)
        return view.action(action), _swapped(state)

    return Policy(act)


def _swapped(state: Any) -> Any:
    return tree_map(lambda values: values.swapaxes(0, 1), state)

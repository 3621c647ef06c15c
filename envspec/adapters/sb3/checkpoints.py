"""Turns an SB3 model into a `Policy`, and saves and loads it together with its normalization statistics.

A checkpoint is SB3's own zip file with envspec's record added, so SB3's `load` still reads it.
"""

import importlib
import io
import os
from dataclasses import replace
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from envspec.adapters.sb3.conversion import SpaceConverter
from envspec.adapters.sb3.env import SpecVecEnv, make_pair
from envspec.adapters.sb3.models import takes_masks
from envspec.adapters.sb3.wrappers import reason_to_refuse, wrappers_of
from envspec.errors import EnvspecError
from envspec.files import PathLike
from envspec.pipeline import Pipeline
from envspec.policy import Policy
from envspec.stages.arrays import tree_map
from envspec.stages.statistics import Stats
from envspec.stages.training_progress import TrainingProgress
from envspec.storage import Checkpoint, read_checkpoint, write_checkpoint
from envspec.types import Array, ArrayTree

_LstmState = tuple[np.ndarray, ...] | None


def to_policy(model: BaseAlgorithm) -> tuple[Policy, Stats]:
    """Make a deterministic policy for `envspec.evaluate`, or for a runtime.

    Args:
        model: A model that trains on an env of `make_pair`.

    Returns:
        The policy, and the statistics that normalize its observations.

    Raises:
        EnvspecError: The env is another, or is in a wrapper that changes observations or actions.
    """
    env = _checked_env(model)
    return _policy(model, env.converter), env.stats


def save(model: BaseAlgorithm, path: PathLike) -> None:
    """Write what `model.save` does, with the statistics and the fingerprint in the same zip file.

    Args:
        model: A model that trains on an env of `make_pair`.
        path: The file.

    Raises:
        EnvspecError: The env is another, or is in a wrapper that changes observations or actions.
    """
    env, archive = _checked_env(model), io.BytesIO()
    model.save(archive)
    options = {"module": type(model).__module__, "class": type(model).__qualname__, "steps_taken": env.steps_taken}
    write_checkpoint(path, Checkpoint("sb3", options | env.converter._asdict(), env.stats), archive)


def load_model(path: PathLike, pipeline: Pipeline, num_envs: int = 1, **options: Any) -> BaseAlgorithm:
    """Read a model to train on.

    Args:
        path: A file that `save` wrote. SB3's files hold pickles: load only trusted ones.
        pipeline: A pipeline with the checkpoint's fingerprint.
        num_envs: The lanes of the new training env.
        **options: Those of `make_pair`.

    Returns:
        The model, on a new training env that goes on from its statistics, steps and levels, with new episodes.

    Raises:
        EnvspecError: The file is not a checkpoint of this adapter, or has another fingerprint.
    """
    checkpoint = read_checkpoint(path, pipeline.layout, "sb3")
    group = checkpoint.options["group"]
    steps = checkpoint.options.get("steps_taken", 0)  # all that the first release has stored of a run's progress
    stats = replace(checkpoint.stats, progress=checkpoint.stats.progress or TrainingProgress.after(steps))
    options.setdefault("resume", True)
    train, evaluation = make_pair(pipeline, num_envs, group=group, stats=stats, **options)
    evaluation.close()
    model = _algorithm(checkpoint).load(os.fspath(path), env=train)
    assert isinstance(train, SpecVecEnv)
    # The model's own count starts again with each `learn`, unless it is told otherwise.
    train.resume_after(max(steps, model.num_timesteps))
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
    return _policy(*stored_model(path, checkpoint)), checkpoint.stats


def stored_model(path: PathLike, checkpoint: Checkpoint) -> tuple[BaseAlgorithm, SpaceConverter]:
    """Read a checkpoint's model, without an env.

    Args:
        path: Its file.
        checkpoint: Its record.

    Returns:
        The model, and the conversion between its spaces and the spec's.
    """
    # HER's replay buffer would want an env.
    no_replay: dict[str, object] = {"replay_buffer_class": None, "replay_buffer_kwargs": {}, "buffer_size": 1}
    model = _algorithm(checkpoint).load(os.fspath(path), custom_objects=no_replay)
    return model, SpaceConverter(*map(checkpoint.options.get, SpaceConverter._fields))


class SaveCheckpoint(BaseCallback):
    """A callback that saves the model with its statistics. Give it to an eval callback as `callback_on_new_best`.

    When training starts, it raises an `EnvspecError` if `save` would refuse the model.

    Args:
        path: The file, which each save overwrites.
    """

    def __init__(self, path: PathLike) -> None:
        super().__init__()
        self._path = path

    def _init_callback(self) -> None:
        _checked_env(self.model)  # a refusal comes now, and not after the training that it would waste

    def _on_step(self) -> bool:
        save(self.model, self._path)
        return True


def _checked_env(model: BaseAlgorithm) -> SpecVecEnv:
    env = model.get_env()
    if env is None or not isinstance(env.unwrapped, SpecVecEnv):
        raise EnvspecError("the model's env is not from envspec.adapters.sb3.make_pair, so its statistics are unknown")
    for wrapper in wrappers_of(env):
        if reason := reason_to_refuse(wrapper):
            raise EnvspecError(f"the env is wrapped in {reason}")
    return env.unwrapped


def _algorithm(checkpoint: Checkpoint) -> type[BaseAlgorithm]:
    return getattr(importlib.import_module(checkpoint.options["module"]), checkpoint.options["class"])


def _policy(model: BaseAlgorithm, converter: SpaceConverter) -> Policy:
    is_masked = takes_masks(model)

    def act(obs: ArrayTree, mask: Array | None, key: object, carry: _LstmState) -> tuple[ArrayTree, _LstmState]:
        masks: dict[str, Any] = {"action_masks": np.array(mask)} if is_masked and mask is not None else {}
        inputs = tree_map(np.array, converter.observation(obs))
        # SB3 keeps a recurrent state with the lanes second.
        action, state = model.predict(inputs, _swap_first_axes(carry), deterministic=True, **masks)
        return converter.action(action), _swap_first_axes(state)

    return Policy(act)


def _swap_first_axes(state: _LstmState) -> _LstmState:
    return tree_map(lambda values: values.swapaxes(0, 1), state)

"""Turns an SB3 model into a `Policy`, and saves and loads it together with its normalization statistics.

A checkpoint is SB3's own zip file with envspec's record added, which `extensions` does whenever a model is saved.
"""

import importlib
import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from envspec.adapters.sb3.conversion import SpaceConverter
from envspec.adapters.sb3.env import SpecVecEnv, make_pair, spec_env_in
from envspec.adapters.sb3.models import takes_masks, uses_unnamed_mask
from envspec.adapters.sb3.stats import LOADED, Source
from envspec.adapters.sb3.stored_spaces import space_to_data
from envspec.adapters.sb3.weights import own_code, read_policy
from envspec.adapters.sb3.wrappers import reason_to_refuse, wrappers_of
from envspec.adapters.trainers import SB3
from envspec.arrays import tree_map
from envspec.errors import EnvspecError
from envspec.files import PathLike, write_whole
from envspec.pipeline import Pipeline
from envspec.policy import Policy
from envspec.stats.statistics import Stats
from envspec.storage import Checkpoint, checkpoint_file, read_checkpoint
from envspec.types import Array, ArrayTree

_LstmState = tuple[np.ndarray, ...] | None


def to_policy(model: BaseAlgorithm) -> tuple[Policy, Stats]:
    """Make a deterministic policy, with the statistics that it needs, for `envspec.evaluate` or for a runtime.

    Raises:
        EnvspecError: The model's env is not from `make_pair`, or a wrapper changes observations or actions.
    """
    env = _checked_env(model)
    return _policy(model, env.converter, uses_unnamed_mask(model, env.plan)), env.stats


def save(model: BaseAlgorithm, path: PathLike) -> None:
    """Write what `model.save` does, but whole or not at all, and only if `load` will accept it.

    Raises:
        EnvspecError: The model's env is not from `make_pair`, or a wrapper changes observations or actions.
    """
    _checked_env(model)
    archive = io.BytesIO()
    model.save(archive)
    write_whole({Path(path): archive.getvalue()})


def source_of(model: BaseAlgorithm) -> Source | None:
    """Find the statistics that a model's weights belong to: those of its env, or else of the file that it came from."""
    env = spec_env_in(model.env)
    if not env:
        return LOADED.get(model)
    options = env.converter._asdict() | {"steps_taken": env.steps_taken}
    return Source("the model", Checkpoint(SB3.name, options, env.stats))


def record_of(model: BaseAlgorithm) -> Checkpoint | None:
    """Describe a model for its file, if envspec knows its statistics. A refused wrapper must not stop the training."""
    source = source_of(model)
    if not (source and source.checkpoint):
        return None
    if model.env is None:
        return source.checkpoint
    env = spec_env_in(model.env)
    if not env:  # it has gone on to train on another env
        return None

    options = source.checkpoint.options | {
        "module": type(model).__module__,
        "class": type(model).__qualname__,
        "predict_module": type(model).predict.__module__,
        "needs_mask": uses_unnamed_mask(model, env.plan),
        "observation_space": space_to_data(model.observation_space),
        "action_space": space_to_data(model.action_space),
    }
    problem = _problem_with_wrappers(model.env)
    if problem:
        options["problem"] = problem
    return source.checkpoint._replace(options=options)


def load_model(path: PathLike, pipeline: Pipeline, num_envs: int = 1, **options: Any) -> BaseAlgorithm:
    """Read a model, on a new training env that goes on from its statistics, steps and levels, with new episodes.

    Args:
        path: A model's file. This runs its pickles: load only trusted ones.
        pipeline: A pipeline with the checkpoint's fingerprint.
        num_envs: The lanes of the new training env.
        **options: Those of `make_pair`.

    Raises:
        EnvspecError: The file is not a checkpoint of this adapter, or has another fingerprint.
    """
    checkpoint = read_checkpoint(path, pipeline.layout, SB3.name)
    if options.get("resume"):  # the model's own `load` resumes
        del options["resume"]
    train, evaluation = make_pair(pipeline, num_envs, group=checkpoint.options["group"], **options)
    evaluation.close()
    return _algorithm(checkpoint).load(os.fspath(checkpoint_file(path)), env=train)


def load(path: PathLike, pipeline: Pipeline | None = None) -> tuple[Policy, Stats]:
    """Read a model as a deterministic policy, with the statistics that normalize its observations.

    Args:
        path: A model's file. If its policy is not one of SB3's own, this runs its pickles: load only trusted ones.
        pipeline: A pipeline, of either engine, that must have the checkpoint's fingerprint.

    Raises:
        EnvspecError: The file is not a checkpoint of this adapter, or has another fingerprint.
    """
    checkpoint = read_checkpoint(path, pipeline.layout if pipeline else None, SB3.name)
    model, converter = stored_model(path, checkpoint)
    return _policy(model, converter, checkpoint.options.get("needs_mask", False)), checkpoint.stats


def stored_model(path: PathLike, checkpoint: Checkpoint) -> tuple[BaseAlgorithm | BasePolicy, SpaceConverter]:
    """Read the policy if it is one of SB3's own, and else the whole model; and the conversion of its spaces."""
    if "problem" in checkpoint.options:
        raise EnvspecError(f"the policy of {path} cannot run without its env: {checkpoint.options['problem']}")
    path = checkpoint_file(path)
    converter = SpaceConverter(*map(checkpoint.options.get, SpaceConverter._fields))
    if not own_code(path, checkpoint):
        return read_policy(path, checkpoint), converter
    # HER's replay buffer would want an env.
    no_replay: dict[str, object] = {"replay_buffer_class": None, "replay_buffer_kwargs": {}, "buffer_size": 1}
    return _algorithm(checkpoint).load(os.fspath(path), device="cpu", custom_objects=no_replay), converter


def code_to_run(path: PathLike, checkpoint: Checkpoint) -> str | None:
    """Say what code of its own choosing loading a checkpoint would run, if any."""
    code = own_code(path, checkpoint)
    return f"runs its pickles, for {code}" if code else None


class SaveCheckpoint(BaseCallback):
    """A callback that saves the model with its statistics. Give it to an eval callback as `callback_on_new_best`.

    Each save overwrites `path`. When training starts, it raises an `EnvspecError` if `save` would refuse the model.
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
    env = spec_env_in(model.env)
    if model.env is None or not env:
        raise EnvspecError(f"the model's env is not from {SB3.factory_path}, so its statistics are unknown")
    problem = _problem_with_wrappers(model.env)
    if problem:
        raise EnvspecError(problem)
    return env


def _problem_with_wrappers(env: VecEnv) -> str | None:
    for wrapper in wrappers_of(env):
        reason = reason_to_refuse(wrapper)
        if reason:
            return f"the env is wrapped in {reason}"
    return None


def _algorithm(checkpoint: Checkpoint) -> type[BaseAlgorithm]:
    return getattr(importlib.import_module(checkpoint.options["module"]), checkpoint.options["class"])


def _policy(model: BaseAlgorithm | BasePolicy, converter: SpaceConverter, needs_mask: bool) -> Policy:
    is_masked = takes_masks(model)

    def act(obs: ArrayTree, mask: Array | None, key: object, carry: _LstmState) -> tuple[ArrayTree, _LstmState]:
        if needs_mask and mask is None:
            raise EnvspecError(
                "this policy was trained with the env's own action_masks(), and is given no mask; name the mask in the "
                "spec's `actions.mask` and train again, or pass it as policy(obs, mask)"
            )
        masks: dict[str, Any] = {}
        if is_masked and mask is not None:
            masks["action_masks"] = np.array(mask)
        inputs = tree_map(np.array, converter.observation(obs))
        # SB3 keeps a recurrent state with the lanes second.
        action, state = model.predict(inputs, _swap_first_axes(carry), deterministic=True, **masks)
        return converter.action(action), _swap_first_axes(state)

    return Policy(act)


def _swap_first_axes(state: _LstmState) -> _LstmState:
    return tree_map(lambda values: values.swapaxes(0, 1), state)

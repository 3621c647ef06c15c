"""Lets a spec's env know what an SB3 model does with it: when it is made, saved or loaded, or starts to learn.

SB3 tells an env none of that, so these methods of its base class are extended, once, when the adapter is imported.
SB3's own files then carry the env's statistics, steps and levels, also those that its callbacks write. For a model
that has nothing to do with envspec, the methods act as they always do.
"""

import copy
import io
import weakref
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import open_path
from stable_baselines3.common.vec_env import DummyVecEnv

from envspec.adapters.sb3 import models
from envspec.adapters.sb3.checkpoints import record_of, source_of
from envspec.adapters.sb3.env import spec_env_in
from envspec.adapters.sb3.stats import LOADED, Source
from envspec.adapters.trainers import SB3
from envspec.compat.extending import extend
from envspec.compat.sb3 import PACKAGE, extend_start_of_learning
from envspec.engines.host.single import SingleEnv
from envspec.engines.host.vector import batch_of
from envspec.errors import EnvspecError
from envspec.storage import add_record, has_record, parse_checkpoint

_Method = Callable[..., Any]

_is_loading = ContextVar("is_loading", default=False)
_extended_classes: weakref.WeakSet[type] = weakref.WeakSet()


def install() -> None:
    """Extend SB3's base class."""
    extend(BaseAlgorithm, "__init__", _init, PACKAGE)
    extend(BaseAlgorithm, "save", _save, PACKAGE)
    extend(BaseAlgorithm, "load", _load, PACKAGE)
    extend(BaseAlgorithm, "set_env", _set_env, PACKAGE)
    extend(BaseAlgorithm, "get_parameters", _get_parameters, PACKAGE)
    extend(BaseAlgorithm, "set_random_seed", _set_random_seed, PACKAGE)
    _extend_set_parameters(BaseAlgorithm)
    extend_start_of_learning(_start_learning)


def _extend_set_parameters(algorithm: type) -> None:
    """Also in a subclass that reads the file itself, as ARS does."""
    for owner in algorithm.__mro__:
        if "set_parameters" in vars(owner) and owner not in _extended_classes:
            _extended_classes.add(owner)
            extend(owner, "set_parameters", _set_parameters, PACKAGE)


def _init(stock: _Method, model: BaseAlgorithm, policy: object, env: Any, *args: object, **kwargs: Any) -> None:
    own = spec_env_in(env)
    if own:
        _extend_set_parameters(type(model))
    if _is_loading.get():  # a stored model has learned its actions as they were stretched, and must go on with those
        stock(model, policy, env, *args, **kwargs)
        return

    options = kwargs.get("policy_kwargs") or {}
    if own:
        models.check_actions(model, env.action_space, own.plan, options)
    stock(model, policy, env, *args, **kwargs)
    if own and model.seed is not None:  # a new model with a seed begins a run, also on an env that was used before
        own.resume_after(0)
    single = _single_env_of(model)
    if single:
        models.check_actions(model, model.action_space, batch_of(single.vector_env).plan, options)


def _set_random_seed(stock: _Method, model: BaseAlgorithm, *args: object, **kwargs: object) -> None:
    """Every algorithm calls this as it is set up. From then on, its replay buffer may ask the env for rewards."""
    own = spec_env_in(model.env)
    if own and models.uses_hindsight(model):
        own.prepare_hindsight()
    stock(model, *args, **kwargs)


def _start_learning(
    stock: _Method,
    model: BaseAlgorithm,
    total_timesteps: int,
    callback: object = None,
    reset_num_timesteps: bool = True,
    *args: object,
    **kwargs: object,
) -> object:
    own = spec_env_in(model.env)
    if own and (reset_num_timesteps or own.learner() is not model):
        own.admit(model)
    result = stock(model, total_timesteps, callback, reset_num_timesteps, *args, **kwargs)
    if own:
        own.learner = weakref.ref(model)  # which has its logger by now
    return result


def _single_env_of(model: BaseAlgorithm) -> SingleEnv | None:
    """Find a spec's env that has come to a model as a `gymnasium.Env`, and not from `make_pair`."""
    inner = getattr(model.env, "unwrapped", None)
    if not isinstance(inner, DummyVecEnv):
        return None
    first = getattr(inner.envs[0], "unwrapped", None)
    return first if isinstance(first, SingleEnv) else None


def _require_stats_on_single_env(model: BaseAlgorithm, name: str) -> None:
    """No file gives such an env its statistics, and trained weights must not meet empty ones."""
    single = _single_env_of(model)
    if single and any(moments.count == 0 for moments in single.stats.observations.values()):
        raise EnvspecError(
            f"the spec normalizes, and a Gymnasium env does not take its statistics from {name}; load it on an env of "
            f"{SB3.factory_path}, or make this env with that run's stats="
        )


def _save(stock: _Method, model: BaseAlgorithm, path: Any, *args: object, **kwargs: object) -> None:
    checkpoint = record_of(model)
    if not checkpoint:
        stock(model, path, *args, **kwargs)
        return
    archive = io.BytesIO()
    stock(model, archive, *args, **kwargs)
    add_record(archive, checkpoint)
    with _opened(path, "w") as file:
        file.write(archive.getvalue())


def _load(
    stock: _Method, algorithm: type, /, path: Any, env: Any = None, *args: object, **kwargs: object
) -> BaseAlgorithm:
    source = _read(path)
    own = spec_env_in(env)
    stats = own.model_stats.found_in(source, resumes=True) if own else None
    token = _is_loading.set(True)
    try:
        model = stock(algorithm, path, env, *args, **kwargs)
    finally:
        _is_loading.reset(token)

    _require_stats_on_single_env(model, source.name)
    LOADED[model] = source
    if own:
        own.model_stats.restore(stats)
        # The model's own count starts again with each `learn`, unless it is told otherwise.
        own.resume_after(max(source.steps_taken, model.num_timesteps))
    return model


def _set_env(stock: _Method, model: BaseAlgorithm, env: Any, *args: object, **kwargs: object) -> None:
    old = spec_env_in(model.env)
    new = spec_env_in(env)
    source = source_of(model)
    # The user may have given the new env statistics on purpose, and the envs of a pair share theirs.
    is_settled = old and new and (new.model_stats.given.stats or new.model_stats.home is old.model_stats.home)
    stats = None
    if new and source and not is_settled:
        stats = new.model_stats.found_in(source, resumes=True)
    stock(model, env, *args, **kwargs)
    if new and source and stats:
        new.model_stats.restore(stats)
        new.resume_after(max(source.steps_taken, model.num_timesteps))


class _Parameters(dict[str, Any]):
    """A model's parameters, which remember the statistics that they belong to. A pickle does not."""

    source: Source

    def __deepcopy__(self, memo: dict[int, object]) -> "_Parameters":
        """The tensors are the model's own, so this is how a user keeps the best ones."""
        parameters = _Parameters(copy.deepcopy(dict(self), memo))
        parameters.source = self.source
        return parameters

    def __reduce__(self) -> str | tuple[Any, ...]:
        return OrderedDict(self).__reduce__()  # PyTorch loads this without trusting the file


def _get_parameters(stock: _Method, model: BaseAlgorithm) -> dict[str, Any]:
    source = source_of(model)
    if not (source and source.checkpoint):
        return stock(model)
    parameters = _Parameters(stock(model))
    parameters.source = source
    return parameters


def _set_parameters(
    stock: _Method,
    model: BaseAlgorithm,
    load_path_or_dict: Any,
    exact_match: bool = True,
    *args: object,
    **kwargs: object,
) -> None:
    source = None
    if isinstance(load_path_or_dict, _Parameters):
        source = load_path_or_dict.source
    elif not isinstance(load_path_or_dict, dict):
        source = _read(load_path_or_dict)
    own = spec_env_in(model.env)
    stats = None
    if own and source:
        # SB3 leaves its own count of steps as it is, and so do the levels.
        stats = own.model_stats.found_in(source, resumes=False, strict=exact_match)
    stock(model, load_path_or_dict, exact_match, *args, **kwargs)
    if own:
        own.model_stats.restore(stats)
    elif source:
        LOADED[model] = source


def _read(path: Any) -> Source:
    name = "this file" if isinstance(path, io.IOBase) else str(path)
    with _opened(path, "r") as file:
        start = file.tell()
        checkpoint = None
        if zipfile.is_zipfile(file) and has_record(file):
            file.seek(0)  # SB3 reads an archive wherever its stream stands, as just after `save`
            checkpoint = parse_checkpoint(file.read(), name)
        file.seek(start)
    return Source(name, checkpoint)


@contextmanager
def _opened(path: Any, mode: str) -> Iterator[io.BufferedIOBase]:
    """Open a file as SB3 does, which may add the suffix. A stream is the caller's, and stays open."""
    file = open_path(path, mode, suffix="zip")
    try:
        yield file
    finally:
        if file is not path:
            file.close()

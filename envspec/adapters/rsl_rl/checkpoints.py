"""Turns a runner's actor into a `Policy`, and saves and loads it together with its normalization statistics.

A checkpoint is a file of `runner.save`, or a zip file of `save`. Beside envspec's record, the second has the actor's
weights and what the first has.
"""

import io
import pickle
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from rsl_rl.models import MLPModel
from rsl_rl.runners import OnPolicyRunner
from rsl_rl.utils import resolve_class

from envspec.adapters.groups import by_group, has_no_lanes
from envspec.adapters.rsl_rl.env import SpecVecEnv
from envspec.adapters.rsl_rl.records import ACTOR_ENTRY, RECORD_KEY, RUNNER_ENTRY, record_of
from envspec.adapters.rsl_rl.rules import require_single_normalization
from envspec.adapters.rsl_rl.tensors import as_tensordict
from envspec.adapters.trainers import RSL_RL
from envspec.arrays import tree_map
from envspec.errors import EnvspecError, describe_failure, listing
from envspec.files import PathLike
from envspec.layout.layout import Layout
from envspec.pipeline import Pipeline
from envspec.policy import Policy
from envspec.stats.statistics import Stats
from envspec.storage import Checkpoint, checkpoint_file, read_checkpoint, record_text, write_checkpoint
from envspec.types import Array, ArrayTree


def to_policy(runner: OnPolicyRunner) -> tuple[Policy, Stats]:
    """Make a deterministic policy for `envspec.evaluate`, or for a runtime. Further training does not change it.

    Args:
        runner: A runner whose env is from `make_env`.

    Returns:
        The policy, and the statistics that normalize its observations.

    Raises:
        EnvspecError: If the env is another, or the runner normalizes a second time.
    """
    env = _checked_env(runner)
    options = record_of(runner, env.stats).options
    actor = _actor(options, runner.alg.get_policy().state_dict(), env.layout)
    return _policy(actor, options["groups"], env.layout), env.stats


def save(runner: OnPolicyRunner, path: PathLike) -> None:
    """Write the actor and the runner's own checkpoint, with the statistics and the fingerprint, to one zip file.

    Args:
        runner: A runner whose env is from `make_env`.
        path: The file.

    Raises:
        EnvspecError: If the env is another, or the runner normalizes a second time.
    """
    _, stats = to_policy(runner)  # so that no file is written that `load` would refuse
    checkpoint = record_of(runner, stats)
    training = runner.alg.save()
    training |= {"iter": runner.current_learning_iteration, "infos": None, RECORD_KEY: record_text(checkpoint)}
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as entries:
        for name, content in {ACTOR_ENTRY: runner.alg.get_policy().state_dict(), RUNNER_ENTRY: training}.items():
            buffer = io.BytesIO()
            torch.save(content, buffer)
            entries.writestr(name, buffer.getvalue())
    write_checkpoint(path, checkpoint, archive)


def load(path: PathLike, pipeline: Pipeline | None = None) -> tuple[Policy, Stats]:
    """Read an actor as a deterministic policy.

    Args:
        path: A file of `save` or of the runner's own, or a run's folder. It names the classes to import and call: load
            only trusted ones.
        pipeline: A pipeline, of either engine, that must have the checkpoint's fingerprint.

    Returns:
        The policy, and the statistics that normalize its observations.

    Raises:
        EnvspecError: If the file is not a checkpoint of this adapter, or has another fingerprint.
    """
    checkpoint = read_checkpoint(path, pipeline.layout if pipeline else None, RSL_RL.name)
    actor = stored_actor(path, checkpoint)
    stats = checkpoint.stats
    return _policy(actor, checkpoint.options["groups"], stats.layout), stats


def stored_actor(path: PathLike, checkpoint: Checkpoint) -> MLPModel:
    """Make a checkpoint's actor again, with its weights, on the CPU."""
    return _actor(checkpoint.options, _stored_weights(checkpoint_file(path)), checkpoint.stats.layout)


def code_to_run(path: PathLike, checkpoint: Checkpoint) -> str | None:
    """Say what code from outside rsl_rl loading a checkpoint would run, if any."""
    names = [name for name in _class_names(checkpoint.options.get("model")) if not _is_rsl_rls_own(name)]
    return f"imports and calls {listing(names)}" if names else None


def _class_names(config: object) -> Iterator[str]:
    if isinstance(config, dict):
        if "class_name" in config:
            yield str(config["class_name"])
        for value in config.values():
            yield from _class_names(value)


def _is_rsl_rls_own(name: str) -> bool:
    return name.isidentifier() or name.startswith("rsl_rl.")  # rsl_rl looks for a bare name among its own


def _stored_weights(path: PathLike) -> Mapping[str, torch.Tensor]:
    with zipfile.ZipFile(path) as entries:
        if ACTOR_ENTRY in entries.namelist():
            return torch.load(io.BytesIO(entries.read(ACTOR_ENTRY)), map_location="cpu", weights_only=True)
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise EnvspecError(
            f"{path} holds objects that only a full unpickling could read, as in its `infos`; load it with "
            "runner.load, and write it again with envspec.adapters.rsl_rl.save"
        ) from None
    for key in ("student_state_dict", "actor_state_dict"):
        if key in saved:
            return saved[key]
    raise EnvspecError(f"{path} has no actor_state_dict; save the runner with envspec.adapters.rsl_rl.save")


def _checked_env(runner: OnPolicyRunner) -> SpecVecEnv:
    if not isinstance(runner.env, SpecVecEnv):
        raise EnvspecError(f"the runner's env is not from {RSL_RL.factory_path}, so its statistics are unknown")
    require_single_normalization(runner, runner.env.layout)
    return runner.env


def _actor(options: Mapping[str, Any], weights: Mapping[str, torch.Tensor], layout: Layout) -> MLPModel:
    if "problem" in options:
        raise EnvspecError(options["problem"])
    model = options["model"]
    groups = options["groups"]
    blank = as_tensordict({name: np.zeros((1, *layout.group(name).shape)) for name in groups}, torch.from_numpy)
    try:
        with torch.random.fork_rng(devices=[]):  # the new weights are random, and training must not notice
            model_class, arguments = resolve_class(model)
            actor = model_class(blank, {"actor": groups}, "actor", len(layout.actions.slots), **arguments)
        actor.load_state_dict(weights)
    except (ImportError, AttributeError, TypeError, ValueError, RuntimeError) as error:
        raise EnvspecError(
            f"the actor {model.get('class_name')} cannot be made again from its config: {describe_failure(error)}; "
            "its classes must be importable, and as they were in training"
        ) from error
    return actor.eval()


def _policy(actor: MLPModel, names: list[str], layout: Layout) -> Policy:
    first, *others = names

    def tensor(values: Array) -> torch.Tensor:
        return torch.from_numpy(np.array(values))

    def act(obs: Any, mask: object, key: object, carry: Any) -> tuple[ArrayTree, Any]:
        is_one_group = not (others or isinstance(obs, Mapping | tuple))  # as a runtime gives it
        if others and isinstance(layout.structure, dict) and isinstance(obs, np.ndarray):
            raise EnvspecError(
                f"the actor reads the groups {listing(names)}, and got one; pass make_runtime groups={names}"
            )
        groups = {first: obs} if is_one_group else by_group(layout.structure, obs)
        is_single = has_no_lanes(layout, groups)
        if is_single:
            groups = {name: np.asarray(values)[None] for name, values in groups.items()}

        with torch.inference_mode():
            # PyTorch keeps a recurrent state with the lanes second.
            actor.reset(hidden_state=tree_map(lambda values: tensor(values.swapaxes(0, 1)).contiguous(), carry))
            action = actor(as_tensordict(groups, tensor)).numpy()
            carry = tree_map(lambda values: values.numpy().swapaxes(0, 1), actor.get_hidden_state())
        action = action.reshape(len(action), *layout.actions.shape)
        if is_single:
            action = action[0]
        return action, carry

    return Policy(act)

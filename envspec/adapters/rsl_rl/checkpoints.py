"""Turns a runner's actor into a `Policy`, and saves and loads it together with its normalization statistics.

A checkpoint is a zip file. Beside envspec's record it has the actor's weights, and what `runner.save` would write.
"""

import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from rsl_rl.models import MLPModel
from rsl_rl.runners import OnPolicyRunner
from rsl_rl.utils import resolve_class

from envspec.adapters.rsl_rl.env import SpecVecEnv, as_tensordict, by_group, require_single_normalization
from envspec.errors import EnvspecError, describe_failure
from envspec.files import PathLike
from envspec.pipeline import Pipeline
from envspec.plan.layout import Layout
from envspec.policy import Policy
from envspec.stages.arrays import tree_map
from envspec.stages.statistics import Stats
from envspec.storage import Checkpoint, read_checkpoint, write_checkpoint
from envspec.types import Array, ArrayTree

_ACTOR, _RUNNER = "actor.pt", "runner.pt"


def to_policy(runner: OnPolicyRunner) -> tuple[Policy, Stats]:
    """Make a deterministic policy for `envspec.evaluate`, or for a runtime. Further training does not change it.

    Args:
        runner: A runner whose env is from `make_env`.

    Returns:
        The policy, and the statistics that normalize its observations.

    Raises:
        EnvspecError: If the env is another, or the runner normalizes a second time.
    """
    env, options = _checked_env(runner), _actor_options(runner)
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
    training = runner.alg.save() | {"iter": runner.current_learning_iteration, "infos": None}
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as entries:
        for name, content in {_ACTOR: runner.alg.get_policy().state_dict(), _RUNNER: training}.items():
            torch.save(content, buffer := io.BytesIO())
            entries.writestr(name, buffer.getvalue())
    write_checkpoint(path, Checkpoint("rsl_rl", _actor_options(runner), stats), archive)


def load(path: PathLike, pipeline: Pipeline | None = None) -> tuple[Policy, Stats]:
    """Read an actor as a deterministic policy.

    Args:
        path: A file that `save` wrote. It names the classes to import and call: load only trusted ones.
        pipeline: A pipeline, of either engine, that must have the checkpoint's fingerprint.

    Returns:
        The policy, and the statistics that normalize its observations.

    Raises:
        EnvspecError: If the file is not a checkpoint of this adapter, or has another fingerprint.
    """
    checkpoint = read_checkpoint(path, pipeline.layout if pipeline else None, "rsl_rl")
    actor, stats = stored_actor(path, checkpoint), checkpoint.stats
    return _policy(actor, checkpoint.options["groups"], stats.layout), stats


def stored_actor(path: PathLike, checkpoint: Checkpoint) -> MLPModel:
    """Make a checkpoint's actor again.

    Args:
        path: Its file.
        checkpoint: Its record.

    Returns:
        The actor, with its weights, on the CPU.

    Raises:
        EnvspecError: If its classes cannot be imported, or have changed.
    """
    with zipfile.ZipFile(path) as entries:
        weights = torch.load(io.BytesIO(entries.read(_ACTOR)), map_location="cpu", weights_only=True)
    return _actor(checkpoint.options, weights, checkpoint.stats.layout)


def _checked_env(runner: OnPolicyRunner) -> SpecVecEnv:
    if not isinstance(runner.env, SpecVecEnv):
        raise EnvspecError(
            "the runner's env is not from envspec.adapters.rsl_rl.make_env, so its statistics are unknown"
        )
    require_single_normalization(runner, runner.env.layout)
    return runner.env


def _actor_options(runner: OnPolicyRunner) -> dict[str, Any]:
    """How to make the actor again, as JSON data. A class becomes the name by which rsl_rl imports it."""

    def by_name(value: Any) -> str:
        if not hasattr(value, "__qualname__"):
            raise EnvspecError(f"the actor's config holds {value!r:.60}, which cannot be stored; give plain data")
        return f"{value.__module__}:{value.__qualname__}"

    role = "student" if "student" in runner.cfg else "actor"
    return json.loads(
        json.dumps({"model": runner.cfg[role], "groups": runner.cfg["obs_groups"][role]}, default=by_name)
    )


def _actor(options: Mapping[str, Any], weights: Mapping[str, torch.Tensor], layout: Layout) -> MLPModel:
    model, groups = options["model"], options["groups"]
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
        groups = {first: obs} if is_one_group else by_group(layout.structure, obs)
        with torch.inference_mode():
            # PyTorch keeps a recurrent state with the lanes second.
            actor.reset(hidden_state=tree_map(lambda values: tensor(values.swapaxes(0, 1)).contiguous(), carry))
            action = actor(as_tensordict(groups, tensor)).numpy()
            carry = tree_map(lambda values: values.numpy().swapaxes(0, 1), actor.get_hidden_state())
        return action.reshape(len(action), *layout.actions.shape), carry

    return Policy(act)

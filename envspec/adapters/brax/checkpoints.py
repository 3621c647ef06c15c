"""Saves and loads a policy that Brax has trained.

There are two kinds of checkpoint. `save` and `load` handle envspec's own, which holds the weights, the network's
options, the statistics and the fingerprint. Brax writes the other kind during training, and `own_checkpoints` puts
one of the first into it. The `stock_` functions describe the network for Brax's kind, so that its `load_policy` either
rebuilds the right policy or fails.
"""

import inspect
import io
import json
import math
import zipfile

import jax
import numpy as np
from brax.training import networks as brax_networks
from brax.training import types
from brax.training.acme.running_statistics import RunningStatisticsState
from flax import serialization

from envspec.adapters.brax.networks import (
    Factory,
    Networks,
    Options,
    TrainedParams,
    resolve_function_names,
    serializable_options,
)
from envspec.adapters.trainers import BRAX
from envspec.errors import EnvspecError, listing
from envspec.files import PathLike
from envspec.layout.layout import Layout
from envspec.pipeline import Pipeline
from envspec.policy import Policy
from envspec.sections.observations.model import Normalize
from envspec.stats.statistics import Stats
from envspec.storage import Checkpoint, checkpoint_file, read_checkpoint, write_checkpoint

_WEIGHTS = "policy.msgpack"
_NORMALIZER = "normalizer.msgpack"
_VALUE = "value.msgpack"
_SAMPLES = 4

# Brax's load_policy hands this keyword to its factory, and the TypeError that follows is all that it can tell a user.
NEEDS_OUR_FACTORY = "envspec_says__pass_load_policy_the_network_factory_of_training_arguments"


def save(path: PathLike, networks: Networks, params: TrainedParams, policy: Policy, stats: Stats) -> None:
    """Write a policy's checkpoint.

    Code cannot be stored. If the network depends on the user's code, the checkpoint holds its name and the actions for
    a few fixed observations, by which `load` checks the code that it is given.

    Args:
        path: The file.
        networks: The networks that were trained.
        params: What Brax's `train` returned.
        policy: The deterministic policy of those params.
        stats: The statistics that normalize its observations.

    Raises:
        EnvspecError: If the file cannot be written.
    """
    data = serializable_options(networks.options)
    record: dict[str, object] = {"algorithm": networks.algorithm, "network": data}
    missing = sorted(networks.options.keys() - data.keys())
    if missing:
        record["functions"] = missing
    if missing or not networks.is_stock:
        record["sample_actions"] = _sample_actions(policy, networks.layout).tolist()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as entries:
        entries.writestr(_WEIGHTS, serialization.to_bytes(params[1]))
        entries.writestr(_NORMALIZER, serialization.to_bytes(params[0]))
        if len(params) > 2:
            entries.writestr(_VALUE, serialization.to_bytes(params[2]))
            record["normalizer_mode"] = int(params[0].mode)
        if not networks.is_stock:
            record["factory"] = getattr(networks.factory, "__name__", type(networks.factory).__name__)
    write_checkpoint(path, Checkpoint(BRAX.name, record, stats), archive)


def load(
    path: PathLike,
    pipeline: Pipeline | None = None,
    deterministic: bool = True,
    *,
    network_factory: Factory | None = None,
) -> tuple[Policy, Stats]:
    """Read a checkpoint that `Training.save` wrote, or that Brax's `train` did.

    Args:
        path: The file, or the folder of one step.
        pipeline: A pipeline, of either engine, that must have the checkpoint's fingerprint.
        deterministic: Whether the policy takes the mode of its distribution, or samples.
        network_factory: The factory that it was trained with. This is needed if that was not Brax's own, or if one of
            its options was a function that Brax has no name for; a `partial` gives such options.

    Returns:
        The policy, and the statistics that normalize its observations.

    Raises:
        EnvspecError: The fingerprint differs, or the factory is missing or is not that of the checkpoint.
    """
    checkpoint = read_checkpoint(path, pipeline.layout if pipeline else None, BRAX.name)
    networks = stored_networks(path, checkpoint, network_factory)
    with zipfile.ZipFile(checkpoint_file(path)) as entries:
        weights = serialization.msgpack_restore(entries.read(_WEIGHTS))
        running = None
        if not networks.is_stock:
            running = _normalizer(entries)
    policy = networks.policy(running, weights, deterministic=True)
    expected = checkpoint.options.get("sample_actions")
    if expected is not None:
        # The tolerance is for accelerators that multiply matrices at a lower precision.
        found = _sample_actions(policy, networks.layout)
        if not np.allclose(found, expected, rtol=0.02, atol=0.02):
            raise EnvspecError(
                f"with this network_factory, the policy of {path} does not act as it did when it was saved; "
                "pass the factory that it was trained with"
            )
    return policy if deterministic else networks.policy(running, weights, deterministic=False), checkpoint.stats


def code_to_run(path: PathLike, checkpoint: Checkpoint) -> None:
    """Loading runs no code that a checkpoint names: the user gives any factory of their own."""


def to_resume(path: PathLike, networks: Networks) -> tuple[TrainedParams, Stats]:
    """Read a checkpoint to train on.

    Args:
        path: A file that `save` wrote.
        networks: The networks to train.

    Returns:
        The `restore_params` for PPO's `train`, and the statistics with the run's progress.

    Raises:
        EnvspecError: If the file has another fingerprint or other networks, or holds only a policy.
    """
    checkpoint = read_checkpoint(path, networks.layout, BRAX.name)
    with zipfile.ZipFile(checkpoint_file(path)) as entries:
        if _VALUE not in entries.namelist():
            raise EnvspecError(f"{path} holds no value function, so PPO cannot go on from it; use restore_params")
        weights = [serialization.msgpack_restore(entries.read(name)) for name in (_WEIGHTS, _VALUE)]
        running = _normalizer(entries).replace(mode=checkpoint.options["normalizer_mode"])
    stored = checkpoint.options["network"]
    if stored != json.loads(json.dumps(serializable_options(networks.options))):
        raise EnvspecError(f"{path} was trained with the network options {stored}; give brax.ppo the same")
    return (running, *weights), checkpoint.stats


def _normalizer(entries: zipfile.ZipFile) -> RunningStatisticsState:
    state = serialization.msgpack_restore(entries.read(_NORMALIZER))
    return RunningStatisticsState(**state | {"count": types.UInt64(**state["count"])})


def _sample_actions(policy: Policy, layout: Layout) -> np.ndarray:
    """Return the actions for a few fixed observations, by which `load` knows that it was given the same code."""

    def sample(name: str) -> np.ndarray:
        group = layout.group(name)
        values = np.sin(np.arange(_SAMPLES * math.prod(group.shape))).reshape(_SAMPLES, *group.shape)
        return (values if np.dtype(group.dtype).kind == "f" else values > 0).astype(group.dtype)

    return np.nan_to_num(policy(jax.tree.map(sample, layout.structure)))


def stored_networks(path: PathLike, checkpoint: Checkpoint, factory: Factory | None) -> Networks:
    """Rebuild a checkpoint's networks.

    Args:
        path: Its file.
        checkpoint: Its record.
        factory: The user's network factory, or None for Brax's own.

    Returns:
        The networks, without weights.

    Raises:
        EnvspecError: If the factory is not the one that it was trained with.
    """
    record = checkpoint.options
    stored = record["network"]
    own = record.get("factory")
    functions = record.get("functions", [])
    trained_with = f"the network factory {own}" if own else "Brax's own network factory"
    trained_with += f", with a function for {listing(functions)}" if functions else ""
    if factory is None and (own or functions):
        raise EnvspecError(
            f"{path} was trained with {trained_with}, and a checkpoint cannot hold code; "
            "pass the same to envspec.adapters.brax.load as network_factory="
        )
    algorithm = record["algorithm"]
    layout = checkpoint.stats.layout
    bound = getattr(factory, "keywords", {})
    networks = Networks(layout, algorithm, factory, {key: stored[key] for key in stored if key not in bound})
    given = serializable_options(networks.options)
    differing = [
        key for key, value in serializable_options(resolve_function_names(stored)).items() if given.get(key) != value
    ]
    differing += sorted(networks.options.keys() ^ {*stored, *functions})
    if differing or networks.is_stock == bool(own):
        raise EnvspecError(
            f"{path} was trained with {trained_with} and the options {stored}, and network_factory differs"
            + (f" in {listing(differing)}" if differing else "")
            + "; pass the factory that it was trained with"
        )
    return networks


def stock_signature(networks: Networks) -> inspect.Signature:
    """Build the signature of the factory that Brax gets. Brax stores its defaults as the network's options.

    Args:
        networks: The networks to train.

    Returns:
        The signature of a network factory, with `stock_options` as its keyword defaults.
    """
    keyword = inspect.Parameter.KEYWORD_ONLY
    sizes = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in ("observation_size", "action_size")
    ]
    options = [inspect.Parameter(key, keyword, default=value) for key, value in stock_options(networks).items()]
    return inspect.Signature([*sizes, inspect.Parameter("preprocess_observations_fn", keyword), *options])


def stock_options(networks: Networks) -> Options:
    """Choose the network options to store in Brax's own checkpoints.

    Args:
        networks: The networks to train.

    Returns:
        The options from which Brax's `load_policy` rebuilds the policy. If it could not do so correctly, they include
        `NEEDS_OUR_FACTORY`, which makes it fail.
    """
    options = serializable_options(networks.options)
    is_whole = options.keys() == networks.options.keys()
    for key in [key for key in options if key.endswith("kernel_init_fn")]:
        # Brax stores these by their `__name__`, and cannot load a None. Trained weights do not depend on them.
        if getattr(networks.options[key], "__name__", None) in brax_networks.KERNEL_INITIALIZER:
            options[key] = networks.options[key]
        else:
            del options[key]
    if networks.is_stock and networks.algorithm == "ppo" and not isinstance(networks.layout.structure, dict):
        # Brax stores the size of a lone array as {"shape": ..., "dtype": ...}, and then takes that for groups.
        options |= {"policy_obs_key": "shape", "value_obs_key": "shape"}
    return options if is_whole and fits_stock_normalizer(networks) else options | {NEEDS_OUR_FACTORY: True}


def fits_stock_normalizer(networks: Networks) -> bool:
    """Tell whether Brax's own observation normalizer, which has no settings, can stand in for the spec's.

    Args:
        networks: The networks to train.

    Returns:
        Whether the policy's groups are all normalized with the default settings, or none of them is normalized.
    """
    default = Normalize.model_construct()
    return {group.normalize for group in networks.policy_groups} in ({None}, {(default.clip, default.epsilon)})

"""Saves and loads a policy that Brax has trained.

The file holds the weights, the network's options, the statistics and the fingerprint. The folders that Brax writes
during training get such a file too, from `own_checkpoints`.
"""

import io
import json
import math
import zipfile

import jax
import numpy as np
from brax.training import types
from brax.training.acme.running_statistics import RunningStatisticsState
from flax import serialization

from envspec.adapters.brax.networks import (
    Factory,
    Networks,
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
from envspec.stats.statistics import Stats
from envspec.storage import Checkpoint, checkpoint_file, read_checkpoint, write_checkpoint

_WEIGHTS = "policy.msgpack"
_NORMALIZER = "normalizer.msgpack"
_VALUE = "value.msgpack"
_SAMPLES = 4


def save(path: PathLike, networks: Networks, params: TrainedParams, policy: Policy, stats: Stats) -> None:
    """Write the checkpoint of some params, given their deterministic policy and their statistics.

    Code cannot be stored. If the network depends on the user's code, the checkpoint holds its name and the actions for
    a few fixed observations, by which `load` checks the code that it is given.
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
    """Read the policy and its statistics from a checkpoint that `Training.save` wrote, or that Brax's `train` did.

    Args:
        path: The file, or the folder of one step.
        pipeline: A pipeline, of either engine, that must have the checkpoint's fingerprint.
        deterministic: Whether the policy takes the mode of its distribution, or samples.
        network_factory: The factory that it was trained with. This is needed if that was not Brax's own, or if one of
            its options was a function that Brax has no name for; a `partial` gives such options.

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
    if not deterministic:
        policy = networks.policy(running, weights, deterministic=False)
    return policy, checkpoint.stats


def code_to_run(path: PathLike, checkpoint: Checkpoint) -> None:
    """Loading runs no code that a checkpoint names: the user gives any factory of their own."""


def to_resume(path: PathLike, networks: Networks) -> tuple[TrainedParams, Stats]:
    """Read the `restore_params` for PPO's `train`, and the statistics with the run's progress."""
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
        if np.dtype(group.dtype).kind != "f":
            values = values > 0
        return values.astype(group.dtype)

    return np.nan_to_num(policy(jax.tree.map(sample, layout.structure)))


def stored_networks(path: PathLike, checkpoint: Checkpoint, factory: Factory | None) -> Networks:
    """Rebuild a checkpoint's networks, without weights. The factory must be training's, or None for Brax's own."""
    record = checkpoint.options
    stored = record["network"]
    own = record.get("factory")
    functions = record.get("functions", [])
    trained_with = f"the network factory {own}" if own else "Brax's own network factory"
    if functions:
        trained_with += f", with a function for {listing(functions)}"
    if factory is None and (own or functions):
        raise EnvspecError(
            f"{path} was trained with {trained_with}, and a checkpoint cannot hold code; "
            "pass the same to envspec.adapters.brax.load as network_factory="
        )

    # The keywords of a `partial` come before the stored options, so that the two can be compared.
    bound = getattr(factory, "keywords", {})
    unbound = {key: value for key, value in stored.items() if key not in bound}
    networks = Networks(checkpoint.stats.layout, record["algorithm"], factory, unbound)
    given = serializable_options(networks.options)
    expected = serializable_options(resolve_function_names(stored))
    differing = [key for key, value in expected.items() if given.get(key) != value]
    differing += sorted(networks.options.keys() ^ {*stored, *functions})
    if differing or networks.is_stock == bool(own):
        where = f" in {listing(differing)}" if differing else ""
        raise EnvspecError(
            f"{path} was trained with {trained_with} and the options {stored}, and network_factory differs{where}; "
            "pass the factory that it was trained with"
        )
    return networks

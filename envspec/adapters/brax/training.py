"""The arguments for Brax's `train`, and its result as a policy."""

import io
import zipfile
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from brax.training import networks as brax_networks
from brax.training import types
from brax.training.agents.ppo import networks as ppo_networks
from brax.training.agents.sac import networks as sac_networks
from flax import serialization

from envspec.adapters.brax.env import BraxEnv, observation_size, supply_device_put_replicated
from envspec.errors import EnvspecError, listing
from envspec.files import PathLike
from envspec.pipeline import Pipeline
from envspec.plan.layout import Layout
from envspec.policy import Policy
from envspec.stages.statistics import Moments, Stats, standardize
from envspec.storage import Checkpoint, read_checkpoint, write_checkpoint

_FACTORIES = {"ppo": ppo_networks.make_ppo_networks, "sac": sac_networks.make_sac_networks}
_WEIGHTS = "policy.msgpack"


def ppo(pipeline: Pipeline, variant: str = "default", *, network_factory: Any = None, **network: Any) -> "Training":
    """Set up Brax PPO to train on the train env and evaluate on `variant`. `network` goes to `make_ppo_networks`.

    With several groups, the policy reads `policy` and the value function `critic`, unless `policy_obs_key` and
    `value_obs_key` say otherwise. `activation` may be a name, such as "relu".
    """
    if isinstance(groups := pipeline.layout.structure, dict):
        policy_key = network.get("policy_obs_key", "policy" if "policy" in groups else "state")
        value_key = next(
            key for key in ("critic", "privileged_state", policy_key) if key in groups or key == policy_key
        )
        network = {"policy_obs_key": policy_key, "value_obs_key": value_key} | network
        for key in ("policy_obs_key", "value_obs_key"):
            if not isinstance(groups.get(network[key]), str):
                raise EnvspecError(f"there is no group {network[key]!r}; set {key} to one of {listing(groups)}")
    return Training(pipeline, variant, "ppo", network_factory, network)


def sac(pipeline: Pipeline, variant: str = "default", *, network_factory: Any = None, **network: Any) -> "Training":
    """The same for Brax SAC, which takes one group. `network` goes to `make_sac_networks`."""
    if not isinstance(pipeline.layout.structure, str):
        raise EnvspecError("Brax's SAC takes one observation group; remove the others, or use PPO")
    return Training(pipeline, variant, "sac", network_factory, network)


class Training:
    """Pass `**training.arguments` to Brax's `train`, and the `params` that it returns to `to_policy` or `save`."""

    def __init__(self, pipeline: Pipeline, variant: str, algorithm: str, factory: Any, network: dict[str, Any]) -> None:
        pipeline._require_engine("training with Brax", on_host=False)
        if pipeline.layout.actions.kind != "box":
            raise EnvspecError("Brax's trainers take continuous actions only; use the env of make_train with another")
        if not factory and (shaped := [group.name for group in pipeline.layout.groups if len(group.shape) != 1]):
            hint = "flatten it, or pass a network_factory that takes it"
            raise EnvspecError(f"Brax's own networks take vectors, and the group {shaped[0]} is not one; {hint}")
        supply_device_put_replicated()
        program = pipeline._program
        self._layout, self._algorithm, self._factory, self._network = pipeline.layout, algorithm, factory, network
        evaluation = BraxEnv(pipeline, program.variant(variant))
        self.arguments: dict[str, Any] = {
            "environment": BraxEnv(pipeline, program.training),
            "eval_env": evaluation,
            "episode_length": evaluation.episode_length,
            # Not wrap_env=False, with which Brax's SAC fails on a name that it then never sets.
            "wrap_env_fn": lambda env, **_: env,
            "randomization_fn": None,
            "action_repeat": 1,
            "normalize_observations": False,
            "network_factory": self._normalizing_networks,
        }

    def to_policy(self, params: Any, deterministic: bool = True) -> tuple[Policy, Stats]:
        """The policy, which takes the eval envs' normalized observations, and the statistics for those."""
        networks = _networks(self._layout, self._algorithm, self._factory, self._network)
        return _policy(networks, params[1], self._network.get("policy_obs_key"), deterministic), self._stats(params[0])

    def save(self, path: PathLike, params: Any) -> None:
        """Write the policy's weights, its network's options, the statistics and the fingerprint to one file."""
        if self._factory or not _is_plain_data(self._network):
            raise EnvspecError(
                "a checkpoint cannot hold functions: give `activation` by name and leave `network_factory` out, "
                "or keep the params yourself and use to_policy"
            )
        options, archive = {"algorithm": self._algorithm, "network": self._network}, io.BytesIO()
        with zipfile.ZipFile(archive, "w") as entries:
            entries.writestr(_WEIGHTS, serialization.to_bytes(params[1]))
        write_checkpoint(path, Checkpoint("brax", options, self._stats(params[0])), archive)

    def _normalizing_networks(self, *_: Any, **__: Any) -> Any:
        """Brax's networks behind envspec's formula, which reads the running statistics that Brax keeps."""

        def normalizing(network: Any) -> Any:
            def apply(running: Any, params: Any, obs: Any, *rest: Any) -> Any:
                obs = jax.tree.map(self._standardize, self._layout.structure, obs, running.mean, running.std)
                return network.apply(running, params, obs, *rest)

            return replace(network, apply=apply)

        networks = _networks(self._layout, self._algorithm, self._factory, self._network)
        parts = {
            name: part for name, part in vars(networks).items() if isinstance(part, brax_networks.FeedForwardNetwork)
        }
        return networks.replace(**{name: normalizing(part) for name, part in parts.items()})

    def _standardize(self, name: str, values: Any, mean: Any, std: Any) -> Any:
        settings = self._layout.group(name).normalize
        return standardize(jnp, values, Moments(mean, std**2), *settings) if settings else values

    def _stats(self, running: Any) -> Stats:
        count = (int(running.count.hi) << 32) + int(running.count.lo)
        groups = zip(*map(jax.tree.leaves, (self._layout.structure, running.mean, running.std)), strict=True)
        moments = {
            name: Moments.of(mean, np.square(std), count)
            for name, mean, std in groups
            if self._layout.group(name).normalize
        }
        return Stats(moments, None, self._layout)


def load(path: PathLike, pipeline: Pipeline | None = None, deterministic: bool = True) -> tuple[Policy, Stats]:
    """A checkpoint as a policy, with its statistics. `pipeline`, of either engine, must have its fingerprint."""
    checkpoint = read_checkpoint(path, pipeline.layout if pipeline else None, "brax")
    with zipfile.ZipFile(path) as entries:
        weights = serialization.msgpack_restore(entries.read(_WEIGHTS))
    network = checkpoint.options["network"]
    networks = _networks(checkpoint.stats.layout, checkpoint.options["algorithm"], None, network)
    return _policy(networks, weights, network.get("policy_obs_key"), deterministic), checkpoint.stats


def _is_plain_data(options: dict[str, Any]) -> bool:
    return all(isinstance(leaf, str | int | float) for leaf in jax.tree.leaves(options))


def _networks(layout: Layout, algorithm: str, factory: Callable[..., Any] | None, options: dict[str, Any]) -> Any:
    if isinstance(name := options.get("activation"), str):
        if name not in brax_networks.ACTIVATION:
            raise EnvspecError(f"Brax has no activation {name!r}; it has {listing(brax_networks.ACTIVATION, 40)}")
        options = options | {"activation": brax_networks.ACTIVATION[name]}
    make, identity = factory or _FACTORIES[algorithm], types.identity_observation_preprocessor
    return make(observation_size(layout), len(layout.actions.slots), preprocess_observations_fn=identity, **options)


def _policy(networks: Any, weights: Any, group: str | None, deterministic: bool) -> Policy:
    distribution = networks.parametric_action_distribution

    @jax.jit
    def act(weights: Any, obs: Any, keys: Any) -> Any:
        logits = networks.policy_network.apply(None, weights, obs[group] if isinstance(obs, dict) else obs)
        return distribution.mode(logits) if deterministic else jax.vmap(distribution.sample)(logits, keys)

    weights = jax.tree.map(jnp.asarray, jax.device_get(weights))
    return Policy(lambda obs, mask, key, carry: (act(weights, obs, key), None))

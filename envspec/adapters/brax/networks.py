"""Builds Brax's networks for a spec's layout, and turns trained weights into a `Policy`.

Training and `load` both go through `Networks`, so they build the same network from the same factory and options. During
training the networks normalize observations as the spec says. The resulting policy does not, because the eval envs and
the runtime give it observations that are already normalized.
"""

import dataclasses
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, cast

import jax
import jax.numpy as jnp
from brax.training import networks as brax_networks
from brax.training import types
from brax.training.acme.running_statistics import RunningStatisticsState
from brax.training.agents.ppo import networks as ppo_networks
from brax.training.agents.sac import networks as sac_networks

from envspec.adapters.brax.env import observation_size
from envspec.adapters.groups import CRITIC_GROUPS
from envspec.errors import EnvspecError, listing
from envspec.layout.layout import GroupLayout, Layout
from envspec.policy import Policy
from envspec.stats.statistics import Moments, standardize
from envspec.types import Array

BraxNetworks: TypeAlias = ppo_networks.PPONetworks | sac_networks.SACNetworks

Factory: TypeAlias = Callable[..., BraxNetworks]
"""A `network_factory` as Brax's `train` takes it."""

Options: TypeAlias = dict[str, Any]
"""The keyword arguments of a network factory."""

TrainedParams: TypeAlias = Sequence[types.Params]
"""What Brax's `train` returns as `params`: the running statistics, the policy's weights, and maybe more."""

_STOCK_FACTORIES = {"ppo": ppo_networks.make_ppo_networks, "sac": sac_networks.make_sac_networks}
_GROUP_OPTIONS = ("policy_obs_key", "value_obs_key")
_DEFAULT_GROUP = "state"  # Brax's default for both options


class Networks:
    """The network factory of "ppo" or "sac", with its options. A `partial` is taken apart, and gives its keywords.

    The options also name the groups to read, if the factory needs them. It `is_stock` if it is Brax's own, which is the
    default, and with which a checkpoint can be loaded without the user's code.
    """

    def __init__(self, layout: Layout, algorithm: str, factory: Factory | None, options: Options) -> None:
        self.layout = layout
        self.algorithm = algorithm
        self.factory, bound = _split_partial(factory or _STOCK_FACTORIES[algorithm])
        self.is_stock = self.factory is _STOCK_FACTORIES[algorithm]
        self.options = resolve_function_names(bound | options)
        if "preprocess_observations_fn" in self.options:
            raise EnvspecError(
                "the spec's `observations` take the place of preprocess_observations_fn; leave it out of the options"
            )

        if not isinstance(layout.structure, dict):
            self._built = self._build()
            return
        self._choose_groups(_unset_group_options(self.factory))
        try:
            self._built = self._build()
        except KeyError as error:
            # A factory that hands its **kwargs on to Brax's own has looked for Brax's default group.
            if error.args != (_DEFAULT_GROUP,) or not inspect.getfullargspec(self.factory).varkw:
                raise
            self._choose_groups(list(_GROUP_OPTIONS))
            self._built = self._build()

    @property
    def policy_groups(self) -> tuple[GroupLayout, ...]:
        """The groups that the policy may read. Only Brax's own network is known to read just one."""
        if self.is_stock and isinstance(self.layout.structure, dict):
            return (self.layout.group(self.options["policy_obs_key"]),)
        return self.layout.groups

    def for_training(self) -> BraxNetworks:
        """Make the networks normalize their observations as the spec says, with the statistics that Brax keeps."""

        def normalizing(network: brax_networks.FeedForwardNetwork) -> brax_networks.FeedForwardNetwork:
            def apply(
                running: RunningStatisticsState, params: types.Params, obs: types.Observation, *rest: Array
            ) -> Array:
                return network.apply(running, params, self._normalized(running, obs), *rest)

            return brax_networks.FeedForwardNetwork(network.init, apply)

        names = ("policy_network", "value_network" if self.algorithm == "ppo" else "q_network")
        return dataclasses.replace(self._built, **{name: normalizing(getattr(self._built, name)) for name in names})

    def policy(self, running: RunningStatisticsState | None, weights: types.Params, deterministic: bool) -> Policy:
        """Make a jitted policy on normalized observations. Only a user's own network can need `running`."""
        network = self._built.policy_network
        distribution = self._built.parametric_action_distribution
        has_groups = isinstance(self.layout.structure, dict)
        group = self.options.get("policy_obs_key") if has_groups else None
        self._require_matching_shapes(weights)

        @jax.jit
        def act(
            running: RunningStatisticsState | None, weights: types.Params, obs: types.Observation, keys: Array
        ) -> Array:
            # An env gives all the groups, and a runtime may give the policy's alone.
            if group and self.is_stock and isinstance(obs, dict):
                obs = obs[group]
            elif group and not self.is_stock and not isinstance(obs, dict):
                obs = {group: obs}
            logits = network.apply(running, weights, obs)
            if deterministic:
                return distribution.mode(logits)
            return jax.vmap(distribution.sample)(logits, keys)

        running, weights = jax.tree.map(jnp.asarray, jax.device_get((running, weights)))
        return Policy(lambda obs, mask, key, carry: (act(running, weights, obs, key), None))

    def _build(self) -> BraxNetworks:
        return self.factory(
            observation_size(self.layout),
            len(self.layout.actions.slots),
            preprocess_observations_fn=types.identity_observation_preprocessor,
            **self.options,
        )

    def _choose_groups(self, unset: list[str]) -> None:
        """Give the options in `unset` their default groups, and check that every chosen group exists."""
        groups = cast(dict[str, object], self.layout.structure)
        usual = "policy" if "policy" in groups else _DEFAULT_GROUP
        policy = self.options.get("policy_obs_key", usual)
        value = next((name for name in CRITIC_GROUPS if name in groups), policy)
        defaults = {"policy_obs_key": policy, "value_obs_key": value}
        self.options = {key: defaults[key] for key in unset} | self.options
        for key in _GROUP_OPTIONS:
            name = self.options.get(key)
            # Brax's vision networks take an empty name for no group.
            if (name or self.is_stock) and not isinstance(groups.get(str(name)), str):
                raise EnvspecError(f"there is no group {name!r}; set {key} to one of {listing(groups)}")

    def _normalized(self, running: RunningStatisticsState, obs: types.Observation) -> types.Observation:
        def normalized(group: GroupLayout, values: Array) -> Array:
            assert group.normalize
            return standardize(jnp, values, moments_of(running, group.name), *group.normalize)

        groups = [group for group in self.layout.groups if group.normalize]
        if not groups:
            return obs
        if not isinstance(obs, Mapping):
            return normalized(groups[0], obs)
        return {**obs, **{group.name: normalized(group, obs[group.name]) for group in groups if group.name in obs}}

    def _require_matching_shapes(self, weights: types.Params) -> None:
        """Raise if the weights are another network's. Flax would ignore the weights of layers that this one lacks."""
        expected = jax.eval_shape(self._built.policy_network.init, jax.random.PRNGKey(0))
        found = sorted(jnp.shape(leaf) for leaf in jax.tree.leaves(weights))
        wanted = sorted(jnp.shape(leaf) for leaf in jax.tree.leaves(expected))
        if found != wanted:
            raise EnvspecError(
                f"the policy's weights have the shapes {listing(found)}, and its network needs {listing(wanted)}; "
                f"pass the network_factory and the options that it was trained with to brax.{self.algorithm} or load"
            )


def moments_of(running: RunningStatisticsState, group: str) -> Moments:
    """Extract one group's mean and variance, without a count, from Brax's running statistics."""
    if isinstance(running.mean, Mapping):
        return Moments(running.mean[group], running.std[group] ** 2)
    return Moments(running.mean, running.std**2)


def serializable_options(options: Options) -> Options:
    """Convert a factory's options to the form in which JSON stores them, and gives them back.

    A function that Brax has a name for becomes that name, and any other function is left out.
    """
    data = {}
    for key, value in options.items():
        names = (name for name, function in _registry(key).items() if function is value)
        try:
            data[key] = json.loads(json.dumps(next(names, value), default=_to_builtin))
        except TypeError:
            continue
    return data


def resolve_function_names(options: Options) -> Options:
    """Replace the names of activations and kernel initializers, such as "relu", with Brax's functions."""
    return {key: _function_named(key, value) for key, value in options.items()}


def _to_builtin(value: object) -> object:
    """Convert a NumPy value, or the `ConfigDict` in which Brax and Playground keep settings, to plain Python."""
    for method in ("tolist", "to_dict"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"{type(value).__name__} is not plain data")


def _registry(key: str) -> Mapping[str, Callable[..., object]]:
    """Return the functions that Brax has names for, if this option takes a function."""
    if key == "activation":
        return brax_networks.ACTIVATION
    if key.endswith("kernel_init_fn"):
        return brax_networks.KERNEL_INITIALIZER
    return {}


def _function_named(key: str, value: object) -> object:
    functions = _registry(key)
    if not (functions and isinstance(value, str)):
        return value
    if value not in functions:
        raise EnvspecError(f"Brax has no {key} {value!r}; it has {listing(functions, 40)}")
    return functions[value]


def _split_partial(factory: Factory) -> tuple[Factory, Options]:
    options: Options = {}
    while isinstance(factory, partial) and not factory.args:
        options = factory.keywords | options
        factory = factory.func
    return factory, options


def _unset_group_options(factory: Factory) -> list[str]:
    """Return the group options that the factory takes, and for which it has no default of its own."""
    parameters = inspect.signature(factory).parameters
    unset = (inspect.Parameter.empty, None, _DEFAULT_GROUP)
    return [key for key in _GROUP_OPTIONS if key in parameters and parameters[key].default in unset]

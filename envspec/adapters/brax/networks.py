"""A user's network factory and its options, bound to a layout: the networks to train, and the policy that results."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from brax.training import networks as brax_networks
from brax.training import types
from brax.training.acme.running_statistics import RunningStatisticsState
from brax.training.agents.ppo import networks as ppo_networks
from brax.training.agents.sac import networks as sac_networks

from envspec.adapters.brax.env import observation_size
from envspec.errors import EnvspecError, listing
from envspec.plan.layout import GroupLayout, Layout
from envspec.plan.plan import Array
from envspec.policy import Policy
from envspec.stages.statistics import Moments, standardize

Factory = Callable[..., Any]
Options = dict[str, Any]

_STOCK_FACTORIES = {"ppo": ppo_networks.make_ppo_networks, "sac": sac_networks.make_sac_networks}
_GROUP_OPTIONS = ("policy_obs_key", "value_obs_key")
_BRAX_GROUP = "state"  # the default of both


class Networks:
    """A factory with all of its options. A `partial` is taken apart, so that its keywords count as options too.

    Attributes:
        factory: The function inside any `partial`.
        options: Its keywords: the user's, and the groups to read where it needs them.
        is_stock: Whether the factory is Brax's own, which a checkpoint need not hold.
    """

    def __init__(self, layout: Layout, algorithm: str, factory: Factory | None, options: Options) -> None:
        self.layout, self.algorithm = layout, algorithm
        self.factory, bound = _unwrapped(factory or _STOCK_FACTORIES[algorithm])
        self.is_stock = self.factory is _STOCK_FACTORIES[algorithm]
        self.options = by_value(bound | options)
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
            if error.args != (_BRAX_GROUP,) or not inspect.getfullargspec(self.factory).varkw:
                raise
            self._choose_groups(list(_GROUP_OPTIONS))
            self._built = self._build()

    @property
    def policy_groups(self) -> tuple[GroupLayout, ...]:
        """The groups that the policy may read. Only Brax's own network is known to read just one."""
        if self.is_stock and isinstance(self.layout.structure, dict):
            return (self.layout.group(self.options["policy_obs_key"]),)
        return self.layout.groups

    def for_training(self) -> Any:
        """The networks behind the spec's normalization, which reads the running statistics that Brax keeps."""

        def normalizing(network: brax_networks.FeedForwardNetwork) -> brax_networks.FeedForwardNetwork:
            def apply(running: RunningStatisticsState, params: Any, obs: Any, *rest: Any) -> Any:
                return network.apply(running, params, self._normalized(running, obs), *rest)

            return brax_networks.FeedForwardNetwork(network.init, apply)

        names = ("policy_network", "value_network" if self.algorithm == "ppo" else "q_network")
        return dataclasses.replace(self._built, **{name: normalizing(getattr(self._built, name)) for name in names})

    def policy(self, running: RunningStatisticsState | None, weights: Any, deterministic: bool) -> Policy:
        """The policy on normalized observations. Only a user's own network can need `running`."""
        network, distribution = self._built.policy_network, self._built.parametric_action_distribution
        group = self.options.get("policy_obs_key") if isinstance(self.layout.structure, dict) else None
        self._require_fit(weights)

        @jax.jit
        def act(running: RunningStatisticsState | None, weights: Any, obs: Any, keys: Array) -> Array:
            # An env gives all the groups, and a runtime may give the policy's alone.
            if group and self.is_stock:
                obs = obs[group] if isinstance(obs, dict) else obs
            elif group and not isinstance(obs, dict):
                obs = {group: obs}
            logits = network.apply(running, weights, obs)
            return distribution.mode(logits) if deterministic else jax.vmap(distribution.sample)(logits, keys)

        running, weights = jax.tree.map(jnp.asarray, jax.device_get((running, weights)))
        return Policy(lambda obs, mask, key, carry: (act(running, weights, obs, key), None))

    def _build(self) -> Any:
        return self.factory(
            observation_size(self.layout),
            len(self.layout.actions.slots),
            preprocess_observations_fn=types.identity_observation_preprocessor,
            **self.options,
        )

    def _choose_groups(self, unset: list[str]) -> None:
        groups = self.layout.structure
        policy = self.options.get("policy_obs_key", "policy" if "policy" in groups else _BRAX_GROUP)
        value = next((name for name in ("critic", "privileged_state") if name in groups), policy)
        defaults = {"policy_obs_key": policy, "value_obs_key": value}
        self.options = {key: defaults[key] for key in unset} | self.options
        for key in _GROUP_OPTIONS:
            name = self.options.get(key)
            # Brax's vision networks take an empty name for no group.
            if (name or self.is_stock) and not isinstance(groups.get(name), str):
                raise EnvspecError(f"there is no group {name!r}; set {key} to one of {listing(groups)}")

    def _normalized(self, running: RunningStatisticsState, obs: Any) -> Any:
        def normalized(group: GroupLayout, values: Array) -> Array:
            assert group.normalize
            return standardize(jnp, values, moments_of(running, group.name), *group.normalize)

        groups = [group for group in self.layout.groups if group.normalize]
        if not groups:
            return obs
        if not isinstance(obs, Mapping):
            return normalized(groups[0], obs)
        return {**obs, **{group.name: normalized(group, obs[group.name]) for group in groups if group.name in obs}}

    def _require_fit(self, weights: Any) -> None:
        """Flax would ignore the weights of layers that the network lacks."""
        expected = jax.eval_shape(self._built.policy_network.init, jax.random.PRNGKey(0))
        found, wanted = (sorted(jnp.shape(leaf) for leaf in jax.tree.leaves(tree)) for tree in (weights, expected))
        if found != wanted:
            raise EnvspecError(
                f"the policy's weights have the shapes {listing(found)}, and its network needs {listing(wanted)}; "
                f"pass the network_factory and the options that it was trained with to brax.{self.algorithm} or load"
            )


def moments_of(running: RunningStatisticsState, group: str) -> Moments:
    """One group's part of Brax's running statistics, without the count."""
    mean, std = (part[group] if isinstance(part, Mapping) else part for part in (running.mean, running.std))
    return Moments(mean, std**2)


def as_data(options: Options) -> Options:
    """The options that JSON can hold, as it gives them back. A function that Brax has a name for goes by that name."""
    data = {}
    for key, value in options.items():
        names = (name for name, function in _registry(key).items() if function is value)
        try:
            data[key] = json.loads(json.dumps(next(names, value), default=_plain))
        except TypeError:
            continue
    return data


def by_value(options: Options) -> Options:
    """The options, with Brax's functions in the place of their names."""
    return {key: _function_named(key, value) for key, value in options.items()}


def _plain(value: object) -> object:
    """A NumPy value, or the ConfigDict in which Brax and Playground keep their settings, as plain Python."""
    for method in ("tolist", "to_dict"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"{type(value).__name__} is not plain data")


def _registry(key: str) -> Mapping[str, Callable[..., Any]]:
    """The functions that Brax has names for, if this option takes a function."""
    if key == "activation":
        return brax_networks.ACTIVATION
    return brax_networks.KERNEL_INITIALIZER if key.endswith("kernel_init_fn") else {}


def _function_named(key: str, value: object) -> object:
    if not (isinstance(value, str) and (functions := _registry(key))):
        return value
    if value not in functions:
        raise EnvspecError(f"Brax has no {key} {value!r}; it has {listing(functions, 40)}")
    return functions[value]


def _unwrapped(factory: Factory) -> tuple[Factory, Options]:
    options: Options = {}
    while isinstance(factory, partial) and not factory.args:
        options = factory.keywords | options
        factory = factory.func
    return factory, options


def _unset_group_options(factory: Factory) -> list[str]:
    """The group options that the factory names, and has no choice of its own for."""
    parameters = inspect.signature(factory).parameters
    unset = (inspect.Parameter.empty, None, _BRAX_GROUP)
    return [key for key in _GROUP_OPTIONS if key in parameters and parameters[key].default in unset]

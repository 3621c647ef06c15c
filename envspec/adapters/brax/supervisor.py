"""Stands between Brax's `train` and a spec: it hands out the networks, and stops a call that would undo the spec."""

import warnings
from typing import Any

import jax

from envspec.adapters.brax import checkpoints, options
from envspec.adapters.brax.networks import Factory, Networks, as_data
from envspec.compat.brax import TrainCall, running_train_call
from envspec.errors import EnvspecError, listing
from envspec.plan.plan import Array, Plan


class Supervisor:
    """The training env and the network factory report to this, from inside `train`.

    Attributes:
        network_factory: The factory for `train`.
    """

    def __init__(self, name: str, plan: Plan, networks: Networks) -> None:
        self._name, self._plan, self._networks = name, plan, networks
        self._fix = f"pass the factory and its options to brax.{networks.algorithm}, as network_factory="
        # What `train` was given as its factory, where that was ours or led to it.
        self._own_factories: list[Factory] = []
        self._has_trained_other_networks = False

        def network_factory(
            observation_size: object, action_size: int, preprocess_observations_fn: object = None, **given: Any
        ) -> Any:
            return self._make_networks(given)

        network_factory.__signature__ = checkpoints.stock_signature(networks)  # type: ignore[attr-defined]
        self.network_factory = network_factory

    def before_reset(self, key: Array) -> Array:
        """Returns the key to reset with. A restored run gets its own, or the same seed would replay its episodes."""
        if call := self._checked_call():
            for word in options.restored_count(call):
                key = jax.random.fold_in(key, word)
        return key

    def before_step(self) -> None:
        """By now `train` has made its networks. Those of another factory know nothing of the spec."""
        call = self._checked_call()
        if not call or any(factory is call.options["network_factory"] for factory in self._own_factories):
            return
        cause = "train was given another network_factory than that of training.arguments"
        if any(group.normalize for group in self._networks.layout.groups):
            raise EnvspecError(f"{cause}, and its networks would skip the spec's `normalize`; {self._fix}")
        self._has_trained_other_networks = True
        warnings.warn(f"{cause}, so to_policy and save will refuse its result; {self._fix}", stacklevel=1)

    def require_own_networks(self) -> None:
        """Weights do not say which network they belong to, so one run with another factory casts doubt on all."""
        if self._has_trained_other_networks:
            raise EnvspecError(
                "train was given another network_factory than that of training.arguments, so the policy's network is "
                f"unknown; {self._fix}, and give these params to the new Training"
            )

    def _make_networks(self, given: dict[str, Any]) -> Any:
        # Brax's load_policy passes the stored options back.
        known = [as_data(own) for own in (self._networks.options, checkpoints.stock_options(self._networks))]
        data = as_data(given)
        if new := [key for key in given if not any(key in data and (key, data[key]) in own.items() for own in known)]:
            raise EnvspecError(
                f"the network_factory of training.arguments was given {listing(new)}, which to_policy and save would "
                f"not know of; pass the network's options to brax.{self._networks.algorithm}"
            )
        if call := self._checked_call():
            self._own_factories.append(call.options["network_factory"])
            for caution in options.cautions(call, self._plan, self._networks):
                warnings.warn(caution, stacklevel=1)
        return self._networks.for_training()

    def _checked_call(self) -> TrainCall | None:
        call = running_train_call()
        if call and (lines := list(options.refusals(call, self._plan, self._networks))):
            raise EnvspecError(
                f"Brax cannot train {self._name} with these options:" + "".join(f"\n  {x}" for x in lines)
            )
        return call

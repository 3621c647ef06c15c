"""Checks a running call to Brax's `train` against the spec.

Brax's `train` runs unmodified, so envspec gets control only when it calls the training env or the network factory. Both
of those call `TrainChecker`, which reads the options of `train` and applies the rules in `options`.
"""

import warnings
from collections.abc import Callable
from pathlib import Path

import jax

from envspec.adapters.brax import options
from envspec.adapters.brax.levels import LevelHistory
from envspec.adapters.brax.networks import BraxNetworks, Factory, Networks, Options, TrainedParams, serializable_options
from envspec.adapters.brax.own_checkpoints import stock_options, stock_signature
from envspec.adapters.groups import normalized_groups
from envspec.adapters.refusals import refusal
from envspec.compat.brax import TrainCall, running_train_call
from envspec.errors import EnvspecError, listing
from envspec.plan.plan import Plan
from envspec.stats.statistics import Stats
from envspec.types import Array


class TrainChecker:
    """Provides the `network_factory` for `train`, and stops a call whose options would undo the spec.

    It is the training env's `EnvHooks`. `save` writes envspec's checkpoint of some params.
    """

    def __init__(
        self,
        name: str,
        plan: Plan,
        networks: Networks,
        history: LevelHistory,
        save: Callable[[Path, TrainedParams], None],
    ) -> None:
        self._name = name
        self._plan = plan
        self._networks = networks
        self._history = history
        self._save = save
        self._fix = f"pass the factory and its options to brax.{networks.algorithm}, as network_factory="
        # What `train` was given as its factory, if that was `network_factory` or a function that called it.
        self._own_factories: list[Factory] = []
        self._has_trained_other_networks = False

        def network_factory(
            observation_size: object, action_size: int, preprocess_observations_fn: object = None, **given: object
        ) -> BraxNetworks:
            return self._make_networks(given)

        network_factory.__signature__ = stock_signature(networks)  # type: ignore[attr-defined]
        self.network_factory = network_factory

    def before_reset(self, key: Array) -> tuple[Array, Stats | None]:
        """Check the options of `train`. A restored run gets another key, so that it replays no earlier episode."""
        call = self._checked_call()
        if not call:
            return key, None
        record = options.restored_record(call, self._networks.layout)
        if record:
            self._history.add_checkpoint(record.stats)
        restored = options.restored_params(call)
        if restored:
            for word in jax.tree.leaves(restored[0].count):
                key = jax.random.fold_in(key, word)
        return key, self._history.begin(restored)

    def after_step(self, before: Stats, after: Stats) -> None:
        self._history.follow(before, after)

    def after_checkpoint(self, path: Path, params: TrainedParams) -> None:
        """Write envspec's checkpoint beside Brax's, unless the networks are unknown."""
        if not self._has_trained_other_networks:
            self._save(path, params)

    def before_step(self) -> None:
        """Check that `train` got its networks from `network_factory`. Others would skip the spec's `normalize`."""
        call = self._checked_call()
        if not call or any(factory is call.options["network_factory"] for factory in self._own_factories):
            return
        cause = "train was given another network_factory than that of training.arguments"
        if normalized_groups(self._networks.layout):
            raise EnvspecError(f"{cause}, and its networks would skip the spec's `normalize`; {self._fix}")
        self._has_trained_other_networks = True
        warnings.warn(f"{cause}, so to_policy and save will refuse its result; {self._fix}", stacklevel=1)

    def require_own_networks(self) -> None:
        """Check that every run so far has used `network_factory`, since weights do not say which network they fit."""
        if self._has_trained_other_networks:
            raise EnvspecError(
                "train was given another network_factory than that of training.arguments, so the policy's network is "
                f"unknown; {self._fix}, and give these params to the new Training"
            )

    def _make_networks(self, given: Options) -> BraxNetworks:
        # Brax's load_policy passes the stored options back.
        own = serializable_options(self._networks.options)
        stored = serializable_options(stock_options(self._networks))
        known = [*own.items(), *stored.items()]
        data = serializable_options(given)
        new = [key for key in given if key not in data or (key, data[key]) not in known]
        if new:
            raise EnvspecError(
                f"the network_factory of training.arguments was given {listing(new)}, which to_policy and save would "
                f"not know of; pass the network's options to brax.{self._networks.algorithm}"
            )

        call = self._checked_call()
        if call:
            self._own_factories.append(call.options["network_factory"])
            for message in options.find_warnings(call, self._networks):
                warnings.warn(message, stacklevel=1)
        return self._networks.for_training()

    def _checked_call(self) -> TrainCall | None:
        call = running_train_call()
        if not call:
            return None
        problems = list(options.find_errors(call, self._plan, self._networks))
        if problems:
            raise refusal(f"Brax cannot train {self._name} with these options", problems)
        return call

"""Policies as evaluation calls them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from envspec.errors import EnvspecError


def _no_carry(lanes: int) -> None:
    return None


@dataclass(frozen=True)
class Policy:
    """A policy that needs more than observations.

    `act(obs, mask, key, carry)` returns a batch of actions and the next carry. All have the lanes first. `mask` is
    None if the spec has none. `key` is two uint32 for each lane, new at each step: a raw JAX key, or a NumPy seed.
    `initial_carry(lanes)` gives the carry at the start of each episode or, with tasks, of each trial.
    """

    act: Callable[[Any, Any, Any, Any], tuple[Any, Any]]
    initial_carry: Callable[[int], Any] = _no_carry

    def __call__(self, obs: Any, mask: Any = None, key: Any = None) -> Any:
        """The actions of a policy that has no carry."""
        if self.initial_carry is _no_carry:
            action, carry = self.act(obs, mask, key, None)
            if carry is None:
                return action
        raise EnvspecError("this policy is recurrent: call policy.act(obs, mask, key, carry), and keep the carry")


AnyPolicy = Policy | Callable[[Any], Any]


def as_policy(policy: AnyPolicy) -> Policy:
    if isinstance(policy, Policy):
        return policy
    if not callable(policy):
        raise EnvspecError(
            f"a policy is a function of the observations, or an envspec.Policy; got {type(policy).__name__}"
        )
    try:
        inspect.signature(policy).bind(None)
    except TypeError:
        hint = "wrap a function of (obs, mask, key, carry) in envspec.Policy"
        raise EnvspecError(f"a plain policy takes only the observations; {hint}") from None
    except ValueError:  # it has no signature to read
        pass
    return Policy(lambda obs, mask, key, carry: (policy(obs), None))

"""The one form in which evaluation and the task collector call a policy.

Users pass either a plain function of the observations or a `Policy`, and `as_policy` turns the first into the second.
"""

import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from envspec.errors import EnvspecError


def _no_carry(lanes: int) -> None:
    return None


@dataclass(frozen=True)
class Policy:
    """A policy that needs more than observations: an action mask, a random key, or a recurrent state (its carry).

    Attributes:
        act: `act(obs, mask, key, carry)` returns a batch of actions and the next carry. All have the lanes first.
            `mask` is None if the spec has none. `key` is two uint32 for each lane, new at each step: a raw JAX key, or
            a NumPy seed.
        initial_carry: `initial_carry(lanes)` gives the carry at the start of each episode or, with tasks, of each
            trial. By default the carry is None.
    """

    act: Callable[[Any, Any, Any, Any], tuple[Any, Any]]
    initial_carry: Callable[[int], Any] = _no_carry

    def __call__(self, obs: object, mask: object = None, key: object = None) -> Any:
        """Compute the actions of a policy that has no carry, with the lanes first.

        Args:
            obs: The observations, with the lanes first.
            mask: The legal actions of each lane, if the policy uses them.
            key: Two uint32 for each lane, if the policy samples.

        Raises:
            EnvspecError: If the policy is recurrent.
        """
        if self.initial_carry is _no_carry:
            action, carry = self.act(obs, mask, key, None)
            if carry is None:
                return action
        raise EnvspecError("this policy is recurrent: call policy.act(obs, mask, key, carry), and keep the carry")

    def __reduce__(self) -> tuple[object, ...]:
        """Its functions are usually local ones, which only cloudpickle can store."""
        import cloudpickle

        return _unpickled, (cloudpickle.dumps((self.act, self.initial_carry)),)

    def __deepcopy__(self, memo: object) -> "Policy":
        return self  # as for any function


def _unpickled(functions: bytes) -> Policy:
    return Policy(*pickle.loads(functions))


AnyPolicy = Policy | Callable[[Any], Any]


def as_policy(policy: AnyPolicy) -> Policy:
    """Accept either a `Policy`, or a function from a batch of observations to a batch of actions."""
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

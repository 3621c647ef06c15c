"""Adds samples to a JAX env's statistics, through `stats.probation`."""

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from envspec.engines.jax.devices import SAME
from envspec.engines.jax.lanes import without_weak_types
from envspec.plan.plan import Plan
from envspec.stages.moments import Moments, Total
from envspec.stats.probation import Probation, Suspects, no_probation, review, update_traced
from envspec.types import Array


class Sampling:
    """Collects the `Probation` of each set of moments while one reset or step is traced.

    Its two methods `add_first` and `add` are each a `bookkeeping.Add`.
    """

    def __init__(self, probation: dict[str, Probation], failed: Array, total: Total) -> None:
        self.probation = dict(probation)
        self._failed = failed  # the lanes that have met a NaN in this step
        self._total = total

    def start(self, group: str | None, old: Moments) -> Probation:
        """Begin by trusting all that some moments hold."""
        self.probation[_key(group)] = without_weak_types(no_probation(jnp, old, len(self._failed)))
        return self.probation[_key(group)]

    def add_first(self, group: str | None, old: Moments, samples: Array) -> Moments:
        """Add the samples of a reset."""
        reviewed = review(jnp, old, self.start(group, old), samples, None, None, self._total)
        new, self.probation[_key(group)] = without_weak_types(reviewed)
        return new

    def add(self, group: str | None, old: Moments, samples: Array) -> Moments:
        """Add the samples of a step."""
        key = _key(group)
        new, self.probation[key] = update_traced(
            jnp, old, self.probation[key], samples, self._failed, self._total, jax.lax.cond
        )
        return new


def probation_specs(plan: Plan, split: PartitionSpec) -> dict[str, Probation]:
    """Say how `State._probation` is sharded: only the suspects have a lane axis."""
    keys = [_key(group.name) for group in plan.layout.groups if group.normalize and plan.updates_stats]
    if plan.rewards.normalize:
        keys.append(_key(None))
    suspects = Suspects._make([split] * len(Suspects._fields))
    return dict.fromkeys(keys, Probation._make([suspects] + [SAME] * (len(Probation._fields) - 1)))


def _key(group: str | None) -> str:
    return "returns" if group is None else f"observations.{group}"

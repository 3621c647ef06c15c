"""Shapes the reward that the trainer gets. Reported returns never pass through here.

Normalization needs statistics over all lanes, so the engines call `RewardShaping` themselves, and there is no `Stage`.
They add `discounted_return` to the statistics first, and then pass those to `shaped`.

A lane is `unpaid` if it took no step, or its step showed nothing. Its reward of zero stays, whatever the clip.
"""

from typing import NamedTuple

from envspec.arrays import clip
from envspec.stages.moments import Moments
from envspec.types import Array, Namespace

_EPSILON = 1e-8


class RewardShaping(NamedTuple):
    """How the raw reward becomes the trainer's: clipped, normalized with (discount, clip), and last of all scaled."""

    scale: float = 1.0
    normalize: tuple[float, float] | None = None
    clip: tuple[float, float] | None = None

    def discounted_return(self, xp: Namespace, before: Array | None, reward: Array, unpaid: Array) -> Array | None:
        """Update the running return whose deviation the reward is divided by. It is None without normalization."""
        if before is None or not self.normalize:
            return None
        discount, _ = self.normalize
        return before * discount + self._clipped(xp, reward, unpaid)

    def shaped(self, xp: Namespace, reward: Array, unpaid: Array | bool, returns: Moments | None) -> Array:
        """Clip, normalize and scale raw rewards. `returns` are the moments of the discounted return."""
        reward = self._clipped(xp, reward, unpaid)
        if self.normalize:
            assert returns
            deviation = xp.sqrt(returns.variance + _EPSILON)
            _, limit = self.normalize
            reward = clip(xp, reward / deviation, -limit, limit).astype(reward.dtype)
        return reward if self.scale == 1 else reward * self.scale

    def _clipped(self, xp: Namespace, reward: Array, unpaid: Array | bool) -> Array:
        if not self.clip:
            return reward
        return xp.where(unpaid, 0, clip(xp, reward, *self.clip))

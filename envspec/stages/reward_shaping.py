"""Shapes the reward that the trainer gets. Reported returns never pass through here.

Normalization needs statistics over all lanes, so the engines call `RewardShaping` themselves, and there is no `Stage`.
"""

from typing import NamedTuple

from envspec.arrays import clip
from envspec.stages.moments import Moments
from envspec.types import Array, Namespace

_EPSILON = 1e-8


class RewardShaping(NamedTuple):
    """How the raw reward becomes the trainer's. The default leaves it as it is.

    Attributes:
        scale: Multiplies the reward, last of all.
        normalize: The discount and the clip of reward normalization, or None for none.
        clip: The range that the raw reward is clipped to first, or None for none.
    """

    scale: float = 1.0
    normalize: tuple[float, float] | None = None
    clip: tuple[float, float] | None = None

    def discounted_return(self, xp: Namespace, before: Array | None, reward: Array, unpaid: Array) -> Array | None:
        """Keep the running return whose deviation the reward is divided by.

        Args:
            xp: The array library.
            before: Each lane's discounted return so far, or None if rewards are not normalized.
            reward: This step's raw rewards.
            unpaid: The lanes that took no step, or whose step showed nothing.

        Returns:
            The new discounted returns, or None.
        """
        if before is None or not self.normalize:
            return None
        return before * self.normalize[0] + self._clipped(xp, reward, unpaid)

    def shaped(self, xp: Namespace, reward: Array, unpaid: Array | bool, returns: Moments | None) -> Array:
        """Clip, normalize and scale raw rewards.

        Args:
            xp: The array library.
            reward: The raw rewards.
            unpaid: The lanes that took no step, or whose step showed nothing. Their zero stays, whatever the clip.
            returns: For normalization, the moments of the discounted return, which already hold this step's.

        Returns:
            The rewards for the trainer.
        """
        reward = self._clipped(xp, reward, unpaid)
        if self.normalize:
            assert returns
            deviation = xp.sqrt(returns.variance + _EPSILON)
            limit = self.normalize[1]
            reward = clip(xp, reward / deviation, -limit, limit).astype(reward.dtype)
        return reward if self.scale == 1 else reward * self.scale

    def _clipped(self, xp: Namespace, reward: Array, unpaid: Array | bool) -> Array:
        return xp.where(unpaid, 0, clip(xp, reward, *self.clip)) if self.clip else reward

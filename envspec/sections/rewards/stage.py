"""Shapes the reward that the trainer gets. Reported returns never pass through here.

Normalization needs statistics over all lanes, so the engines call these functions themselves, and there is no `Stage`.
"""

from envspec.plan.plan import Rewards
from envspec.stages.arrays import clip
from envspec.stages.statistics import Stats
from envspec.types import Array, Namespace

_EPSILON = 1e-8


def add_to_discounted_return(
    xp: Namespace, rewards: Rewards, discounted: Array | None, reward: Array, unpaid: Array
) -> Array | None:
    """Keep the running return whose deviation the reward is divided by.

    Args:
        xp: The array library.
        rewards: How the reward is shaped.
        discounted: Each lane's discounted return so far, or None if rewards are not normalized.
        reward: This step's raw rewards.
        unpaid: The lanes whose step pays nothing, as it showed nothing.

    Returns:
        The new discounted returns, or None.
    """
    if discounted is None or not rewards.normalize:
        return None
    return discounted * rewards.normalize[0] + _clipped(xp, rewards, reward, unpaid)


def shape_reward(xp: Namespace, rewards: Rewards, stats: Stats, reward: Array, unpaid: Array) -> Array:
    """Clip, normalize and scale raw rewards.

    Args:
        xp: The array library.
        rewards: How the reward is shaped.
        stats: The statistics, which must already hold this step's returns.
        reward: The raw rewards.
        unpaid: The lanes that took no step, or whose step showed nothing. Their zero stays, whatever the clip.

    Returns:
        The rewards for the trainer.
    """
    reward = _clipped(xp, rewards, reward, unpaid)
    if rewards.normalize:
        assert stats.returns
        deviation, limit = xp.sqrt(stats.returns.variance + _EPSILON), rewards.normalize[1]
        reward = clip(xp, reward / deviation, -limit, limit).astype(reward.dtype)
    return reward if rewards.scale == 1 else reward * rewards.scale


def _clipped(xp: Namespace, rewards: Rewards, reward: Array, unpaid: Array) -> Array:
    return xp.where(unpaid, 0, clip(xp, reward, *rewards.clip)) if rewards.clip else reward

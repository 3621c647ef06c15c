"""Makes the random draws of episodes and of steps.

A draw is a function of the seed, the stream, the lane, the episode's number, the step and the setting's address, and
of nothing else. So a new term, lane or device changes no other draw, and draws can be made ahead of time.
"""

import hashlib
from functools import partial

import numpy as np

from envspec.arrays import Random, clip, spread
from envspec.plan.plan import Plan
from envspec.plan.values import DrawParameters, RescaledSampler, Sampler
from envspec.spec.families import FAMILIES
from envspec.spec.nodes import Address
from envspec.stages.curriculum import PINNED, Curriculum
from envspec.stages.draws import EpisodeDraws
from envspec.types import Array

UNPINNED = -1
"""In place of a task's id: the lane draws its own tasks."""

_LIFETIME = np.array(2**32 - 1, np.uint32)  # stands for the episode's number in the draws that a lane keeps


def salts(address: Address, width: int) -> np.ndarray:
    """Hash a setting's address to a uint32 for each of its columns, which makes its draws independent of all others."""
    digest = hashlib.blake2b(repr(address).encode(), digest_size=4).digest()
    # The top bit keeps salts apart from the step numbers that are folded into the same keys.
    return ((int.from_bytes(digest) + np.arange(width)) % 2**31 + 2**31).astype(np.uint32)


_TASK_SALT = salts(("tasks",), 1)
_PINNED_SALT = salts(PINNED, 1)
RESET_SALT = salts(("reset",), 1)[0]
POLICY_SALT = salts(("policy",), 1)[0]


def draw_episodes(
    random: Random, plan: Plan, values: DrawParameters, lane_keys: Array, number: Array, pinned: Array | None
) -> EpisodeDraws:
    """Draw the episode `number` of each of some lanes. With tasks, `pinned` is each lane's task or `UNPINNED`."""
    xp = random.xp
    table = plan.episode_draws
    if values.first_episode is not None:
        number = number + values.first_episode
    key = random.fold(lane_keys, number)
    uniform = random.uniform(key, table.salts)
    if plan.per_lane is not None:
        uniform = xp.where(plan.per_lane, random.uniform(random.fold(lane_keys, _LIFETIME), table.salts), uniform)

    # A lane keeps its task through a trial, and the task fixes some of the uniform numbers.
    task = None
    if plan.tasks:
        chance = random.uniform(random.fold(lane_keys, number // plan.trial), _TASK_SALT)[:, 0]
        task = values.first_task + xp.minimum((chance * values.task_count).astype(np.int32), values.task_count - 1)
        task = xp.where(pinned == UNPINNED, task, pinned).astype(np.int32)
        fixed = xp.asarray(plan.tasks.quantiles)[task]
        uniform = xp.where(fixed < 0, uniform, fixed)
    return EpisodeDraws(key, task, columns_from(random, plan, values, key, uniform))


def columns_from(random: Random, plan: Plan, values: DrawParameters, key: Array, uniform: Array) -> Array:
    """Turn uniform numbers into the columns of the episodes with some keys."""
    xp = random.xp
    table = plan.episode_draws
    columns = sample(random, values.episode, uniform) if values.episode else uniform
    if plan.curriculum and values.levels is not None:
        end = _pinned_end(random, plan.curriculum, key)
        columns = plan.curriculum.episode.narrowed(xp, columns, values.levels, end)
        if end is not None:  # the draws keep the end and its level, by which the episode's result is filed
            pin = xp.stack([end, xp.append(values.levels.ravel(), 0)[end]], axis=1)
            columns = spread(xp, pin, np.arange(table.width)[table.columns[PINNED]], columns)
    for stage in plan.stages.values():
        for address, settled in stage.settle(xp, plan.draws(columns, columns[:, :0])).items():
            columns = spread(xp, settled, np.arange(table.width)[table.columns[address]], columns)
    return columns


def draw_step(random: Random, plan: Plan, values: DrawParameters, episode_keys: Array, step: Array | int) -> Array:
    """Draw the columns of `Plan.step_draws` that lead to some episodes' observation number `step`; a reset's is 0."""
    if not values.step:
        return random.xp.zeros((len(episode_keys), 0), np.float32)
    uniform = random.uniform(random.fold(episode_keys, step), plan.step_draws.salts)
    draws = sample(random, values.step, uniform)
    if plan.curriculum and values.levels is not None and len(plan.curriculum.step.columns):
        end = _pinned_end(random, plan.curriculum, episode_keys)
        draws = plan.curriculum.step.narrowed(random.xp, draws, values.levels, end)
    return draws.astype(np.float32)


def _pinned_end(random: Random, curriculum: Curriculum, episode_keys: Array) -> Array | None:
    return curriculum.pinned_end(random.uniform(episode_keys, _PINNED_SALT)) if curriculum.judges else None


def sample(random: Random, sampler: Sampler | RescaledSampler, uniform: Array) -> Array:
    """Turn uniform numbers of shape (lanes, columns) into draws, through each column's inverse CDF.

    The sampler's arrays may have a lane axis too.
    """
    if isinstance(sampler, RescaledSampler):
        draws = sample(random, sampler.shared, uniform)
        draws = draws * sampler.factor + sampler.shift
        draws = clip(random.xp, draws, sampler.low, sampler.high)
        return random.xp.where(sampler.is_whole, random.xp.round(draws), draws)
    xp = random.xp
    values = np.array(uniform) if xp is np else uniform
    for key, (columns, parameters) in sampler.families.items():
        inverse_cdf = partial(FAMILIES[key].inverse_cdf, random, table=sampler.table)
        if xp is np and columns.ndim == 1:  # NumPy knows the family's columns, and need not compute the others
            own = np.flatnonzero(columns)
            values[:, own] = inverse_cdf(uniform[:, own], [each[own] for each in parameters])
        else:
            values = xp.where(columns, inverse_cdf(uniform, parameters), values)
    return clip(xp, values, sampler.low, sampler.high)  # which also makes the constants

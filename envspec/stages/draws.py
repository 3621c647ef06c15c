"""Random draws as functions of (seed, stream, lane, episode, step, address), and of nothing else."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from envspec.plan.plan import Array, Plan, Sampler
from envspec.spec.nodes import Address
from envspec.stages.arrays import Namespace, clip

TRAIN, EVAL, TASKS = range(3)
UNPINNED = -1
_LIFETIME = np.uint32(2**32 - 1)  # stands for the episode in the draws that a lane keeps


class Random(NamedTuple):
    """A counter-based generator for one array library."""

    xp: Namespace
    fold: Callable[[Array, Array], Array]  # a key and a number for each lane, to a new key
    uniform: Callable[[Array, np.ndarray], Array]  # a key for each lane and a salt for each column, to (0, 1)
    normal_quantile: Callable[[Array], Array]


class Start(NamedTuple):
    """The draws that one episode begins with."""

    key: Array
    task: Array | None
    draws: Array


def stream_of(plan: Plan) -> int:
    return TRAIN if plan.training else EVAL


def salts(address: Address, width: int) -> np.ndarray:
    digest = hashlib.blake2b(repr(address).encode(), digest_size=4).digest()
    # The top bit keeps salts apart from the step numbers that are folded into the same keys.
    return ((int.from_bytes(digest) + np.arange(width)) % 2**31 + 2**31).astype(np.uint32)


_TASK_SALT = salts(("tasks",), 1)
RESET_SALT, POLICY_SALT = salts(("reset",), 1)[0], salts(("policy",), 1)[0]


def draw_start(random: Random, plan: Plan, lane_keys: Array, number: Array, pinned: Array | None) -> Start:
    xp, table = random.xp, plan.episode_draws
    key = random.fold(lane_keys, number)
    uniform = random.uniform(key, table.salts)
    if plan.per_lane is not None:
        uniform = xp.where(plan.per_lane, random.uniform(random.fold(lane_keys, _LIFETIME), table.salts), uniform)
    task = None
    if plan.tasks:
        chance = random.uniform(random.fold(lane_keys, number // plan.trial), _TASK_SALT)[:, 0]
        count = plan.values.task_count
        task = plan.values.first_task + xp.minimum((chance * count).astype(np.int32), count - 1)
        task = xp.where(pinned == UNPINNED, task, pinned).astype(np.int32)
        fixed = xp.asarray(plan.tasks.quantiles)[task]
        uniform = xp.where(fixed < 0, uniform, fixed)
    return Start(key, task, sample(random, plan.values.episode, uniform))


def draw_step(random: Random, plan: Plan, episode_keys: Array, step: Array) -> Array:
    """The draws of the step that leads to the episode's observation number `step`."""
    if not plan.step_draws.columns:
        return random.xp.zeros((len(episode_keys), 0), np.float32)
    uniform = random.uniform(random.fold(episode_keys, step), plan.step_draws.salts)
    return sample(random, plan.values.step, uniform).astype(np.float32)


def sample(random: Random, sampler: Sampler, uniform: Array) -> Array:
    xp = random.xp
    stretched = uniform * sampler.span
    if sampler.whole is not None:
        stretched = xp.where(sampler.whole, xp.minimum(xp.floor(stretched), sampler.span - 1), stretched)
    values = sampler.start + stretched
    if sampler.normal is not None:
        columns, mean, std = sampler.normal
        values = xp.where(columns, mean + std * random.normal_quantile(clip(xp, values, 1e-30, 1 - 2**-24)), values)
    if sampler.log is not None:
        values = xp.where(sampler.log, xp.exp(xp.where(sampler.log, values, 0)), values)
    if sampler.choice is not None:
        columns, table = sampler.choice
        values = xp.where(columns, xp.asarray(table)[xp.where(columns, values, 0).astype(np.int32)], values)
    return clip(xp, values, sampler.low, sampler.high)

"""The task collector on the JAX engine, where a batch is one jitted call and the policy is vmapped over tasks."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from envspec.engines.arguments import outside_split
from envspec.engines.base import RunnerState
from envspec.engines.jax.lanes import JaxLanes, on_device
from envspec.engines.jax.random import fold, lane_keys, raw_key
from envspec.engines.rollout import Actor, Rollout, rollout_step
from envspec.engines.user_trees import is_dataclass_instance, is_task_axis, map_user_tree, with_fields
from envspec.episodes.life import EpisodeState
from envspec.episodes.record import StepRecord
from envspec.episodes.sampling import POLICY_SALT, UNPINNED
from envspec.kinds.base import OpenedEnv
from envspec.kinds.making import make_simulation
from envspec.plan.plan import Plan
from envspec.policy import as_policy
from envspec.stats.statistics import Stats
from envspec.tasks.collector import Batch, KeptStep, PolicyOf, collect_batch, lanes_per_task
from envspec.types import Array, ArrayTree, Namespace


def collector(plan: Plan, opened: OpenedEnv, policy: PolicyOf, episodes: int, per_task: bool) -> Callable[..., Batch]:
    """Make `run(params, tasks, seed, stats)`, which `make_collector` calls once it has checked the arguments."""
    lanes = JaxLanes(plan, make_simulation(plan, opened))
    width = lanes_per_task(plan, episodes)

    @jax.jit
    def run(params: object, tasks: Array, key: Array, stats: Stats) -> Batch:
        keys = lane_keys(key, plan.stream, jnp.arange(len(tasks) * width))
        foreign = outside_split(plan, tasks)
        # Traced ids cannot be refused here, so those of another split are played unpinned and counted as faults.
        pinned = jnp.where(foreign, UNPINNED, tasks).repeat(width)
        task_lanes = _JaxTaskLanes(lanes, policy, params, per_task, keys, pinned, width)
        batch = collect_batch(task_lanes, plan, stats, len(tasks), episodes)
        counts = {"foreign_task": foreign[:, None].repeat(episodes, axis=1).astype(np.int32)}
        faults: dict[str, Any] = batch.episodes.faults | counts
        return batch._replace(episodes=batch.episodes._replace(faults=faults))

    def collect(params: object, tasks: Array, seed: Any, stats: Stats) -> Batch:
        if np.ndim(seed) == 0 and jnp.issubdtype(jnp.result_type(seed), jnp.integer):
            seed = jax.random.key(seed)
        if per_task:
            params = map_user_tree(_as_axis, params, is_leaf=is_task_axis)
        return run(_boxed(params), tasks, raw_key(seed), on_device(stats))

    return collect


def _as_axis(leaf: object) -> object:
    return stack_params(leaf) if isinstance(leaf, list) else leaf


def stack_params(each: list[object]) -> object:
    """Join the parameters of several tasks, as a collector with `per_task` takes them."""
    return map_user_tree(lambda *values: jnp.stack(values), *each)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Box:
    """A dataclass that is not registered with JAX, as a pytree."""

    values: dict[str, object]
    kind: type = field(metadata={"static": True})


def _boxed(tree: object) -> object:
    def box(leaf: object) -> object:
        if not is_dataclass_instance(leaf):
            return leaf
        return _Box({own.name: _boxed(getattr(leaf, own.name)) for own in fields(leaf)}, type(leaf))

    return jax.tree.map(box, tree)


def _unboxed(tree: object) -> Any:
    def unbox(node: object) -> object:
        return with_fields(object.__new__(node.kind), _unboxed(node.values)) if isinstance(node, _Box) else node

    return jax.tree.map(unbox, tree, is_leaf=lambda node: isinstance(node, _Box))


class _JaxTaskLanes(NamedTuple):
    """A `TaskLanes` that is traced."""

    lanes: JaxLanes
    policy: PolicyOf
    params: object
    per_task: bool
    keys: Array
    pinned: Array
    width: int

    @property
    def xp(self) -> Namespace:
        return jnp

    def initial_carry(self) -> object:
        return self._for_each_task(lambda policy: policy.initial_carry(self.width))

    def act(self, episode: EpisodeState, obs: ArrayTree, carry: object) -> tuple[object, object]:
        keys = fold(fold(episode.draws.key, POLICY_SALT), episode.step_count)
        return self._for_each_task(lambda policy, *inputs: policy.act(*inputs), obs, episode.action_mask, keys, carry)

    def play_episode(
        self, number: int, previous: RunnerState | None, actor: Actor, carry: object
    ) -> tuple[Rollout, KeptStep]:
        plan = self.lanes.plan
        count = len(self.keys)

        def step(state: RunnerState, running: Array, action: ArrayTree) -> tuple[RunnerState, StepRecord]:
            return self.lanes.step(plan.values, state, action, running)[:2]

        def body(rollout: Rollout, _: None) -> tuple[Rollout, KeptStep]:
            rollout, transition = rollout_step(jnp, plan, step, actor, rollout)
            return rollout, KeptStep.of(jnp, plan, transition)

        spare = self.lanes.prepare(plan.values, self.keys, jnp.full(count, number), self.pinned)
        first = Rollout(self.lanes.start(spare, previous), jnp.ones(count, bool), carry)
        return jax.lax.scan(body, first, length=plan.values.time_limit)

    def _for_each_task(self, call: Callable[..., object], *inputs: object) -> Any:
        def one_task(params: object, own: object) -> object:
            return _boxed(call(as_policy(self.policy(_unboxed(params))), *_unboxed(own)))

        tasks = len(self.keys) // self.width
        shares = jax.tree.map(lambda values: values.reshape(tasks, self.width, *values.shape[1:]), inputs)
        results = jax.vmap(one_task, (0 if self.per_task else None, 0), axis_size=tasks)(self.params, shares)
        return jax.tree.map(lambda values: values.reshape(-1, *values.shape[2:]), results)

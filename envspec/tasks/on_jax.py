"""The collector on the JAX engine."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from envspec.engines import common
from envspec.engines.jax import lanes
from envspec.engines.jax.random import fold, lane_keys, raw_key
from envspec.kinds.jax_env.simulation import Simulation
from envspec.plan.plan import Array, Plan
from envspec.policy import as_policy
from envspec.stages import draws, episodes
from envspec.stages.episodes import Ending, Episode
from envspec.stages.statistics import Stats
from envspec.stages.user_trees import is_dataclass_instance, is_task_axis, map_user_tree, with_fields
from envspec.tasks.collector import Batch, PolicyOf, gather, lanes_per_task


def collector(plan: Plan, source: Any, policy: PolicyOf, count: int, per_task: bool) -> Callable[..., Batch]:
    simulation, width = Simulation(plan, source), lanes_per_task(plan, count)

    @jax.jit
    def run(params: Any, tasks: Array, key: Array, stats: Stats) -> Batch:
        keys = lane_keys(key, draws.stream_of(plan), jnp.arange(len(tasks) * width))
        foreign = common.outside_split(plan, tasks)
        pinned = jnp.where(foreign, draws.UNPINNED, tasks).repeat(width)
        batch = gather(
            _Driver(plan, simulation, policy, params, per_task, keys, pinned, width), plan, stats, len(tasks), count
        )
        batch.episodes.faults["foreign_task"] = foreign[:, None].repeat(count, axis=1).astype(np.int32)
        return batch

    def collect(params: Any, tasks: Array, seed: Any, stats: Stats) -> Batch:
        is_number = np.ndim(seed) == 0 and jnp.issubdtype(jnp.result_type(seed), jnp.integer)
        if per_task:
            params = map_user_tree(
                lambda leaf: stacked(leaf) if isinstance(leaf, list) else leaf, params, is_leaf=is_task_axis
            )
        return run(_boxed(params), tasks, raw_key(jax.random.key(seed) if is_number else seed), lanes.on_device(stats))

    return collect


def stacked(each: list[Any]) -> Any:
    """One tree of parameters for each task, as one tree whose arrays have the tasks first."""
    return map_user_tree(lambda *values: jnp.stack(values), *each)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Box:
    """A dataclass that is not registered with JAX, as a pytree."""

    values: dict[str, Any]
    kind: type = field(metadata={"static": True})


def _boxed(tree: Any) -> Any:
    def box(leaf: Any) -> Any:
        if not is_dataclass_instance(leaf):
            return leaf
        return _Box({own.name: _boxed(getattr(leaf, own.name)) for own in fields(leaf)}, type(leaf))

    return jax.tree.map(box, tree)


def _unboxed(tree: Any) -> Any:
    def unbox(node: Any) -> Any:
        return with_fields(object.__new__(node.kind), _unboxed(node.values)) if isinstance(node, _Box) else node

    return jax.tree.map(unbox, tree, is_leaf=lambda node: isinstance(node, _Box))


class _Driver(NamedTuple):
    plan: Plan
    simulation: Simulation
    policy: PolicyOf
    params: Any
    per_task: bool
    keys: Array
    pinned: Array
    width: int

    @property
    def xp(self) -> Any:
        return jnp

    def begin(self, number: int, previous: lanes.Play | None) -> lanes.Play:
        numbers = jnp.full(len(self.keys), number)
        carried = episodes.inherited(jnp, self.plan, previous.episode, numbers) if previous else {}
        return lanes.begin(
            self.plan, lanes.draw_spare(self.plan, self.simulation, self.keys, numbers, self.pinned), carried
        )

    def step(self, play: lanes.Play, running: Array, action: Any) -> tuple[lanes.Play, Ending]:
        return lanes.advance_running(self.plan, self.simulation, play, running, action)[:2]

    def initial_carry(self) -> Any:
        return self._for_each_task(lambda policy: policy.initial_carry(self.width))

    def act(self, episode: Episode, obs: Any, carry: Any) -> tuple[Any, Any]:
        keys = fold(fold(episode.start.key, draws.POLICY_SALT), episode.age)
        return self._for_each_task(lambda policy, *inputs: policy.act(*inputs), obs, episode.mask, keys, carry)

    def scan(self, body: Callable[[Any], tuple[Any, Any]], state: Any, steps: int) -> tuple[Any, Any]:
        return jax.lax.scan(lambda state, _: body(state), state, length=steps)

    def _for_each_task(self, call: Callable[..., Any], *inputs: Any) -> Any:
        def one_task(params: Any, own: Any) -> Any:
            return _boxed(call(as_policy(self.policy(_unboxed(params))), *_unboxed(own)))

        tasks = len(self.keys) // self.width
        shares = jax.tree.map(lambda values: values.reshape(tasks, self.width, *values.shape[1:]), inputs)
        results = jax.vmap(one_task, (0 if self.per_task else None, 0), axis_size=tasks)(self.params, shares)
        return jax.tree.map(lambda values: values.reshape(-1, *values.shape[2:]), results)

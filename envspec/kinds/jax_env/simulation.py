"""The user's env on a batch of lanes, each with its own model: reset, repeated steps, and pushes."""

from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from envspec.kinds.jax_env.lean import Lean
from envspec.kinds.jax_env.source import RAW_KEY, JaxSource, stack_tasks
from envspec.physics.edits import Fields, edited_fields
from envspec.physics.kicks import kick
from envspec.plan.plan import Array, Plan
from envspec.stages import episodes
from envspec.stages.arrays import tree_map
from envspec.stages.episodes import Command, Outcome, Reading

World = tuple[Array, ...]
"""The live part of each lane's model fields and env state."""

POSE = ("qpos", "qvel", "mocap_pos", "mocap_quat")


class Extras(NamedTuple):
    metrics: dict[str, Array]  # the env's own, summed over the repeats
    trace: Array


class Simulation:
    def __init__(self, plan: Plan, source: JaxSource) -> None:
        self._plan, self._source = plan, source
        self._model = source.simulator.model if source.simulator else None
        self._tasks = stack_tasks(plan.tasks.objects) if plan.tasks and plan.tasks.objects else None
        # Under jit, so that the user's code is traced once for the analysis and all later uses.
        self._reset_one, self._step_one = jax.jit(self._reset_lane), jax.jit(self._step_lane)

    def reset(self, plan: Plan, keys: Array, draws: Array, task: Array | None) -> tuple[World, Reading]:
        """`plan` may differ from the simulation's own in its values."""
        state, reading = jax.vmap(self._reset_one)(self.fields(plan, draws), keys, task)
        return self._lean.shrink(state), reading

    def step(self, world: World, task: Array | None, command: Command) -> tuple[World, Outcome, Extras]:
        action = tree_map(_canonical, command.action)
        return jax.vmap(self._repeat_lane)(world, task, action, tree_map(_canonical, command.pushes))

    def fields(self, plan: Plan, draws: Array) -> Fields:
        fields = edited_fields(
            jnp,
            plan.edits,
            episodes.params(plan, draws),
            plan.values.enabled,
            self._source.nominal,
            self._source.simulator,
        )
        return {name: _canonical(values) for name, values in fields.items()}

    def physics(self, world: World, name: str) -> Array | None:
        return self._lean.leaf(world, lambda state: self._source.physics(state[1], name))

    def blank_metrics(self, lanes: int) -> dict[str, Array]:
        return jax.tree.map(lambda leaf: jnp.zeros((lanes, *leaf.shape)), self._source.metric_shapes)

    @cached_property
    def _lean(self) -> Lean[Any]:
        plan = self._plan
        draws = jax.ShapeDtypeStruct((1, len(plan.episode_draws.salts)), jnp.result_type(float))
        fields = jax.eval_shape(lambda draws: tree_map(lambda values: values[0], self.fields(plan, draws)), draws)
        task = jax.ShapeDtypeStruct((), np.int32) if plan.tasks else None
        state, _ = jax.eval_shape(self._reset_one, fields, RAW_KEY, task)
        pushes = {push.kind: np.zeros((len(plan.pushed_bodies(push.kind)), 6)) for push in plan.pushes}
        arguments = jax.eval_shape(lambda: tree_map(_canonical, (plan.wiring.blank_action, pushes)))
        return Lean(
            self._step_one, state, (task, *arguments), lambda s: [self._source.physics(s[1], name) for name in POSE]
        )

    def _twin(self, fields: Fields, task: Array | None) -> Any:
        return self._source.twin(fields, jax.tree.map(lambda values: jnp.asarray(values)[task], self._tasks))

    def _reset_lane(self, fields: Fields, key: Array, task: Array | None) -> tuple[Any, Reading]:
        fields = self._source.completed(fields)
        env = self._twin(fields, task)
        state = env.reset(key)
        reading = self._reading(env, state)
        if "sensordata" in reading.channels:
            reading.channels["sensordata"] = self._source.sensors_now(fields, state)
        return (fields, state), reading

    def _repeat_lane(self, world: World, task: Array | None, action: Any, pushes: dict[str, Array]) -> Any:
        def once(world: World, is_first: Array) -> tuple[World, Any]:
            now = {kind: values * is_first if kind == "velocity" else values for kind, values in pushes.items()}
            state, *results = self._step_one(self._lean.grow(world), task, action, now)
            return self._lean.shrink(state), results

        repeat = self._plan.action_repeat
        if repeat == 1:
            world, (outcome, extras) = once(world, True)
            return world, outcome._replace(samples=tree_map(lambda sample: sample[None], outcome.samples)), extras
        # The env runs on past an ending, and nothing is taken from those steps: the lane is about to start again.
        world, (outcomes, extras) = jax.lax.scan(once, world, np.arange(repeat) == 0)
        ends = outcomes.terminated | outcomes.truncated | ~(outcomes.reading.finite & jnp.isfinite(outcomes.reward))
        last = ends.at[-1].set(True).argmax()

        def taken(values: Array, otherwise: float = 0) -> Array:
            return jnp.where((jnp.arange(repeat) <= last).reshape(-1, *[1] * (values.ndim - 1)), values, otherwise)

        outcome = tree_map(lambda values: values[last], outcomes)
        outcome = outcome._replace(
            reward=taken(outcomes.reward).sum(), samples=tree_map(lambda s: taken(s, np.nan), outcomes.samples)
        )
        metrics = jax.tree.map(lambda values: taken(values).sum(0), extras.metrics)
        return world, outcome, Extras(metrics, extras.trace[last])

    def _step_lane(
        self, both: Any, task: Array | None, action: Any, pushes: dict[str, Array]
    ) -> tuple[Any, Outcome, Extras]:
        fields, state = both
        env = self._twin(fields, task)
        if "velocity" in pushes:
            state = self._kicked(state, pushes["velocity"])
        state = self._pushed(env, state, action, pushes["force"]) if "force" in pushes else env.step(state, action)

        reading, reward = self._reading(env, state), jnp.asarray(state.reward, float).reshape(())
        done = jnp.asarray(state.done).reshape(()) != 0
        truncated = done & self._source.is_out_of_time(state)
        values = reading.channels | {"reward": reward}
        samples = {
            name: values[metric.feed.channel].ravel()[metric.feed.columns][0].astype(float)
            for name, metric in self._plan.wiring.metrics.items()
        }
        metrics = jax.tree.map(lambda value: jnp.asarray(value, float), dict(getattr(state, "metrics", {})))
        shown = jax.tree.leaves([state.obs, self._motion(state), reading.channels])
        trace = jnp.concatenate([jnp.ravel(leaf).astype(float) for leaf in shown])
        return (fields, state), Outcome(reading, reward, done & ~truncated, truncated, samples), Extras(metrics, trace)

    def _motion(self, state: Any) -> list[Array]:
        return [values for name in ("qpos", "qvel") if (values := self._source.physics(state, name)) is not None]

    def _reading(self, env: Any, state: Any) -> Reading:
        channels = {
            name: self._source.read(env, state, channel) for name, channel in self._plan.wiring.channels.items()
        }
        return Reading(channels, jnp.isfinite(jnp.concatenate([jnp.zeros(0), *self._motion(state)])).all())

    def _kicked(self, state: Any, twists: Array) -> Any:
        qpos, qvel, xaxis = (self._source.physics(state, name) for name in ("qpos", "qvel", "xaxis"))
        for body, twist in zip(self._plan.pushed_bodies("velocity"), twists, strict=True):
            qvel = qvel + kick(jnp, self._model, body, twist, qpos, xaxis)
        return self._source.with_physics(state, qvel=qvel)

    def _pushed(self, env: Any, state: Any, action: Any, force: Array) -> Any:
        before: Any = self._source.physics(state, "xfrc_applied")
        during = before.at[np.array(self._plan.pushed_bodies("force"))].add(force)
        state = env.step(self._source.with_physics(state, xfrc_applied=during), action)
        after = self._source.physics(state, "xfrc_applied")
        kept = jnp.where(after == during, before, after)  # what the env itself wrote stays
        return self._source.with_physics(state, xfrc_applied=kept)


def _canonical(values: Array) -> Array:
    """One dtype for all floats and one for all integers, so that each call finds the same trace."""
    return jax.lax.convert_element_type(values, jnp.result_type(float if values.dtype.kind == "f" else int))

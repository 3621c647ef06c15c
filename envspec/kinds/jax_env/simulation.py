"""A JAX env, such as Brax's or Playground's, as a batch of simulations.

The user's env is written for one lane and one model. Each lane here gets a shallow copy of it that holds the lane's
drawn fields, and `jax.vmap` makes a batch of those. A reset changes nothing, so all of it is done ahead of time.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from envspec.arrays import select, tree_map
from envspec.episodes.lanes import drawn_start
from envspec.kinds.jax_env.drawn_model import canonical
from envspec.kinds.jax_env.lean import Lean
from envspec.kinds.jax_env.opened import OpenedJaxEnv, stack_tasks
from envspec.kinds.jax_env.states import RAW_KEY, EnvState, PureEnv
from envspec.kinds.simulation import JaxSimulation
from envspec.kinds.spaces import zero_action
from envspec.physics.kicks import kick
from envspec.plan.edits import in_model, storages_outside_model
from envspec.plan.plan import Plan
from envspec.stages.simulation import Control, Fields, InitialState, JointChanges, Samples, SimOutput, StepResult
from envspec.types import Array, ArrayTree

POSE = ("qpos", "qvel", "mocap_pos", "mocap_quat")


class KeptState(NamedTuple):
    """Each lane's task, and the leaves of its fields and its env's state that a later step reads."""

    live: tuple[Array, ...]
    task: Array | None


class Stepped(NamedTuple):
    """One lane after a step of its env. The sources read `arrays` in the place of the state's own."""

    state: EnvState
    arrays: dict[str, Array]
    physics_steps: dict[str, Array] | None = None


Start = tuple[KeptState, SimOutput]


class VmappedSimulation(JaxSimulation[Start, KeptState]):
    """Its `Start` is the whole result of the env's reset."""

    kept_in_any_case: tuple[str, ...] = POSE
    """The arrays of the simulator that `physics` can read."""

    def __init__(self, plan: Plan, opened: OpenedJaxEnv) -> None:
        self._plan = plan
        self._opened = opened
        self._outside_model = storages_outside_model(plan.edits)
        self._model = opened.simulator.model if opened.simulator else None
        self._tasks = stack_tasks(plan.tasks.objects) if plan.tasks and plan.tasks.objects else None
        # Under jit, so that the user's code is traced once for the analysis and all later uses.
        self._reset_one = jax.jit(self._in_full_precision(self._reset_lane))
        self._step_one = jax.jit(self._in_full_precision(self._step_lane))

    def prepare(self, initial: InitialState) -> Start:
        lean = self._lean
        fields, joints = tree_map(canonical, (initial.fields, initial.joints))

        def reset_lane(*arguments: object) -> tuple[tuple[Array, ...], SimOutput]:
            whole, output = self._reset_one(*arguments)
            return lean.shrink(whole), output

        live, output = jax.vmap(reset_lane)(fields, joints, initial.key, initial.task)
        return KeptState(live, initial.task), output

    def reset(self, state: KeptState | None, lanes: Array | None, start: Start) -> tuple[KeptState, SimOutput]:
        fresh, output = start
        if state is None or lanes is None:
            return fresh, output
        return select(jnp, lanes, fresh, state), output

    def step(self, state: KeptState, control: Control) -> tuple[KeptState, StepResult]:
        action, pushes = tree_map(canonical, (control.action, control.pushes))
        live, result = jax.vmap(self._repeat_lane)(state.live, state.task, action, pushes)
        return KeptState(live, state.task), result

    def trace(self, result: StepResult) -> Array:
        assert result.trace is not None
        return result.trace

    def physics(self, state: KeptState, name: str) -> Array | None:
        return self._lean.leaf(state.live, lambda whole: self._opened.physics(whole[1], name))

    def zero_metrics(self, lanes: int) -> dict[str, Array]:
        return jax.tree.map(lambda leaf: jnp.zeros((lanes, *leaf.shape)), self._opened.metric_shapes)

    @cached_property
    def _lean(self) -> Lean[tuple[Fields, EnvState]]:
        """Finds, from the shapes alone, the parts of one lane's state that must be kept."""
        plan = self._plan

        def start_of_one_lane(columns: Array) -> tuple[Fields, JointChanges | None]:
            initial = drawn_start(jnp, plan, columns)
            return tree_map(lambda values: canonical(values[0]), (initial.fields, initial.joints))

        fields, joints = jax.eval_shape(start_of_one_lane, jnp.zeros((1, plan.episode_draws.width)))
        task = jax.ShapeDtypeStruct((), np.int32) if plan.tasks else None
        whole, _ = jax.eval_shape(self._reset_one, fields, joints, RAW_KEY, task)

        pushes = {kind: np.zeros((len(bodies), 6)) for kind, bodies in plan.pushed_bodies.items()}
        arguments = jax.eval_shape(lambda: tree_map(canonical, (zero_action(self._opened.action_space), pushes)))
        return Lean(
            self._step_one,
            whole,
            (task, *arguments),
            always=self._always_kept,
            never=lambda lane: self._opened.scratch(lane[1]),
        )

    def _always_kept(self, lane: tuple[Fields, EnvState]) -> list[object]:
        fields, state = lane
        arrays: list[object] = [self._opened.physics(state, name) for name in self.kept_in_any_case]
        if self._opened.can_overflow:  # the states that users have stored of Warp hold every field, read or not
            arrays += [fields[name] for name in fields.keys() - self._outside_model.keys()]
        return arrays

    def _in_full_precision(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """By default a GPU multiplies matrices with three digits, which is too few for physics."""
        return jax.default_matmul_precision("highest")(function) if self._model else function

    def _twin(self, fields: Fields, task: Array | None) -> PureEnv:
        own_task = jax.tree.map(lambda values: jnp.asarray(values)[task], self._tasks)
        outside = {storage: fields[name] for name, storage in self._outside_model.items()}
        return self._opened.twin(in_model(fields, self._plan.edits), own_task, outside)

    def _reset_lane(
        self, fields: Fields, joints: JointChanges | None, key: Array, task: Array | None
    ) -> tuple[tuple[Fields, EnvState], SimOutput]:
        of_model = self._opened.completed(in_model(fields, self._plan.edits))
        fields = of_model | {name: fields[name] for name in self._outside_model}
        env = self._twin(fields, task)
        state = self._opened.started(env, of_model, key, joints)
        return (fields, state), self._first_output(env, of_model, state)

    def _first_output(self, env: PureEnv, of_model: Fields, state: EnvState) -> SimOutput:
        """Not every reset ends with a forward pass."""
        stale = [channel.origin for channel in self._plan.wiring.channels.values() if channel.needs_forward_pass]
        if not stale:
            return self._output(env, state, {})
        return self._output(env, state, self._opened.arrays_after_forward_pass(of_model, state, stale))

    def _repeat_lane(
        self, live: tuple[Array, ...], task: Array | None, action: ArrayTree, pushes: dict[str, Array]
    ) -> tuple[tuple[Array, ...], StepResult]:
        def once(live: tuple[Array, ...], is_first: Array | bool) -> tuple[tuple[Array, ...], StepResult]:
            now = {kind: values * is_first if kind == "velocity" else values for kind, values in pushes.items()}
            whole, result = self._step_one(self._lean.grow(live), task, action, now)
            return self._lean.shrink(whole), result

        repeat = self._plan.action_repeat
        if repeat == 1:
            live, result = once(live, True)
            return live, result._replace(samples=tree_map(lambda values: values[None], result.samples))

        # The env runs on past an ending, and nothing is taken from those steps: the lane is about to start again.
        live, results = jax.lax.scan(once, live, np.arange(repeat) == 0)
        ends = results.terminated | results.truncated | ~(results.output.is_finite & jnp.isfinite(results.reward))
        last = jnp.asarray(ends).at[-1].set(True).argmax()

        def until_last(values: Array, otherwise: float = 0) -> Array:
            return jnp.where((jnp.arange(repeat) <= last).reshape(-1, *[1] * (values.ndim - 1)), values, otherwise)

        return live, jax.tree.map(lambda values: values[last], results)._replace(
            reward=until_last(results.reward).sum(),
            samples=tree_map(lambda values: until_last(values).astype(values.dtype), results.samples),
            env_metrics=jax.tree.map(lambda values: until_last(values).sum(0), results.env_metrics),
            overflow=tree_map(lambda flags: until_last(flags, False).any(), results.overflow),
        )

    def _step_lane(
        self, whole: tuple[Fields, EnvState], task: Array | None, action: ArrayTree, pushes: dict[str, Array]
    ) -> tuple[tuple[Fields, EnvState], StepResult]:
        """One step of one lane's env."""
        fields, state = whole
        env = self._twin(fields, task)
        if "velocity" in pushes:
            state = self._push_by_velocity(env, state, pushes["velocity"])
        if "force" in pushes:
            state, arrays, physics_steps = self._step_under_force(env, state, action, pushes["force"])
        else:
            state, arrays, physics_steps = self._step_env(env, state, action)

        output = self._output(env, state, arrays)
        reward = jnp.asarray(state.reward, float).reshape(())
        done = jnp.asarray(state.done).reshape(()) != 0
        truncated = done & self._opened.is_out_of_time(state)

        values = output.channels | {"reward": reward}
        samples = {
            name: Samples(values[name].ravel().astype(float), jnp.array(True))
            for name in self._plan.wiring.sampled_channels
        }
        env_metrics = jax.tree.map(lambda value: jnp.asarray(value, float), dict(getattr(state, "metrics", {})))
        shown = jax.tree.leaves([state.obs, self._motion(state), output.channels])
        trace = jnp.concatenate([jnp.ravel(leaf).astype(float) for leaf in shown])
        result = StepResult(output, reward, done & ~truncated, truncated, samples, env_metrics, trace)
        overflow = self._opened.has_overflowed(state)
        return (fields, state), result._replace(overflow=overflow, physics_steps=physics_steps)

    def _step_env(self, env: PureEnv, state: EnvState, action: ArrayTree) -> Stepped:
        """An env with code of its own decides by itself what its state shows after a step."""
        return Stepped(env.step(state, action), {})

    def _motion(self, state: EnvState) -> list[Array]:
        arrays = [self._opened.physics(state, name) for name in ("qpos", "qvel")]
        return [values for values in arrays if values is not None]

    def _output(self, env: PureEnv, state: EnvState, arrays: dict[str, Array]) -> SimOutput:
        channels = {}
        for name, channel in self._plan.wiring.channels.items():
            if channel.origin in arrays:
                channels[name] = arrays[channel.origin]
            else:
                channels[name] = self._opened.read(env, state, channel)
        return SimOutput(channels, jnp.isfinite(jnp.concatenate([jnp.zeros(0), *self._motion(state)])).all())

    def _joint_axes(self, env: PureEnv, state: EnvState) -> Array:
        return cast(Array, self._opened.physics(state, "xaxis"))

    def _push_by_velocity(self, env: PureEnv, state: EnvState, twists: Array) -> EnvState:
        qpos, qvel = self._motion(state)
        xaxis = self._joint_axes(env, state)
        for body, twist in zip(self._plan.pushed_bodies["velocity"], twists, strict=True):
            qvel = qvel + kick(jnp, self._model, body, twist, qpos, xaxis)
        return self._opened.with_physics(state, qvel=qvel)

    def _step_under_force(self, env: PureEnv, state: EnvState, action: ArrayTree, force: Array) -> Stepped:
        before: Any = self._opened.physics(state, "xfrc_applied")
        during = before.at[np.array(self._plan.pushed_bodies["force"])].add(force)
        stepped = self._step_env(env, self._opened.with_physics(state, xfrc_applied=during), action)
        after = cast(Array, self._opened.physics(stepped.state, "xfrc_applied"))
        kept = jnp.where(after == during, before, after)  # what the env itself wrote stays
        return stepped._replace(state=self._opened.with_physics(stepped.state, xfrc_applied=kept))

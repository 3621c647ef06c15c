"""Describes a pure JAX env to the compiler, and gives the simulation one way into it, whichever library made it.

Brax's and Playground's envs have a pure `reset` and `step` around a model that the env holds in an attribute. They
differ in the details: Brax keeps the simulator's state in `pipeline_state` and has second copies of some fields, while
Playground keeps it in `data`. `OpenedJaxEnv` hides that. Most questions are answered by tracing the env, which compiles
and runs nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import Protocol, Self, cast

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from gymnasium import spaces
from mujoco import mjx

from envspec.arrays import dig, tree_map
from envspec.compat import warp
from envspec.compat.jax import compute_alone
from envspec.errors import describe_failure, suggest
from envspec.kinds.attributes import as_numbers, owner_of, read, write_into_copies
from envspec.kinds.base import OpenedEnv, overwrites_task, period_moves, stale_first_observation
from envspec.kinds.jax_env.inspection import live_model, refuse_stock_wrappers, simulator_of
from envspec.kinds.jax_env.twins import twin_layers
from envspec.kinds.layers import layers, public_names
from envspec.kinds.recipe import Recipe, users_code
from envspec.kinds.spaces import space_leaves, space_of, zero_action
from envspec.physics import backends
from envspec.physics.constants import derived_constants
from envspec.physics.coverage import require_sensors, require_whole_model
from envspec.physics.elements import FREE, field_of
from envspec.physics.set_points import kept_set_points, moved_act
from envspec.physics.simulator import Simulator
from envspec.physics.starts import changed_state
from envspec.plan.edits import Attribute, Edit, ResetOption, Setter, Storage
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.target_storage import as_edits, as_storage, is_in_model
from envspec.stages.channels import GRAVITY, JOINT_STATE, Channel
from envspec.stages.simulation import Fields, JointChanges
from envspec.types import Array, ArrayTree

RAW_KEY = jax.ShapeDtypeStruct((2,), np.uint32)
_BRAX_NAMES = {"qpos": "q", "qvel": "qd"}
# The envs of these modules copy `done` to `info["time_out"]` when their pole falls, and have no time limit at all.
_FAILS_WITH_A_TIME_OUT = ("brax.envs.inverted_pendulum", "mujoco_playground._src.dm_control_suite.cartpole")


class EnvState(Protocol):
    """What the states of Brax's and Playground's envs have in common. Most also have `info` and `metrics`.

    Attributes:
        obs: The observation.
        reward: The reward of the last step.
        done: Whether the episode has ended, as a number.
    """

    obs: ArrayTree
    reward: Array
    done: Array

    def replace(self, **changes: object) -> Self:
        """Return a copy in which some attributes have new values."""


class PureEnv(Protocol):
    """One unbatched env with pure functions, as Brax and Playground define it.

    Attributes:
        action_size: The length of an action. An env with an `action_space` need not have it.
    """

    action_size: int

    def reset(self, key: Array, /) -> EnvState:
        """Start an episode.

        Args:
            key: A JAX random key.

        Returns:
            Its first state.
        """

    def step(self, state: EnvState, action: ArrayTree, /) -> EnvState:
        """Take one step.

        Args:
            state: The state so far.
            action: One action.

        Returns:
            The next state.
        """

    def set_task(self, task: object, /) -> None:
        """Assign a task to the env. Only a spec with `tasks.from` needs this method.

        Args:
            task: One of the objects that its function returns.
        """


class OpenedJaxEnv(OpenedEnv):
    """One JAX env, which is never changed: whatever resets or steps it does so on a `twin`.

    Attributes:
        env: The user's env in the spec's wrappers.
        metric_shapes: The shape and dtype of each of the env's own metrics.
        period_attributes: The names under which an env may tell the seconds of its step.
    """

    default_length: int | None = 1000
    period_attributes: tuple[str, ...] = ("dt",)

    def __init__(self, recipe: Recipe, env: PureEnv, limit: int | None) -> None:
        """Wrap the env, find its model, and trace its reset for the shapes of its state.

        Args:
            recipe: The spec's env and wrappers.
            env: The env that the recipe made, not yet wrapped.
            limit: The time limit in the env's own config, in env steps, or None.

        Raises:
            Mistake: If the env is already batched, if its model cannot be used, or if its reset cannot be traced.
        """
        self.recipe = recipe
        self.env = recipe.wrap(env)
        self.limit = limit
        self._attributes: dict[str, np.ndarray] = {}
        with users_code("tracing the env's reset", *recipe.path):
            refuse_stock_wrappers(self.env)
            self._live = live_model(self.env)
            self.simulator = simulator_of(layers(self.env)[-1], self._live) if self._live is not None else None
            self._start = jax.eval_shape(lambda key: self.twin({}).reset(key), RAW_KEY)
            if self.simulator:
                self._require_whole_model(self.simulator)
            self.observation_space = self._observation_space()
            self.action_space = self._action_space()
            self.metric_shapes = dict(getattr(self._start, "metrics", {}))
            self.period = float(self._period_of(self.env)) or None

    def info_space(self, key: str) -> spaces.Space[object]:
        """Describe the env's info and metrics.

        Args:
            key: The key that the spec reads. It makes no difference here, as a reset gives every key.

        Returns:
            An unbounded space with all of their keys.
        """
        return space_of(_info(self._start))

    def result_space(self, origin: str, name: str) -> spaces.Space[object]:
        """Describe what a function or a method returns for a state, by tracing it.

        Args:
            origin: "function", or "method" for one of the env.
            name: The function's import path, or the method's name.

        Returns:
            An unbounded space in the form of the result.

        Raises:
            Mistake: If there is no such function or method, or it cannot be traced.
        """
        if origin == "method" and not callable(getattr(self.env, name, None)):
            raise Mistake(Code.UNKNOWN_NAME, f"the env has no method {name!r}", suggest(name, public_names(self.env)))
        with users_code(f"tracing {name}"):
            return space_of(
                jax.eval_shape(lambda state: self._callable(self.twin({}), origin, name)(state), self._start)
            )

    def require_tasks(self, tasks: list[object], drawn: list[Edit]) -> None:
        """Check that the tasks stack into arrays, and that the env can be reset with a traced one.

        Args:
            tasks: The objects for the env's `set_task`.
            drawn: The fields that the spec randomizes. This kind checks only the attributes among them.

        Raises:
            Mistake: If the tasks differ in form, or `set_task` or the reset fails.
        """
        with users_code("giving a task to the env's set_task"):
            first = jax.tree.map(lambda values: values[0], stack_tasks(tasks))
            jax.eval_shape(lambda task, key: self.twin({}, task).reset(key), first, RAW_KEY)
        attributes = [edit.storage for edit in as_edits(drawn) if isinstance(edit.storage, Attribute)]
        for attribute in attributes:
            for task in (tasks[0], tasks[-1]):
                with_task = self.twin({}, jax.tree.map(lambda values: values[0], stack_tasks([task])))
                if not np.allclose(read(*owner_of(with_task, attribute.path)), self.attribute(attribute.path)):
                    raise overwrites_task(str(attribute))

    def attribute(self, path: str) -> np.ndarray:
        if path not in self._attributes:
            with users_code(f"reading attr.{path}"):
                value = np.asarray(read(*owner_of(self.env, path)))
            numbers = as_numbers(path, value)
            self._require_traceable(Attribute(path), value)
            self._attributes[path] = numbers
        return self._attributes[path]

    def model_field(self, attribute: str) -> str | None:
        names = attribute.split(".")
        for depth in range(1, len(names)):
            if isinstance(holder := read(*owner_of(self.env, ".".join(names[:depth]))), mjx.Model | mujoco.MjModel):
                field = ".".join(names[depth:])
                if holder is not self._live or not self.simulator or field not in self.simulator.batchable:
                    message = f"attr.{attribute} is in a MuJoCo model, whose constants would not follow the draw"
                    raise Mistake(Code.UNSUPPORTED, message, "draw a named target, or model.FIELD")
                return field
        return None

    def why_period_moves(self, path: str) -> Mistake | None:
        if not self.period:
            return None
        doubled = self.twin({}, outside={Attribute(path): 2 * self.attribute(path)})
        if np.allclose(self._period_of(doubled), self.period):
            return None
        return period_moves(path, self.period)

    def _period_of(self, env: object) -> Array | float:
        return next((value for name in self.period_attributes if (value := getattr(env, name, None)) is not None), 0)

    def holds_integers(self, path: str) -> bool:
        return np.asarray(read(*owner_of(self.env, path))).dtype.kind in "iu"

    def controls_after(self, action: np.ndarray) -> np.ndarray | None:
        def controls() -> Array | None:
            env = self.twin({})
            return self.physics(env.step(env.reset(jax.random.PRNGKey(0)), jnp.asarray(action)), "ctrl")

        with users_code("running the env"):
            found = compute_alone(controls)  # which leaves out the physics, as the controls do not depend on it
        return None if found is None else np.asarray(found)

    def require_input(self, storage: Storage, nominal: np.ndarray) -> None:
        if isinstance(storage, ResetOption):
            raise Mistake(Code.UNSUPPORTED, "a JAX env's reset takes no options", "use attr.NAME, or a function")

        def apply_only(value: Array) -> None:
            self.twin({}, outside={storage: value})

        with users_code(f"tracing {storage}"):
            try:
                with jax.checking_leaks():
                    jax.eval_shape(apply_only, nominal)
            except Exception as error:
                if "Leaked trace" not in str(error):
                    raise
                message = (
                    f"{storage} writes into an object that the env's copies share, so all lanes would get one draw"
                )
                raise Mistake(Code.UNSUPPORTED, message, "assign a changed copy of it to the env") from None

    def require_drawn_start_pose(self, field: str, bodies: dict[int, str]) -> None:
        """Refuse a draw of the pose of a mocap body or a free body, if the env's reset passes over it.

        The model only says where such a body starts. From then on its pose is in the data, which `reset` may well make
        from the `MjModel`, and that has no draw.

        Args:
            field: "body_pos" or "body_quat".
            bodies: The names of the drawn bodies, by their indices. Those of other kinds need no check.

        Raises:
            Mistake: If a body starts in the same pose, whatever the drawn model says.
        """
        model = self.require_simulator(field).model
        columns = np.arange(3) if field == "body_pos" else np.arange(3, 7)
        mocap = {body: model.body_mocapid[body] for body in bodies if model.body_mocapid[body] >= 0}
        free = {
            model.jnt_bodyid[joint]: model.jnt_qposadr[joint] + columns
            for joint in np.flatnonzero(model.jnt_type == FREE)
            if model.jnt_bodyid[joint] in bodies
        }

        @jax.jit
        def poses(shift: np.ndarray) -> dict[int, Array]:
            qpos0 = jnp.asarray(self.own("qpos0"))
            for cells in free.values():
                qpos0 = qpos0.at[cells].add(shift)
            state = self.twin({field: self.own(field) + shift, "qpos0": qpos0}).reset(jax.random.PRNGKey(0))
            places = (field.replace("body_", "mocap_"), mocap), ("qpos", free)
            return {
                int(body): values[index]
                for name, indices in places
                if (values := self.physics(state, name)) is not None
                for body, index in indices.items()
            }

        if not (mocap or free):
            return
        shift = np.linspace(0.2, 0.5, len(columns))  # uneven, so that it turns a quaternion and does not just scale it
        with users_code("running the env's reset"):
            before = poses(0 * shift)
            after = poses(shift)
        for body in mocap | free:
            if np.array_equal(before.get(body, ()), after.get(body, ())):
                kind = "mocap" if body in mocap else "free"
                message = (
                    f"{bodies[body]} is a {kind} body, and the env's reset does not take its pose from the drawn model"
                )
                start = "" if body in mocap else ", and start from its qpos0"
                hint = f"call mjx.make_data with the MJX model and not the MjModel{start}, or `exclude` the body"
                if self.can_overflow:  # Warp's `make_data` takes only an MjModel
                    hint = "in the reset, copy the pose from the MJX model into the data, or `exclude` the body"
                raise Mistake(Code.UNSUPPORTED, message, hint, ("target",))

    def require_start_state(self, shows_own_output: bool) -> None:
        """Brax's `pipeline_init` is given the changed state. A reset without that call is mended afterwards."""
        calls: list[object] = []
        with users_code("tracing the env's reset"):
            jax.eval_shape(
                lambda key: _reset_through_pipeline(self.twin({}), key, lambda *state: state, calls), RAW_KEY
            )
        self._starts_in_pipeline = len(calls) == 1
        on_mjx = self.require_simulator("a start state").backend not in backends.BRAX_OWN
        if not self._starts_in_pipeline and (shows_own_output or not on_mjx):
            raise stale_first_observation("pipeline_init")

    def started(self, twin: PureEnv, fields: Fields, key: Array, joints: JointChanges | None) -> EnvState:
        """Reset one lane.

        Args:
            twin: The lane's copy of the env.
            fields: Its fields, from `completed`.
            key: The key for the env's own reset.
            joints: What the `start` terms change, or None if there are none.

        Returns:
            The first state of its episode.
        """
        if not joints:
            return twin.reset(key)
        change = partial(changed_state, jnp, self.require_simulator("a start state").model, joints)
        if self._starts_in_pipeline:
            return self._with_set_points_moved(twin, fields, key, _reset_through_pipeline(twin, key, change, []))
        state = twin.reset(key)
        qpos, qvel = change(*(cast(Array, self.physics(state, name)) for name in JOINT_STATE))
        state = self._with_set_points_moved(twin, fields, key, self.with_physics(state, qpos=qpos, qvel=qvel))
        return state.replace(**{self._data_slot: self.after_forward_pass(fields, state)})

    def _with_set_points_moved(self, twin: PureEnv, fields: Fields, key: Array, state: EnvState) -> EnvState:
        """A servo that keeps its set point in `act` would pull its joint back to the pose of the env's own reset."""
        simulator = self.require_simulator("a start state")
        if simulator.backend in backends.BRAX_OWN or "act" not in kept_set_points(simulator.model):
            return state
        own = self.after_forward_pass(fields, twin.reset(key))
        new = self.after_forward_pass(fields, state)
        lane_model = partial(getattr, self._model_with(_split(fields)[0]))
        act = moved_act(jnp, simulator.model, lane_model, own.actuator_length, new.actuator_length, new.act)
        return self.with_physics(state, act=act)

    def completed(self, fields: Fields) -> Fields:
        """Add to a draw the constants that follow from it, and Brax's copies of its fields.

        Args:
            fields: One lane's drawn fields, by MuJoCo's names.

        Returns:
            All of these by their paths in the env's model, in its shapes and dtypes. A cell that has its nominal value
            is given as the env's model has it, under each of that model's names for it. The fields outside the model
            stay as they are.
        """
        fields, completed = _split(fields)
        if not (fields and self.simulator):
            return completed
        backend = self.simulator.backend
        model = self.simulator.model
        # Brax's own backends may simulate other values than those that the model holds under MuJoCo's names.
        simulated = {
            name: jnp.asarray(field_of(model, name)) for name in backends.BRAX_FIELDS if backend in backends.BRAX_OWN
        }
        paths = fields | derived_constants(self.simulator, self._live.tree_replace(simulated | fields), fields)
        nominal = {name: field_of(model, name).reshape(np.shape(values)) for name, values in paths.items()}
        if hasattr(self._live, "link"):  # a Brax System
            paths = backends.with_brax_fields(model, paths)
            nominal = backends.with_brax_fields(model, nominal)
        for path, values in paths.items():
            own = attrgetter(path)(self._live)
            if np.size(own) == np.size(values):  # Brax leaves out the actuators that are not on a joint
                values = jnp.where(values == nominal[path], jnp.reshape(own, np.shape(values)), values)
                completed[path] = values.reshape(np.shape(own)).astype(jnp.result_type(own))
        return completed

    def own(self, path: str) -> np.ndarray:
        """Read an array of the env's own model.

        Args:
            path: Its dotted path in the model, such as "opt.gravity".

        Returns:
            Its values without any draw.
        """
        return np.asarray(attrgetter(path)(self._live))

    def after_forward_pass(self, fields: Fields, state: EnvState) -> mjx.Data:
        """Bring the simulator's data up to date by a forward pass, with which not every reset ends.

        Args:
            fields: One lane's fields, from `completed`.
            state: That lane's state.

        Returns:
            The new data. The state keeps its own.
        """
        data = getattr(state, self._data_slot)
        return mjx.forward(self._model_with(_split(fields)[0]), data)

    def twin(self, fields: Fields, task: object = None, outside: Mapping[Storage, Array] | None = None) -> PureEnv:
        """Make a shallow copy of the env and its wrappers for one lane.

        Args:
            fields: What `completed` gave. The values may be traced.
            task: What to give to the copy's `set_task`, or None.
            outside: The drawn values that are not in the model.

        Returns:
            The copy's outermost layer.
        """
        twins = twin_layers(self.env)
        of_model, others = _split(fields)
        if of_model or self.can_overflow:
            edited = self._model_with(of_model)
            for layer in twins:
                vars(layer).update({name: edited for name, value in vars(layer).items() if value is self._live})
        if task is not None:
            twins[0].set_task(task)
        outside = {as_storage(field): values for field, values in others.items()} | dict(outside or {})
        for storage in sorted(outside, key=lambda storage: (isinstance(storage, Setter), str(storage))):
            if isinstance(storage, Setter):
                storage.give(twins[-1], outside[storage], self.recipe.find)
            else:
                names = storage.path.split(".")
                write_into_copies(owner_of(twins[0], names[0])[0], names, outside[storage])
        return twins[0]

    def read(self, twin: PureEnv, state: EnvState, channel: Channel) -> Array:
        """Read one of the values that the plan needs from the env.

        Args:
            twin: The lane's copy of the env, for a value that one of its methods gives.
            state: The lane's state.
            channel: Where the value is.

        Returns:
            The value, without an axis of lanes.
        """
        if channel.origin in ("obs", "info"):
            return jnp.asarray(dig(state.obs if channel.origin == "obs" else _info(state), channel.path))
        if channel.origin in ("function", "method"):
            return jnp.asarray(dig(self._callable(twin, channel.origin, str(channel.path[0]))(state), channel.path[1:]))
        if channel.origin == GRAVITY:
            return jnp.asarray(live_model(twin).opt.gravity)
        return jnp.asarray(self.physics(state, channel.origin))

    def is_out_of_time(self, state: EnvState) -> Array:
        """Say whether the env marks a step as the end of a time limit of its own.

        Args:
            state: One lane's state after the step.

        Returns:
            A boolean scalar: whether the info has `truncation` set, as Brax's wrappers do, or `time_out`, which Brax's
            PPO reads.
        """
        marks_failures = any(cls.__module__ in _FAILS_WITH_A_TIME_OUT for cls in type(layers(self.env)[-1]).__mro__)
        keys = ["truncation"] if marks_failures else ["truncation", "time_out"]
        return jnp.array([jnp.asarray(getattr(state, "info", {}).get(key, 0)).reshape(()) != 0 for key in keys]).any()

    def physics(self, state: EnvState, name: str) -> Array | None:
        """Read one array of the simulator's state.

        Args:
            state: The env's state.
            name: MuJoCo's name for the array, such as "qpos".

        Returns:
            The array, or None if the env has no simulator or its backend has no such array.
        """
        data = getattr(state, self._data_slot, None)
        return getattr(data, name if hasattr(data, name) else _BRAX_NAMES.get(name, name), None)

    def with_physics(self, state: EnvState, **arrays: Array) -> EnvState:
        """Replace arrays of the simulator's state, along with Brax's copies of them.

        Args:
            state: The env's state.
            **arrays: The new values, by MuJoCo's names.

        Returns:
            A new state.
        """
        data = getattr(state, self._data_slot)
        copies = {
            _BRAX_NAMES[name]: value for name, value in arrays.items() if hasattr(data, _BRAX_NAMES.get(name, "?"))
        }
        return state.replace(**{self._data_slot: data.replace(**arrays, **copies)})

    def scratch(self, state: EnvState) -> list[tuple[object, np.ndarray]]:
        """Pick out the leaves of a state that must not be kept between steps. Only Warp has any.

        Args:
            state: One lane's state, or any tree of its form.

        Returns:
            Each such leaf, with the value that it is to have before a step.
        """
        if not (self.simulator and self.can_overflow):
            return []
        return warp.scratch_arrays(
            self.simulator.model, getattr(self._start, self._data_slot), getattr(state, self._data_slot)
        )

    def has_overflowed(self, state: EnvState) -> Array | None:
        """Find out whether Warp has dropped contacts or constraints.

        Args:
            state: One lane's state after a step.

        Returns:
            A boolean scalar, or None on the other backends.
        """
        return warp.has_overflowed(getattr(state, self._data_slot)) if self.can_overflow else None

    def _require_whole_model(self, simulator: Simulator) -> None:
        """The env's code may read any sensor, and makes its own data."""
        backend = simulator.backend
        model = simulator.model
        require_whole_model(backend, model)
        if backend not in backends.BRAX_OWN:  # those have no sensors at all
            require_sensors(backend, model, range(model.nsensor))
        if backend == backends.WARP and model.nhistory:
            history = jax.jit(lambda key: self.physics(self.twin({}).reset(key), "history"))(jax.random.PRNGKey(0))
            if not np.any(history):
                message = "the model has delays, and the env's reset leaves their clocks at zero, as mjx.make_data does"
                raise Mistake(Code.UNSUPPORTED, message, "in the reset, set `history` to mujoco.MjData(model).history")

    def _model_with(self, fields: Fields) -> mjx.Model:
        edited = self._live.tree_replace(fields)
        return warp.ready_to_step(edited, fields) if self.can_overflow else edited

    @cached_property
    def _data_slot(self) -> str:
        return "pipeline_state" if hasattr(self._start, "pipeline_state") else "data"

    def _require_traceable(self, attribute: Attribute, nominal: np.ndarray) -> None:
        """Each lane has its own value, so the env cannot use it for a shape, a loop's length or an `if`."""

        def episode(value: Array, key: Array) -> EnvState:
            env = self.twin({}, outside={attribute: value})
            return env.step(env.reset(key), tree_map(jnp.asarray, zero_action(self.action_space)))

        try:
            jax.eval_shape(episode, nominal, RAW_KEY)
        except Exception as error:
            message = (
                f"the env cannot take a traced value of {attribute}: {describe_failure(error).splitlines()[0]:.200}"
            )
            hint = (
                "only a value that goes into array operations can be drawn; for any other, vary env.kwargs in a variant"
            )
            raise Mistake(Code.UNSUPPORTED, message, hint) from error

    def _callable(self, twin: PureEnv, origin: str, name: str) -> Callable[[EnvState], ArrayTree]:
        return self.recipe.find(name) if origin == "function" else getattr(twin, name)

    def _observation_space(self) -> spaces.Space[object]:
        """Return the env's own space if it fits what the env gives, as only that can mark a value as discrete."""
        found = space_of(self._start.obs)
        declared = getattr(self.env, "observation_space", None)
        if not isinstance(declared, spaces.Space):
            return found
        shapes = [[(path, leaf.shape) for path, leaf in space_leaves(space)] for space in (found, declared)]
        return declared if shapes[0] == shapes[1] else found

    def _action_space(self) -> spaces.Space[object]:
        if isinstance(space := getattr(self.env, "action_space", None), spaces.Space):
            return space
        # These libraries' trainers keep to [-1, 1], and their envs expect it.
        return spaces.Box(-1, 1, (self.env.action_size,), np.float32)


def stack_tasks(tasks: Sequence[object]) -> ArrayTree:
    """Stack tasks, so that a traced index can pick one.

    Args:
        tasks: Pytrees of one form. A list or a tuple of plain numbers counts as one array.

    Returns:
        One such pytree, with the tasks along the first axis of each array.

    Raises:
        ValueError: If the tasks differ in form.
    """

    def is_array(value: object) -> bool:
        return isinstance(value, list | tuple) and all(isinstance(item, int | float) for item in value)

    return jax.tree.map(lambda *values: np.stack(values), *tasks, is_leaf=is_array)


def _reset_through_pipeline(
    twin: PureEnv, key: Array, change: Callable[[Array, Array], tuple[Array, Array]], calls: list[object]
) -> EnvState:
    """Reset a copy of an env, and change the state that it gives to Brax's `pipeline_init`, whose calls are counted."""
    inner = layers(twin)[-1]
    own = getattr(inner, "pipeline_init", None)
    if own:

        def pipeline_init(q: Array, qd: Array, *more: object, **named: object) -> object:
            calls.append(None)
            return own(*change(q, qd), *more, **named)

        inner.pipeline_init = pipeline_init
    state = twin.reset(key)
    if own:
        inner.pipeline_init = own
    return state


def _split(fields: Fields) -> tuple[Fields, Fields]:
    """The fields of the model, and the others."""
    of_model = {name: values for name, values in fields.items() if is_in_model(name)}
    return of_model, {name: values for name, values in fields.items() if name not in of_model}


def _info(state: EnvState) -> Mapping[str, ArrayTree]:
    return {**getattr(state, "metrics", {}), **getattr(state, "info", {})}

"""What Brax's and Playground's envs share: a pure reset and step around a model that the env holds."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from gymnasium import spaces
from mujoco import mjx

from envspec.compat.brax import backend_of
from envspec.errors import suggest
from envspec.kinds.base import Recipe, Source, space_leaves, space_of, users_code
from envspec.kinds.jax_env.twins import twin_layers
from envspec.kinds.layers import layers, public_names
from envspec.physics import backends
from envspec.physics.constants import derived_constants
from envspec.physics.edits import Fields
from envspec.physics.elements import FREE, field_of, write_field
from envspec.physics.simulator import Simulator
from envspec.plan.plan import Array, Channel
from envspec.spec.diagnostics import Code, Mistake
from envspec.stages.arrays import dig

RAW_KEY = jax.ShapeDtypeStruct((2,), np.uint32)
_BRAX_NAMES = {"qpos": "q", "qvel": "qd"}
_STOCK_WRAPPERS = ("AutoResetWrapper", "VmapWrapper", "EpisodeWrapper")
# The envs of these modules copy `done` to `info["time_out"]` when their pole falls, and have no time limit at all.
_FAILS_WITH_A_TIME_OUT = ("brax.envs.inverted_pendulum", "mujoco_playground._src.dm_control_suite.cartpole")


class JaxSource(Source):
    default_length = 1000

    def __init__(self, recipe: Recipe, env: Any, limit: int | None) -> None:
        self.recipe, self.env, self.limit = recipe, recipe.wrap(env), limit
        with users_code("tracing the env's reset", *recipe.path):
            _refuse_stock_wrappers(self.env)
            self._live: Any = next(
                (value for value in vars(layers(self.env)[-1]).values() if isinstance(value, mjx.Model)), None
            )
            self.simulator = _simulator(layers(self.env)[-1], self._live) if self._live is not None else None
            self._start = jax.eval_shape(lambda key: self.twin({}).reset(key), RAW_KEY)
            self.observation_space = self._observation_space()
            self.action_space = self._action_space()
            self.metric_shapes = dict(getattr(self._start, "metrics", {}))
            self.period = None if (dt := getattr(self.env, "dt", None)) is None else float(dt)

    def info_space(self, key: str) -> spaces.Space[Any]:
        return space_of(_info(self._start))

    def result_space(self, origin: str, name: str) -> spaces.Space[Any]:
        if origin == "method" and not callable(getattr(self.env, name, None)):
            raise Mistake(Code.UNKNOWN_NAME, f"the env has no method {name!r}", suggest(name, public_names(self.env)))
        with users_code(f"tracing {name}"):
            return space_of(
                jax.eval_shape(lambda state: self._callable(self.twin({}), origin, name)(state), self._start)
            )

    def require_tasks(self, tasks: list[Any], drawn: list[str]) -> None:
        with users_code("giving a task to the env's set_task"):
            first = jax.tree.map(lambda values: values[0], stack_tasks(tasks))
            jax.eval_shape(lambda task, key: self.twin({}, task).reset(key), first, RAW_KEY)

    def require_drawn_mocap(self, field: str, bodies: dict[int, str]) -> None:
        """Refuse a draw of the pose of a mocap body or a free body, if the env's reset passes over it.

        The model only says where such a body starts. From then on its pose is in the data, which `reset` may well make
        from the `MjModel`, and that has no draw.

        Args:
            field: "body_pos" or "body_quat".
            bodies: The names of the drawn bodies, by their indices. Those of other kinds need no check.

        Raises:
            Mistake: If a body starts in the same pose, whatever the drawn model says.
        """
        model, columns = self.require_simulator(field).model, np.arange(3) if field == "body_pos" else np.arange(3, 7)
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
            before, after = poses(0 * shift), poses(shift)
        for body in mocap | free:
            if np.array_equal(before.get(body, ()), after.get(body, ())):
                kind = "mocap" if body in mocap else "free"
                message = (
                    f"{bodies[body]} is a {kind} body, and the env's reset does not take its pose from the drawn model"
                )
                start = "" if body in mocap else ", and start from its qpos0"
                hint = f"call mjx.make_data with the MJX model and not the MjModel{start}, or `exclude` the body"
                raise Mistake(Code.UNSUPPORTED, message, hint, ("target",))

    def completed(self, fields: Fields) -> Fields:
        """Return one lane's fields with the constants that follow from them, by their paths in the env's model.

        A cell that has its nominal value is given as the env's model has it, under each of that model's names for it.
        """
        if not (fields and self.simulator):
            return fields
        backend, model = self.simulator.backend, self.simulator.model
        # Brax's own backends may simulate other values than those that the model holds under MuJoCo's names.
        simulated = {
            name: jnp.asarray(field_of(model, name)) for name in backends.BRAX_FIELDS if backend in backends.BRAX_OWN
        }
        paths = fields | derived_constants(self.simulator, self._live.tree_replace(simulated | fields), fields)
        nominal = {name: field_of(model, name).reshape(np.shape(values)) for name, values in paths.items()}
        if hasattr(self._live, "link"):  # a Brax System
            paths, nominal = backends.with_brax_fields(model, paths), backends.with_brax_fields(model, nominal)
        completed = {}
        for path, values in paths.items():
            own = attrgetter(path)(self._live)
            if np.size(own) == np.size(values):  # Brax leaves out the actuators that are not on a joint
                values = jnp.where(values == nominal[path], jnp.reshape(own, np.shape(values)), values)
                completed[path] = values.reshape(np.shape(own)).astype(jnp.result_type(own))
        return completed

    def own(self, path: str) -> np.ndarray:
        """Return an array of the env's own model."""
        return np.asarray(attrgetter(path)(self._live))

    def sensors_now(self, fields: Fields, state: Any) -> Array:
        """Return the sensors' values after a forward pass, with which not every reset ends."""
        data = getattr(state, self._data_slot)
        return mjx.forward(self._live.tree_replace(fields), data).sensordata

    def twin(self, fields: Fields, task: Any = None) -> Any:
        """A copy of the env and its wrappers that has these fields, and this task."""
        twins = twin_layers(self.env)
        if fields:
            edited = self._live.tree_replace(fields)
            for layer in twins:
                vars(layer).update({name: edited for name, value in vars(layer).items() if value is self._live})
        if task is not None:
            twins[0].set_task(task)
        return twins[0]

    def read(self, twin: Any, state: Any, channel: Channel) -> Array:
        if channel.origin in ("obs", "info"):
            return jnp.asarray(dig(state.obs if channel.origin == "obs" else _info(state), channel.path))
        if channel.origin in ("function", "method"):
            return jnp.asarray(dig(self._callable(twin, channel.origin, channel.path[0])(state), channel.path[1:]))
        return self.physics(state, channel.origin)

    def is_out_of_time(self, state: Any) -> Array:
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

    def physics(self, state: Any, name: str) -> Array | None:
        """One array of the simulator's state, by MuJoCo's name for it. None if there is none."""
        data = getattr(state, self._data_slot, None)
        return getattr(data, name if hasattr(data, name) else _BRAX_NAMES.get(name, name), None)

    def with_physics(self, state: Any, **arrays: Array) -> Any:
        data = getattr(state, self._data_slot)
        copies = {
            _BRAX_NAMES[name]: value for name, value in arrays.items() if hasattr(data, _BRAX_NAMES.get(name, "?"))
        }
        return state.replace(**{self._data_slot: data.replace(**arrays, **copies)})

    @cached_property
    def _data_slot(self) -> str:
        return "pipeline_state" if hasattr(self._start, "pipeline_state") else "data"

    def _callable(self, twin: Any, origin: str, name: str) -> Callable[[Any], Any]:
        return self.recipe.find(name) if origin == "function" else getattr(twin, name)

    def _observation_space(self) -> spaces.Space[Any]:
        """The env's own, if it has one that fits what it gives: only that can say that a value is discrete."""
        found, declared = space_of(self._start.obs), getattr(self.env, "observation_space", None)
        if not isinstance(declared, spaces.Space):
            return found
        shapes = [[(path, leaf.shape) for path, leaf in space_leaves(space)] for space in (found, declared)]
        return declared if shapes[0] == shapes[1] else found

    def _action_space(self) -> spaces.Space[Any]:
        if isinstance(space := getattr(self.env, "action_space", None), spaces.Space):
            return space
        # These libraries' trainers keep to [-1, 1], and their envs expect it.
        return spaces.Box(-1, 1, (self.env.action_size,), np.float32)


def stack_tasks(tasks: list[Any]) -> Any:
    def is_array(value: Any) -> bool:
        return isinstance(value, list | tuple) and all(isinstance(item, int | float) for item in value)

    return jax.tree.map(lambda *values: np.stack(values), *tasks, is_leaf=is_array)


def _info(state: Any) -> Mapping[str, Any]:
    return {**getattr(state, "metrics", {}), **getattr(state, "info", {})}


def _refuse_stock_wrappers(env: Any) -> None:
    for layer in layers(env):
        kind = type(layer)
        if kind.__name__.endswith(_STOCK_WRAPPERS) and kind.__module__.startswith(("brax.", "mujoco_playground.")):
            hint = "return the bare env, such as brax.envs.get_environment gives; envspec batches and resets it"
            raise Mistake(Code.UNSUPPORTED, f"the env is wrapped in {kind.__name__}", hint)


def _simulator(env: Any, live: Any) -> Simulator:
    if (impl := getattr(live.impl, "value", "jax")) != "jax":
        raise Mistake(Code.UNSUPPORTED, f"the env's model has impl {impl}", 'build it with impl="jax"')
    holders = [getattr(live, "mj_model", None), *vars(env).values()]
    compiled = next((value for value in holders if isinstance(value, mujoco.MjModel)), None)
    if compiled is None:
        raise Mistake(Code.UNSUPPORTED, "the env has an MJX model and no MjModel", "keep that in an attribute too")
    backend = next((own for own in backends.BRAX_OWN if own == backend_of(env)), backends.MJX)
    model, batchable = copy.copy(compiled), _batchable(live, compiled)
    for field in batchable:
        # Envs edit their live model after loading it. Elsewhere, keep the XML's values at their full precision.
        values, nominal = backends.as_simulated(backend, live, field), field_of(model, field)
        values = values.reshape(nominal.shape)
        values = np.where(values.astype(np.float32) == nominal.astype(np.float32), nominal, values)
        write_field(model, field, values)
    tempering = {}
    if backend in ("positional", "spring"):
        tempering = {"body_mass": float(live.spring_mass_scale), "body_inertia": float(live.spring_inertia_scale)}
    return Simulator(backend, model, batchable, tempering)


def _batchable(live: Any, compiled: mujoco.MjModel) -> frozenset[str]:
    def arrays(kind: Any, owner: Any, reference: Any) -> list[str]:
        names = [field.name for field in dataclasses.fields(kind) if field.type is jax.Array]
        floats = [
            name for name in names if hasattr(reference, name) and np.asarray(getattr(owner, name)).dtype.kind == "f"
        ]
        return [name for name in floats if np.size(getattr(owner, name)) == np.size(getattr(reference, name))]

    options = [f"opt.{name}" for name in arrays(mjx.Option, live.opt, compiled.opt)]
    return frozenset(arrays(mjx.Model, live, compiled) + options)

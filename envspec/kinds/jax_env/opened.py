"""Describes a pure JAX env to the compiler. Most questions are answered by tracing, which compiles and runs nothing."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from gymnasium import spaces
from mujoco import mjx

from envspec.compat.jax import compute_alone
from envspec.errors import suggest
from envspec.kinds.attributes import as_numbers, value_at
from envspec.kinds.base import overwrites_task, period_moves, stale_first_observation
from envspec.kinds.jax_env import trials
from envspec.kinds.jax_env.inspection import live_model, refuse_stock_wrappers, simulator_of
from envspec.kinds.jax_env.lane import LaneRunner, reset_through_pipeline
from envspec.kinds.jax_env.states import RAW_KEY, PureEnv, info_of
from envspec.kinds.layers import layers, public_names
from envspec.kinds.recipe import Recipe, users_code
from envspec.kinds.spaces import Space, space_leaves, space_of
from envspec.physics import backends
from envspec.physics.coverage import require_sensors, require_whole_model
from envspec.physics.simulator import Simulator
from envspec.plan.edits import Attribute, Edit, ResetOption, Storage
from envspec.spec.diagnostics import Code, Mistake
from envspec.types import Array, ArrayTree


class OpenedJaxEnv(LaneRunner):
    """One JAX env, which is never changed: whatever resets or steps it does so on a `twin`.

    Attributes:
        metric_shapes: The shape and dtype of each of the env's own metrics.
        period_attributes: The names under which an env may tell the seconds of its step.
    """

    default_length: int | None = 1000
    period_attributes: tuple[str, ...] = ("dt",)

    def __init__(self, recipe: Recipe, env: PureEnv, limit: int | None) -> None:
        """Wrap the env that a recipe has made, and trace its reset. `limit` is its own time limit, in env steps."""
        self.recipe = recipe
        self.env = recipe.wrap(env)
        self.limit = limit
        self._attributes: dict[str, np.ndarray] = {}
        with users_code("tracing the env's reset", *recipe.path):
            refuse_stock_wrappers(self.env)
            self._live = live_model(self.env)
            self.simulator = None if self._live is None else simulator_of(layers(self.env)[-1], self._live)
            self._start = jax.eval_shape(lambda key: self.twin({}).reset(key), RAW_KEY)
            if self.simulator:
                self._require_whole_model(self.simulator)
            self.observation_space = self._observation_space()
            self.action_space = self._action_space()
            self.metric_shapes = dict(getattr(self._start, "metrics", {}))
            self.period = float(self._period_of(self.env)) or None

    def info_space(self, key: str) -> Space:
        return space_of(info_of(self._start))  # a reset gives every key

    def result_space(self, origin: str, name: str) -> Space:
        if origin == "method" and not callable(getattr(self.env, name, None)):
            raise Mistake(Code.UNKNOWN_NAME, f"the env has no method {name!r}", suggest(name, public_names(self.env)))
        with users_code(f"tracing {name}"):
            result = jax.eval_shape(lambda state: self._callable(self.twin({}), origin, name)(state), self._start)
            return space_of(result)

    def require_tasks(self, tasks: list[object], drawn: list[Edit]) -> None:
        """The tasks must stack into arrays, and the env must take a traced one. Only attributes are compared."""
        with users_code("giving a task to the env's set_task"):
            jax.eval_shape(lambda task, key: self.twin({}, task).reset(key), _first_of(tasks), RAW_KEY)
        attributes = [edit.storage for edit in drawn if isinstance(edit.storage, Attribute)]
        for attribute in attributes:
            for task in (tasks[0], tasks[-1]):
                with_task = self.twin({}, _first_of([task]))
                if not np.allclose(value_at(with_task, attribute.path), self.attribute(attribute.path)):
                    raise overwrites_task(str(attribute))

    def require_input(self, storage: Storage, nominal: np.ndarray) -> None:
        if isinstance(storage, ResetOption):
            raise Mistake(Code.UNSUPPORTED, "a JAX env's reset takes no options", "use attr.NAME, or a function")
        with users_code(f"tracing {storage}"):
            trials.require_unshared(self, storage, nominal)

    def attribute(self, path: str) -> np.ndarray:
        if path not in self._attributes:
            with users_code(f"reading attr.{path}"):
                value = np.asarray(value_at(self.env, path))
            numbers = as_numbers(path, value)
            trials.require_traceable(self, Attribute(path), value)
            self._attributes[path] = numbers
        return self._attributes[path]

    def holds_integers(self, path: str) -> bool:
        return np.asarray(value_at(self.env, path)).dtype.kind in "iu"

    def model_field(self, attribute: str) -> str | None:
        names = attribute.split(".")
        for depth in range(1, len(names)):
            holder = value_at(self.env, ".".join(names[:depth]))
            if isinstance(holder, mjx.Model | mujoco.MjModel):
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

    def controls_after(self, action: np.ndarray) -> np.ndarray | None:
        def controls() -> Array | None:
            env = self.twin({})
            return self.physics(env.step(env.reset(jax.random.PRNGKey(0)), jnp.asarray(action)), "ctrl")

        with users_code("running the env"):
            found = compute_alone(controls)  # which leaves out the physics, as the controls do not depend on it
        return None if found is None else np.asarray(found)

    def require_drawn_start_pose(self, field: str, bodies: dict[int, str]) -> None:
        trials.require_drawn_start_pose(self, field, bodies)

    def require_start_state(self, shows_own_output: bool) -> None:
        """Brax's `pipeline_init` is given the changed state. A reset without that call is mended afterwards."""

        def count_calls(key: Array) -> None:
            _, calls = reset_through_pipeline(self.twin({}), key, lambda q, qd: (q, qd))
            self._starts_in_pipeline = calls == 1

        with users_code("tracing the env's reset"):
            jax.eval_shape(count_calls, RAW_KEY)
        on_mjx = self.require_simulator("a start state").backend not in backends.BRAX_OWN
        if not self._starts_in_pipeline and (shows_own_output or not on_mjx):
            raise stale_first_observation("pipeline_init")

    def _require_whole_model(self, simulator: Simulator) -> None:
        """The env's code may read any sensor, and makes its own data."""
        model = simulator.model
        require_whole_model(simulator.backend, model)
        if simulator.backend not in backends.BRAX_OWN:  # those have no sensors at all
            require_sensors(simulator.backend, model, range(model.nsensor))
        if simulator.backend == backends.WARP and model.nhistory:
            history = jax.jit(lambda key: self.physics(self.twin({}).reset(key), "history"))(jax.random.PRNGKey(0))
            if not np.any(history):
                message = "the model has delays, and the env's reset leaves their clocks at zero, as mjx.make_data does"
                raise Mistake(Code.UNSUPPORTED, message, "in the reset, set `history` to mujoco.MjData(model).history")

    def _period_of(self, env: object) -> Array | float:
        values = (getattr(env, name, None) for name in self.period_attributes)
        return next((value for value in values if value is not None), 0)

    def _observation_space(self) -> Space:
        """Return the env's own space if it fits what the env gives, as only that can mark a value as discrete."""
        found = space_of(self._start.obs)
        declared = getattr(self.env, "observation_space", None)
        if isinstance(declared, spaces.Space) and _shapes(declared) == _shapes(found):
            return declared
        return found

    def _action_space(self) -> Space:
        declared = getattr(self.env, "action_space", None)
        if isinstance(declared, spaces.Space):
            return declared
        # These libraries' trainers keep to [-1, 1], and their envs expect it.
        return spaces.Box(-1, 1, (self.env.action_size,), np.float32)


def stack_tasks(tasks: Sequence[object]) -> ArrayTree:
    """Stack pytrees of one form, so that a traced index can pick one. A list or tuple of numbers counts as an array."""

    def is_array(value: object) -> bool:
        return isinstance(value, list | tuple) and all(isinstance(item, int | float) for item in value)

    return jax.tree.map(lambda *values: np.stack(values), *tasks, is_leaf=is_array)


def _first_of(tasks: Sequence[object]) -> ArrayTree:
    """The first task, in the form in which the simulation will give it to the env."""
    return jax.tree.map(lambda values: values[0], stack_tasks(tasks))


def _shapes(space: Space) -> list[object]:
    return [(path, leaf.shape) for path, leaf in space_leaves(space)]

"""A bare model as a JAX env. From here on it runs as Brax's and Playground's envs do, in `kinds.jax_env`."""

import copy
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import mujoco
from flax import struct
from mujoco import mjx

from envspec.arrays import tree_map
from envspec.kinds.jax_env.opened import OpenedJaxEnv
from envspec.kinds.jax_env.simulation import POSE, KeptState, Stepped, VmappedSimulation
from envspec.kinds.jax_env.states import EnvState, PureEnv, array_of
from envspec.kinds.mujoco.contacts_mjx import with_contact_readings, without_contact_sensors
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.kinds.mujoco.readings import arrays_to_refresh
from envspec.kinds.mujoco.readings_mjx import refreshed_data
from envspec.kinds.mujoco.starting_mjx import started_data, started_sensors
from envspec.kinds.mujoco.stepping_mjx import physics_step
from envspec.kinds.recipe import Recipe
from envspec.physics.contact_sensors import CONTACTS, part_of, stored_in
from envspec.physics.coverage import require_whole_model
from envspec.physics.simulator import Simulator
from envspec.plan.plan import Plan
from envspec.sources.data_arrays import CURRENT, READABLE, sensors_of_forces
from envspec.spec.diagnostics import Code, Mistake
from envspec.stages.simulation import Control, Fields, GivenState, JointChanges, SimOutput, StepResult
from envspec.types import Array, ArrayTree

STATE = ("qpos", "qvel", "act", "qacc_warmstart", "ctrl")
"""What `envspec check` takes from a lane, to step C MuJoCo beside it."""
_IN_A_KEYFRAME = {
    "time": "key_time",
    "qpos": "key_qpos",
    "qvel": "key_qvel",
    "act": "key_act",
    "ctrl": "key_ctrl",
    "mocap_pos": "key_mpos",
    "mocap_quat": "key_mquat",
}


class ModelState(struct.PyTreeNode):
    """One lane's state, in the form of Playground's. The reward and `done` stay zero, as the spec has the objective."""

    data: mjx.Data
    obs: Array
    reward: Array
    done: Array


class ModelEnv:
    """One unbatched model with pure functions.

    Attributes:
        mjx_model: The model on the device. Each lane's copy of the env has its own draws in it.
        dt: The seconds of an env step.
        buffer_sizes: On Warp, the sizes that `mjx.make_data` is given.
    """

    def __init__(self, opened: OpenedModel) -> None:
        on_warp = opened.recipe.env.backend == "warp"
        self.mj_model = opened.model
        model = opened.model if on_warp else without_contact_sensors(opened.model)
        try:
            self.mjx_model = mjx.put_model(model, impl="warp" if on_warp else "jax")
        except NotImplementedError as error:
            message = f"{'Warp' if on_warp else 'MJX'} cannot simulate this model: {error}"
            raise Mistake(Code.UNSUPPORTED, message, "use `backend: native`", ("env", "backend")) from None
        if not (on_warp or opened.model.nmat):  # MJX's rays look up a material even if there is none
            self.mjx_model = self.mjx_model.replace(mat_rgba=jnp.ones((1, 4)))

        self.action_space = opened.action_space
        self.dt = opened.period
        self.buffer_sizes: dict[str, int] = {}
        self._keyframe = opened.keyframe
        self._substeps = opened.substeps
        self._blank_history = mujoco.MjData(opened.model).history.copy()  # `mjx.make_data` leaves its clocks at zero

    def reset(self, key: Array | None) -> ModelState:
        """Start from the keyframe or the pose of the lane's model, without a forward pass. Nothing here is random."""
        model = self.mjx_model
        if self._keyframe >= 0:
            start = {name: getattr(self.mj_model, own)[self._keyframe] for name, own in _IN_A_KEYFRAME.items()}
        else:
            mocap = (self.mj_model.body_mocapid >= 0).nonzero()[0]
            start = {"qpos": model.qpos0, "mocap_pos": model.body_pos[mocap], "mocap_quat": model.body_quat[mocap]}
        start["history"] = self._blank_history

        data = mjx.make_data(self.mj_model, impl=model.impl, **self.buffer_sizes)
        for name, values in start.items():
            blank = getattr(data, name)
            data = data.replace(**{name: jnp.asarray(values, blank.dtype).reshape(blank.shape)})
        return state_of(data)

    def step(self, state: ModelState, action: Array) -> ModelState:
        """Take a policy step. The action is the controls, or a row of them for each physics step."""
        return state_of(self.physics_steps(state.data, action, read=(), record=())[0])

    def physics_steps(
        self, data: mjx.Data, action: Array, read: Collection[str], record: Collection[str]
    ) -> tuple[mjx.Data, dict[str, Array]]:
        """Do as `step` does, for a caller that will `read` some arrays, and `record` some after each physics step."""
        controls = jnp.broadcast_to(action, (self._substeps, self.mj_model.nu)).astype(data.ctrl.dtype)
        if not record:
            return self.stepped(data, controls, read), {}

        def substep(data: mjx.Data, row: Array) -> tuple[mjx.Data, dict[str, Array]]:
            data = self.stepped(data, row[None], {*read, *record})
            return data, self.arrays_after_step(data, record)

        return jax.lax.scan(substep, data, controls)

    def stepped(self, data: mjx.Data, controls: Array, read: Collection[str]) -> mjx.Data:
        """Take a physics step for each row of controls."""

        def substep(data: mjx.Data, row: Array) -> tuple[mjx.Data, None]:
            data = physics_step(self.mj_model, self.mjx_model, data.replace(ctrl=row))
            return data.replace(ctrl=row), None  # C MuJoCo clamps only a copy of them

        return jax.lax.scan(substep, data, controls)[0]

    def arrays_after_step(self, data: mjx.Data, names: Collection[str]) -> dict[str, Array]:
        """Read some arrays, and work out again those that a step leaves late. `sources.data_arrays` says why."""
        late = CURRENT.intersection(names)
        arrays = self._arrays_of(data, set(names) - late)
        if late:
            arrays |= self.refreshed(data, late)
        if "sensordata" in late:
            arrays["sensordata"] = jnp.where(sensors_of_forces(self.mj_model), data.sensordata, arrays["sensordata"])
        return arrays

    def refreshed(self, data: mjx.Data, names: frozenset[str]) -> dict[str, Array]:
        """Work out some arrays that follow from the positions and the velocities."""
        return self._arrays_of(refreshed_data(self.mj_model, self.mjx_model, data, names), names)

    def after_forward_pass(self, data: mjx.Data, names: Collection[str]) -> dict[str, Array]:
        """Work out some arrays at an episode's start, forces included."""
        data = mjx.forward(self.mjx_model, data)
        if self.mjx_model.impl != mjx.Impl.WARP:
            data = with_contact_readings(self.mj_model, self.mjx_model, data)
        return self._arrays_of(data, names)

    def joint_axes(self, data: mjx.Data) -> Array:
        """Give `xaxis`, for a kick. The last step has brought it up to date."""
        return data.xaxis

    def in_stored_states(self, read: frozenset[str]) -> Collection[str]:
        """Name the arrays that no step needs of the one before, but that the states which users have stored hold."""
        return read & {"xpos", "xquat", "xmat", "site_xpos", "subtree_com", "cvel", "sensordata"}

    def _arrays_of(self, data: mjx.Data, names: Collection[str]) -> dict[str, Array]:
        return {name: part_of(self.mj_model, name, array_of(data, stored_in(name))) for name in names}


def with_arrays(data: mjx.Data, arrays: dict[str, Array]) -> mjx.Data:
    """Replace some of a lane's arrays, which may come in `MjData`'s shapes."""
    return data.replace(**{name: values.reshape(getattr(data, name).shape) for name, values in arrays.items()})


def state_of(data: mjx.Data) -> ModelState:
    """Add the env's own observation to one lane's data."""
    return ModelState(data, jnp.concatenate([data.qpos, data.qvel]), jnp.zeros(()), jnp.zeros(()))


class OpenedMjxModel(OpenedModel, OpenedJaxEnv):
    """Refuses what a bare model cannot do, as `native` does, and is a JAX env in all else."""

    def __init__(self, recipe: Recipe) -> None:
        OpenedModel.__init__(self, recipe)
        env: Any = self._make_env()
        OpenedJaxEnv.__init__(self, recipe, env, limit=None)

    def with_buffers(self, **sizes: int) -> Self:
        """Return a copy in which Warp's buffers have other sizes, as `mjx.make_data` takes them."""
        sized = copy.copy(self)
        env = copy.copy(self.env)
        cast(ModelEnv, env).buffer_sizes = sizes
        OpenedJaxEnv.__init__(sized, self.recipe, env, limit=None)
        return sized

    def started(
        self, twin: PureEnv, fields: Fields, key: Array | None, joints: JointChanges | GivenState | None
    ) -> EnvState:
        env: Any = twin
        data = started_data(self, env.mjx_model, env.reset(key).data, joints)
        state: Any = state_of(started_sensors(self, env.mjx_model, data))
        return state

    def arrays_after_forward_pass(self, fields: Fields, state: Any, names: Collection[str]) -> dict[str, Array]:
        return cast(ModelEnv, self.twin(fields)).after_forward_pass(state.data, names)

    def _make_env(self) -> ModelEnv:
        return ModelEnv(self)

    def _require_whole_model(self, simulator: Simulator) -> None:
        """No code reads the sensors but the spec's sources, and those are judged one by one."""
        require_whole_model(simulator.backend, simulator.model)


class MjxSimulation(VmappedSimulation):
    """The env takes the repeats of an action itself, so that a latency can reach into any of them."""

    _opened: OpenedMjxModel

    def __init__(self, plan: Plan, opened: OpenedMjxModel) -> None:
        super().__init__(replace(plan, action_repeat=1), opened)
        self._read = (READABLE | {CONTACTS}).intersection(channel.origin for channel in plan.wiring.channels.values())
        self.kept_in_any_case = (*POSE, *cast(ModelEnv, opened.env).in_stored_states(self._read))

    def step(self, state: KeptState, control: Control) -> tuple[KeptState, StepResult]:
        if control.late:
            control = control._replace(action=control.for_each_substep(jnp, self._opened.substeps))
        return super().step(state, control)

    def set_state(self, state: KeptState, lanes: Array | None, given: GivenState) -> tuple[KeptState, SimOutput]:
        def start_lane(live: tuple[Array, ...], given: GivenState) -> tuple[tuple[Array, ...], SimOutput]:
            fields, _ = self._lean.grow(live)
            env = self._twin(fields, None)
            started = self._opened.started(env, fields, None, given)
            return self._lean.shrink((fields, started)), self._first_output(env, fields, started)

        given = tree_map(lambda values: jnp.asarray(values, float), given)
        live, output = jax.vmap(self._in_full_precision(start_lane))(state.live, given)
        return self.reset(state, lanes, (KeptState(live, state.task), output))

    def keep_for_checks(self) -> None:
        self.kept_in_any_case += STATE

    def _joint_axes(self, env: Any, state: Any) -> Array:
        return env.joint_axes(state.data)

    def _step_env(self, env: Any, state: Any, action: ArrayTree) -> Stepped:
        channels = self._plan.wiring.channels
        recorded = {name: channels[name].origin for name in self._plan.wiring.recorded_channels}
        data, records = env.physics_steps(state.data, action, self._read, recorded.values())

        late = arrays_to_refresh(self._plan)
        arrays = env.arrays_after_step(data, self._read | late)
        data = with_arrays(data, {name: arrays[name] for name in late if name in vars(data)})
        physics_steps = {name: records[array] for name, array in recorded.items()}
        return Stepped(cast(EnvState, state_of(data)), arrays, physics_steps or None)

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
from envspec.kinds.jax_env.states import EnvState, PureEnv
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.kinds.mujoco.readings import arrays_to_refresh
from envspec.kinds.mujoco.readings_mjx import arrays_after_step
from envspec.kinds.mujoco.starting_mjx import started_data, started_sensors
from envspec.kinds.mujoco.stepping_mjx import physics_step
from envspec.kinds.recipe import Recipe
from envspec.physics.coverage import require_whole_model
from envspec.physics.simulator import Simulator
from envspec.plan.plan import Plan
from envspec.sources.data_arrays import READABLE
from envspec.spec.diagnostics import Code, Mistake
from envspec.stages.simulation import Control, Fields, GivenState, JointChanges, SimOutput, StepResult
from envspec.types import Array, ArrayTree

STATE = ("qpos", "qvel", "act", "qacc_warmstart", "ctrl")
"""What `envspec check` takes from a lane, to step C MuJoCo beside it."""
# No step needs these of the step before, but the states that users have stored hold them if a source reads them.
_IN_STORED_STATES = {"xpos", "xquat", "xmat", "site_xpos", "subtree_com", "cvel", "sensordata"}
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
        try:
            self.mjx_model = mjx.put_model(opened.model, impl="warp" if on_warp else "jax")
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
        return state_of(self.physics_steps(state.data, action, record=())[0])

    def physics_steps(
        self, data: mjx.Data, action: Array, record: Collection[str]
    ) -> tuple[mjx.Data, dict[str, Array]]:
        """Do as `step` does, and also return some arrays as they are after each physics step."""

        def substep(data: mjx.Data, controls: Array) -> tuple[mjx.Data, dict[str, Array]]:
            controls = controls.astype(data.ctrl.dtype)
            data = physics_step(self.mj_model, self.mjx_model, data.replace(ctrl=controls))
            data = data.replace(ctrl=controls)  # C MuJoCo clamps only a copy of them
            return data, arrays_after_step(self.mj_model, self.mjx_model, data, record)

        return jax.lax.scan(substep, data, jnp.broadcast_to(action, (self._substeps, self.mj_model.nu)))


def state_of(data: mjx.Data) -> ModelState:
    """Add the env's own observation to one lane's data."""
    return ModelState(data, jnp.concatenate([data.qpos, data.qvel]), jnp.zeros(()), jnp.zeros(()))


class OpenedMjxModel(OpenedModel, OpenedJaxEnv):
    """Refuses what a bare model cannot do, as `native` does, and is a JAX env in all else."""

    def __init__(self, recipe: Recipe) -> None:
        OpenedModel.__init__(self, recipe)
        env: Any = ModelEnv(self)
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

    def _require_whole_model(self, simulator: Simulator) -> None:
        """No code reads the sensors but the spec's sources, and those are judged one by one."""
        require_whole_model(simulator.backend, simulator.model)


class MjxSimulation(VmappedSimulation):
    """The env takes the repeats of an action itself, so that a latency can reach into any of them."""

    _opened: OpenedMjxModel

    def __init__(self, plan: Plan, opened: OpenedMjxModel) -> None:
        super().__init__(replace(plan, action_repeat=1), opened)
        self._read = READABLE.intersection(channel.origin for channel in plan.wiring.channels.values())
        self.kept_in_any_case = (*POSE, *(self._read & _IN_STORED_STATES))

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

    def _step_env(self, env: Any, state: Any, action: ArrayTree) -> Stepped:
        channels = self._plan.wiring.channels
        recorded = {name: channels[name].origin for name in self._plan.wiring.recorded_channels}
        data, records = env.physics_steps(state.data, action, recorded.values())

        late = arrays_to_refresh(self._plan)
        arrays = arrays_after_step(env.mj_model, env.mjx_model, data, self._read | late)
        data = data.replace(**{name: arrays[name] for name in late if name in vars(data)})
        physics_steps = {name: records[array] for name, array in recorded.items()}
        return Stepped(cast(EnvState, state_of(data)), arrays, physics_steps or None)

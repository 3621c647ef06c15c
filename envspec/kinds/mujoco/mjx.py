"""A bare model as a JAX env. From here on it runs as Brax's and Playground's envs do, in `kinds.jax_env`."""

import copy
from dataclasses import replace
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import mujoco
from flax import struct
from mujoco import mjx

from envspec.kinds.jax_env.opened import EnvState, OpenedJaxEnv, PureEnv
from envspec.kinds.jax_env.simulation import POSE, KeptState, VmappedSimulation
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.kinds.mujoco.readings import arrays_to_refresh
from envspec.kinds.mujoco.readings_mjx import refreshed
from envspec.kinds.mujoco.starting_mjx import started_data, started_sensors
from envspec.kinds.mujoco.stepping_mjx import physics_step
from envspec.kinds.recipe import Recipe
from envspec.physics.coverage import require_whole_model
from envspec.physics.simulator import Simulator
from envspec.plan.plan import Plan
from envspec.spec.diagnostics import Code, Mistake
from envspec.stages.simulation import Control, Fields, JointChanges, StepResult
from envspec.types import Array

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
    """One lane's state, in the form of Playground's. The reward and `done` stay zero, as the spec defines the task."""

    data: mjx.Data
    obs: Array
    reward: Array
    done: Array


class ModelEnv:
    """One unbatched model with pure functions.

    Attributes:
        mj_model: The compiled model.
        mjx_model: The same on the device. Each lane's copy of the env has its own draws in it.
        action_space: The range of the controls.
        dt: The seconds of an env step.
        buffer_sizes: On Warp, the sizes that `mjx.make_data` is given.
    """

    def __init__(self, opened: OpenedModel) -> None:
        """Put a model on the device.

        Args:
            opened: The model.

        Raises:
            Mistake: If the backend cannot simulate it.
        """
        impl, name = ("warp", "Warp") if opened.recipe.env.backend == "warp" else ("jax", "MJX")
        self.buffer_sizes: dict[str, int] = {}
        try:
            self.mj_model = opened.model
            self.mjx_model = mjx.put_model(opened.model, impl=impl)
        except NotImplementedError as error:
            message = f"{name} cannot simulate this model: {error}"
            raise Mistake(Code.UNSUPPORTED, message, "use `backend: native`", ("env", "backend")) from None
        self.action_space = opened.action_space
        self.dt = opened.period
        self._keyframe = opened.keyframe
        self._substeps = opened.substeps
        self._blank_history = mujoco.MjData(opened.model).history.copy()  # `mjx.make_data` leaves its clocks at zero
        if impl == "jax" and not opened.model.nmat:  # MJX's rays look up a material even if there is none
            self.mjx_model = self.mjx_model.replace(mat_rgba=jnp.ones((1, 4)))

    def reset(self, key: Array) -> ModelState:
        """Start from the keyframe, or from the pose of the lane's model.

        Args:
            key: It is not used: all that is random comes from the spec.

        Returns:
            The state, without a forward pass.
        """
        model = self.mjx_model
        data = mjx.make_data(self.mj_model, impl=self.mjx_model.impl, **self.buffer_sizes)
        if self._keyframe >= 0:
            start = {name: getattr(self.mj_model, own)[self._keyframe] for name, own in _IN_A_KEYFRAME.items()}
        else:
            mocap = (self.mj_model.body_mocapid >= 0).nonzero()[0]
            start = {"qpos": model.qpos0, "mocap_pos": model.body_pos[mocap], "mocap_quat": model.body_quat[mocap]}
        start["history"] = self._blank_history
        like = {name: getattr(data, name) for name in start}
        return state_of(data.replace(**{n: jnp.asarray(start[n], v.dtype).reshape(v.shape) for n, v in like.items()}))

    def step(self, state: ModelState, action: Array) -> ModelState:
        """Take all the physics steps of one policy step.

        Args:
            state: The state so far.
            action: The controls, or a row of them for each physics step.

        Returns:
            The next state.
        """

        def substep(data: mjx.Data, controls: Array) -> tuple[mjx.Data, None]:
            data = data.replace(ctrl=controls.astype(data.ctrl.dtype))
            return physics_step(self.mj_model, self.mjx_model, data), None

        return state_of(
            jax.lax.scan(substep, state.data, jnp.broadcast_to(action, (self._substeps, self.mj_model.nu)))[0]
        )


def state_of(data: mjx.Data) -> ModelState:
    """Add the env's own observation to MJX's data.

    Args:
        data: One lane's data.

    Returns:
        Its state.
    """
    return ModelState(data, jnp.concatenate([data.qpos, data.qvel]), jnp.zeros(()), jnp.zeros(()))


class OpenedMjxModel(OpenedModel, OpenedJaxEnv):
    """Refuses what a bare model cannot do, as `native` does, and is a JAX env in all else."""

    def __init__(self, recipe: Recipe) -> None:
        """Load the model, and put it on the device.

        Args:
            recipe: How to get it.

        Raises:
            Mistake: If it cannot be loaded, or the backend cannot simulate it.
        """
        OpenedModel.__init__(self, recipe)
        env: Any = ModelEnv(self)
        OpenedJaxEnv.__init__(self, recipe, env, limit=None)

    def with_buffers(self, **sizes: int) -> Self:
        """Give Warp's buffers other sizes.

        Args:
            **sizes: The arguments for `mjx.make_data`.

        Returns:
            A copy whose env has them.
        """
        sized = copy.copy(self)
        env = copy.copy(self.env)
        cast(ModelEnv, env).buffer_sizes = sizes
        OpenedJaxEnv.__init__(sized, self.recipe, env, limit=None)
        return sized

    def started(self, twin: PureEnv, fields: Fields, key: Array, joints: JointChanges | None) -> EnvState:
        env: Any = twin
        data = started_data(self, env.mjx_model, env.reset(key).data, joints)
        state: Any = state_of(started_sensors(self, env.mjx_model, data))
        return state

    def _require_whole_model(self, simulator: Simulator) -> None:
        """No code reads the sensors but the spec's sources, and those are judged one by one."""
        require_whole_model(simulator.backend, simulator.model)


class MjxSimulation(VmappedSimulation):
    """The env takes the repeats of an action itself, so that a latency can reach into any of them."""

    def __init__(self, plan: Plan, opened: OpenedMjxModel) -> None:
        """Wrap a model. Nothing is traced yet.

        Args:
            plan: Says what it must apply and read.
            opened: The model.
        """
        super().__init__(replace(plan, action_repeat=1), opened)
        # No step needs the sources' last values, but the states that users have stored hold them.
        sources = {channel.origin for channel in plan.wiring.channels.values()}
        self.kept_in_any_case = (*POSE, *(sources & arrays_to_refresh(plan)))
        self._substeps = opened.substeps

    def step(self, state: KeptState, control: Control) -> tuple[KeptState, StepResult]:
        if control.late:
            control = control._replace(action=control.for_each_substep(jnp, self._substeps))
        return super().step(state, control)

    def keep_for_checks(self) -> None:
        self.kept_in_any_case += STATE

    def _up_to_date(self, env: Any, state: Any) -> EnvState:
        return state.replace(data=refreshed(env.mj_model, env.mjx_model, state.data, arrays_to_refresh(self._plan)))

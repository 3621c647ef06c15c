"""A bare model on MuJoCo Warp. It runs as on MJX, with two differences.

Its physics goes to Warp directly, as `warp_workspace.py` explains. Only a model with more state than `MjData`'s state
vector, such as one that sleeps, goes through MJX, which carries all of Warp's data.

And Warp's buffer of contacts must grow with the number of lanes.
"""

from collections.abc import Collection, Mapping
from functools import cache

import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from envspec.compat.warp import default_sizes, with_overflow
from envspec.kinds.jax_env.simulation import KeptState, Start
from envspec.kinds.jax_env.states import PureEnv
from envspec.kinds.mujoco.mjx import MjxSimulation, ModelEnv, OpenedMjxModel, with_arrays
from envspec.kinds.mujoco.stepping_warp import MOVED, call_warp, follows_from_state
from envspec.kinds.mujoco.warp_workspace import WarpModel
from envspec.physics.contact_sensors import part_of, stored_in
from envspec.plan.edits import Storage
from envspec.plan.plan import Plan
from envspec.sources.data_arrays import ACTED, KINEMATIC
from envspec.stages.simulation import Control, Fields, GivenState, InitialState, SimOutput, StepResult
from envspec.types import Array

_CONTACTS_WITH_ROWS = 16
_ROWS_OF_A_WELD = 6


class WarpEnv(ModelEnv):
    """Its data is current only in the state vector, and in the arrays that a caller has asked for."""

    def __init__(self, opened: OpenedMjxModel) -> None:
        super().__init__(opened)
        self._model = WarpModel.of(opened.model, *room_for_a_lane(opened.model))
        self.drawn: Fields = {}

    def stepped(self, data: mjx.Data, controls: Array, read: Collection[str]) -> mjx.Data:
        acted = (ACTED | {"sensordata"}).intersection(map(stored_in, read))
        arrays = call_warp(self._model, ("step",), self.drawn, data, controls, [*MOVED, *acted, "overflow"])
        data = with_overflow(data, arrays.pop("overflow"))
        return with_arrays(data, arrays | {"ctrl": controls[-1]})

    def refreshed(self, data: mjx.Data, names: frozenset[str]) -> dict[str, Array]:
        functions = ("kinematics", "com_pos", "com_vel") if names <= KINEMATIC else ("step1",)
        no_controls = jnp.zeros((1, self.mj_model.nu))  # which these functions do not read
        return call_warp(self._model, functions, self.drawn, data, no_controls, names)

    def joint_axes(self, data: mjx.Data) -> Array:
        """A kick of a free body does not use them, and JAX then leaves this out."""
        return self.refreshed(data, frozenset({"xaxis"}))["xaxis"]

    def in_stored_states(self, read: frozenset[str]) -> Collection[str]:
        """With these, a state is the beginning of one that went through MJX."""
        return ["eq_active"]

    def after_forward_pass(self, data: mjx.Data, names: Collection[str]) -> dict[str, Array]:
        if KINEMATIC.issuperset(names):
            return self.refreshed(data, frozenset(names))
        stored = call_warp(self._model, ("forward",), self.drawn, data, data.ctrl[None], set(map(stored_in, names)))
        return {name: part_of(self.mj_model, name, stored[stored_in(name)]) for name in names}


class OpenedWarpModel(OpenedMjxModel):
    """Gives each lane's env its drawn fields by name, as Warp's own model takes them."""

    def twin(self, fields: Fields, task: object = None, outside: Mapping[Storage, Array] | None = None) -> PureEnv:
        twin = super().twin(fields, task, outside)
        if isinstance(twin, WarpEnv):
            twin.drawn = fields
        return twin

    def _make_env(self) -> ModelEnv:
        return WarpEnv(self) if follows_from_state(self.model) else ModelEnv(self)


class WarpSimulation(MjxSimulation):
    """Passes each batch on to a simulation with room for it. Their states are alike, as they hold no buffers."""

    def __init__(self, plan: Plan, opened: OpenedMjxModel) -> None:
        super().__init__(plan, opened)
        contacts, rows = room_for_a_lane(opened.model)

        @cache
        def for_lanes(lanes: int) -> MjxSimulation:
            sized = MjxSimulation(plan, opened.with_buffers(naconmax=lanes * contacts, njmax=rows))
            sized.kept_in_any_case = self.kept_in_any_case
            return sized

        self._for_lanes = for_lanes

    def prepare(self, initial: InitialState) -> Start:
        return self._for_lanes(len(initial.key)).prepare(initial)

    def step(self, state: KeptState, control: Control) -> tuple[KeptState, StepResult]:
        return self._for_lanes(len(state.live[0])).step(state, control)

    def set_state(self, state: KeptState, lanes: Array | None, given: GivenState) -> tuple[KeptState, SimOutput]:
        return self._for_lanes(len(state.live[0])).set_state(state, lanes, given)


def room_for_a_lane(model: mujoco.MjModel) -> tuple[int, int]:
    """Choose the contacts and the constraints' rows for each lane: `nconmax` and `njmax` of the model's <size>.

    By default they are no less than Warp would choose, with rows for all that the model has and for 16 contacts.
    """
    contacts, rows = default_sizes(model)
    directions = np.concatenate([[1], model.geom_condim, model.pair_dim]).max()
    own_rows = _ROWS_OF_A_WELD * model.neq + model.nv + model.jnt_limited.sum() + 2 * model.ntendon
    rows = max(rows, int(own_rows + _CONTACTS_WITH_ROWS * max(1, 2 * (directions - 1))))
    if model.nconmax >= 0:
        contacts = model.nconmax
    if model.njmax >= 0:
        rows = model.njmax
    return contacts, rows

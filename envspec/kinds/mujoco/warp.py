"""A bare model on MuJoCo Warp. It runs as on MJX, but its buffer of contacts must grow with the number of lanes."""

from functools import cache

import mujoco
import numpy as np

from envspec.compat.warp import default_sizes
from envspec.kinds.jax_env.simulation import KeptState, Start
from envspec.kinds.mujoco.mjx import MjxSimulation, OpenedMjxModel
from envspec.plan.plan import Plan
from envspec.stages.simulation import Control, GivenState, InitialState, SimOutput, StepResult
from envspec.types import Array

_CONTACTS_WITH_ROWS = 16
_ROWS_OF_A_WELD = 6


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

"""Turns an episode's draws into the changes of its start state. The simulation applies them with `physics.starts`."""

from dataclasses import dataclass, field

import mujoco
import numpy as np

from envspec.arrays import spread
from envspec.physics.geometry import DrawnModel
from envspec.physics.resting import Resting
from envspec.physics.simulator import Simulator
from envspec.physics.starts import changed_state, position_limits, quaternion_dofs
from envspec.plan.edits import Edit
from envspec.sections.randomize.stage import in_order, switch_of
from envspec.spec.nodes import Address
from envspec.stages.draws import Draws
from envspec.stages.simulation import Fields, InitialState, JointChanges
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace


class Rests:
    """The terms that have `rest`. It comes to one more shift along z, which backends apply with the others."""

    def __init__(self, simulator: Simulator, keyframe: int, joints: dict[Address, list[int]]) -> None:
        """`joints` has the free joints of each term, by the address of the draw that says whether it is on."""
        model = simulator.model
        resting = sorted({joint for own in joints.values() for joint in own})
        self._simulator = simulator
        self._keyframe = keyframe
        self._selected = {address: np.isin(resting, own) for address, own in joints.items()}
        self._heights = model.jnt_dofadr[resting] + 2  # a free joint's third degree of freedom is z
        self._resting = Resting(model, list(model.jnt_bodyid[resting]))

    def applied(self, xp: Namespace, changes: JointChanges, fields: Fields, draws: Draws) -> JointChanges:
        """Add the shifts to what the terms' draws come to."""
        drawn = DrawnModel(xp, self._simulator, fields)
        own_pose = drawn["qpos0"] if self._keyframe < 0 else drawn["key_qpos"][:, self._keyframe]
        own_pose = xp.broadcast_to(xp.asarray(own_pose), (len(changes.low), drawn.model.nq))
        qpos, _ = changed_state(xp, drawn.model, changes, own_pose, xp.zeros(drawn.model.nv))

        switches = [draws[address] * selected for address, selected in self._selected.items()]
        is_on = xp.stack(switches).any(axis=0)
        lifts = self._resting.lifts(drawn, self._keyframe, qpos, is_on)
        shifts = spread(xp, lifts, self._heights, np.zeros(drawn.model.nv))
        return changes._replace(position_shift=changes.position_shift + shifts)


@dataclass(frozen=True, eq=False)
class StartStage(Stage[None]):
    """Combines the terms as those of `randomize` are: (set, or else the reset's value) * all scales + all adds."""

    acts_only_before = True

    edits: tuple[Edit, ...]  # their field is "qpos" or "qvel", and their cells are degrees of freedom
    model: mujoco.MjModel = field(repr=False)
    rests: Rests | None = None

    def before_reset(self, xp: Namespace, initial: InitialState, draws: Draws) -> InitialState:
        factor, replacement, added = self._combined(xp, draws, "qpos")
        velocity_factor, velocity_replacement, velocity_added = self._combined(xp, draws, "qvel")
        low, high = position_limits(xp, self.model, initial.fields.get("jnt_range", self.model.jnt_range[None]))

        # Angles cannot simply be added to a quaternion's, so what is added to those becomes a turn.
        is_turn = quaternion_dofs(self.model)
        changes = JointChanges(
            position_factor=factor,
            position_shift=replacement + xp.where(is_turn, 0, added),
            turn=xp.where(is_turn, added, 0),
            low=low,
            high=high,
            velocity_factor=velocity_factor,
            velocity_shift=velocity_replacement + velocity_added,
        )
        shape = (len(initial.key), self.model.nv)
        changes = JointChanges(*(xp.broadcast_to(part, shape) for part in changes))
        if self.rests:
            changes = self.rests.applied(xp, changes, initial.fields, draws)
        return initial._replace(joints=changes)

    def _combined(self, xp: Namespace, draws: Draws, array: str) -> tuple[Array, Array, Array]:
        """What the terms on one array come to: the factor of the reset's value, the scaled `set`, and the adds."""
        ones = np.ones(self.model.nv)
        zeros = np.zeros(self.model.nv)
        factor = xp.asarray(ones)
        replacement = added = xp.asarray(zeros)  # neither is changed in place
        for edit in in_order(edit for edit in self.edits if edit.field == array):
            draw = spread(xp, draws[edit.address], edit.cells, ones if edit.operation == "scale" else zeros)
            if edit.operation == "set":
                is_set = np.isin(np.arange(self.model.nv), edit.cells) & (draws[switch_of(edit.address)] > 0)
                factor = xp.where(is_set, 0, factor)
                replacement = xp.where(is_set, draw, replacement)
            elif edit.operation == "scale":
                factor = factor * draw
                replacement = replacement * draw
            else:
                added = added + draw
        return factor, replacement, added

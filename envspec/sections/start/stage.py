"""Turns an episode's draws into the changes of its start state. The simulation applies them with `physics.starts`."""

from dataclasses import dataclass, field

import mujoco
import numpy as np

from envspec.arrays import spread
from envspec.physics.geometry import DrawnModel
from envspec.physics.kinematics import body_frames
from envspec.physics.resting import Resting
from envspec.physics.simulator import Simulator
from envspec.physics.starts import position_limits, quaternion_dofs, start_pose, turned_further
from envspec.physics.terrain.clearance import Clearance, risers
from envspec.physics.terrain.ground import Ground
from envspec.plan.edits import Edit
from envspec.sections.randomize.stage import in_order, switch_of, switched_sets
from envspec.sections.terrain.stage import tile_rows
from envspec.spec.nodes import Address
from envspec.spec.orientations import ORIENTATION
from envspec.stages.draws import Draws
from envspec.stages.orientations import DRAWS_FOR_A_ROTATION, rotation_of, rotations
from envspec.stages.simulation import Fields, InitialState, JointChanges
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace


class Lifts:
    """Raises a start onto a terrain, and then applies `rest`. Each comes to one more shift along z."""

    def __init__(
        self,
        simulator: Simulator,
        keyframe: int,
        joints: dict[Address, list[int]],
        apart: list[int],
        ground: Ground | None,
    ) -> None:
        """`joints` has the free joints of each term that rests, by the address of the draw that says if it is on.

        `apart` are the bodies that a term keeps apart.
        """
        model = simulator.model
        resting = sorted({joint for own in joints.values() for joint in own})
        self._simulator = simulator
        self._keyframe = keyframe
        self._selected = {address: np.isin(resting, own) for address, own in joints.items()}
        self._heights = model.jnt_dofadr[resting] + 2  # a free joint's third degree of freedom is z
        self._resting = Resting(model, list(model.jnt_bodyid[resting]), apart) if resting else None
        self._clearance = Clearance(model, ground) if ground and risers(model) else None

    def applied(self, xp: Namespace, changes: JointChanges, fields: Fields, draws: Draws) -> JointChanges:
        """Add the shifts to what the terms' draws come to."""
        drawn = DrawnModel(xp, self._simulator, fields)
        on_terrain = None
        if self._clearance:
            frames = body_frames(drawn, self._keyframe, start_pose(drawn, self._keyframe, changes))
            beneath, touches_at = self._clearance.lifts(drawn, tile_rows(xp, self._clearance.ground, draws), frames)
            raised = xp.maximum(beneath, touches_at)
            _, dofs, signs = map(np.array, zip(*self._clearance.risers, strict=True))
            changes = _shifted(xp, changes, dofs, raised * signs)
            on_terrain = (touches_at - raised)[:, np.searchsorted(dofs, self._heights)]
        if not self._resting:
            return changes

        switches = [draws[address] * selected for address, selected in self._selected.items()]
        is_on = xp.stack(switches).any(axis=0)
        qpos = start_pose(drawn, self._keyframe, changes)
        lifts = self._resting.lifts(drawn, self._keyframe, qpos, is_on, on_terrain)
        return _shifted(xp, changes, self._heights, lifts)


def _shifted(xp: Namespace, changes: JointChanges, dofs: np.ndarray, shifts: Array) -> JointChanges:
    by_dof = spread(xp, shifts, dofs, np.zeros(changes.low.shape[1]))
    return changes._replace(position_shift=changes.position_shift + by_dof)


@dataclass(frozen=True, eq=False)
class StartStage(Stage[None]):
    """Combines the terms as those of `randomize` are: (set, or else the reset's value) * all scales + all adds."""

    acts_only_before = True

    edits: tuple[Edit, ...]  # their field is "qpos" or "qvel", and their cells are degrees of freedom
    model: mujoco.MjModel = field(repr=False)
    lifts: Lifts | None = None

    def before_reset(self, xp: Namespace, initial: InitialState, draws: Draws) -> InitialState:
        factor, replacement, added = self._combined(xp, draws, "qpos")
        velocity_factor, velocity_replacement, velocity_added = self._combined(xp, draws, "qvel")
        low, high = position_limits(xp, self.model, initial.fields.get("jnt_range", self.model.jnt_range[None]))

        # Angles cannot simply be added to a quaternion's, so what is added to those becomes a turn.
        is_turn = quaternion_dofs(self.model)
        changes = JointChanges(
            position_factor=factor,
            position_shift=replacement + xp.where(is_turn, 0, added),
            turn=self._with_orientations(xp, draws, xp.where(is_turn, added, 0)),
            low=low,
            high=high,
            velocity_factor=velocity_factor,
            velocity_shift=velocity_replacement + velocity_added,
        )
        shape = (len(initial.key), self.model.nv)
        changes = JointChanges(*(xp.broadcast_to(part, shape) for part in changes))
        if self.lifts:
            changes = self.lifts.applied(xp, changes, initial.fields, draws)
        return initial._replace(joints=changes)

    def _with_orientations(self, xp: Namespace, draws: Draws, turn: Array) -> Array:
        for edit in self.edits:
            if edit.operation == ORIENTATION.key:
                uniform = draws[rotation_of(edit.address)]
                uniform = uniform.reshape(len(uniform), -1, DRAWS_FOR_A_ROTATION)
                turn = turned_further(xp, turn, edit.cells, rotations(xp, draws[edit.address][:, None], uniform))
        return turn

    def _combined(self, xp: Namespace, draws: Draws, array: str) -> tuple[Array, Array, Array]:
        """What the terms on one array come to: the factor of the reset's value, the scaled `set`, and the adds."""
        ones = np.ones(self.model.nv)
        zeros = np.zeros(self.model.nv)
        factor = xp.asarray(ones)
        replacement = added = xp.asarray(zeros)  # neither is changed in place
        edits = [edit for edit in self.edits if edit.field == array and edit.operation != ORIENTATION.key]
        for edit, switch in switched_sets(edits):
            is_set = np.isin(np.arange(self.model.nv), edit.cells) & (draws[switch_of(edit.address)] == switch)
            factor = xp.where(is_set, 0, factor)
            replacement = xp.where(is_set, spread(xp, draws[edit.address], edit.cells, zeros), replacement)
        for edit in in_order(edit for edit in edits if edit.operation != "set"):
            draw = spread(xp, draws[edit.address], edit.cells, ones if edit.operation == "scale" else zeros)
            if edit.operation == "scale":
                factor = factor * draw
                replacement = replacement * draw
            else:
                added = added + draw
        return factor, replacement, added

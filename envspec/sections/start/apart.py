"""A start term's `apart`: rejects the draws that leave a body inside something. `episodes.redraws` replaces them."""

from typing import NamedTuple

import mujoco
import numpy as np

from envspec.arrays import any_in_lane
from envspec.episodes.faults import OVERLAPS
from envspec.physics.elements import owners
from envspec.physics.geometry import DrawnModel
from envspec.physics.kinematics import body_frames
from envspec.physics.overlaps import Overlaps, moved_pairs
from envspec.physics.resting import why_not_convex
from envspec.physics.simulator import Simulator
from envspec.physics.starts import start_pose
from envspec.plan.edits import Edit
from envspec.sections.start.model import APART, StartSection
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.nodes import Address
from envspec.spec.orientations import ORIENTATION
from envspec.stages.draws import Draws
from envspec.stages.orientations import rotation_of
from envspec.stages.simulation import InitialState
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace


def require_can_be_apart(model: mujoco.MjModel, joints: list[int]) -> None:
    """Refuse `apart` on joints whose bodies have overlaps that cannot be judged, or can have none."""
    pairs = {body: moved_pairs(model, body) for body in model.jnt_bodyid[joints].tolist()}
    for body, own in pairs.items():
        reason = why_not_convex(model, body, own)
        if not reason and not any(map(len, pairs.values())):
            reason = "no geom can collide with it, other than a terrain"
        if reason:
            message = f"{owners(model, 'body').label(body)} cannot be kept apart: {reason}"
            hint = "remove `apart`, and choose ranges that do not meet"
            raise Mistake(Code.UNSUPPORTED, message, hint, (APART.key,), on_key=True)


class _Columns(NamedTuple):
    """Some draws of a term, with the place among the judged bodies of the one that each column moves."""

    address: Address
    bodies: np.ndarray


class ApartStage(Stage[None]):
    """Of a term's draws it rejects those of the joints whose bodies overlap, or all if they are `shared`.

    Attributes:
        terms: The names of the terms that have `apart`, in the order of the columns of `OVERLAPS`.
    """

    acts_only_before = True

    def __init__(self, simulator: Simulator, keyframe: int, edits: list[Edit]) -> None:
        """`edits` are all those of these terms."""
        model = simulator.model
        bodies = np.unique(np.concatenate([model.dof_bodyid[edit.cells] for edit in edits]))
        self._simulator = simulator
        self._keyframe = keyframe
        self._overlaps = Overlaps(model, bodies.tolist())
        self._columns: dict[str, list[_Columns]] = {}
        for edit in edits:
            address = rotation_of(edit.address) if edit.operation == ORIENTATION.key else edit.address
            own = _Columns(address, np.searchsorted(bodies, model.dof_bodyid[edit.cells]))
            self._columns.setdefault(edit.name, []).append(own)
        self.terms = list(self._columns)

    def rejections(self, xp: Namespace, initial: InitialState, draws: Draws) -> dict[Address, Array]:
        assert initial.joints
        drawn = DrawnModel(xp, self._simulator, initial.fields)
        qpos = start_pose(drawn, self._keyframe, initial.joints)
        overlaps = self._overlaps.find(drawn, body_frames(drawn, self._keyframe, qpos))

        rejected = {}
        by_term = []
        for term, parts in self._columns.items():
            is_on = draws[APART.at((StartSection.key, term))] > 0
            flags = [overlaps[:, part.bodies] & is_on for part in parts]
            for part, own in zip(parts, flags, strict=True):
                is_shared = draws[part.address].shape[1] < len(part.bodies)
                rejected[part.address] = any_in_lane(own)[:, None] if is_shared else own
            by_term.append(xp.concatenate(flags, axis=1).any(axis=1))
        return rejected | {OVERLAPS: xp.stack(by_term, axis=1)}

"""Updates the geometry that MuJoCo's compiler derives from drawn fields. It is written once for NumPy and JAX.

After it has applied the draws, `sections.randomize.stage` runs each of the `RULES` on a `DrawnModel`, whose fields the
rule updates in place. A rule changes a cell only in the lanes where a draw has changed what the cell depends on, so
that a neutral draw leaves every bit as it was.
"""

from collections.abc import Callable

import mujoco
import numpy as np

from envspec.arrays import spread
from envspec.physics import quaternions
from envspec.physics.elements import BALL, FREE, driven_joint, row_owners
from envspec.physics.simulator import Simulator
from envspec.types import Array, Namespace

_GEOM = mujoco.mjtGeom
# For each shape, the columns of its size that give its half extents along x, y and z.
EXTENTS = {
    _GEOM.mjGEOM_SPHERE.value: (0, 0, 0),
    _GEOM.mjGEOM_CAPSULE.value: (0, 0, 1),
    _GEOM.mjGEOM_CYLINDER.value: (0, 0, 1),
    _GEOM.mjGEOM_ELLIPSOID.value: (0, 1, 2),
    _GEOM.mjGEOM_BOX.value: (0, 1, 2),
}


class DrawnModel:
    """A batch of models, stored as the nominal model and the fields that differ between lanes.

    `drawn[field]` gives a field with the lanes first. A field that was not drawn has a lane axis of size 1. The dict
    `fields` is not copied: the rules add what they derive to it.
    """

    def __init__(self, xp: Namespace, simulator: Simulator, fields: dict[str, Array]) -> None:
        self.xp = xp
        self.simulator = simulator
        self.model = simulator.model
        self.fields = fields

    def __getitem__(self, field: str) -> Array:
        return self.fields[field] if field in self.fields else self.simulator.nominal(field)[None]

    def has(self, *fields: str) -> bool:
        """Say whether any of some fields has been drawn or derived, and so can differ from its nominal values."""
        return not self.fields.keys().isdisjoint(fields)

    def changed(self, field: str) -> Array:
        """Flag the cells of each lane that differ from their nominal values."""
        return self[field] != self.simulator.nominal(field)

    def follow(self, field: str, where: Array, values: Array) -> None:
        """Update the flagged cells of a derived field, except those that a term has drawn. The arrays broadcast."""
        self.fields[field] = self.xp.where(where & ~self.changed(field), values, self[field])


def unit_vectors(model: mujoco.MjModel, field: str) -> np.ndarray:
    """Find a field's quaternions or directions, which must keep a length of one, as rows of flat indices."""
    if field.endswith("quat"):
        return np.arange(getattr(model, field).size).reshape(-1, 4)
    if field in ("jnt_axis", "light_dir"):
        return np.arange(getattr(model, field).size).reshape(-1, 3)

    # These have quaternions among other numbers.
    starts = np.zeros(0, int)
    if field in ("qpos0", "qpos_spring", "key_qpos"):
        after_position = model.jnt_qposadr + 3 * (model.jnt_type == FREE)
        starts = after_position[np.isin(model.jnt_type, (FREE, BALL))]
    if field == "key_qpos":
        starts = (np.arange(model.nkey)[:, None] * model.nq + starts).ravel()
    if field == "eq_data":
        is_weld = (model.eq_type == mujoco.mjtEq.mjEQ_WELD.value) & model.eq_data[:, 6:10].any(axis=1)
        starts = np.flatnonzero(is_weld) * model.eq_data.shape[1] + 6
    return starts[:, None] + np.arange(4)


def _normalize(drawn: DrawnModel) -> None:
    """Scale each quaternion or direction that a draw has changed back to a length of one."""
    xp = drawn.xp
    for field, values in drawn.fields.items():
        cells = unit_vectors(drawn.model, field)
        if len(cells):
            flat = values.reshape(len(values), -1)
            vectors = flat[:, cells]
            changed = xp.any(drawn.changed(field).reshape(flat.shape)[:, cells], axis=2)
            unit = xp.where(changed[..., None], vectors / xp.linalg.norm(vectors, axis=2, keepdims=True), vectors)
            drawn.fields[field] = spread(xp, unit.reshape(len(unit), -1), cells.ravel(), flat).reshape(values.shape)


def _place_free_bodies(drawn: DrawnModel) -> None:
    """A free body's pose in the XML is its joint's reference position."""
    model = drawn.model
    free = np.flatnonzero(model.jnt_type == FREE)

    def in_qpos(of_bodies: Array, columns: np.ndarray) -> Array:
        own = of_bodies[:, model.jnt_bodyid[free]].reshape(len(of_bodies), -1)
        cells = (model.jnt_qposadr[free, None] + columns).ravel()
        return spread(drawn.xp, own, cells, np.zeros(model.nq, own.dtype))

    for field, columns in (("body_pos", np.arange(3)), ("body_quat", np.arange(3, 7))):
        if drawn.has(field) and len(free):
            values = in_qpos(drawn[field], columns)
            changed = in_qpos(drawn.changed(field), columns)
            drawn.follow("qpos0", changed, values)
            drawn.follow("qpos_spring", changed, values)


def _move_anchors(drawn: DrawnModel) -> None:
    """`connect` and `weld` constraints are met in the reference pose."""
    model = drawn.model
    xp = drawn.xp
    if not (drawn.has("body_pos", "body_quat", "qpos0", "eq_data") and model.neq):
        return
    for index in np.flatnonzero(drawn.simulator.derivations.anchors).tolist():
        # The given anchor is in the frame of a connect's first body, and of a weld's second.
        is_weld = model.eq_type[index] == mujoco.mjtEq.mjEQ_WELD.value
        body = model.eq_obj2id[index] if is_weld else model.eq_obj1id[index]
        other = model.eq_obj1id[index] if is_weld else model.eq_obj2id[index]
        origin, rotation, moved = _pose(drawn, body)
        other_origin, other_rotation, other_moved = _pose(drawn, other)
        moved = moved | other_moved | drawn.changed("eq_data")[:, index, :3].any(axis=1)

        # From column 3 on is the same point in the other body's frame, and from 6 on a weld's relative rotation.
        undo = quaternions.inverse(other_rotation)
        anchor = origin + quaternions.rotate(xp, rotation, drawn["eq_data"][:, index, :3])
        _follow_in_equality(drawn, index, 3, moved, quaternions.rotate(xp, undo, anchor - other_origin))
        if is_weld:
            _follow_in_equality(drawn, index, 6, moved, quaternions.multiply(xp, undo, rotation))


def _follow_in_equality(drawn: DrawnModel, index: int, column: int, lanes: Array, values: Array) -> None:
    """In the flagged lanes, update one row of `eq_data` from a column on."""
    nominal = drawn.model.eq_data
    cells = index * nominal.shape[1] + column + np.arange(values.shape[1])
    placed = spread(drawn.xp, values, cells, np.zeros(nominal.size)).reshape(-1, *nominal.shape)
    is_own = np.isin(np.arange(nominal.size), cells).reshape(nominal.shape)
    drawn.follow("eq_data", lanes[:, None, None] & is_own, placed)


def _pose(drawn: DrawnModel, body: int) -> tuple[Array, Array, Array]:
    """Return a body's position and orientation at qpos0, and in which lanes a draw has moved it."""
    model = drawn.model
    xp = drawn.xp
    joint = model.body_jntadr[body]
    if not body:
        return np.zeros((1, 3)), quaternions.IDENTITY[None], np.zeros(1, bool)
    if joint >= 0 and model.jnt_type[joint] == FREE:
        cells = model.jnt_qposadr[joint] + np.arange(7)
        moved = xp.any(drawn.changed("qpos0")[:, cells], axis=1)
        return drawn["qpos0"][:, cells[:3]], drawn["qpos0"][:, cells[3:]], moved
    origin, rotation, moved = _pose(drawn, model.body_parentid[body])
    return (
        origin + quaternions.rotate(xp, rotation, drawn["body_pos"][:, body]),
        quaternions.multiply(xp, rotation, drawn["body_quat"][:, body]),
        moved | drawn.changed("body_pos")[:, body].any(axis=1) | drawn.changed("body_quat")[:, body].any(axis=1),
    )


def _stretch_length_ranges(drawn: DrawnModel) -> None:
    """A muscle's range of lengths is its gear times the travel of its joint or tendon."""
    model = drawn.model
    xp = drawn.xp
    if not (drawn.has("actuator_gear", "jnt_range") and model.actuator_lengthrange.any()):
        return
    gear = model.actuator_gear[:, :1]
    changed = drawn.changed("actuator_gear")[..., :1]
    derived = drawn.simulator.derivations.length_ranges[:, None] & (gear != 0)
    travel = np.sort(model.actuator_lengthrange / np.where(gear == 0, 1, gear))
    if drawn.has("jnt_range"):  # each end of the travel moves with the joint's limit
        joints = [driven_joint(model, actuator) for actuator in row_owners(model, "actuator_gear")]
        is_on_joint = np.array([joint is not None for joint in joints])
        rows = np.array([joint or 0 for joint in joints])
        moved = drawn.changed("jnt_range")[:, rows] & is_on_joint[:, None]
        travel = travel + xp.where(moved, drawn["jnt_range"][:, rows], 0) - xp.where(moved, model.jnt_range[rows], 0)
        changed = changed | moved.any(axis=2, keepdims=True)
    drawn.follow("actuator_lengthrange", derived & changed, xp.sort(drawn["actuator_gear"][..., :1] * travel))


def resize_bounds(drawn: DrawnModel) -> None:
    """Collision detection skips geoms whose bounds do not meet."""
    if not drawn.has("geom_size"):
        return
    xp = drawn.xp
    size = drawn["geom_size"]
    kind = drawn.model.geom_type
    columns = np.array([EXTENTS.get(shape, (0, 0, 0)) for shape in kind])
    caps = size[..., :1] * (kind == _GEOM.mjGEOM_CAPSULE.value)[:, None] * np.array([0, 0, 1])
    half = size[:, np.arange(len(kind))[:, None], columns] + caps
    # A box reaches to a corner and a cylinder to its rim; the round shapes, along their longest axis.
    radius = xp.where(kind == _GEOM.mjGEOM_BOX.value, xp.linalg.norm(half, axis=-1), half.max(axis=-1))
    radius = xp.where(kind == _GEOM.mjGEOM_CYLINDER.value, xp.linalg.norm(half[..., 1:], axis=-1), radius)
    resized = drawn.changed("geom_size").any(axis=2) & np.isin(kind, list(EXTENTS))
    drawn.follow("geom_rbound", resized, radius)
    drawn.follow("geom_aabb", resized[..., None], xp.concatenate([xp.zeros_like(half), half], axis=-1))


RULES: tuple[Callable[[DrawnModel], None], ...] = (
    _normalize,
    _place_free_bodies,
    _move_anchors,
    _stretch_length_ranges,
    resize_bounds,
)

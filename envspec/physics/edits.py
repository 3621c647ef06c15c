"""Draws to model fields, with what follows from each. Written once for NumPy and JAX."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import mujoco
import numpy as np

from envspec.physics.support import is_velocity_servo
from envspec.plan.plan import Array, Edit
from envspec.spec.models import OPERATIONS
from envspec.stages.arrays import Namespace, spread

Nominal = Callable[[str], np.ndarray]
Fields = dict[str, Array]

_GEOM = mujoco.mjtGeom
# For each shape, the columns of its size that give its half extents along x, y and z.
EXTENTS = {
    _GEOM.mjGEOM_SPHERE.value: (0, 0, 0),
    _GEOM.mjGEOM_CAPSULE.value: (0, 0, 1),
    _GEOM.mjGEOM_CYLINDER.value: (0, 0, 1),
    _GEOM.mjGEOM_ELLIPSOID.value: (0, 1, 2),
    _GEOM.mjGEOM_BOX.value: (0, 1, 2),
}


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    """As they combine: (set, or else nominal) * all scales + all adds."""
    return sorted(edits, key=lambda edit: OPERATIONS.index(edit.operation))


def edited_fields(
    xp: Namespace,
    edits: Sequence[Edit],
    params: Mapping[str, Array],
    enabled: Array,
    nominal: Nominal,
    model: mujoco.MjModel | None,
) -> Fields:
    """Every field that the draws change, with the lanes first. Always from the nominal values, so nothing compounds."""
    on = {edit.name: enabled[index] for index, edit in enumerate(edits)}

    def combine(field: str, chosen: Iterable[Edit], base: Array | None = None) -> Array:
        shape = nominal(field).shape
        value = nominal(field).reshape(1, -1) if base is None else base.reshape(len(base), -1)
        for edit in in_order(chosen):
            draw, size = params[edit.name], value.shape[1]
            if edit.operation == "set":
                value = xp.where(on[edit.name], spread(xp, edit.sign * draw, edit.cells, value), value)
            elif edit.operation == "scale":
                value = value * spread(xp, draw, edit.cells, np.ones(size))
            else:
                value = value + spread(xp, edit.sign * draw, edit.cells, np.zeros(size))
        return value.reshape(len(value), *shape)

    by_field: dict[str, list[Edit]] = {}
    for edit in edits:
        by_field.setdefault(edit.field, []).append(edit)
    fields = {field: combine(field, chosen) for field, chosen in by_field.items()}
    if model is None:
        return fields
    if leaders := [edit for edit in edits if edit.scales_inertia]:
        followed = model.body_inertia * _ratio(xp, combine("body_mass", leaders), model.body_mass)[..., None]
        fields["body_inertia"] = combine("body_inertia", by_field.get("body_inertia", []), followed)
    if "body_inertia" in by_field:
        fields["body_inertia"] = _possible_inertia(xp, fields["body_inertia"])
    if paired := [edit.cells for edit in edits if edit.target == "pair.friction"]:
        # A pair has a sliding friction for each of its two tangents.
        friction = fields["pair_friction"]
        second = np.isin(np.arange(model.pair_friction.size) - 1, np.concatenate(paired)).reshape(-1, 5)
        fields["pair_friction"] = xp.where(second, friction[..., :1] * _anisotropy(model), friction)
    if "geom_size" in fields:
        fields |= _bounds(xp, model, fields["geom_size"])
    return fields | _servo_terms(xp, model, fields, {edit.target for edit in edits})


def _ratio(xp: Namespace, new: Array, nominal: np.ndarray) -> Array:
    usable = np.isfinite(nominal) & (nominal != 0)
    return xp.where(usable, new, 1) / np.where(usable, nominal, 1)


def _anisotropy(model: mujoco.MjModel) -> np.ndarray:
    return _ratio(np, model.pair_friction[:, 1:2], model.pair_friction[:, :1])


def _possible_inertia(xp: Namespace, inertia: Array) -> Array:
    """No principal moment of a real body exceeds the sum of the other two."""
    return xp.minimum(inertia, inertia[..., [1, 2, 0]] + inertia[..., [2, 0, 1]])


def _servo_terms(xp: Namespace, model: mujoco.MjModel, fields: Fields, targets: set[str]) -> Fields:
    """A servo's force is gain * target + bias . (1, position, velocity), so its gain is written in two places."""
    gain = fields.get("actuator_gainprm", model.actuator_gainprm[None])
    bias = fields.get("actuator_biasprm", model.actuator_biasprm[None])
    follow = {}
    if "actuator.kp" in targets:
        servo = (model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE.value) & ~is_velocity_servo(model)
        had_gain = model.actuator_gainprm[:, 0] != 0
        stiffness = xp.where(
            had_gain, bias[..., 1] * _ratio(xp, gain[..., 0], model.actuator_gainprm[:, 0]), -gain[..., 0]
        )
        column = servo[:, None] & (np.arange(bias.shape[-1]) == 1)
        follow["actuator_biasprm"] = xp.where(column, stiffness[..., None], bias)
    if "actuator.kd" in targets and is_velocity_servo(model).any():
        column = is_velocity_servo(model)[:, None] & (np.arange(gain.shape[-1]) == 0)
        follow["actuator_gainprm"] = xp.where(column, -bias[..., 2:3], gain)
    if "actuator.force_limit" in targets:
        limits = fields["actuator_forcerange"]
        lower = limits[..., 0] * _ratio(xp, limits[..., 1], model.actuator_forcerange[:, 1])
        follow["actuator_forcerange"] = xp.stack([lower, limits[..., 1]], axis=-1)
    return follow


def _bounds(xp: Namespace, model: mujoco.MjModel, size: Array) -> Fields:
    kind = model.geom_type
    half = size[:, np.arange(model.ngeom)[:, None], np.array([EXTENTS.get(shape, (0, 0, 0)) for shape in kind])]
    half = half + size[..., :1] * (kind == _GEOM.mjGEOM_CAPSULE.value)[:, None] * np.array([0, 0, 1])
    # A box reaches to a corner and a cylinder to its rim; the round shapes, along their longest axis.
    radius = xp.where(kind == _GEOM.mjGEOM_BOX.value, xp.linalg.norm(half, axis=-1), half.max(axis=-1))
    radius = xp.where(kind == _GEOM.mjGEOM_CYLINDER.value, xp.linalg.norm(half[..., 1:], axis=-1), radius)
    primitive = np.isin(kind, list(EXTENTS))
    box = xp.concatenate([xp.zeros_like(half), half], axis=-1)
    return {
        "geom_rbound": xp.where(primitive, radius, model.geom_rbound),
        "geom_aabb": xp.where(primitive[:, None], box, model.geom_aabb),
    }

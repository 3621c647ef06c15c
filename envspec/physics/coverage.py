"""Refuses the parts of a model that a backend would pass over in silence.

`mjx.put_model` raises for much of what MJX lacks, but not for the parts listed here. The tests step each of them beside
C MuJoCo. `envspec check` does that with the user's own model, and so finds what this list does not know.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.errors import listing
from envspec.physics.backends import BRAX_OWN, IS_MUJOCO_4, MJX, WARP
from envspec.physics.elements import owners
from envspec.spec.diagnostics import Code, Mistake

_SENSOR = mujoco.mjtSensor
_GEOM = mujoco.mjtGeom
_DISABLE = mujoco.mjtDisableBit
_IN_JAX = (MJX, *BRAX_OWN)
_HIT_BY_NO_RAY = (_GEOM.mjGEOM_HFIELD.value, _GEOM.mjGEOM_CYLINDER.value, _GEOM.mjGEOM_SDF.value)
_ALSO_OLD_WARP = _IN_JAX if IS_MUJOCO_4 else (*_IN_JAX, WARP)  # for what Warp has learnt in version 4


class Gap(NamedTuple):
    """Something that a model can have, and that some backends ignore."""

    what: str  # in the words of MJCF
    owner: str | None  # the prefix of its elements' fields, such as "actuator", or None if it is the whole model's
    find: Callable[[mujoco.MjModel], np.ndarray | bool]  # marks the elements that have it, or says if the model does
    backends: tuple[str, ...] = _IN_JAX


def _nonzero(*fields: str) -> Callable[[mujoco.MjModel], np.ndarray]:
    """Mark the elements that have a value in any of some fields."""

    def find(model: mujoco.MjModel) -> np.ndarray:
        return np.count_nonzero(np.column_stack([getattr(model, field) for field in fields]), axis=1) > 0

    return find


def _in_disabled_group(model: mujoco.MjModel) -> np.ndarray:
    disabled = [group for group in range(31) if model.opt.disableactuator & (1 << group)]
    return np.isin(model.actuator_group, disabled)


def _acts_early(model: mujoco.MjModel) -> np.ndarray:
    return (model.actuator_actearly != 0) & (model.actuator_actnum > 0)


def _has_ellipsoid_drag(model: mujoco.MjModel) -> np.ndarray:
    return (model.geom_fluid[:, 0] > 0) & bool(model.opt.density or model.opt.viscosity)


def _keeps_disabled_damping(model: mujoco.MjModel) -> bool:
    flags = model.opt.disableflags
    is_euler = model.opt.integrator == mujoco.mjtIntegrator.mjINT_EULER
    damps_in_euler = is_euler and not flags & _DISABLE.mjDSBL_EULERDAMP.value
    return bool(damps_in_euler and flags & _DISABLE.mjDSBL_DAMPER.value and model.dof_damping.any())


def _sensors(model: mujoco.MjModel, *types: mujoco.mjtSensor) -> np.ndarray:
    return np.isin(model.sensor_type, [each.value for each in types])


def _may_miss_a_geom(model: mujoco.MjModel) -> np.ndarray:
    return _sensors(model, _SENSOR.mjSENS_RANGEFINDER) & np.isin(model.geom_type, _HIT_BY_NO_RAY).any()


def _gives_more_than_one_distance(model: mujoco.MjModel) -> np.ndarray:
    is_plain = (model.sensor_dim == 1) & (model.sensor_objtype == mujoco.mjtObj.mjOBJ_SITE.value)
    return _sensors(model, _SENSOR.mjSENS_RANGEFINDER) & ~is_plain


def _may_miss_a_gap(model: mujoco.MjModel) -> np.ndarray:
    return _sensors(model, _SENSOR.mjSENS_CONTACT) & (model.geom_gap.any() or model.pair_gap.any())


def _may_miss_a_tendon(model: mujoco.MjModel) -> np.ndarray:
    has_spatial_tendon = (model.wrap_type == mujoco.mjtWrap.mjWRAP_SITE.value).any()
    return _sensors(model, _SENSOR.mjSENS_FORCE, _SENSOR.mjSENS_TORQUE) & has_spatial_tendon


def _touches_in_a_cylinder(model: mujoco.MjModel) -> np.ndarray:
    cylinders = np.flatnonzero(model.site_type == _GEOM.mjGEOM_CYLINDER.value)
    return _sensors(model, _SENSOR.mjSENS_TOUCH) & np.isin(model.sensor_objid, cylinders)


def _is_never_computed(model: mujoco.MjModel) -> np.ndarray:
    """Before version 4, MJX leaves out the sensors of forces along with the solver."""
    limits = (model.jnt_limited, model.tendon_limited, model.dof_frictionloss, model.tendon_frictionloss)
    can_touch = (model.geom_contype[:, None] & model.geom_conaffinity).astype(bool)
    welds = model.body_weldid[model.geom_bodyid]
    has_contacts = model.npair or (can_touch & (welds[:, None] != welds)).any()
    has_constraints = model.neq or has_contacts or any(each.any() for each in limits)
    return (model.sensor_needstage == mujoco.mjtStage.mjSTAGE_ACC.value) & (not IS_MUJOCO_4 and not has_constraints)


GAPS = (
    Gap("the `delay`", "actuator", _nonzero("actuator_delay")),
    Gap("the `damping`", "actuator", _nonzero("actuator_damping", "actuator_dampingpoly")),
    Gap("the `armature`", "actuator", _nonzero("actuator_armature"), _ALSO_OLD_WARP),
    Gap("`actuatorgroupdisable`, for the group", "actuator", _in_disabled_group, _ALSO_OLD_WARP),
    Gap("the `actearly`", "actuator", _acts_early),
    Gap("the polynomial `stiffness`", "jnt", _nonzero("jnt_stiffnesspoly")),
    Gap("the polynomial `damping`", "jnt", lambda model: _nonzero("dof_dampingpoly")(model)[model.jnt_dofadr]),
    Gap("the polynomial `stiffness` or `damping`", "tendon", _nonzero("tendon_stiffnesspoly", "tendon_dampingpoly")),
    Gap("the `adhesion`", "geom", _nonzero("geom_adhesion")),
    Gap("the `adhesion`", "pair", _nonzero("pair_adhesion")),
    Gap("the `surfacevel`", "geom", _nonzero("geom_surfacevel")),
    Gap("the `fluidshape`", "geom", _has_ellipsoid_drag),
    Gap("`noslip_iterations`", None, lambda model: model.opt.noslip_iterations > 0),
    Gap("plugins", None, lambda model: model.nplugin > 0),
    Gap('`damper="disable"` unless `eulerdamp` is disabled too', None, _keeps_disabled_damping),
    Gap("the cylindrical site", "sensor", _touches_in_a_cylinder),  # MJX raises on it, even if nothing reads it
)
"""What changes the motion."""

SENSOR_GAPS = (
    Gap("the `delay` or `interval`", "sensor", _nonzero("sensor_delay", "sensor_interval")),
    Gap("height fields, cylinders and SDFs, in the ray", "sensor", _may_miss_a_geom),
    Gap("the `data` or `camera`", "sensor", _gives_more_than_one_distance),
    Gap("contacts within a `gap`, in the reading", "sensor", _may_miss_a_gap),
    Gap("the pull of spatial tendons, in the reading", "sensor", _may_miss_a_tendon),
    Gap("the forces of a model without constraints, in the reading", "sensor", _is_never_computed),
)
"""What matters only if the sensor is read."""


def require_whole_model(backend: str, model: mujoco.MjModel) -> None:
    """Refuse a model that would move differently on a backend, because that ignores a part of it."""
    for gap in GAPS:
        if backend in gap.backends:
            _refuse(gap, backend, model, np.flatnonzero(gap.find(model)))


def require_sensors(backend: str, model: mujoco.MjModel, sensors: Iterable[int]) -> None:
    """Refuse to read sensors to which a backend would give wrong values."""
    for gap in SENSOR_GAPS:
        if backend in gap.backends:
            are_read = np.intersect1d(np.flatnonzero(gap.find(model)), list(sensors))
            _refuse(gap, backend, model, are_read.astype(int))


def ignored_sensors(backend: str, model: mujoco.MjModel) -> np.ndarray:
    """Mark the sensors that `require_sensors` refuses."""
    ignored = np.zeros(model.nsensor, bool)
    for gap in SENSOR_GAPS:
        if backend in gap.backends:
            ignored |= gap.find(model)
    return ignored


def _refuse(gap: Gap, backend: str, model: mujoco.MjModel, found: np.ndarray) -> None:
    if not len(found):
        return
    message = f"{backend} ignores {gap.what}"
    if gap.owner:
        elements = owners(model, gap.owner)
        message += f" of the {elements.noun} {listing(elements.label(index) for index in found)}"
    others = "native" if WARP in gap.backends else "native or warp"
    hint = f"take that out of the model, or run it with `kind: mujoco` on the backend {others}"
    raise Mistake(Code.UNSUPPORTED, message, hint)

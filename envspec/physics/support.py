"""What a backend cannot honour, and why. Each of these would otherwise be a term that silently does nothing."""

from collections.abc import Mapping
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.errors import suggest
from envspec.physics import backends
from envspec.physics.backends import BRAX_OWN, C_ENGINE
from envspec.physics.elements import field_of
from envspec.plan.plan import Edit
from envspec.spec.diagnostics import Code, Mistake

_USE_MJX = "use `backend: mjx`"
_DERIVED = ("invweight0", "subtreemass", "_M0", "acc0", "length0", "rbound", "aabb")
_FLUID = ("opt.density", "opt.viscosity", "opt.wind")
_OFF_AT_ZERO = {"dof_frictionloss": "frictionloss", "tendon_frictionloss": "frictionloss"}


class Simulator(NamedTuple):
    backend: str
    model: mujoco.MjModel  # with the nominal values that the backend will use
    batchable: frozenset[str]
    tempering: Mapping[str, float] = {}  # Brax's spring_mass_scale and spring_inertia_scale, where they act


def _refusal(message: str, hint: str) -> Mistake:
    return Mistake(Code.UNSUPPORTED, message, hint, ("target",))


def require_field(simulator: Simulator, target: str, field: str) -> None:
    backend = simulator.backend
    if field not in simulator.batchable:
        if hasattr(simulator.model.opt if field.startswith("opt.") else simulator.model, field.removeprefix("opt.")):
            raise _refusal(f"{target} is static on {backend}: it cannot differ between lanes", "change it in the XML")
        hint = suggest(field, sorted(simulator.batchable), "fields")
        raise Mistake(Code.UNKNOWN_NAME, f"the MuJoCo model has no field {field!r}", hint, ("target",))
    if field.endswith(_DERIVED):
        raise _refusal(f"{target} is derived from other fields", "draw those instead, and it follows")
    if field == "opt.timestep":
        raise _refusal("the time step sets the control period, which is part of the layout", "draw an action delay")
    if not backends.has_field(backend, field) or (backend in BRAX_OWN and target.startswith("model.")):
        raise _refusal(f"Brax's {backend} backend does not read {target}", _USE_MJX)


def require_effect(simulator: Simulator, edit: Edit) -> None:
    """Refuse an edit whose feature this model, on this backend, has switched off or bent."""
    backend, model, field = simulator.backend, simulator.model, edit.field
    nominal = field_of(model, field)
    rows = edit.cells // max(1, int(np.prod(nominal.shape[1:])))

    def refuse_where(faulty: np.ndarray, reason: str, hint: str) -> None:
        if faulty.any():
            raise _refusal(f"{edit.target} of {edit.labels[int(faulty.argmax())]}: {reason}", hint)

    if backend != C_ENGINE:
        off = f"{backend} leaves this feature off when the XML's value is zero"
        if field in _OFF_AT_ZERO:
            zero = nominal[rows] == 0
            faulty = zero if edit.operation != "scale" else zero & zero.all()
            refuse_where(faulty, off, f"give it a small {_OFF_AT_ZERO[field]} in the XML, or `exclude` it")
        if field in _FLUID and not any(field_of(model, name).any() for name in _FLUID):
            raise _refusal(f"{edit.target}: {off}", "give <option> a small density or viscosity in the XML")
        if field == "body_gravcomp" and not nominal.any():
            raise _refusal(f"{edit.target}: {off}", "give one body a small gravcomp in the XML")
        if field == "geom_size" and model.nhfield:
            raise _refusal(f"{backend} fixes each geom's reach on a height field", "draw sizes on flat ground")
    elif field in ("body_ipos", "body_iquat"):
        reason = "MuJoCo compiled this body as simple, with its inertial frame fixed"
        refuse_where(model.body_simple[rows] > 0, reason, 'add simple="false" to the body in the XML')

    for tempered in ["body_inertia"] * edit.scales_inertia + [field]:
        if scale := simulator.tempering.get(tempered):
            reason = f"Brax's {backend} backend raises {tempered} to the power {1 - scale:g} in this model"
            raise _refusal(f"{edit.target}: {reason}", _USE_MJX)

    if edit.target == "actuator.kp":
        refuse_where(is_velocity_servo(model)[rows], "a velocity servo has no position gain", "draw actuator.kd")
    if edit.target == "actuator.kd":
        unbiased = model.actuator_biastype[rows] != mujoco.mjtBias.mjBIAS_AFFINE.value
        refuse_where(unbiased, "this is a motor, not a servo", "draw joint.damping, or `exclude` it")
    if field == "actuator_forcerange":
        unlimited = model.actuator_forcelimited[rows] == 0
        refuse_where(unlimited, "the actuator has no force limit", "give it a forcerange in the XML, or `exclude` it")


def is_velocity_servo(model: mujoco.MjModel) -> np.ndarray:
    gain, bias = model.actuator_gainprm[:, 0], model.actuator_biasprm
    return (model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE.value) & (bias[:, 1] == 0) & (bias[:, 2] == -gain)


def require_pushes(simulator: Simulator) -> None:
    if simulator.backend in BRAX_OWN:
        message = f"Brax's {simulator.backend} backend takes no outside forces or velocities"
        raise Mistake(Code.UNSUPPORTED, message, _USE_MJX, on_key=True)

"""Refuses the randomize terms and pushes that a backend or a model would silently ignore or distort, and says why."""

import copy
import math

import mujoco
import numpy as np

from envspec.errors import suggest
from envspec.physics import backends
from envspec.physics.actuators import Kind, kind_of
from envspec.physics.backends import BRAX_OWN, C_ENGINE, MJX, WARP
from envspec.physics.derivations import ALONG_TENDONS
from envspec.physics.elements import BALL, FREE, SLIDE, driven_joint, field_of, owners, row_owners, subtrees
from envspec.physics.links import LINKED
from envspec.physics.model_editor import CONSTANTS
from envspec.physics.simulator import Simulator, float_fields
from envspec.plan.edits import Edit
from envspec.spec.diagnostics import Code, Mistake

_USE_MJX = "use `backend: mjx`"
_USE_C_MUJOCO = "draw it on C MuJoCo, which is `backend: native` of the kind mujoco, or the kind gymnasium"
_DELAYS = {"actuator_delay": "`actions.latency`", "sensor_delay": "an observation term's `delay`"}
_FLEX_SHAPE = ("bending", "node", "node0", "size", "stiffness", "vert", "vert0", "vertweight")
_DERIVED = {*CONSTANTS, *(f"flex_{name}" for name in _FLEX_SHAPE)}
_FLUID = ("opt.density", "opt.viscosity", "opt.wind")
_OFF_AT_ZERO = ("dof_frictionloss", "tendon_frictionloss")
UNREAD_BY_MJX = frozenset(
    {"actuator_cranklength", "geom_gap", "pair_gap", "dof_dampingpoly", "jnt_stiffnesspoly"}
    | {"tendon_dampingpoly", "tendon_stiffnesspoly", "geom_fluid"}
)
LIMIT_FLAGS = {
    "jnt_range": "jnt_limited",
    "jnt_actfrcrange": "jnt_actfrclimited",
    "tendon_range": "tendon_limited",
    "tendon_actfrcrange": "tendon_actfrclimited",
    "actuator_ctrlrange": "actuator_ctrllimited",
    "actuator_forcerange": "actuator_forcelimited",
    "actuator_actrange": "actuator_actlimited",
}
"""For each field of ranges, the flags that say in which rows MuJoCo applies it."""

# The compiler makes room for these features only where the XML's value is above zero. Each has its attribute there.
_LAID_OUT_IF_USED = {
    "jnt_springyield": "springyield",
    "tendon_springyield": "springyield",
    "flex_yield": "yield",
    "wrap_capstan": "capstan",
}


def _refusal(message: str, hint: str) -> Mistake:
    return Mistake(Code.UNSUPPORTED, message, hint, ("target",))


def require_field(simulator: Simulator, target: str, field: str) -> None:
    """Refuse a field that this backend cannot draw, whatever is selected. `target` is the spec's name for it."""
    backend = simulator.backend
    if field not in simulator.batchable:
        owner = simulator.model.opt if field.startswith("opt.") else simulator.model
        if hasattr(owner, field.removeprefix("opt.")):
            message = f"{target} is static on {backend}: it cannot differ between lanes"
            raise _refusal(message, _how_to_vary(simulator, field))
        hint = suggest(field, sorted(simulator.batchable), "fields")
        raise Mistake(Code.UNKNOWN_NAME, f"the MuJoCo model has no field {field!r}", hint, ("target",))
    if field in _DERIVED:
        raise _refusal(f"{target} is derived from other fields", "draw those instead, and it follows")
    if field == "opt.timestep":
        raise _refusal("the time step sets the control period, which is part of the layout", "draw an action delay")
    if not backends.has_field(backend, field) or (backend in BRAX_OWN and target.startswith("model.")):
        raise _refusal(f"Brax's {backend} backend does not read {target}", _USE_MJX)
    if backend == MJX and field in UNREAD_BY_MJX:
        raise _refusal(f"MJX does not read {target}", _USE_C_MUJOCO)


def _how_to_vary(simulator: Simulator, field: str) -> str:
    """A JAX backend may ignore such a field altogether, so a value in the XML would be no remedy there."""
    if simulator.backend == C_ENGINE or field not in float_fields(simulator.model):
        return "change it in the XML"
    if field in _DELAYS:
        return f"{_USE_C_MUJOCO}; or draw {_DELAYS[field]}, which works on every backend"
    return _USE_C_MUJOCO


def require_effect(simulator: Simulator, edit: Edit) -> None:
    """Refuse a term that this model or this backend would ignore or distort, for the first of its elements that is."""
    written = ["body_inertia", edit.field] if edit.scales_inertia else [edit.field]
    for tempered in written:
        scale = simulator.tempering.get(tempered)
        if scale:
            reason = f"Brax's {simulator.backend} backend raises {tempered} to the power {1 - scale:g} in this model"
            raise _refusal(f"{edit.target}: {reason}", _USE_MJX)
    if edit.field in LINKED:
        for element, refusal in simulator.link(edit.field).refusals.items():
            _refuse_where(edit, edit.cells == element, *refusal)
        return

    model = simulator.model
    row_size = max(1, math.prod(simulator.nominal(edit.field).shape[1:]))
    rows, columns = np.divmod(edit.cells, row_size)
    _refuse_what_the_model_has_off(model, edit, rows)
    if simulator.backend != C_ENGINE:
        _refuse_what_jax_has_fixed(simulator.backend, model, edit, rows)
    _refuse_cells_that_are_no_quantities(model, edit, rows, columns)
    if simulator.backend not in BRAX_OWN:
        _refuse_coupling_of_simple_bodies(model, edit, rows)
    _refuse_tilted_drums(model, edit, rows)
    _refuse_stale_muscles(simulator, edit, rows)


def _refuse_where(edit: Edit, is_faulty: np.ndarray, reason: str, hint: str) -> None:
    """Refuse the first flagged one of an edit's cells, if there is one."""
    if is_faulty.any():
        raise _refusal(f"{edit.target} of {edit.labels[int(is_faulty.argmax())]}: {reason}", hint)


def _refuse_lost(edit: Edit, is_off: np.ndarray, reason: str, hint: str) -> None:
    """A scale leaves a zero as it is, so that loses nothing while the term has other elements."""
    if edit.operation != "scale" or is_off.all():
        _refuse_where(edit, is_off, reason, f"{hint}, or `exclude` it")


def _refuse_what_the_model_has_off(model: mujoco.MjModel, edit: Edit, rows: np.ndarray) -> None:
    field = edit.field
    if field in LIMIT_FLAGS:
        unlimited = getattr(model, LIMIT_FLAGS[field])[rows] == 0
        _refuse_lost(edit, unlimited, "the model does not apply this limit", "give it a range in the XML")
    if field in ("actuator_delay", "sensor_delay", "sensor_interval"):
        unbuffered = getattr(model, f"{field.partition('_')[0]}_historyadr")[rows] < 0
        _refuse_lost(edit, unbuffered, "it has no history to be delayed in", "give it an nsample in the XML")
    if field in _LAID_OUT_IF_USED:
        is_unused = field_of(model, field).ravel()[edit.cells] == 0
        reason = "MuJoCo leaves this feature out where the XML's value is zero"
        _refuse_lost(edit, is_unused, reason, f"give it a small {_LAID_OUT_IF_USED[field]} in the XML")
    if field in ("qpos_spring", "tendon_lengthspring") and model.nkey and getattr(model, "nplastic", 0):
        yields = model.jnt_springyield[row_owners(model, field)] if field == "qpos_spring" else model.tendon_springyield
        reason = "a keyframe holds the resting point of a spring that yields, and would overwrite the draw"
        _refuse_where(edit, yields[rows] > 0, reason, "remove the model's keyframes, or `exclude` it")


def _refuse_what_jax_has_fixed(backend: str, model: mujoco.MjModel, edit: Edit, rows: np.ndarray) -> None:
    """The backends on JAX decide some things once, from the nominal model, and no lane can differ in those."""
    field = edit.field
    if field in ALONG_TENDONS and _changes_winding(model, edit):
        message = f"{edit.target} changes how far a tendon is wound on its spool, which {backend} does not derive again"
        raise _refusal(message, f"select other elements, or {_USE_C_MUJOCO}")
    off = f"{backend} leaves this feature off when the XML's value is zero"
    if field in _FLUID and not any(field_of(model, name).any() for name in _FLUID):
        raise _refusal(f"{edit.target}: {off}", "give <option> a small density or viscosity in the XML")
    if backend == WARP:
        reason = "Warp places the geoms that are fixed to the world only once, from the nominal model"
        hint = 'put them in a body with mocap="true", or `exclude` it'
        _refuse_where(edit, _moves_fixed_geoms(model, field, rows), reason, hint)
        return
    if field in _OFF_AT_ZERO:
        _refuse_lost(edit, field_of(model, field)[rows] == 0, off, "give it a small frictionloss in the XML")
    if field == "body_gravcomp" and not model.body_gravcomp.any():
        raise _refusal(f"{edit.target}: {off}", "give one body a small gravcomp in the XML")
    if field == "geom_size" and model.nhfield:
        raise _refusal(f"{backend} fixes each geom's reach on a height field", "draw sizes on flat ground")


def _moves_fixed_geoms(model: mujoco.MjModel, field: str, rows: np.ndarray) -> np.ndarray:
    is_fixed = (model.body_weldid == 0) & (model.body_mocapid[model.body_rootid] < 0)
    if field in ("geom_pos", "geom_quat"):
        return is_fixed[model.geom_bodyid[rows]]
    if field not in ("body_pos", "body_quat"):
        return np.zeros(len(rows), bool)
    has_fixed_geom = is_fixed & (model.body_geomnum > 0)
    return subtrees(model)[np.ix_(rows, has_fixed_geom)].any(axis=1)


def _refuse_cells_that_are_no_quantities(
    model: mujoco.MjModel, edit: Edit, rows: np.ndarray, columns: np.ndarray
) -> None:
    if edit.field == "wrap_prm":
        wraps = _wrap_types(model)[rows]
        is_site = np.isin(wraps, ("mjWRAP_SPHERE", "mjWRAP_CYLINDER"))
        _refuse_where(edit, is_site, "this entry is the index of a site", "`exclude` it")
        _refuse_where(edit, wraps == "mjWRAP_SPOOL", "a spool's winding is derived from its turns", "`exclude` it")
    if edit.field == "geom_fluid":
        hint = "give `axes` from 0 to 5, or draw geom.size"
        _refuse_where(edit, columns > 5, "added mass is derived from the geom's size", hint)


def _wrap_types(model: mujoco.MjModel) -> np.ndarray:
    """Name the type of each step along the tendons. Not every version of MuJoCo has every type."""
    return np.array([mujoco.mjtWrap(kind).name for kind in model.wrap_type], str)


def _changes_winding(model: mujoco.MjModel, edit: Edit) -> bool:
    """Say whether the winding that `mj_setConst` derives for some spool depends on the edit's cells."""
    is_spool = _wrap_types(model) == "mjWRAP_SPOOL"
    if edit.field == "wrap_prm" or not is_spool.any():
        return False
    nudged = copy.copy(model)
    getattr(nudged, edit.field).flat[edit.cells] += np.random.default_rng(0).uniform(0.001, 0.002, len(edit.cells))
    mujoco.mj_setConst(nudged, mujoco.MjData(nudged))
    return not np.allclose(nudged.wrap_prm[is_spool], model.wrap_prm[is_spool], rtol=0, atol=1e-9)


def _refuse_tilted_drums(model: mujoco.MjModel, edit: Edit, rows: np.ndarray) -> None:
    """The compiler requires a spool to lie along its hinge, and the cylinders of a wrapping chain to be parallel."""
    if edit.field not in ("geom_quat", "jnt_axis"):
        return
    wraps = _wrap_types(model)
    is_spool = wraps == "mjWRAP_SPOOL"
    if edit.field == "geom_quat":
        is_round = is_spool | (wraps == "mjWRAP_CYLINDER")
        is_chained = is_round & (np.roll(is_round, 1) | np.roll(is_round, -1))
        is_tilted = np.isin(rows, model.wrap_objid[is_spool | is_chained])
    else:
        is_tilted = np.isin(model.jnt_bodyid[rows], model.geom_bodyid[model.wrap_objid[is_spool]])
    reason = "a tendon runs over this cylinder, whose axis MuJoCo does not allow to tilt"
    _refuse_where(edit, is_tilted, reason, "`exclude` it")


def _refuse_coupling_of_simple_bodies(model: mujoco.MjModel, edit: Edit, rows: np.ndarray) -> None:
    """The compiler leaves a simple body only the diagonal of its mass matrix, and a compiled model cannot grow."""
    field = edit.field
    is_diagonal = (model.body_simple > 0) & (model.body_dofnum > 1)
    turns = np.isin(np.arange(model.nbody), model.jnt_bodyid[model.jnt_type != SLIDE])
    coupled = np.zeros(len(rows), bool)
    if field in ("body_ipos", "body_iquat"):
        coupled = (is_diagonal & turns)[rows]
    elif field == "jnt_pos":
        coupled = (is_diagonal & turns)[model.jnt_bodyid[rows]] & (model.jnt_type[rows] != FREE)
    elif field == "jnt_axis":
        coupled = is_diagonal[model.jnt_bodyid[rows]] & ~np.isin(model.jnt_type[rows], (FREE, BALL))
    elif field == "tendon_armature":
        coupled = np.array([is_diagonal[model.dof_bodyid[_tendon_dofs(model, row)]].any() for row in rows])
    reason = "MuJoCo compiled the body as simple, without the entries of the mass matrix that this draw needs"
    _refuse_where(edit, coupled, reason, 'add simple="false" to the body in the XML')


def _tendon_dofs(model: mujoco.MjModel, tendon: int) -> np.ndarray:
    first = model.ten_J_rowadr[tendon]
    return model.ten_J_colind[first : first + model.ten_J_rownnz[tendon]]


def _refuse_stale_muscles(simulator: Simulator, edit: Edit, rows: np.ndarray) -> None:
    """The compiler finds a muscle's range of lengths by simulating it, which is too slow to do for each episode."""
    model = simulator.model
    if edit.field not in {*ALONG_TENDONS, "site_quat", "jnt_range", "tendon_range", "actuator_cranklength"}:
        return
    has_muscle_gain = model.actuator_gaintype == mujoco.mjtGain.mjGAIN_MUSCLE.value
    has_muscle_bias = model.actuator_biastype == mujoco.mjtBias.mjBIAS_MUSCLE.value
    if not (has_muscle_gain | has_muscle_bias).any():
        return
    for output, actuator in enumerate(row_owners(model, "actuator_lengthrange")):
        is_derived = kind_of(model, actuator) is Kind.MUSCLE and simulator.derivations.length_ranges[output]
        # On a joint the range is the joint's own, which does follow.
        if is_derived and driven_joint(model, actuator) is None and _changes_travel(model, edit, rows, output):
            name = owners(model, "actuator").label(actuator)
            message = f"{edit.target} changes how far the muscle {name} can stretch, which the compiler found by trial"
            raise _refusal(message, "give the muscle a lengthrange in the XML, or select other elements")


def _changes_travel(model: mujoco.MjModel, edit: Edit, rows: np.ndarray, output: int) -> bool:
    """Say whether an actuator's length, in a pose that is in no way special, depends on the edit's cells."""
    nudged = copy.copy(model)
    data = mujoco.MjData(model)
    random = np.random.default_rng(0)
    nudged.geom_sameframe[:] = nudged.site_sameframe[:] = 0

    def length(velocity: np.ndarray) -> float:
        data.qpos = model.qpos0
        mujoco.mj_integratePos(model, data.qpos, velocity, 1)
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_transmission):
            stage(nudged, data)
        return data.actuator_length[output]

    pose = random.uniform(-0.3, 0.3, model.nv)
    before = length(pose)
    if edit.field == "jnt_range":
        pose = pose + 0.01 * np.isin(model.dof_jntid, rows)
    elif edit.field == "tendon_range":
        pose = pose + 0.01 * np.isin(np.arange(model.nv), np.concatenate([_tendon_dofs(model, row) for row in rows]))
    else:
        getattr(nudged, edit.field).flat[edit.cells] += random.uniform(0.005, 0.01, len(edit.cells))
    return abs(length(pose) - before) > 1e-12


def require_pushes(simulator: Simulator) -> None:
    """Refuse pushes on Brax's own backends, which cannot apply them."""
    if simulator.backend in BRAX_OWN:
        message = f"Brax's {simulator.backend} backend takes no outside forces or velocities"
        raise Mistake(Code.UNSUPPORTED, message, _USE_MJX, on_key=True)

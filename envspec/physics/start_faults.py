"""Finds what is impossible about a start, in C MuJoCo.

The solver would mend an overlap, a broken constraint or a joint outside its limits in the first steps, with a force
that no policy asked for. And a body falls for ever if nothing is under it, holds it or can lift it.
"""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.physics.actuators import Kind, integrates, kind_of
from envspec.physics.contacts import touching_pairs
from envspec.physics.elements import FREE, SLIDE, subtrees

TOLERANCES = {"m": 0.015, "rad": 0.1}
"""How much is too much, by the unit. Soft contacts and limits give a little under an ordinary load."""
_NEGLIGIBLE = 0.01  # of a tolerance
_ROUNDING = 1e-9
# Air has 1.2 and 0.00002. A medium from here on is one to swim in.
_LIQUID_DENSITY = 50
_LIQUID_VISCOSITY = 0.01
_EQUALITY = mujoco.mjtEq
_ROW = mujoco.mjtConstraint


class StartFault(NamedTuple):
    """One thing that is wrong with a start."""

    kind: str  # "overlap", "constraint", "limit" or "fall"
    wording: str  # what is wrong, with "{}" where the size goes
    size: float  # infinite for a fall, and where `apart` has found no place
    unit: str  # "m" or "rad"
    bodies: tuple[int, ...] = ()

    @property
    def severity(self) -> float:
        """The size in tolerances. From one on, the start is impossible."""
        return self.size / TOLERANCES[self.unit]

    def __str__(self) -> str:
        if self.unit == "rad":
            size = f"{self.size:.2g} rad"
        elif self.size >= 0.995:
            size = f"{self.size:.3g} m"
        else:
            size = f"{100 * self.size:.2g} cm"
        return self.wording.replace("{}", size, 1)


def faults_of(model: mujoco.MjModel, data: mujoco.MjData) -> list[StartFault]:
    """List the faults of a pose that `mj_fwdPosition` has been through, small ones too."""
    found = [*_overlaps(model, data), *_broken_equalities(model, data), *_passed_limits(model, data)]
    return [fault for fault in found if fault.severity > _NEGLIGIBLE]


def outside_limit(model: mujoco.MjModel, joint: int, size: float, rest: str = "") -> StartFault:
    """Describe a joint that is outside its range. `rest` ends the sentence."""
    low, high = model.jnt_range[joint]
    wording = f"the joint {name_of(model.joint(joint))} is {{}} outside its range [{low:.3g}, {high:.3g}]{rest}"
    return StartFault("limit", wording, size, unit_of_joint(model, joint), (model.jnt_bodyid[joint],))


def name_of(element: object) -> str:
    """Name one of a model's elements, such as `model.body(1)`, as messages do."""
    return getattr(element, "name", "") or f"#{getattr(element, 'id', '')}"


def _overlaps(model: mujoco.MjModel, data: mujoco.MjData) -> Iterator[StartFault]:
    contacts = data.contact
    for index in np.flatnonzero((contacts.dist < 0) & (contacts.exclude == 0)):
        sides = [_side(model, *each) for each in zip(contacts.geom[index], contacts.flex[index], strict=True)]
        (outer_body, outer), (inner_body, inner) = sorted(sides)  # the world comes first
        wording = f"{inner} is {{}} inside {outer}"
        yield StartFault("overlap", wording, -contacts.dist[index], "m", (inner_body, outer_body))


def _side(model: mujoco.MjModel, geom: int, flex: int) -> tuple[int, str]:
    """One side of a contact: its body, and its name."""
    if geom < 0:
        return 0, f"the flex {mujoco.mj_id2name(model, mujoco.mjtObj.mjOBJ_FLEX, flex) or f'#{flex}'}"
    body = model.geom_bodyid[geom]
    if model.geom(geom).name or not model.body(body).name:
        return body, f"the geom {name_of(model.geom(geom))}"
    return body, f"the geom #{geom} of {model.body(body).name}"


def _broken_equalities(model: mujoco.MjModel, data: mujoco.MjData) -> Iterator[StartFault]:
    is_equality = data.efc_type == _ROW.mjCNSTR_EQUALITY.value
    for index in np.unique(data.efc_id[is_equality]):
        kind = _EQUALITY(model.eq_type[index])
        errors = data.efc_pos[is_equality & (data.efc_id == index)]
        if kind in (_EQUALITY.mjEQ_CONNECT, _EQUALITY.mjEQ_WELD):
            sizes = [(float(np.linalg.norm(errors[:3])), "m")]
            torque_scale = model.eq_data[index, 10]
            if kind == _EQUALITY.mjEQ_WELD and torque_scale:  # the other rows are a quaternion's axis, times that
                sizes.append((2 * np.arcsin(min(1, np.linalg.norm(errors[3:]) / abs(torque_scale))), "rad"))
        elif kind == _EQUALITY.mjEQ_JOINT:
            sizes = [(abs(errors[0]), unit_of_joint(model, model.eq_obj1id[index]))]
        elif kind == _EQUALITY.mjEQ_TENDON:
            sizes = [_along_tendon(model, model.eq_obj1id[index], abs(errors[0]))]
        else:
            continue  # a flex is elastic
        wording = f"{_equality(model, index)} is {{}} from being met"
        yield from (StartFault("constraint", wording, size, unit) for size, unit in sizes)


def _equality(model: mujoco.MjModel, index: int) -> str:
    kind = _EQUALITY(model.eq_type[index]).name.removeprefix("mjEQ_").lower()
    element = getattr(model, kind, model.body)
    if model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE.value:
        element = model.site
    joined = [name_of(element(each)) for each in (model.eq_obj1id[index], model.eq_obj2id[index]) if each >= 0]
    return f"the {kind} constraint {name_of(model.equality(index))} of {' and '.join(joined)}"


def _passed_limits(model: mujoco.MjModel, data: mujoco.MjData) -> Iterator[StartFault]:
    is_passed = data.efc_pos < 0
    for row in np.flatnonzero(is_passed & (data.efc_type == _ROW.mjCNSTR_LIMIT_JOINT.value)):
        yield outside_limit(model, data.efc_id[row], -data.efc_pos[row])
    for row in np.flatnonzero(is_passed & (data.efc_type == _ROW.mjCNSTR_LIMIT_TENDON.value)):
        tendon = data.efc_id[row]
        wording = f"the tendon {name_of(model.tendon(tendon))} is {{}} beyond its limit"
        yield StartFault("constraint", wording, *_along_tendon(model, tendon, -data.efc_pos[row]))


def unit_of_joint(model: mujoco.MjModel, joint: int) -> str:
    """Give the unit of a joint's position, as a key of `TOLERANCES`."""
    return "m" if model.jnt_type[joint] == SLIDE else "rad"


def _along_tendon(model: mujoco.MjModel, tendon: int, length: float) -> tuple[float, str]:
    """A fixed tendon's length is a weighted sum of joints, so it is given as travel of the one that weighs most."""
    wraps = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
    if model.wrap_type[wraps[0]] != mujoco.mjtWrap.mjWRAP_JOINT.value:
        return length, "m"
    heaviest = wraps[np.abs(model.wrap_prm[wraps]).argmax()]
    return length / (abs(model.wrap_prm[heaviest]) or 1), unit_of_joint(model, model.wrap_objid[heaviest])


class Falls:
    """Finds the bodies that would fall for ever, in one model whose numbers may change between calls.

    Each test errs towards "it may stay up", so that a drone, a swimmer or a ball that is thrown is never taken for one.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        self._pairs = cache(lambda body: touching_pairs(model, self._carried[body]))

    @cached_property
    def _carried(self) -> np.ndarray:
        return subtrees(self._model) > 0

    def faults_of(self, data: mujoco.MjData) -> list[StartFault]:
        """List the falling bodies of a state that `mj_fwdPosition` has been through."""
        model = self._model
        gravity = np.linalg.norm(model.opt.gravity)
        is_weightless = not gravity or model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_GRAVITY.value
        is_liquid = model.opt.density >= _LIQUID_DENSITY or model.opt.viscosity >= _LIQUID_VISCOSITY
        if is_weightless or is_liquid or model.nflex:
            return []

        up = -model.opt.gravity / gravity
        found = []
        for joint in np.flatnonzero(model.jnt_type == FREE).tolist() + _open_slides(model, data, up):
            body = int(model.jnt_bodyid[joint])
            if not (_has_something_under(model, data, self._pairs(body), up) or self._may_stay_up(data, joint, body)):
                wording = f"the body {name_of(model.body(body))} has nothing under it, and no actuator can lift it"
                found.append(StartFault("fall", wording, np.inf, "m", (body,)))
        return found

    def _may_stay_up(self, data: mujoco.MjData, joint: int, body: int) -> bool:
        """Whether a spring, a constraint, a tendon or its actuators can bear the body."""
        model = self._model
        dofs = model.jnt_dofadr[joint] + np.arange(3 if model.jnt_type[joint] == FREE else 1)
        pulls_a_tendon = (np.abs(tendon_jacobian(model, data)[:, dofs]) > _ROUNDING).any()
        if model.jnt_stiffness[joint] or pulls_a_tendon or any(moves_an_equality(model, data, dof) for dof in dofs):
            return True

        moments = np.zeros((len(data.actuator_length), model.nv))
        mujoco.mju_sparse2dense(
            moments, data.actuator_moment, data.moment_rownnz, data.moment_rowadr, data.moment_colind
        )
        is_carried = self._carried[body]
        is_robot = moments[:, is_carried[model.dof_bodyid]].any()
        if not is_robot and (data.qvel[dofs].any() or not len(self._pairs(body))):
            return True  # an object that is thrown may land on anything, and a mere marker harms nothing

        # At best, all the thrusters point straight up.
        arms = np.linalg.norm(moments[:, dofs], axis=1)
        is_thruster = arms > _ROUNDING
        thrust = (arms[is_thruster] * _largest_forces(model)[is_thruster]).sum()
        mass = (model.body_mass * (1 - model.body_gravcomp))[is_carried].sum()
        return bool(thrust >= mass * np.linalg.norm(model.opt.gravity) - _ROUNDING)


def _open_slides(model: mujoco.MjModel, data: mujoco.MjData, up: np.ndarray) -> list[int]:
    """The upright slides with no limit, spring or friction at the root of a tree, on which planar robots stand."""
    dofs = model.jnt_dofadr
    is_loose = (model.jnt_limited == 0) & (model.jnt_stiffness == 0) & (model.dof_frictionloss[dofs] == 0)
    is_upright = np.abs((data.xaxis * up).sum(axis=1)) > 0.99
    is_at_root = model.body_weldid[model.body_parentid[model.jnt_bodyid]] == 0
    return np.flatnonzero((model.jnt_type == SLIDE) & is_loose & is_upright & is_at_root).tolist()


def _has_something_under(model: mujoco.MjModel, data: mujoco.MjData, pairs: np.ndarray, up: np.ndarray) -> bool:
    # A plane has no end, so one that faces up is under everything. A geom's z axis is its matrix's last column.
    own, other = pairs.T
    is_plane = model.geom_type[other] == mujoco.mjtGeom.mjGEOM_PLANE.value
    normals = data.geom_xmat[other[is_plane], 2::3]
    if ((normals * up).sum(axis=1) > _ROUNDING).any():
        return True

    # Compare upright boxes around the geoms, in a frame whose z is up.
    quaternion = np.zeros(4)
    frame = np.zeros(9)
    mujoco.mju_quatZ2Vec(quaternion, up)
    mujoco.mju_quat2Mat(frame, quaternion)
    rotations = frame.reshape(3, 3).T @ data.geom_xmat.reshape(-1, 3, 3)
    middle = data.geom_xpos @ frame.reshape(3, 3) + (rotations @ model.geom_aabb[:, :3, None])[..., 0]
    half = (np.abs(rotations) @ model.geom_aabb[:, 3:, None])[..., 0]
    offset = middle[other] - middle[own]
    reach = half[other] + half[own]
    is_in_line = (np.abs(offset) <= reach)[:, :2].all(axis=1)
    return bool((is_in_line & (offset[:, 2] <= reach[:, 2]) & ~is_plane).any())


def tendon_jacobian(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """Find how each tendon's length changes with each degree of freedom, as (ntendon, nv)."""
    jacobian = np.zeros((model.ntendon, model.nv))
    mujoco.mju_sparse2dense(jacobian, data.ten_J, model.ten_J_rownnz, model.ten_J_rowadr, model.ten_J_colind)
    return jacobian


def moves_an_equality(model: mujoco.MjModel, data: mujoco.MjData, dof: int) -> bool:
    """Say whether moving one degree of freedom changes an equality constraint."""
    changes = np.zeros(data.nefc)
    mujoco.mj_mulJacVec(model, data, changes, 1.0 * (np.arange(model.nv) == dof))
    return bool((np.abs(changes[data.efc_type == _ROW.mjCNSTR_EQUALITY.value]) > _ROUNDING).any())


def _largest_forces(model: mujoco.MjModel) -> np.ndarray:
    """A bound for each of the actuators' outputs. Only a plain motor's follows from its `ctrlrange`."""
    forces = np.full(model.nactuator, np.inf)
    for index in range(model.nactuator):
        control = model.actuator_ctrladr[index]
        is_motor = kind_of(model, index) is Kind.MOTOR and not integrates(model, index)
        if is_motor and model.actuator_ctrllimited[control]:
            extremes = model.actuator_gainprm[index, 0] * model.actuator_ctrlrange[control]
            forces[index] = np.abs(extremes + model.actuator_biasprm[index, 0]).max()
        if model.actuator_forcelimited[index]:
            forces[index] = min(forces[index], np.abs(model.actuator_forcerange[index]).max())
    return forces.repeat(model.actuator_outnum)

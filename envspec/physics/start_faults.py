"""Finds what is impossible about a pose, in C MuJoCo: overlaps, broken constraints and joints outside their limits.

The solver would mend any of these in the first steps, with a force that no policy asked for.
"""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.physics.elements import SLIDE

TOLERANCES = {"m": 0.015, "rad": 0.1}
"""How much is too much, by the unit. Soft contacts and limits give a little under an ordinary load."""
_NEGLIGIBLE = 0.01  # of a tolerance
_EQUALITY = mujoco.mjtEq
_ROW = mujoco.mjtConstraint


class StartFault(NamedTuple):
    """One thing that is wrong with a start.

    Attributes:
        kind: "overlap", "constraint", "limit" or "fall".
        wording: What is wrong, with the elements' names, and with "{}" where the size goes.
        size: How wrong it is. It is infinite for a fall.
        unit: "m" or "rad".
        bodies: The bodies concerned.
    """

    kind: str
    wording: str
    size: float
    unit: str
    bodies: tuple[int, ...] = ()

    @property
    def severity(self) -> float:
        """The size in tolerances. From one on, the start is impossible."""
        return self.size / TOLERANCES[self.unit]

    def __str__(self) -> str:
        size = f"{100 * self.size:.2g} cm" if self.unit == "m" else f"{self.size:.2g} rad"
        if self.unit == "m" and self.size >= 0.995:
            size = f"{self.size:.3g} m"
        return self.wording.replace("{}", size, 1)


def faults_of(model: mujoco.MjModel, data: mujoco.MjData) -> list[StartFault]:
    """List the faults of a pose that `mj_fwdPosition` has been through, small ones too."""
    found = [*_overlaps(model, data), *_broken_equalities(model, data), *_passed_limits(model, data)]
    return [fault for fault in found if fault.severity > _NEGLIGIBLE]


def outside_limit(model: mujoco.MjModel, joint: int, size: float, rest: str = "") -> StartFault:
    """Describe a joint that is outside its range. `rest` ends the sentence."""
    low, high = model.jnt_range[joint]
    wording = f"the joint {name_of(model.joint(joint))} is {{}} outside its range [{low:.3g}, {high:.3g}]{rest}"
    return StartFault("limit", wording, size, _unit_of_joint(model, joint), (model.jnt_bodyid[joint],))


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
            sizes = [(abs(errors[0]), _unit_of_joint(model, model.eq_obj1id[index]))]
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


def _unit_of_joint(model: mujoco.MjModel, joint: int) -> str:
    return "m" if model.jnt_type[joint] == SLIDE else "rad"


def _along_tendon(model: mujoco.MjModel, tendon: int, length: float) -> tuple[float, str]:
    """A fixed tendon's length is a weighted sum of joints, so it is given as travel of the one that weighs most."""
    wraps = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
    if model.wrap_type[wraps[0]] != mujoco.mjtWrap.mjWRAP_JOINT.value:
        return length, "m"
    heaviest = wraps[np.abs(model.wrap_prm[wraps]).argmax()]
    return length / (abs(model.wrap_prm[heaviest]) or 1), _unit_of_joint(model, model.wrap_objid[heaviest])

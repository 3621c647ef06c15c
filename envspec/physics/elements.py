"""The named parts of a MuJoCo model, and the rows that they own in its arrays."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import mujoco
import numpy as np

FREE, BALL, SLIDE, HINGE = range(4)

# By the prefix of a field's name: what its rows belong to, and the model's count of those.
_OWNERS = {
    "body": ("body", "nbody"),
    "jnt": ("joint", "njnt"),
    "dof": ("joint", "njnt"),
    "qpos": ("joint", "njnt"),
    "qpos0": ("joint", "njnt"),
    "geom": ("geom", "ngeom"),
    "site": ("site", "nsite"),
    "pair": ("pair", "npair"),
    "tendon": ("tendon", "ntendon"),
    "actuator": ("actuator", "nactuator"),
    "eq": ("equality", "neq"),
    "sensor": ("sensor", "nsensor"),
    "cam": ("camera", "ncam"),
    "light": ("light", "nlight"),
    "mat": ("material", "nmat"),
    "key": ("key", "nkey"),
}
# An actuator may have several controls, and several force outputs. Its other fields have one row for each actuator.
_BY_CONTROL = ("actuator_ctrlrange", "actuator_ctrllimited")
_BY_OUTPUT = ("actuator_gear", "actuator_acc0", "actuator_length0", "actuator_lengthrange")


class Elements(NamedTuple):
    noun: str
    names: list[str]  # empty where the model gives none
    rows: Sequence[range]
    unglobbed: frozenset[int] = frozenset()  # chosen only by name or index

    def label(self, index: int) -> str:
        return self.names[index] or f"#{index}"

    def row_labels(self, index: int) -> list[str]:
        count = len(self.rows[index])
        return [self.label(index) + f".{k}" * (count > 1) for k in range(count)]


def field_of(model: Any, field: str) -> np.ndarray:
    return np.array(attrgetter(field)(model), np.float64)


def write_field(model: mujoco.MjModel, field: str, values: np.ndarray) -> None:
    """Replace all the values of a field, which may be one of `opt`, as in "opt.gravity"."""
    part, _, name = field.rpartition(".")
    setattr(getattr(model, part) if part else model, name, values)


def anonymous(noun: str, count: int) -> Elements:
    return Elements(noun, [""] * count, [range(row, row + 1) for row in range(count)])


def elements_of(model: mujoco.MjModel, field: str) -> Elements | None:
    """The owners of a field's rows. None if they have no names."""
    prefix = field.partition("_")[0]
    if prefix not in _OWNERS:
        return None
    noun, count = _OWNERS[prefix]
    kind = getattr(mujoco.mjtObj, f"mjOBJ_{noun.upper()}")
    names = [mujoco.mj_id2name(model, kind, index) or "" for index in range(getattr(model, count))]
    if noun == "actuator":
        names = [name or _driven_joint_name(model, index) for index, name in enumerate(names)]
    unglobbed = {"body": [0], "joint": np.flatnonzero(model.jnt_type == FREE).tolist()}.get(noun, [])
    if prefix == "dof":
        edges = [*model.jnt_dofadr, model.nv]
    elif prefix.startswith("qpos"):
        edges = [*model.jnt_qposadr, model.nq]
    elif field == "sensor_data":
        edges = [*model.sensor_adr, model.nsensordata]
    elif field in _BY_CONTROL:
        edges = np.cumsum([0, *model.actuator_ctrlnum]).tolist()
    elif field in _BY_OUTPUT:
        edges = np.cumsum([0, *model.actuator_outnum]).tolist()
    else:
        edges = list(range(len(names) + 1))
    return Elements(noun, names, [range(*edges[i : i + 2]) for i in range(len(names))], frozenset(unglobbed))


def owners(model: mujoco.MjModel, field: str) -> Elements:
    """`elements_of`, for a field that is known to have named owners."""
    elements = elements_of(model, field)
    assert elements
    return elements


def row_owners(model: mujoco.MjModel, field: str) -> np.ndarray:
    """Return the index of the element that owns each row of a field."""
    rows = owners(model, field).rows
    return np.repeat(np.arange(len(rows)), [len(own) for own in rows])


def driven_joint(model: mujoco.MjModel, actuator: int) -> int | None:
    """Return the joint that an actuator drives, or None if it acts through anything else."""
    on_joint = model.actuator_trntype[actuator] in (
        mujoco.mjtTrn.mjTRN_JOINT.value,
        mujoco.mjtTrn.mjTRN_JOINTINPARENT.value,
    )
    return int(model.actuator_trnid[actuator, 0]) if on_joint else None


def _driven_joint_name(model: mujoco.MjModel, actuator: int) -> str:
    joint = driven_joint(model, actuator)
    return "" if joint is None else model.joint(joint).name


def names_of(model: mujoco.MjModel) -> dict[str, list[str]]:
    fields = ("body", "jnt", "geom", "pair", "tendon", "actuator", "sensor")
    return {elements.noun: elements.names for field in fields if (elements := owners(model, field)).names}

"""The named elements of a MuJoCo model (bodies, joints, geoms and so on), and the rows that they own in its arrays.

A spec selects elements by name, but an element may own several rows of a field: a free joint has six in `dof_damping`.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple
from weakref import WeakKeyDictionary

import mujoco
import numpy as np

from envspec.physics.contact_sensors import ADDED, own_sensors
from envspec.physics.terrain.geoms import ground_geoms

FREE, BALL, SLIDE, HINGE = range(4)

VISUALS = "envspec:visuals"
"""Ends the name of a custom tuple that lists a URDF's visual geoms. Globs skip them, as they may or may not load."""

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
ON_A_JOINT = (mujoco.mjtTrn.mjTRN_JOINT.value, mujoco.mjtTrn.mjTRN_JOINTINPARENT.value)


class Elements(NamedTuple):
    """All the elements of one type, with the rows that each owns in one field."""

    noun: str  # what messages call one of them, such as "joint"
    names: list[str]  # "" where the model gives none
    rows: Sequence[range]
    unglobbed: frozenset[int] = frozenset()  # those that only their name or index selects, such as the world body
    aliases: Mapping[str, int] = MappingProxyType({})  # other names that select them: a free joint goes by its body's

    def with_rows_of(self, size: int) -> "Elements":
        """Count the cells of a flattened array in place of its rows, each of which has `size` numbers."""
        return self._replace(rows=[range(own.start * size, own.stop * size) for own in self.rows])

    def label(self, index: int) -> str:
        """Name an element for messages and layouts: by its name, or as "#INDEX"."""
        return self.names[index] or f"#{index}"

    def row_labels(self, index: int) -> list[str]:
        """Name each row of an element: by its label if it has one row, and otherwise "LABEL.0", "LABEL.1" and so on."""
        label = self.label(index)
        count = len(self.rows[index])
        return [label] if count == 1 else [f"{label}.{row}" for row in range(count)]


def field_of(model: object, field: str) -> np.ndarray:
    """Copy a field of an `MjModel`, an MJX model or a Brax `System` as float64. It may be a path, as "opt.gravity"."""
    return np.array(attrgetter(field)(model), np.float64)


def write_field(model: mujoco.MjModel, field: str, values: np.ndarray) -> None:
    """Replace all the values of a field, or of a path such as "opt.gravity", in place."""
    part, _, name = field.rpartition(".")
    setattr(getattr(model, part) if part else model, name, values)


def anonymous(noun: str, count: int) -> Elements:
    """Make one element for each row of an array without names, so that they can be selected by index."""
    return Elements(noun, [""] * count, [range(row, row + 1) for row in range(count)])


# Each term of a spec asks for these, and a model's names never change.
_found: WeakKeyDictionary[mujoco.MjModel, dict[str, Elements | None]] = WeakKeyDictionary()


def elements_of(model: mujoco.MjModel, field: str) -> Elements | None:
    """Find the elements that own the rows of a field. It is None if nothing with a name does, as in "opt.gravity"."""
    known = _found.setdefault(model, {})
    if field not in known:
        known[field] = _find_elements(model, field)
    return known[field]


def _find_elements(model: mujoco.MjModel, field: str) -> Elements | None:
    prefix = field.partition("_")[0]
    if prefix not in _OWNERS:
        return None
    noun, count = _OWNERS[prefix]
    kind = getattr(mujoco.mjtObj, f"mjOBJ_{noun.upper()}")
    names = [mujoco.mj_id2name(model, kind, index) or "" for index in range(getattr(model, count))]
    rows = [range(*edges) for edges in pairwise(_row_edges(model, field, len(names)))]

    if noun == "sensor":  # the added ones keep their rows, which nothing selects
        names = names[: own_sensors(model)]
    names = ["" if name.startswith(ADDED) else name for name in names]
    if noun == "actuator":  # one without a name takes that of its joint
        names = [name or _driven_joint_name(model, index) for index, name in enumerate(names)]
    if noun == "body":
        return Elements(noun, names, rows, unglobbed=frozenset({0}), aliases={})
    if noun == "geom":
        return Elements(
            noun, names, rows, unglobbed=visual_geoms(model).union(ground_geoms(model)[1:].tolist()), aliases={}
        )
    if noun == "joint":
        free = np.flatnonzero(model.jnt_type == FREE).tolist()
        by_body = {model.body(model.jnt_bodyid[joint]).name: joint for joint in free}
        return Elements(noun, names, rows, unglobbed=frozenset(free), aliases=by_body)
    return Elements(noun, names, rows, aliases={})


def visual_geoms(model: mujoco.MjModel) -> frozenset[int]:
    """Find the geoms that were a URDF's <visual> elements."""
    tuples = [model.tuple(index) for index in range(model.ntuple)]
    lists = [model.tuple_objid[each.adr[0] :][: each.size[0]] for each in tuples if each.name.endswith(VISUALS)]
    return frozenset(int(geom) for geoms in lists for geom in geoms)


def _row_edges(model: mujoco.MjModel, field: str, count: int) -> Sequence[int]:
    """The first row of each of `count` elements, and then the number of rows."""
    if field.partition("_")[0] == "dof":
        return [*model.jnt_dofadr, model.nv]
    if field.startswith("qpos"):
        return [*model.jnt_qposadr, model.nq]
    if field == "sensor_data":
        return [*model.sensor_adr, model.nsensordata]
    if field in _BY_CONTROL:
        return np.cumsum([0, *model.actuator_ctrlnum]).tolist()
    if field in _BY_OUTPUT:
        return np.cumsum([0, *model.actuator_outnum]).tolist()
    return range(count + 1)


def owners(model: mujoco.MjModel, field: str) -> Elements:
    """Do as `elements_of` does, for a field whose rows are known to have owners."""
    elements = elements_of(model, field)
    assert elements
    return elements


def row_owners(model: mujoco.MjModel, field: str) -> np.ndarray:
    """Find for each row of a field the index of the element that owns it."""
    rows = owners(model, field).rows
    return np.repeat(np.arange(len(rows)), [len(own) for own in rows])


def subtrees(model: mujoco.MjModel) -> np.ndarray:
    """Entry (a, b) is 1 if body b is a, or is carried by a, and otherwise 0."""
    within = np.eye(model.nbody)
    for body in range(model.nbody - 1, 0, -1):  # children come after their parents
        within[model.body_parentid[body]] += within[body]
    return within


def joint_limits(model: mujoco.MjModel, joints: int | list[int]) -> np.ndarray:
    """Give the low and the high ends of joints' ranges, on the first axis. They are infinite where there is none."""
    return np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-np.inf, np.inf]).T


def driven_joint(model: mujoco.MjModel, actuator: int) -> int | None:
    """Find the joint that an actuator drives. It is None if that acts through anything else, such as a tendon."""
    if model.actuator_trntype[actuator] in ON_A_JOINT:
        return int(model.actuator_trnid[actuator, 0])
    return None


def _driven_joint_name(model: mujoco.MjModel, actuator: int) -> str:
    joint = driven_joint(model, actuator)
    return "" if joint is None else model.joint(joint).name


def names_of(model: mujoco.MjModel) -> dict[str, list[str]]:
    """List a model's names by noun, in its order, for a lock file. A type without elements is left out."""
    fields = ("body", "jnt", "geom", "pair", "tendon", "actuator", "sensor")
    by_type = [owners(model, field) for field in fields]
    return {elements.noun: list(elements.names) for elements in by_type if elements.names}

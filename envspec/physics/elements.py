"""The named elements of a MuJoCo model (bodies, joints, geoms and so on), and the rows that they own in its arrays.

A spec selects elements by name, but an element may own several rows of a field: a free joint has six in `dof_damping`.
The compiler uses this module to get from names to rows, and to label the rows in messages and layouts.
"""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple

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
    """All the elements of one type, with their rows in one field.

    Attributes:
        noun: What messages call one of them, such as "joint".
        names: The name of each element, or the empty string where the model gives none.
        rows: The rows of the field that each element owns.
        unglobbed: The elements that a glob does not match, such as the world body. They must be selected by name or
            index.
        aliases: Other names by which some elements can be selected: a free joint goes by its body's.
    """

    noun: str
    names: list[str]
    rows: Sequence[range]
    unglobbed: frozenset[int] = frozenset()
    aliases: Mapping[str, int] = MappingProxyType({})

    def with_rows_of(self, size: int) -> "Elements":
        """Count the cells of a flattened array in place of its rows.

        Args:
            size: The numbers in each row.

        Returns:
            The same elements, each with its cells as its rows.
        """
        return self._replace(rows=[range(own.start * size, own.stop * size) for own in self.rows])

    def label(self, index: int) -> str:
        """Name an element for messages and layouts.

        Args:
            index: The index of the element.

        Returns:
            Its name, or "#INDEX" if it has none.
        """
        return self.names[index] or f"#{index}"

    def row_labels(self, index: int) -> list[str]:
        """Name each row of an element.

        Args:
            index: The index of the element.

        Returns:
            The element's label if it has one row, and otherwise "LABEL.0", "LABEL.1" and so on.
        """
        label = self.label(index)
        count = len(self.rows[index])
        return [label] if count == 1 else [f"{label}.{row}" for row in range(count)]


def field_of(model: object, field: str) -> np.ndarray:
    """Read a field of a model.

    Args:
        model: An `MjModel`, an MJX model or a Brax `System`.
        field: The field's name, or a dotted path such as "opt.gravity".

    Returns:
        A float64 copy of its values.
    """
    return np.array(attrgetter(field)(model), np.float64)


def write_field(model: mujoco.MjModel, field: str, values: np.ndarray) -> None:
    """Replace all the values of a field.

    Args:
        model: The model, which is changed in place.
        field: The field's name, or a dotted path such as "opt.gravity".
        values: The new values, in the field's shape.
    """
    part, _, name = field.rpartition(".")
    setattr(getattr(model, part) if part else model, name, values)


def anonymous(noun: str, count: int) -> Elements:
    """Make elements for an array whose rows have no names, so that they can be selected by index.

    Args:
        noun: What messages call one row.
        count: The number of rows.

    Returns:
        One unnamed element for each row.
    """
    return Elements(noun, [""] * count, [range(row, row + 1) for row in range(count)])


def elements_of(model: mujoco.MjModel, field: str) -> Elements | None:
    """Find the elements that own the rows of a field. An actuator without a name takes that of its joint.

    Args:
        model: The compiled model.
        field: MuJoCo's name for a field, such as "dof_damping".

    Returns:
        The elements, or None if the rows do not belong to anything that can have a name, as in "opt.gravity".
    """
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
    aliases = {model.body(model.jnt_bodyid[joint]).name: joint for joint in unglobbed} if noun == "joint" else {}
    return Elements(noun, names, [range(*edges[i : i + 2]) for i in range(len(names))], frozenset(unglobbed), aliases)


def owners(model: mujoco.MjModel, field: str) -> Elements:
    """Find the elements that own the rows of a field, where the caller knows that there are some.

    Args:
        model: The compiled model.
        field: MuJoCo's name for a field, such as "dof_damping".

    Returns:
        What `elements_of` returns, which must not be None.
    """
    elements = elements_of(model, field)
    assert elements
    return elements


def row_owners(model: mujoco.MjModel, field: str) -> np.ndarray:
    """Map the rows of a field back to their elements.

    Args:
        model: The compiled model.
        field: MuJoCo's name for a field, such as "dof_damping".

    Returns:
        For each row, the index of the element that owns it.
    """
    rows = owners(model, field).rows
    return np.repeat(np.arange(len(rows)), [len(own) for own in rows])


def driven_joint(model: mujoco.MjModel, actuator: int) -> int | None:
    """Find the joint that an actuator drives.

    Args:
        model: The compiled model.
        actuator: The index of the actuator.

    Returns:
        The index of the joint, or None if the actuator acts through anything else, such as a tendon.
    """
    on_joint = model.actuator_trntype[actuator] in (
        mujoco.mjtTrn.mjTRN_JOINT.value,
        mujoco.mjtTrn.mjTRN_JOINTINPARENT.value,
    )
    return int(model.actuator_trnid[actuator, 0]) if on_joint else None


def _driven_joint_name(model: mujoco.MjModel, actuator: int) -> str:
    joint = driven_joint(model, actuator)
    return "" if joint is None else model.joint(joint).name


def names_of(model: mujoco.MjModel) -> dict[str, list[str]]:
    """List the names in a model, which a lock file records in order to notice when the model changes.

    Args:
        model: The compiled model.

    Returns:
        The names in the model's order, by noun ("body", "joint" and so on). A type without elements is left out.
    """
    fields = ("body", "jnt", "geom", "pair", "tendon", "actuator", "sensor")
    by_type = [owners(model, field) for field in fields]
    return {elements.noun: elements.names for elements in by_type if elements.names}

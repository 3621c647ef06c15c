"""Resolves one randomize term to the cells that it changes: its target to an array, and its selection to rows."""

import math

import mujoco
import numpy as np

from envspec.errors import listing
from envspec.kinds.base import OpenedEnv
from envspec.physics import support
from envspec.physics.elements import Elements, anonymous, elements_of, owners
from envspec.physics.geometry import EXTENTS
from envspec.physics.links import LINKED
from envspec.physics.selection import select
from envspec.plan.edits import IN_MODEL, Attribute, Edit
from envspec.sections.randomize.model import Randomization
from envspec.sections.randomize.targets import TARGETS, Target, field_target, named_storage
from envspec.spec.axes import XYZ
from envspec.spec.diagnostics import Code, Mistake


def target_of(name: str, opened: OpenedEnv) -> Target:
    """Look up a named target, or what an open form stands for. An attribute may lead into the env's model."""
    if name in TARGETS:
        return TARGETS[name]
    storage = named_storage(name)
    if storage == IN_MODEL:
        return field_target(name.removeprefix("model."))
    if not isinstance(storage, Attribute):
        return Target(name, storage=storage)
    field = opened.model_field(storage.path)
    if field:
        return field_target(field)
    if storage.path in opened.attribute_hints.positive:
        return Target(name, floor="positive", storage=storage)
    return Target(name, storage=storage)


def bind_edit(name: str, term: Randomization, opened: OpenedEnv, takes_misfits: bool = False) -> Edit:
    """Resolve a term to all the cells that it selects, as one edit that has no address yet.

    With `takes_misfits`, it may select elements that do not have the quantity, as a mesh has no size.
    """
    assert term.target
    try:
        target = target_of(term.target, opened)
        nominal, elements = _array_and_its_rows(term, target, opened)
    except Mistake as mistake:
        raise mistake.at("target") from None
    if term.target in LINKED:  # the draw is made on one number for each element
        target = target._replace(field=term.target, column=0)
    if takes_misfits:
        target = target._replace(only=None)

    row_size = math.prod(nominal.shape[1:]) if elements else nominal.size
    if elements is None and (term.select or term.exclude):
        message = f"{term.target} has no elements"
        raise Mistake(Code.CONFLICT, message, "use `axes`, or remove it", ("select",), on_key=True)
    has_axes = target.column is None and row_size > 1
    if has_axes:
        term.require_axes_for_set()

    cells = []
    labels = []
    axis_names = XYZ if row_size == 3 else range(row_size)
    rows = _rows(term, target, elements, opened) if elements else [(0, "")]
    for row, label in rows:
        for column in _columns(term, target, row_size, row, opened):
            axis = str(axis_names[column]) if has_axes else ""
            cells.append(row * row_size + column)
            labels.append(".".join(filter(None, (label, axis))) or term.target)
    return Edit(
        name=name,
        address=(),
        target=term.target,
        field=target.field,
        operation=term.operation,
        cells=np.array(cells),
        labels=tuple(labels),
        shared=term.shared,
        sign=target.sign,
        scales_inertia=target.field == "body_mass" and term.inertia == "scaled",
        storage=target.storage,
    )


def require_honoured(edit: Edit, opened: OpenedEnv) -> None:
    """Refuse an edit that the env cannot honour."""
    if not (opened.simulator and edit.is_in_model):
        return
    support.require_effect(opened.simulator, edit)
    if edit.field in ("body_pos", "body_quat"):
        rows = edit.cells // opened.nominal(edit.field).shape[1]
        opened.require_drawn_start_pose(edit.field, {row: opened.simulator.model.body(row).name for row in rows})


def _names_elements(term: Randomization) -> bool:
    """An attribute that leads into the model still selects by index, as any other attribute does."""
    return named_storage(str(term.target)) == IN_MODEL


def _array_and_its_rows(term: Randomization, target: Target, opened: OpenedEnv) -> tuple[np.ndarray, Elements | None]:
    """The nominal values, and the elements that their rows belong to; None if the array is one value or one vector."""
    name = str(term.target)
    storage = target.storage
    if storage == IN_MODEL:
        simulator = opened.require_simulator(name)
        support.require_field(simulator, name, target.field)
        if name in LINKED:
            return opened.nominal(name), owners(simulator.model, name.partition(".")[0])
        elements = elements_of(simulator.model, target.field) if _names_elements(term) else None
        nominal = opened.nominal(target.field)
        if elements is not None:
            return nominal, elements
        is_vector = target.field.startswith("opt.")
    else:
        if storage.is_write_only:
            nominal = np.array(term.nominal, float)
        elif storage.path in opened.attribute_hints.derived:
            raise Mistake(Code.UNSUPPORTED, f"{name} is derived from other attributes", "draw those, and it follows")
        else:
            nominal = opened.attribute(storage.path)
        # The entries of a plain list are its elements, unless the term takes it for one vector by naming axes.
        is_vector = nominal.ndim == 1 and bool(term.chosen_axes)
    if is_vector or not nominal.ndim:
        return nominal, None
    return nominal, anonymous("entry", len(nominal))


def _rows(term: Randomization, target: Target, elements: Elements, opened: OpenedEnv) -> list[tuple[int, str]]:
    lacking, reason = _elements_without(term, target, opened)
    elements = elements._replace(unglobbed=elements.unglobbed | lacking)
    chosen = select(elements, term.select, term.exclude)
    misfits = [elements.label(index) for index in chosen if index in lacking]
    if misfits:
        raise Mistake(Code.UNSUPPORTED, f"{term.target} of {listing(misfits)}: {reason}", "select others", ("select",))
    return [pair for index in chosen for pair in zip(elements.rows[index], elements.row_labels(index), strict=True)]


def _elements_without(term: Randomization, target: Target, opened: OpenedEnv) -> tuple[frozenset[int], str]:
    """The elements that do not have the quantity, and why not. Globs pass over them."""
    if not (opened.simulator and _names_elements(term)):
        return frozenset(), ""
    if target.field.startswith("body_"):
        return frozenset([0]), "the world body does not move"
    if not target.only:
        return frozenset(), ""
    enumeration = getattr(mujoco, target.only.enumeration)
    fitting = [getattr(enumeration, name).value for name in target.only.types]
    types = getattr(opened.simulator.model, target.only.field)
    return frozenset(np.flatnonzero(~np.isin(types, fitting)).tolist()), target.only.reason


def _columns(term: Randomization, target: Target, row_size: int, row: int, opened: OpenedEnv) -> list[int]:
    if target.column is not None:
        return [target.column]
    count = row_size
    if opened.simulator and target.only and target.field == "geom_size" and _names_elements(term):
        count = max(EXTENTS[opened.simulator.model.geom_type[row]]) + 1  # a sphere has only a radius
    if not term.chosen_axes:
        return list(range(count))

    columns: list[int] = []
    for position, axis in enumerate(term.chosen_axes):
        column = XYZ.index(axis) if axis in XYZ else axis
        if not isinstance(column, int) or column >= count or row_size == 1 or column in columns:
            choose = f"it has {count} here: use each of x, y, z or a number below {count} once"
            hint = choose if row_size > 1 else "give it no axes"
            raise Mistake(Code.UNKNOWN_NAME, f"{term.target} has no such axis", hint, term.axis_path(position))
        columns.append(column)
    return columns

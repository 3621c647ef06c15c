"""Randomize terms and pushes, bound to the env's arrays."""

import math

import numpy as np

from envspec.compiler.selection import select
from envspec.errors import listing
from envspec.kinds.base import Source
from envspec.physics import support
from envspec.physics.elements import BALL, FREE, Elements, anonymous, elements_of, owners
from envspec.physics.geometry import EXTENTS
from envspec.physics.kicks import free_axes
from envspec.physics.links import LINKED
from envspec.plan.plan import BoundPush, Edit
from envspec.spec import rules
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.models import PUSH_AXES, Push, Randomization
from envspec.spec.targets import TARGETS, XYZ, Floor, Target

_WHOLE_FIELDS = {target.field: target for target in TARGETS.values() if target.column is None}
_NON_NEGATIVE = ("friction", "frictionloss", "damping", "armature", "delay", "adhesion")
_POSITIVE = ("cranklength", "hfield_size", "impratio")


def target_of(name: str, source: Source) -> Target:
    """Return a named target, or the one that `model.FIELD` or `attr.NAME` stands for."""
    field: str | None = name.removeprefix("model.")
    if name.startswith("attr."):
        field = source.model_field(attribute := name.removeprefix("attr."))
    if field is None:
        return Target(name, "positive" if attribute in source.known.positive else None)
    floor: Floor = "non-negative" if field.endswith(_NON_NEGATIVE) else None
    general = Target(field, "positive" if field.endswith(_POSITIVE) else floor)
    return TARGETS.get(name) or _WHOLE_FIELDS.get(field, general)


def bind_edit(name: str, term: Randomization, source: Source) -> Edit:
    """Resolve a randomize term to the cells that it changes.

    Raises:
        Mistake: If the env does not have them, or cannot honour the term.
    """
    assert term.target
    try:
        target = target_of(term.target, source)
        nominal, elements = _field(term.target, target.field, source)
    except Mistake as mistake:
        raise mistake.at("target") from None
    if term.target in LINKED:  # the draw is made on one number for each element
        target = target._replace(field=term.target, column=0)
    stride = math.prod(nominal.shape[1:]) if elements else nominal.size
    if elements is None and (term.select or term.exclude):
        raise Mistake(
            Code.CONFLICT, f"{term.target} has no elements", "use `axes`, or remove it", ("select",), on_key=True
        )
    if target.column is None and stride > 1:
        rules.require_axes_for_set(term)

    cells, labels = [], []
    for row, label in _rows(term, target, elements, source) if elements else [(0, "")]:
        columns = _columns(term, target, stride, row, source)
        cells += [row * stride + column for column in columns]
        axes = (
            [""] if target.column is not None or stride == 1 else [XYZ[c] if stride == 3 else str(c) for c in columns]
        )
        labels += [".".join(filter(None, (label, axis))) or term.target for axis in axes]
    follows = target.field == "body_mass" and term.inertia == "scaled"
    edit = Edit(
        name,
        term.target,
        target.field,
        term.operation,
        np.array(cells),
        tuple(labels),
        term.shared,
        target.sign,
        follows,
    )
    if source.simulator and not edit.field.startswith("attr."):
        support.require_effect(source.simulator, edit)
    if source.simulator and edit.field in ("body_pos", "body_quat"):
        model = source.simulator.model
        source.require_drawn_mocap(edit.field, {row: model.body(row).name for row in edit.cells // stride})
    return edit


def _field(target: str, field: str, source: Source) -> tuple[np.ndarray, Elements | None]:
    if field.startswith("attr."):
        if target.removeprefix("attr.") in source.known.derived:
            raise Mistake(Code.UNSUPPORTED, f"{target} is derived from other attributes", "draw those, and it follows")
        nominal, elements = source.nominal(field), None
    else:
        simulator = source.require_simulator(target)
        support.require_field(simulator, target, field)
        if target in LINKED:
            return source.nominal(target), owners(simulator.model, target.partition(".")[0])
        # An attribute that leads into the model still selects by index, as any other attribute does.
        nominal = source.nominal(field)
        elements = None if target.startswith("attr.") else elements_of(simulator.model, field)
    if elements is None and nominal.ndim and not field.startswith("opt."):
        elements = anonymous("entry", len(nominal))
    return nominal, elements


def _rows(term: Randomization, target: Target, elements: Elements, source: Source) -> list[tuple[int, str]]:
    unfit, reason = _unfit(term, target, source)
    elements = elements._replace(unglobbed=elements.unglobbed | unfit)
    chosen = select(elements, term.select, term.exclude)
    if misfits := [elements.label(index) for index in chosen if index in unfit]:
        raise Mistake(Code.UNSUPPORTED, f"{term.target} of {listing(misfits)}: {reason}", "select others", ("select",))
    return [pair for index in chosen for pair in zip(elements.rows[index], elements.row_labels(index), strict=True)]


def _unfit(term: Randomization, target: Target, source: Source) -> tuple[frozenset[int], str]:
    """The elements that do not have this quantity. Globs pass over them."""
    if str(term.target).startswith("attr."):
        return frozenset(), ""
    if target.field.startswith("body_"):
        return frozenset([0]), "the world body does not move"
    if source.simulator and target.field == "geom_size":
        fixed = ~np.isin(source.simulator.model.geom_type, list(EXTENTS))
        reason = "planes, meshes and height fields do not collide by their size"
        return frozenset(np.flatnonzero(fixed).tolist()), reason
    if source.simulator and term.target == "joint.zero":
        turning = np.isin(source.simulator.model.jnt_type, (FREE, BALL))
        return frozenset(np.flatnonzero(turning).tolist()), "only hinges and slides have a zero"
    return frozenset(), ""


def _columns(term: Randomization, target: Target, stride: int, row: int, source: Source) -> list[int]:
    if target.column is not None:
        return [target.column]
    count = stride
    if source.simulator and target.field == "geom_size" and not str(term.target).startswith("attr."):
        count = max(EXTENTS[source.simulator.model.geom_type[row]]) + 1
    columns = [XYZ.index(axis) if axis in XYZ else axis for axis in term.axes or range(count)]
    for position, column in enumerate(columns):
        exists = isinstance(column, int) and column < count and not (term.axes and stride == 1)
        if not exists or columns.index(column) < position:
            choose = f"it has {count} here: use each of x, y, z or a number below {count} once"
            hint = choose if stride > 1 else "remove `axes`"
            raise Mistake(Code.UNKNOWN_NAME, f"{term.target} has no such axis", hint, ("axes", position))
    return columns  # type: ignore[return-value]


def bind_push(name: str, push: Push, source: Source) -> BoundPush:
    simulator = source.require_simulator("a push")
    support.require_pushes(simulator)
    model, elements = simulator.model, owners(simulator.model, "body")
    bodies = select(elements, push.select)
    axes = [PUSH_AXES.index(str(axis)) for axis in push.axes or XYZ]
    for body in bodies:
        if not model.body_dofnum[root := model.body_weldid[body]] or not root:
            held = "fixed to the world" if not root else "a mocap body or fixed to one, and no push moves that"
            raise Mistake(Code.UNSUPPORTED, f"{elements.label(body)} is {held}", "push another", ("select",))
        if push.velocity:
            free = free_axes(model, body)
            if not push.axes and set(axes) & set(free):
                axes = [axis for axis in axes if axis in free]
            if locked := [PUSH_AXES[axis] for axis in axes if axis not in free]:
                message = f"the joints of {elements.label(body)} do not move it along {listing(locked)}"
                hint = f"push it with a force, or use its own axes: {listing(PUSH_AXES[axis] for axis in free)}"
                raise Mistake(Code.UNSUPPORTED, message, hint, ("axes",))
    return BoundPush(name, push.operation, tuple(bodies), tuple(axes), push.direction == "random")

"""Each element's final range once all terms are combined, and the refusal of ranges that reach impossible values."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from envspec.compiler.terms import target_of
from envspec.kinds.base import Source
from envspec.physics.edits import in_order
from envspec.physics.geometry import unit_vectors
from envspec.physics.support import LIMIT_FLAGS
from envspec.plan.plan import Edit
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.ranges import NARROW_IT, two_sets
from envspec.spec.targets import is_below
from envspec.spec.variants import Variant

_FEW_CORNERS = 64


class Reach(NamedTuple):
    """The lowest and highest value of each cell of a field."""

    low: np.ndarray
    high: np.ndarray

    def of(self, edit: Edit) -> "Reach":
        """For one edit's cells, in its own sign."""
        low, high = self.low[edit.cells], self.high[edit.cells]
        return Reach(low, high) if edit.sign > 0 else Reach(-high, -low)


def reach(source: Source, variant: Variant, edits: Sequence[Edit], field: str) -> Reach:
    low, high = source.nominal(field).flatten(), source.nominal(field).flatten()
    for edit in in_order(edits):
        if edit.field != field or not (distribution := variant.distribution(("randomize", edit.name))):
            continue
        cells, ends = edit.cells, np.array(distribution.range, float)
        with np.errstate(invalid="ignore"):
            if edit.operation == "scale":
                products = np.stack([low[cells], high[cells]])[:, None] * ends[:, None]
                products[np.isnan(products)] = 0  # zero times an unbounded factor
                low[cells], high[cells] = products.min(axis=(0, 1)), products.max(axis=(0, 1))
            else:
                least, most = np.sort(ends * edit.sign)
                kept = edit.operation == "add"
                low[cells], high[cells] = (low[cells] + least, high[cells] + most) if kept else (least, most)
    return Reach(low, high)


def check_field(source: Source, variant: Variant, edits: Sequence[Edit], findings: Findings) -> None:
    """Check the edits of one field that are on in a variant."""
    field, origins = edits[0].field, {e.name: variant.settings["randomize", e.name].origin for e in edits}
    setters: dict[int, str] = {}
    for edit in (edit for edit in edits if edit.operation == "set"):
        for cell, label in zip(edit.cells.tolist(), edit.labels, strict=True):
            if setters.setdefault(cell, edit.name) != edit.name:
                findings.add(two_sets(setters[cell], edit.name, f"{edit.target} of {label}"), origins[edit.name])

    final, nominal = reach(source, variant, edits, field), source.nominal(field).ravel()
    impossible = {edit.name: why for edit in edits if (why := _impossible(source, edit, final, nominal))}
    leaders = [edit for edit in edits if edit.scales_inertia]
    if not impossible and 0 < len(leaders) < len(edits):  # inertia follows these alone
        followed = reach(source, variant, leaders, field)
        impossible = {edit.name: why for edit in leaders if (why := _impossible(source, edit, followed, nominal))}
    if impossible:
        # Blame the terms that get there on their own, or else the last of those that get there together.
        alone = [
            e
            for e in edits
            if e.name in impossible and _impossible(source, e, reach(source, variant, [e], field), nominal)
        ]
        for name in [edit.name for edit in alone] or [*impossible][-1:]:
            findings.add(Mistake(Code.IMPOSSIBLE_RANGE, impossible[name], NARROW_IT), origins[name])
    elif found := _crossing_ends(source, variant, edits) or _vanishing_direction(source, variant, edits, final):
        findings.add(Mistake(Code.IMPOSSIBLE_RANGE, found[1], NARROW_IT), origins[found[0].name])
    if field.removeprefix("attr.") in source.known.in_spaces and final.high.max() > nominal.max():
        message = f"{field} can reach {final.high.max():g}, and the env's spaces were made for {nominal.max():g}"
        findings.add(Mistake(Code.BEYOND_SPACE, message, "keep it at or below that"), origins[edits[-1].name])


def _impossible(source: Source, edit: Edit, final: Reach, nominal: np.ndarray) -> str | None:
    floor, (low, high) = target_of(edit.target, source).floor, final.of(edit)
    # What is zero in the model and stays zero, such as the mass of a marker body, is not this term's doing.
    low = np.where((nominal[edit.cells] == 0) & (low == 0) & (high == 0), np.inf, low)
    if not is_below(floor, low.min()):
        return None
    label = edit.labels[low.argmin()]
    what = edit.target if label == edit.target else f"{edit.target} of {label}"
    usual = nominal[edit.cells][low.argmin()] * edit.sign
    return f"{what} can reach {low.min():g} (nominal {usual:g}), and must stay {floor}"


def _crossing_ends(source: Source, variant: Variant, edits: Sequence[Edit]) -> tuple[Edit, str] | None:
    """Find a limit whose lower end can reach its upper one, with the last term that moves it."""
    field = edits[0].field
    if field not in (*LIMIT_FLAGS, "actuator_lengthrange", "tendon_lengthspring"):
        return None
    nominal, may_meet = source.nominal(field), field == "tendon_lengthspring"
    for row in np.unique(np.concatenate([edit.cells // 2 for edit in edits])):
        if not np.isfinite(nominal[row]).all() or (not may_meet and nominal[row, 0] >= nominal[row, 1]):
            continue  # the model does not use this row
        # Both ends are linear in each draw, so the gap between them is smallest with every draw at an end.
        corners, movers = nominal[row][None], [edit for edit in in_order(edits) if row in edit.cells // 2]
        for edit in movers:
            ends = np.clip(variant.settings["randomize", edit.name].distribution.range, -1e30, 1e30)
            draws = ends[:, None] if edit.shared else np.array(list(itertools.product(ends, ends)))
            old = corners[:, None]
            new = {"set": 0 * old + draws, "scale": old * draws, "add": old + draws}[edit.operation]
            corners = np.where(np.isin(2 * row + np.arange(2), edit.cells), new, old).reshape(-1, 2)
            corners = _outermost(corners)
        lower, upper = corners[np.argmin(corners[:, 1] - corners[:, 0])]
        if lower > upper or (lower == upper and not may_meet):
            last = movers[-1]
            element = last.labels[np.argmax(last.cells // 2 == row)].rpartition(".")[0]
            return last, f"{last.target} of {element} can reach [{lower:g}, {upper:g}], and must stay in order"
    return None


def _outermost(points: np.ndarray) -> np.ndarray:
    """Keep the corners of the points' hull, so that their number does not double with each term."""
    points = np.unique(points, axis=0)
    if len(points) <= _FEW_CORNERS:
        return points
    from scipy.spatial import ConvexHull  # slow to import, and seldom needed

    return points[ConvexHull(points, qhull_options="QJ").vertices]


def _vanishing_direction(
    source: Source, variant: Variant, edits: Sequence[Edit], final: Reach
) -> tuple[Edit, str] | None:
    """Find a quaternion or an axis whose components can all be zero at once, with the last term that moves it."""
    if not source.simulator or edits[0].field.startswith("attr."):
        return None
    for cells in unit_vectors(source.simulator.model, edits[0].field):
        movers = [edit for edit in edits if np.isin(cells, edit.cells).any()]
        # A continuous draw passes through zero without ever stopping there.
        sizes = [variant.settings["randomize", edit.name].distribution.size for edit in movers]
        if movers and np.isfinite(sizes).all() and ((final.low[cells] <= 0) & (final.high[cells] >= 0)).all():
            label = movers[-1].labels[np.isin(movers[-1].cells, cells).argmax()].rpartition(".")[0]
            return movers[-1], f"{movers[-1].target} of {label} can be all zeros, which is no direction"
    return None

"""Works out each cell's final range once all its terms are combined, and refuses those with impossible values."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from envspec.kinds.base import OpenedEnv
from envspec.physics.geometry import unit_vectors
from envspec.physics.support import LIMIT_FLAGS
from envspec.plan.edits import Attribute, Edit
from envspec.sections.randomize.elements import target_of
from envspec.sections.randomize.model import NARROW_IT, two_sets
from envspec.sections.randomize.neighbours import Neighbours
from envspec.sections.randomize.stage import in_order
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.variants import Variant

_FEW_CORNERS = 64


class ValueRange(NamedTuple):
    """The lowest and the highest value that each cell of one field can take, flat."""

    low: np.ndarray
    high: np.ndarray

    def of(self, edit: Edit) -> "ValueRange":
        """Pick out the ranges of one edit's cells, in the sign of its target."""
        low = self.low[edit.cells]
        high = self.high[edit.cells]
        if edit.sign > 0:
            return ValueRange(low, high)
        return ValueRange(-high, -low)

    def with_cells_of(self, edits: Sequence[Edit], other: "ValueRange") -> "ValueRange":
        """Make a copy in which the cells of some edits have the ranges of another."""
        is_taken = np.zeros(len(self.low), bool)
        for edit in edits:
            is_taken[edit.cells] = True
        return ValueRange(np.where(is_taken, other.low, self.low), np.where(is_taken, other.high, self.high))

    def is_apart_from(self, other: "ValueRange") -> np.ndarray:
        """Say for each cell whether its range and another have no value in common, beyond rounding."""
        pairs = ((self.high, other.low), (other.high, self.low))
        return np.any([(top < bottom) & ~np.isclose(top, bottom, rtol=1e-9, atol=0) for top, bottom in pairs], axis=0)


def acts(variant: Variant, edit: Edit) -> bool:
    """Say whether an edit changes its cells in a variant: it is on, or it draws its term's `nominal`."""
    return bool(variant.distribution(edit.address)) or edit.off_draw is not None


def _ends(variant: Variant, edit: Edit) -> np.ndarray:
    """The lowest and the highest draw of an edit that `acts`, as (2, cells)."""
    distribution = variant.distribution(edit.address)
    ends = np.array(distribution.range, float)[:, None] if distribution else edit.off_draw
    return np.broadcast_to(np.asarray(ends), (2, len(edit.cells)))


def value_range(nominal: np.ndarray, variant: Variant, edits: Sequence[Edit]) -> ValueRange:
    """Combine a variant's edits of one field into each cell's final range."""
    low = nominal.flatten()
    high = nominal.flatten()
    acting = [edit for edit in edits if acts(variant, edit)]
    acting.sort(key=lambda edit: edit.operation == "set" and variant.settings[edit.address].on)  # as `switched_sets`
    for edit in in_order(acting):
        cells = edit.cells
        ends = _ends(variant, edit)
        least, most = np.sort(ends * edit.sign, axis=0)
        with np.errstate(invalid="ignore"):
            if edit.operation == "scale":
                products = np.stack([low[cells], high[cells]])[:, None] * ends
                products[np.isnan(products)] = 0  # zero times an unbounded factor
                low[cells] = products.min(axis=(0, 1))
                high[cells] = products.max(axis=(0, 1))
            elif edit.operation == "add":
                low[cells] += least
                high[cells] += most
            else:
                low[cells] = least
                high[cells] = most
    return ValueRange(low, high)


def check_field(
    opened: OpenedEnv, nominal: np.ndarray, variant: Variant, edits: Sequence[Edit], findings: Findings
) -> None:
    """Report the edits of one field, all of which act, that contradict each other or can reach an impossible value."""

    def report(edit: Edit, mistake: Mistake) -> None:
        declared = variant.terms[edit.address[:2]]
        if declared and not variant.settings[edit.address].on:
            findings.add(Mistake(mistake.code, mistake.message, "give it another value"), (*declared.origin, "nominal"))
        else:
            findings.add(mistake, variant.settings[edit.address].origin)

    setters: dict[int, Edit] = {}
    for edit in (edit for edit in edits if edit.operation == "set" and variant.settings[edit.address].on):
        for cell, label in zip(edit.cells.tolist(), edit.labels, strict=True):
            if setters.setdefault(cell, edit) is not edit:
                report(edit, two_sets(setters[cell].name, edit.name, f"{edit.target} of {label}"))

    final = value_range(nominal, variant, edits)
    problems = (
        _impossible_values(opened, nominal, variant, edits, final)
        or _crossing_ends(nominal, variant, edits)
        or _vanishing_direction(opened, nominal, variant, edits, final)
    )
    for edit, message in problems.items():
        report(edit, Mistake(Code.IMPOSSIBLE_RANGE, message, NARROW_IT))

    storage = edits[0].storage
    is_in_spaces = isinstance(storage, Attribute) and storage.path in opened.attribute_hints.in_spaces
    if is_in_spaces and final.high.max() > nominal.max():
        message = f"{storage} can reach {final.high.max():g}, and the env's spaces were made for {nominal.max():g}"
        report(edits[-1], Mistake(Code.BEYOND_SPACE, message, "keep it at or below that"))


def _impossible_values(
    opened: OpenedEnv, nominal: np.ndarray, variant: Variant, edits: Sequence[Edit], of_all: ValueRange
) -> dict[Edit, str]:
    """Blame the terms that reach an impossible value on their own, or else the last of those that do so together."""

    def among(chosen: Sequence[Edit]) -> dict[Edit, str]:
        final = of_all if chosen is edits else value_range(nominal, variant, chosen)
        reasons = {edit: _why_impossible(opened, edit, final, nominal.ravel()) for edit in chosen}
        return {edit: why for edit, why in reasons.items() if why}

    # Inertia follows only some of the terms on a mass, so those must also be possible without the others.
    with_inertia = [edit for edit in edits if edit.scales_inertia]
    found = among(edits)
    if not found and 0 < len(with_inertia) < len(edits):
        found = among(with_inertia)
    alone = [edit for edit in found if among([edit])]
    return {edit: found[edit] for edit in alone or list(found)[-1:]}


def _why_impossible(opened: OpenedEnv, edit: Edit, final: ValueRange, nominal: np.ndarray) -> str | None:
    target = target_of(edit.target, opened)
    low, high = final.of(edit)
    # What is zero in the model and stays zero, such as the mass of a marker body, is not this term's doing.
    low = np.where((nominal[edit.cells] == 0) & (low == 0) & (high == 0), np.inf, low)
    if not target.is_impossible(low.min()):
        return None
    label = edit.labels[low.argmin()]
    what = edit.target if label == edit.target else f"{edit.target} of {label}"
    usual = nominal[edit.cells][low.argmin()] * edit.sign
    return f"{what} can reach {low.min():g} (nominal {usual:g}), and must stay {target.floor}"


def _crossing_ends(nominal: np.ndarray, variant: Variant, edits: Sequence[Edit]) -> dict[Edit, str]:
    """Find a limit whose lower end can reach its upper one, with the last term that moves it."""
    field = edits[0].field
    if field not in (*LIMIT_FLAGS, "actuator_lengthrange", "tendon_lengthspring"):
        return {}
    may_meet = field == "tendon_lengthspring"
    neighbours = Neighbours(field, nominal, edits)
    for row in np.unique(np.concatenate([edit.cells // 2 for edit in edits])):
        if not np.isfinite(nominal[row]).all() or (not may_meet and nominal[row, 0] >= nominal[row, 1]):
            continue  # the model does not use this row

        # Both ends are linear in each draw, so the gap between them is smallest with every draw at an end.
        corners = nominal[row][None]
        movers = in_order(neighbours.at(np.array([2 * row])))
        for edit in movers:
            ends = np.zeros((2, 2))  # of the draws for the row's two cells
            is_in_row = edit.cells // 2 == row
            ends[:, edit.cells[is_in_row] % 2] = np.clip(_ends(variant, edit)[:, is_in_row], -1e30, 1e30)
            draws = ends if edit.shared else np.array(list(itertools.product(*ends.T)))
            old = corners[:, None]
            new = {"set": 0 * old + draws, "scale": old * draws, "add": old + draws}[edit.operation]
            corners = np.where(np.isin(2 * row + np.arange(2), edit.cells), new, old).reshape(-1, 2)
            corners = _outermost(corners)

        lower, upper = corners[np.argmin(corners[:, 1] - corners[:, 0])]
        if lower > upper or (lower == upper and not may_meet):
            last = movers[-1]
            element = last.labels[np.argmax(last.cells // 2 == row)].rpartition(".")[0]
            return {last: f"{last.target} of {element} can reach [{lower:g}, {upper:g}], and must stay in order"}
    return {}


def _outermost(points: np.ndarray) -> np.ndarray:
    """Keep the corners of the points' hull, so that their number does not double with each term."""
    points = np.unique(points, axis=0)
    if len(points) <= _FEW_CORNERS:
        return points
    from scipy.spatial import ConvexHull  # slow to import, and seldom needed

    return points[ConvexHull(points, qhull_options="QJ").vertices]


def _vanishing_direction(
    opened: OpenedEnv, nominal: np.ndarray, variant: Variant, edits: Sequence[Edit], final: ValueRange
) -> dict[Edit, str]:
    """Find a quaternion or an axis whose components can all be zero at once, with the last term that moves it."""
    if not (opened.simulator and edits[0].is_in_model):
        return {}
    vectors = unit_vectors(opened.simulator.model, edits[0].field)
    may_vanish = ((final.low[vectors] <= 0) & (final.high[vectors] >= 0)).all(axis=1)
    if not may_vanish.any():
        return {}
    neighbours = Neighbours(edits[0].field, nominal, edits)
    for cells in vectors[may_vanish]:
        movers = [edit for edit in neighbours.at(cells) if np.isin(cells, edit.cells).any()]
        # A continuous draw passes through zero without ever stopping there.
        sizes = [variant.settings[edit.address].distribution.size for edit in movers]
        if movers and np.isfinite(sizes).all():
            last = movers[-1]
            label = last.labels[np.isin(last.cells, cells).argmax()].rpartition(".")[0]
            return {last: f"{last.target} of {label} can be all zeros, which is no direction"}
    return {}

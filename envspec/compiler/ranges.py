"""Each element's final range, and what it proves: an impossible value, a dead term, a held-out variant."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from envspec.compiler.terms import target_of
from envspec.physics.contacts import why_friction_is_unused
from envspec.physics.edits import in_order
from envspec.plan.plan import Edit
from envspec.sources.base import Source
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.ranges import NARROW_IT, two_sets
from envspec.spec.targets import is_below
from envspec.spec.variants import Variant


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
    impossible = {edit.name: found for edit in edits if (found := _impossible(source, edit, final, nominal))}
    leaders = [edit for edit in edits if edit.scales_inertia]
    if not impossible and 0 < len(leaders) < len(edits):  # inertia follows these alone
        followed = reach(source, variant, leaders, field)
        impossible = {edit.name: found for edit in leaders if (found := _impossible(source, edit, followed, nominal))}
    if impossible:
        # Blame the terms that get there on their own, or else the last of those that get there together.
        alone = [
            e
            for e in edits
            if e.name in impossible and _impossible(source, e, reach(source, variant, [e], field), nominal)
        ]
        for name in [edit.name for edit in alone] or [*impossible][-1:]:
            findings.add(Mistake(Code.IMPOSSIBLE_RANGE, impossible[name], NARROW_IT), origins[name])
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


def why_dead(source: Source, variant: Variant, edits: Sequence[Edit], edit: Edit) -> Mistake | None:
    """The cause, where the model alone shows that a term can do nothing."""
    final = reach(source, variant, edits, edit.field)
    others = reach(source, variant, [other for other in edits if other is not edit], edit.field)
    if edit.operation == "scale" and not np.any(others.of(edit)):
        message = f"{edit.name} is dead: it scales {edit.target}, which is zero"
        return Mistake(Code.DEAD_TERM, message, "use `set` or `add`, or give the model a value to scale")
    if source.simulator and edit.target == "geom.friction":
        cause = why_friction_is_unused(source.simulator.model, edit.cells // 3, final.low[::3], final.high[::3])
        if cause:
            hint = "select both geoms with `shared: true`, raise this geom's `priority`, or draw pair.friction"
            return Mistake(Code.DEAD_TERM, f"{edit.name} is dead: {cause}", hint)
    return None


def are_disjoint(first: Reach, second: Reach) -> bool:
    """Whether some cell has two ranges without a value in common, beyond rounding."""
    if first.low.shape != second.low.shape:
        return False
    pairs = ((first.high, second.low), (second.high, first.low))
    return any(((below < above) & ~np.isclose(below, above, rtol=1e-9, atol=0)).any() for below, above in pairs)

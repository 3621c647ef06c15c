"""Divides the values that a term draws among its distributions, and finds the values behind a mapping by name."""

from collections.abc import Iterable, Sequence

import numpy as np

from envspec.errors import listing
from envspec.resolving.calibration import patterns_by_slot
from envspec.spec.axes import EACH, is_axis_key
from envspec.spec.calibration import SlotNumbers
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.drawn_terms import DrawnTerm
from envspec.spec.nodes import Address

NOMINAL = "nominal"


def places_by_part(term: DrawnTerm, labels: Sequence[str]) -> dict[Address, np.ndarray]:
    """Find which of a term's values each of its `parts` draws. `labels` name them, with the axes varying fastest.

    Where a term has no `select`, `each` chooses the elements. Otherwise it must cover all that are selected.
    """
    axes = term.axis_parts
    found: dict[Address, np.ndarray] = {}
    for first, axis in enumerate(axes):
        places = np.arange(first, len(labels), len(axes))
        patterns = term.patterns_under(axis)
        if not patterns:
            found[axis] = places
            continue

        try:
            matches = _matching_patterns(patterns, [labels[place] for place in places.tolist()], EACH)
        except Mistake as mistake:
            raise mistake.at(term.operation, *axis, *mistake.path) from None
        missing = [labels[place] for index, place in enumerate(places.tolist()) if index not in matches]
        if missing and term.select:
            message = f"`{EACH}` leaves out {listing(missing)}, which the term selects"
            hint = "give every selected element a distribution, or select fewer"
            raise Mistake(Code.WRONG_SHAPE, message, hint, (term.operation, *axis, EACH), on_key=True)
        for pattern in patterns:
            found[*axis, EACH, pattern] = places[sorted(index for index in matches if matches[index] == pattern)]
    return found


def nominal_draws(stated: SlotNumbers, labels: Sequence[str], unchanging: np.ndarray) -> np.ndarray:
    """Give each of a term's values the draw that its `nominal` states. One that this leaves out is `unchanging`."""
    if isinstance(stated, tuple):
        hint = "write one number, or map the elements' names to numbers"
        raise Mistake(Code.WRONG_TYPE, "only a function or an option takes a list here", hint, (NOMINAL,))
    by_name = stated if isinstance(stated, dict) else {"*": stated}
    draws = unchanging.astype(float)
    for index, pattern in _matching_patterns(by_name, labels, NOMINAL).items():
        draws[index] = by_name[pattern]
    return draws


def _matching_patterns(patterns: Iterable[str], labels: Sequence[str], key: str) -> dict[int, str]:
    """Find the name or glob that matches each value, if one does. `key` is where the term has them."""
    return patterns_by_slot(patterns, [_names(label) for label in labels], key, "element")


def _names(label: str) -> list[str]:
    """One axis, as in "trunk.z", also goes by its element's name, and an element without a name by its index."""
    element, _, axis = label.rpartition(".")
    names = [label, element] if element and is_axis_key(axis) else [label]
    return names + [name[1:] for name in names if name.startswith("#")]

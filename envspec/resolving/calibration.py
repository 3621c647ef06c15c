"""Resolves a `scale` or an `offset`, of an observation term or of the actions, to one number for each slot."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

import numpy as np

from envspec.errors import listing, suggest
from envspec.kinds.base import OpenedEnv
from envspec.layout.layout import as_float32
from envspec.physics.elements import owners
from envspec.physics.selection import select
from envspec.spec.calibration import Keyframe, SlotNumbers
from envspec.spec.diagnostics import Code, Mistake

SlotNames = Callable[[], Sequence[Sequence[str]]]
"""Gives the names that each slot goes by, the usual one first. It is called only if the spec uses names."""


def number_for_each_slot(
    given: SlotNumbers | np.ndarray, width: int, key: str, names: SlotNames, noun: str = "slot"
) -> np.ndarray:
    """Spread one number, a list, or a mapping from names and globs over the slots. `key` is where the spec has it."""
    if isinstance(given, dict):
        return _by_name(given, names(), key, noun)
    if np.ndim(given) and np.size(given) != width:
        message = f"the list has {np.size(given)} numbers, for {width} values"
        raise Mistake(Code.WRONG_SHAPE, message, f"give {width}, or a single number", (key,))
    return np.broadcast_to(np.asarray(given, float), width)


def patterns_by_slot(given: Iterable[str], slots: Sequence[Sequence[str]], key: str, noun: str) -> dict[int, str]:
    """Find the one name or glob of a mapping that matches each slot, if any does. Messages call a slot `noun`."""
    covered_by: dict[int, str] = {}
    for pattern in given:
        matched = [index for index, names in enumerate(slots) if pattern in names]
        matched = matched or [i for i, names in enumerate(slots) if any(fnmatchcase(name, pattern) for name in names)]
        if not matched:
            hint = suggest(pattern, [names[0] for names in slots], f"{noun}s")
            raise Mistake(Code.UNKNOWN_NAME, f"no {noun} matches {pattern!r}", hint, (key, pattern), on_key=True)
        for index in matched:
            other = covered_by.setdefault(index, pattern)
            if other != pattern:
                message = f"{other!r} and {pattern!r} both match {slots[index][0]}"
                hint = f"let each {noun} match only one"
                raise Mistake(Code.CONFLICT, message, hint, (key, pattern), on_key=True)
    return covered_by


def _by_name(given: dict[str, float], slots: Sequence[Sequence[str]], key: str, noun: str) -> np.ndarray:
    covered_by = patterns_by_slot(given, slots, key, noun)
    missing = [names[0] for index, names in enumerate(slots) if index not in covered_by]
    if missing:
        hint = f"add {'it' if len(missing) == 1 else 'them'}: each {noun} needs a number"
        raise Mistake(Code.WRONG_SHAPE, f"`{key}` leaves out {listing(missing)}", hint, (key,), on_key=True)
    return np.array([given[covered_by[index]] for index in range(len(slots))])


def names_of_slot(label: str) -> tuple[str, ...]:
    """List the names of a slot: its label, and for one such as "gyro.2" also the element's own name."""
    element, _, row = label.rpartition(".")
    return (label, element) if element and row.isdigit() else (label,)


def for_layout(numbers: np.ndarray, neutral: float) -> tuple[float, ...] | None:
    """Round the slots' numbers to float32, which is what runs, or return None if all are neutral.

    A keyframe then gives one fingerprint on every engine.
    """
    return None if np.all(numbers == neutral) else tuple(map(as_float32, numbers))


def keyframe_index(opened: OpenedEnv, keyframe: Keyframe) -> int:
    """Find the keyframe that an `offset` names in the env's model."""
    try:
        model = opened.require_simulator("a keyframe").model
        return select(owners(model, "key")._replace(noun="keyframe"), [keyframe.keyframe])[0]
    except Mistake as mistake:
        raise mistake.at("offset", "keyframe") from None

"""Resolves the names, globs and indices of a `select` to elements of a model, such as bodies or joints."""

from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

import mujoco

from envspec.errors import suggest
from envspec.physics.elements import Elements, owners
from envspec.spec.diagnostics import Code, Mistake

Selectors = Sequence[str | int]


def select(elements: Elements, selectors: Selectors | None, exclude: Selectors = (), key: str = "select") -> list[int]:
    """Return some elements' indices, each once, in the selectors' order. A glob expands in the model's order.

    Without selectors, it is all that `*` matches. `key` is the key of the spec that gave them, for diagnostics.
    """
    excluded = set(_matches(elements, exclude, "exclude"))
    chosen = _matches(elements, selectors, key) if selectors else _glob(elements, "*")
    chosen = [index for index in dict.fromkeys(chosen) if index not in excluded]
    if chosen:
        return chosen
    message = f"this leaves no {elements.noun}"
    if excluded:
        raise Mistake(Code.UNKNOWN_NAME, message, "exclude less", ("exclude",))
    raise Mistake(Code.UNKNOWN_NAME, message, f"the model has no {elements.noun} to choose", (key,))


def select_of_one_type(
    model: mujoco.MjModel, types: str | tuple[str, ...], selectors: Selectors | None, key: str = "select"
) -> tuple[Elements, list[int]]:
    """Choose from the first type of elements, such as "geom" or else "body", that has a match for every selector."""
    if isinstance(types, str):
        return owners(model, types), select(owners(model, types), selectors, key=key)
    candidates = [owners(model, name) for name in types]
    for elements in candidates:
        with suppress(Mistake):
            return elements, select(elements, selectors)

    # Tell a selector that matches nothing at all from those that match different types.
    nouns = " or ".join(elements.noun for elements in candidates)
    names = list(dict.fromkeys(name for elements in candidates for name in elements.names if name))
    most = max(len(elements.names) for elements in candidates)
    for position, selector in enumerate(selectors or ()):
        if not any(_matched(elements, selector) for elements in candidates):
            hint = suggest(selector, names) if isinstance(selector, str) else f"use an index below {most}"
            raise Mistake(Code.UNKNOWN_NAME, f"no {nouns} matches {selector!r}", hint, (key, position))
    message = f"these are not all of one type: {nouns}"
    raise Mistake(Code.CONFLICT, message, "name each by the same type, or read them in two sources", (key,))


def _glob(elements: Elements, pattern: str) -> list[int]:
    return [i for i, name in enumerate(elements.names) if i not in elements.unglobbed and fnmatchcase(name, pattern)]


def _matched(elements: Elements, selector: str | int) -> list[int]:
    if isinstance(selector, int):
        return [selector] if selector < len(elements.names) else []
    matched = [i for i, name in enumerate(elements.names) if name == selector] or _glob(elements, selector)
    if not matched and selector in elements.aliases:
        return [elements.aliases[selector]]
    return matched


def _matches(elements: Elements, selectors: Selectors, key: str) -> list[int]:
    found = []
    for position, selector in enumerate(selectors):
        matched = _matched(elements, selector)
        if not matched:
            message = f"no {elements.noun} matches {selector!r}"
            raise Mistake(Code.UNKNOWN_NAME, message, _hint(elements, selector), (key, position))
        found += matched
    return found


def _hint(elements: Elements, selector: str | int) -> str:
    count = len(elements.names)
    named = [name for name in (*elements.names, *elements.aliases) if name]
    if not count:
        return "the model has none"
    if isinstance(selector, int):
        return f"there are {count}, counted from 0"
    return suggest(selector, named) if named else f"none has a name: use an index below {count}"

"""Resolves the names, globs and indices of a `select` to elements of a model, such as bodies or joints."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from envspec.errors import suggest
from envspec.physics.elements import Elements
from envspec.spec.diagnostics import Code, Mistake

Selectors = Sequence[str | int]


def select(elements: Elements, selectors: Selectors | None, exclude: Selectors = (), key: str = "select") -> list[int]:
    """Choose some elements.

    Args:
        elements: Those to choose from.
        selectors: Names, globs and indices; or None for all that `*` matches.
        exclude: The same for the elements to leave out.
        key: The key of the spec that gave `selectors`, for diagnostics.

    Returns:
        Their indices, each once, in the order of the selectors. A glob expands in the model's order.

    Raises:
        Mistake: If a selector matches nothing, or nothing is left.
    """
    excluded = set(_matches(elements, exclude, "exclude"))
    chosen = _matches(elements, selectors, key) if selectors else _glob(elements, "*")
    chosen = [index for index in dict.fromkeys(chosen) if index not in excluded]
    if not chosen:
        hint = "exclude less" if excluded else f"the model has no {elements.noun} to choose"
        raise Mistake(Code.UNKNOWN_NAME, f"this leaves no {elements.noun}", hint, ("exclude" if excluded else key,))
    return chosen


def _glob(elements: Elements, pattern: str) -> list[int]:
    return [i for i, name in enumerate(elements.names) if i not in elements.unglobbed and fnmatchcase(name, pattern)]


def _matches(elements: Elements, selectors: Selectors, key: str) -> list[int]:
    found = []
    for position, selector in enumerate(selectors):
        if isinstance(selector, int):
            matched = [selector] if selector < len(elements.names) else []
        else:
            matched = [i for i, name in enumerate(elements.names) if name == selector] or _glob(elements, selector)
            if not matched and selector in elements.aliases:
                matched = [elements.aliases[selector]]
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

"""Names, globs and indices to elements."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from envspec.errors import suggest
from envspec.physics.elements import Elements
from envspec.spec.diagnostics import Code, Mistake

Selectors = Sequence[str | int]


def select(elements: Elements, selectors: Selectors | None, exclude: Selectors = (), key: str = "select") -> list[int]:
    """In the order of the selectors; a glob expands in the model's order. No selectors means all."""
    excluded = set(_matches(elements, exclude, "exclude"))
    chosen = _matches(elements, selectors, key) if selectors else _glob(elements, "*")
    if not (chosen := [index for index in dict.fromkeys(chosen) if index not in excluded]):
        hint = "exclude less" if excluded else f"the model has no {elements.noun} to choose"
        raise Mistake(Code.UNKNOWN_NAME, f"this leaves no {elements.noun}", hint, ("exclude" if excluded else key,))
    return chosen


def _glob(elements: Elements, pattern: str) -> list[int]:
    return [i for i, name in enumerate(elements.names) if i not in elements.unglobbed and fnmatchcase(name, pattern)]


def _matches(elements: Elements, selectors: Selectors, key: str) -> list[int]:
    found, count = [], len(elements.names)
    for position, selector in enumerate(selectors):
        if isinstance(selector, int):
            matched, hint = [selector] * (selector < count), f"there are {count}, counted from 0"
        else:
            matched = [i for i, name in enumerate(elements.names) if name == selector] or _glob(elements, selector)
            named = [name for name in elements.names if name]
            hint = (
                "" if matched else suggest(selector, named) if named else f"none has a name: use an index below {count}"
            )
        if not matched:
            raise Mistake(Code.UNKNOWN_NAME, f"no {elements.noun} matches {selector!r}", hint, (key, position))
        found += matched
    return found

"""Spells values as YAML, and sets of a model's names as short selectors. Whatever a name holds, it stays text."""

import math
import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from itertools import combinations
from typing import Any

import numpy as np
import yaml

from envspec.physics.elements import Elements
from envspec.spec.scalars import FLAG_WORDS

_WORD = re.compile(r"[A-Za-z_][\w.-]*")
_PART = re.compile(r"\d+|[A-Z]?[^\W\dA-Z_]+|[A-Z]")  # of a name: LHipYaw2 has four
_WIDTH = 120


def quoted(value: object) -> str:
    """Plain data as one line of YAML that a spec reads back as the same data."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{quoted(key)}: {quoted(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(quoted, value)) + "]"
    if isinstance(value, str) and _WORD.fullmatch(value) and value.lower() not in (*FLAG_WORDS, "null"):
        return value
    # PyYAML decides by the rules of YAML 1.1 whether text needs quotes, so all other text gets them.
    style = '"' if isinstance(value, str) else None
    return yaml.safe_dump(value, default_style=style, allow_unicode=True, width=math.inf).partition("\n")[0]


def entry(key: str, value: object, indent: int = 0) -> str:
    """A key and its value: on one line if that fits, and else as a block."""
    margin = " " * indent
    line = f"{margin}{quoted(key)}: {quoted(value)}"
    if len(line) <= _WIDTH or not isinstance(value, dict | list):
        return line
    if isinstance(value, dict):
        lines = [entry(name, item, indent + 2) for name, item in value.items()]
    else:
        lines = [f"{margin}  - {quoted(item)}" for item in value]
    return "\n".join([f"{margin}{quoted(key)}:", *lines])


def rounded(number: float, digits: int = 2) -> float:
    """Keep a few significant digits, as a guess deserves no more. A whole number is written without a point."""
    short = float(f"{number:.{digits}g}")
    return int(short) if short.is_integer() else short


def decimals(numbers: Any, places: int = 3) -> Any:
    """Round a number, or an array into lists, to so many places. Lengths keep their millimetres."""
    if np.ndim(numbers):
        return [decimals(each, places) for each in numbers]
    return rounded(round(float(numbers), places), 12)


def selector_of(elements: Elements, index: int) -> str | int:
    """An element's name, or else its index."""
    return elements.names[index] or int(index)


def selectors_of(elements: Elements, chosen: Collection[int]) -> str | int | list[str | int]:
    """A short `select` of just these elements."""
    others = [name for i, name in enumerate(elements.names) if i not in chosen and i not in elements.unglobbed]
    names = [elements.names[index] for index in chosen if elements.names[index]]
    found: list[str | int] = [*_cover(names, others)]
    found += [int(index) for index in chosen if not elements.names[index]]
    return found[0] if len(found) == 1 else found


def by_globs(values: Mapping[str, float], others: Collection[str] = ()) -> dict[str, float]:
    """Shorten a mapping from names to numbers with globs. No two match one name, and none matches the `others`."""
    found: dict[str, float] = {}
    for value in dict.fromkeys(values.values()):
        names = [name for name in values if values[name] == value]
        rest = [name for name in values if values[name] != value]
        found |= dict.fromkeys(_cover(names, [*rest, *others]), value)
    return found


def _cover(names: list[str], others: list[str]) -> list[str]:
    """Few globs or names that match each of `names` once, and none of the `others`."""
    found = []
    while names:
        allowed = [glob for glob in _globs(names[0]) if glob not in names + others and not _matches(glob, others)]
        glob = max(allowed, key=lambda glob: len(_matches(glob, names)), default="")
        matched = _matches(glob, names)
        if len(matched) < 2:
            glob = names[0]
            matched = names[:1]
        found.append(glob)
        others = [*others, *matched]
        names = [name for name in names if name not in matched]
    return found


def _globs(name: str) -> list[str]:
    """The globs that keep a run of a name's parts, with the most telling first."""
    edges = sorted({0, len(name), *(edge for word in _PART.finditer(name) for edge in word.span())})
    globs = []
    for start, end in combinations(edges, 2):
        kept = name[start:end]
        if len(kept) >= 3 and not re.search(r"[*?\[]", kept):
            globs.append("*" * (start > 0) + kept + "*" * (end < len(name)))
    return ["*", *sorted(globs, key=len, reverse=True)]


def _matches(glob: str, names: list[str]) -> list[str]:
    return [name for name in names if fnmatchcase(name, glob)]

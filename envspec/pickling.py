"""Pickles the public objects as versioned plain data. docs/formats.md describes the format.

A pickle names the function that rebuilds it. All of them name `restore`, so its module and its name must never change,
and every class is free to move.
"""

import pkgutil
from typing import Any

from envspec.errors import EnvspecError
from envspec.version import __version__

# For each kind of object: the version of its data, and the function that reads this version and the earlier ones.
# They are imported late, as a robot that opens statistics may have nothing but NumPy.
_KINDS = {
    "Layout": (1, "envspec.layout.stored:layout_from_data"),
    "Pipeline": (1, "envspec.pipeline:from_pickled"),
    "Report": (1, "envspec.evaluation.report:from_pickled"),
    "Runtime": (1, "envspec.runtime:from_pickled"),
    "Stats": (1, "envspec.stats.statistics:from_pickled"),
}


def reduced(kind: str, data: dict[str, Any]) -> tuple[object, ...]:
    """Return what `__reduce__` gives for an object of this kind and with this data."""
    version, _ = _KINDS[kind]
    return restore, (kind, version, data)


def restore(kind: str, version: int, data: dict[str, Any]) -> object:
    """Rebuild an object from its pickle."""
    if kind not in _KINDS or version > _KINDS[kind][0]:
        raise EnvspecError(
            f"this pickle of a {kind} has format version {version}, which envspec {__version__} does not know; "
            "upgrade envspec to read it"
        )
    _, reader = _KINDS[kind]
    return pkgutil.resolve_name(reader)(data)

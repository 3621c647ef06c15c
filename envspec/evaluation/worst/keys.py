"""Keys of a spec as plain data, in which the worst values are written."""

import itertools
from collections.abc import Collection, Iterator
from typing import Any

from envspec.spec.nodes import Address

Keys = dict[str, Any]

WORST = "worst"


def free_names(taken: Collection[str]) -> Iterator[str]:
    """Name variants: worst, worst_2 and so on, without those that are taken."""
    names = itertools.chain([WORST], (f"{WORST}_{number}" for number in itertools.count(2)))
    return (name for name in names if name not in taken)


def nested(path: Address, value: object) -> Keys:
    """Put a value under some keys."""
    first, *rest = path
    return {first: nested(tuple(rest), value) if rest else value}

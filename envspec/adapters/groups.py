"""For trainers whose actor sees the whole observation: one group out of several."""

import warnings
from typing import Any

from envspec.errors import EnvspecError, suggest
from envspec.plan.layout import Layout


def key_of(layout: Layout, group: str | None) -> str | None:
    """The key to take from each observation, if any."""
    structure = layout.structure
    names = list(structure) if isinstance(structure, dict) else [structure] if isinstance(structure, str) else []
    if group is not None and group not in names:
        raise EnvspecError(f"there is no group {group!r}; {suggest(group, names, 'groups')}")
    return group if isinstance(structure, dict) else None


def pick(values: Any, key: str | None) -> Any:
    return values if key is None else values[key]


def warn_of_critic(layout: Layout, group: str | None, trainer: str) -> None:
    if group is None and isinstance(layout.structure, dict) and "critic" in layout.structure:
        message = f"{trainer}'s actor will see the group `critic` too; pass group='policy' to hide it"
        warnings.warn(message, stacklevel=3)

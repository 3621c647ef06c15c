"""Selects one observation group, for the adapters of trainers whose actor sees the whole observation.

A spec may have several groups, such as `policy` and a privileged `critic`. SB3, RLlib and garage cannot give one to the
actor and another to the critic, so their adapters take a `group` argument, which this module checks and applies.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from envspec.errors import EnvspecError, suggest
from envspec.layout.layout import Layout, Structure
from envspec.types import Array

_Nested = TypeVar("_Nested")  # observations or their space, whose parts are of the same kind as the whole


def group_key(layout: Layout, group: str | None) -> str | None:
    """Check a user's `group` argument, and return the key to pass to `select_group`.

    Args:
        layout: The spec's layout.
        group: The name of the group to show to the trainer, or None for the whole observation.

    Returns:
        The group's name if the observation is a dict. None if no group was chosen, or if it is the only array.

    Raises:
        EnvspecError: If there is no such group.
    """
    structure = layout.structure
    names = list(structure) if isinstance(structure, dict) else [structure] if isinstance(structure, str) else []
    if group is not None and group not in names:
        raise EnvspecError(f"there is no group {group!r}; {suggest(group, names, 'groups')}")
    return group if isinstance(structure, dict) else None


def select_group(values: _Nested, key: str | None) -> _Nested:
    """Take one group out of an observation, or out of its space.

    Args:
        values: An observation, a batch of them, or the observation space.
        key: What `group_key` returned.

    Returns:
        The entry under `key`, or all of `values` if that is None.
    """
    return values if key is None else cast("Mapping[str, _Nested]", values)[key]


def warn_if_actor_sees_critic(layout: Layout, group: str | None, trainer: str) -> None:
    """Warn if the spec has a `critic` group and the user has chosen no group, so that the actor would see it.

    Args:
        layout: The spec's layout.
        group: The user's `group` argument.
        trainer: The trainer's name, for the message.
    """
    if group is None and isinstance(layout.structure, dict) and "critic" in layout.structure:
        message = f"{trainer}'s actor will see the group `critic` too; pass group='policy' to hide it"
        warnings.warn(message, stacklevel=3)


def by_group(structure: Structure, obs: Any) -> dict[str, Array]:
    """Take an observation of some structure apart, into its arrays by their groups' names. A dict may lack keys."""
    if isinstance(structure, str):
        return {structure: obs}
    keys: Sequence[Any] = [key for key in structure if key in obs] if isinstance(structure, dict) else range(len(obs))
    return {name: values for key in keys for name, values in by_group(structure[key], obs[key]).items()}


def has_no_lanes(layout: Layout, groups: Mapping[str, Array]) -> bool:
    """Tell whether some groups are a single observation, as a runtime gives it, and not a batch."""
    name, values = next(iter(groups.items()))
    return np.ndim(values) == len(layout.group(name).shape)

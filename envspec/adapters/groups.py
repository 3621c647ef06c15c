"""Picks observation groups for a trainer.

A spec may have several groups, such as `policy` and a privileged `critic`. Some trainers cannot give one to the actor
and another to the critic, so their adapters take a `group` argument, which this module checks and applies.
"""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from envspec.adapters.trainers import Trainer
from envspec.errors import EnvspecError, listing, suggest
from envspec.layout.layout import Layout, Structure
from envspec.types import Array

_Nested = TypeVar("_Nested")  # observations or their space, whose parts are of the same kind as the whole

CRITIC_GROUPS = ("critic", "privileged_state")
"""The names of a critic's own group: envspec's, and then Playground's."""


def group_key(trainer: Trainer, layout: Layout, group: str | None) -> str | None:
    """Check a user's `group` argument, and return the key for `select_group`. None stands for the whole observation."""
    structure = layout.structure
    parts = structure if isinstance(structure, dict) else {}
    is_one_array = isinstance(structure, str)
    if group is not None:
        names = [str(structure)] if is_one_array else list(parts)
        if group not in names:
            raise EnvspecError(f"there is no group {group!r}; {suggest(group, names, 'groups')}")
        return None if is_one_array else group

    if trainer.groups == "one" and not is_one_array:
        names = [key for key, part in parts.items() if isinstance(part, str)]
        fix = "join them in a group under `observations`"
        if names:
            fix += f", or pass group= with one of {listing(names)}"
        raise EnvspecError(f"the observation has several arrays, and {trainer.title}'s policies take one; {fix}")
    if trainer.groups == "all" and "critic" in parts:
        message = f"{trainer.title}'s actor will see the group `critic` too; pass group='policy' to hide it"
        warnings.warn(message, stacklevel=3)
    return None


def groups_by_role(layout: Layout) -> dict[str, list[str]]:
    """Name the groups that an actor and a critic read by default. A critic's own group is hidden from the actor."""
    names = [group.name for group in layout.groups]
    critic = [name for name in CRITIC_GROUPS if name in names][:1]
    actor = ["policy"] if "policy" in names else [name for name in names if name not in critic] or names
    return {"actor": actor, "critic": critic or actor}


def select_group(values: _Nested, key: str | None) -> _Nested:
    """Take the group that `group_key` has chosen out of an observation, or out of its space."""
    return values if key is None else cast("Mapping[str, _Nested]", values)[key]


def normalized_groups(layout: Layout, among: Collection[str] | None = None) -> list[str]:
    """Name the groups that the spec normalizes, of all or among some."""
    return [group.name for group in layout.groups if group.normalize and (among is None or group.name in among)]


def by_group(structure: Structure, obs: Any) -> dict[str, Array]:
    """Take an observation of some structure apart, into its arrays by their groups' names. A dict may lack keys."""
    if isinstance(structure, str):
        return {structure: obs}
    keys: Sequence[Any] = range(len(obs))
    if isinstance(structure, dict):
        keys = [key for key in structure if key in obs]
    return {name: values for key in keys for name, values in by_group(structure[key], obs[key]).items()}


def has_no_lanes(layout: Layout, groups: Mapping[str, Array]) -> bool:
    """Tell whether some groups are a single observation, as a runtime gives it, and not a batch."""
    name, values = next(iter(groups.items()))
    return np.ndim(values) == len(layout.group(name).shape)

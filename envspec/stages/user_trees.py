"""A policy's carry and parameters, in whatever containers their author likes.

The stages' own trees are only dicts and tuples, and a list there is an array, as a caller's action may be. Here lists,
dataclasses and all that is registered with JAX are containers too. JAX is used only if the caller has imported it.
"""

import copy
import dataclasses
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from envspec.errors import EnvspecError
from envspec.plan.plan import Array
from envspec.stages.arrays import Namespace, never, where


def map_user_tree(
    function: Callable[..., Any], tree: Any, *others: Any, is_leaf: Callable[[Any], bool] | None = None
) -> Any:
    """Map over the leaves of one or more trees of the same structure.

    Args:
        function: Gets one leaf of each tree.
        tree: The tree whose containers the result has. None stays None.
        *others: The other trees.
        is_leaf: Picks containers that `function` is to get whole.

    Returns:
        A new tree with the results.
    """

    def visit(node: Any, *rest: Any) -> Any:
        if node is None:
            return None
        if isinstance(node, np.ndarray) or (is_leaf and is_leaf(node)):
            return function(node, *rest)
        if isinstance(node, list | tuple):
            items = [visit(*parts) for parts in zip(node, *rest, strict=True)]
            return type(node)(*items) if hasattr(node, "_fields") else type(node)(items)
        if type(node) is not dict and (jax := sys.modules.get("jax")) and not jax.tree_util.all_leaves([node]):
            return jax.tree.map(visit, node, *rest, is_leaf=lambda child: child is not node)
        if isinstance(node, Mapping):
            return {key: visit(value, *[other[key] for other in rest]) for key, value in node.items()}
        if is_dataclass_instance(node):
            names = [field.name for field in dataclasses.fields(node)]
            return with_fields(
                copy.copy(node), {name: visit(*[getattr(each, name) for each in (node, *rest)]) for name in names}
            )
        return function(node, *rest)

    return visit(tree, *others)


def is_dataclass_instance(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def with_fields(instance: Any, values: dict[str, Any]) -> Any:
    """Set the fields of a new dataclass instance, also if it is frozen or has an `__init__` of its own."""
    for name, value in values.items():
        object.__setattr__(instance, name, value)
    return instance


def require_first_axis(leaf: Any, size: int, what: str, unit: str) -> Any:
    """Return `leaf` if it is an array with one entry for each of `size` lanes or tasks, and raise otherwise."""
    shape = tuple(getattr(leaf, "shape", (len(leaf),) if isinstance(leaf, list) else ()))
    if shape[:1] != (size,):
        raise EnvspecError(
            f"{what} must hold arrays whose first axis has an entry for each of the {size} {unit}, and it has "
            f"{type(leaf).__name__} of shape {shape}; stack the {unit} along the first axis of each array"
        )
    return leaf


def keep_carry(xp: Namespace, lanes: Array, old: Any, new: Any) -> Any:
    """The carry `new`, with `old` in the lanes that are true: those whose episode has ended, within a trial."""

    def kept(before: Array, after: Array) -> Array:
        return where(xp, lanes, before, require_first_axis(after, len(lanes), "a policy's carry", "lanes"))

    return new if old is None or never(xp, lanes) else map_user_tree(kept, old, new)


def is_task_axis(node: object) -> bool:
    """Whether a list stands for an array's first axis: it holds numbers or objects, and no arrays or lists."""
    if not isinstance(node, list):
        return False
    found: list[Any] = []
    map_user_tree(found.append, tuple(node), is_leaf=lambda item: isinstance(item, list))
    return bool(found) and not any(isinstance(leaf, list) or getattr(leaf, "ndim", 0) for leaf in found)

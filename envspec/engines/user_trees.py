"""Maps over a policy's carry and parameters, in whatever containers their author chose.

Evaluation and the task collector use this to slice, stack and reset them lane by lane.

The stages' own trees are only dicts and tuples, and a list there is an array, as a caller's action may be. Here lists,
dataclasses and all that is registered with JAX are containers too. JAX is used only if the caller has imported it.
"""

import copy
import dataclasses
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar

import numpy as np

from envspec.arrays import known_all_false, where
from envspec.errors import EnvspecError
from envspec.types import Array, Namespace

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T")


def map_user_tree(
    function: Callable[..., object], tree: object, *others: object, is_leaf: Callable[[object], bool] | None = None
) -> Any:
    """Map over the leaves of trees of one structure. None stays None, and `is_leaf` picks containers to take whole."""

    def visit(node: object, *rest: Any) -> object:
        if node is None:
            return None
        if isinstance(node, np.ndarray) or (is_leaf and is_leaf(node)):
            return function(node, *rest)
        if isinstance(node, list | tuple):
            items: list[Any] = [visit(*parts) for parts in zip(node, *rest, strict=True)]
            return type(node)(*items) if hasattr(node, "_fields") else type(node)(items)
        jax = sys.modules.get("jax")
        if jax and type(node) is not dict and not jax.tree_util.all_leaves([node]):
            return jax.tree.map(visit, node, *rest, is_leaf=lambda child: child is not node)
        if isinstance(node, Mapping):
            return {key: visit(value, *[other[key] for other in rest]) for key, value in node.items()}
        if is_dataclass_instance(node):
            names = [field.name for field in dataclasses.fields(node)]
            values = {name: visit(*[getattr(each, name) for each in (node, *rest)]) for name in names}
            return with_fields(copy.copy(node), values)
        return function(node, *rest)

    return visit(tree, *others)


def is_dataclass_instance(value: object) -> TypeGuard["DataclassInstance"]:
    """Tell an instance of a dataclass from anything else, the dataclass itself included."""
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def with_fields(instance: T, values: Mapping[str, object]) -> T:
    """Set the fields of a new dataclass instance in place, even if it is frozen or has an `__init__` of its own."""
    for name, value in values.items():
        object.__setattr__(instance, name, value)
    return instance


def require_first_axis(leaf: T, size: int, what: str, unit: str) -> T:
    """Return a leaf, if it has an entry for each of `size` lanes or tasks. `what` and `unit` are for the message."""
    shape = tuple(getattr(leaf, "shape", (len(leaf),) if isinstance(leaf, list) else ()))
    if shape[:1] != (size,):
        raise EnvspecError(
            f"{what} must hold arrays whose first axis has an entry for each of the {size} {unit}, and it has "
            f"{type(leaf).__name__} of shape {shape}; stack the {unit} along the first axis of each array"
        )
    return leaf


def keep_carry(xp: Namespace, lanes: Array, old: T, new: T) -> T:
    """Keep a recurrent policy's `old` carry in the flagged lanes, whose episode has ended within a trial."""

    def kept(before: Array, after: Array) -> Array:
        return where(xp, lanes, before, require_first_axis(after, len(lanes), "a policy's carry", "lanes"))

    if old is None or known_all_false(xp, lanes):
        return new
    return map_user_tree(kept, old, new)


def is_task_axis(node: object) -> bool:
    """Say whether a list stands for an array's first axis: it holds numbers or objects, and no arrays or lists."""
    if not isinstance(node, list):
        return False
    found: list[object] = []
    map_user_tree(found.append, tuple(node), is_leaf=lambda item: isinstance(item, list))
    return bool(found) and not any(isinstance(leaf, list) or getattr(leaf, "ndim", 0) for leaf in found)

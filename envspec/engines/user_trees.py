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
    """Map over the leaves of one or more trees of the same structure.

    Args:
        function: Gets one leaf of each tree.
        tree: The tree whose containers the result has. None stays None.
        *others: The other trees.
        is_leaf: Picks containers that `function` is to get whole.

    Returns:
        A new tree with the results.
    """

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
            return with_fields(
                copy.copy(node), {name: visit(*[getattr(each, name) for each in (node, *rest)]) for name in names}
            )
        return function(node, *rest)

    return visit(tree, *others)


def is_dataclass_instance(value: object) -> TypeGuard["DataclassInstance"]:
    """Tell an instance of a dataclass from anything else.

    Args:
        value: Any object.

    Returns:
        True for an instance, and False for the dataclass itself.
    """
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def with_fields(instance: T, values: Mapping[str, object]) -> T:
    """Set the fields of a new dataclass instance, even if it is frozen or has an `__init__` of its own.

    Args:
        instance: The instance, which is changed in place.
        values: The values, by field name.

    Returns:
        The same instance.
    """
    for name, value in values.items():
        object.__setattr__(instance, name, value)
    return instance


def require_first_axis(leaf: T, size: int, what: str, unit: str) -> T:
    """Check that a leaf of a user's tree has one entry for each lane or task.

    Args:
        leaf: An array or a list.
        size: The number of lanes or tasks.
        what: What the message calls the tree, such as "a policy's carry".
        unit: "lanes" or "tasks", for the message.

    Returns:
        The leaf itself.

    Raises:
        EnvspecError: If its first axis is missing or has another size.
    """
    shape = tuple(getattr(leaf, "shape", (len(leaf),) if isinstance(leaf, list) else ()))
    if shape[:1] != (size,):
        raise EnvspecError(
            f"{what} must hold arrays whose first axis has an entry for each of the {size} {unit}, and it has "
            f"{type(leaf).__name__} of shape {shape}; stack the {unit} along the first axis of each array"
        )
    return leaf


def keep_carry(xp: Namespace, lanes: Array, old: T, new: T) -> T:
    """Hold a recurrent policy's carry still in the lanes whose episode has ended, within a trial.

    Args:
        xp: The array library: `numpy` or `jax.numpy`.
        lanes: Flags for the lanes that keep their old carry.
        old: The carry before the step, or None if the policy has none.
        new: The carry that the policy returned.

    Returns:
        The carry with `old` in the flagged lanes and `new` in the others.

    Raises:
        EnvspecError: If the two must be mixed, and an array of `new` does not have the lanes first.
    """

    def kept(before: Array, after: Array) -> Array:
        return where(xp, lanes, before, require_first_axis(after, len(lanes), "a policy's carry", "lanes"))

    return new if old is None or known_all_false(xp, lanes) else map_user_tree(kept, old, new)


def is_task_axis(node: object) -> bool:
    """Say whether a list stands for the first axis of an array, instead of being a container of arrays.

    Args:
        node: Any part of a user's tree.

    Returns:
        True for a list that holds numbers or other objects, and no arrays or lists.
    """
    if not isinstance(node, list):
        return False
    found: list[object] = []
    map_user_tree(found.append, tuple(node), is_leaf=lambda item: isinstance(item, list))
    return bool(found) and not any(isinstance(leaf, list) or getattr(leaf, "ndim", 0) for leaf in found)

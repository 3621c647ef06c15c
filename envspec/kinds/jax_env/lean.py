"""Cuts an env's state down to the arrays that its next step reads: about a tenth of MJX's.

Most of a simulator's state, such as its contacts and its mass matrix, is computed afresh in every step. `Lean` traces
the step once to find the leaves that are live: those that a result depends on, now or at any later step. The simulation
carries only these between steps, and fills the others with zeros when it calls the env.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr
from jax.typing import DTypeLike

from envspec.compat.jax import inputs_read
from envspec.errors import EnvspecError
from envspec.types import Array

_State = TypeVar("_State")


class Lean(Generic[_State]):
    """Converts between a state, which is any pytree, and the tuple of its live leaves."""

    def __init__(
        self,
        step: Callable[..., tuple[object, ...]],
        state: _State,
        arguments: Sequence[object],
        always: Callable[[_State], Sequence[object]],
        never: Callable[[_State], Sequence[tuple[Any, Array]]],
    ) -> None:
        """Trace a `step` of one lane's state and `arguments`, whose first result is the next state.

        Only shapes and dtypes are read. From a state, `always` picks the leaves to keep in any case, or None for one
        that it lacks. `never` picks those to drop in any case, each with the value to fill it with.
        """
        self._tree: Any  # a PyTreeDef, which JAX does not declare as a type
        shapes, self._tree = jax.tree.flatten(state)
        self._shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in shapes]
        while True:
            traced, result = jax.make_jaxpr(step, return_shape=True)(self._tree.unflatten(self._shapes), *arguments)
            # A value that starts as a whole number may go on as a float.
            wider = self._widened(state, result[0])
            if wider == self._shapes:
                break
            self._shapes = wider

        # A state whose leaves are their own indices lets the caller's functions name leaves.
        self._positions = self._tree.unflatten(range(len(shapes)))
        wanted = set(always(self._positions))
        live = _live(traced.jaxpr, [index in wanted for index in range(len(shapes))])
        self._fillings = dict(never(self._positions))
        self._kept = [index for index, is_live in enumerate(live) if is_live and index not in self._fillings]

    def shrink(self, state: _State) -> tuple[Array, ...]:
        """Keep the live leaves of a state, with or without an axis of lanes, in the dtypes that every step keeps."""
        leaves = self._tree.flatten_up_to(state)
        return tuple(_cast(leaves[index], self._shapes[index].dtype) for index in self._kept)

    def grow(self, kept: tuple[Array, ...]) -> _State:
        """Rebuild one lane's whole state, with its filling or zeros in the place of each leaf that was dropped."""
        known = dict(zip(self._kept, kept, strict=True))
        return self._tree.unflatten([known[i] if i in known else self._blank(i) for i in range(len(self._shapes))])

    def leaf(self, kept: tuple[Array, ...], pick: Callable[[_State], object]) -> Array | None:
        """Read the leaf that `pick` takes from a state, if any, without rebuilding that. It must be always kept."""
        position = pick(self._positions)
        if isinstance(position, int):
            return kept[self._kept.index(position)]
        return None

    def _blank(self, index: int) -> Array:
        leaf = self._shapes[index]
        if index in self._fillings:
            return jnp.full(leaf.shape, self._fillings[index], leaf.dtype)
        return jnp.zeros(leaf.shape, leaf.dtype)

    def _widened(self, start: _State, following: _State) -> list[jax.ShapeDtypeStruct]:
        """Return the leaves' shapes, with dtypes that hold both a reset's values and a step's."""
        before = _shapes_by_path(start)
        after = _shapes_by_path(following)
        if before != after:
            differing = [path for path in before | after if before.get(path) != after.get(path)]
            paths = ", ".join(path.removeprefix("[1]") for path in differing)
            raise EnvspecError(f"the env's reset and step disagree on state{paths}: make both give it, in one shape")

        widened = []
        for old, new in zip(self._shapes, jax.tree.leaves(following), strict=True):
            if new.dtype != old.dtype:
                old = jax.ShapeDtypeStruct(old.shape, jnp.promote_types(old.dtype, new.dtype))
            widened.append(old)
        return widened


def _shapes_by_path(tree: object) -> dict[str, tuple[int, ...]]:
    return {jax.tree_util.keystr(path): leaf.shape for path, leaf in jax.tree.leaves_with_path(tree)}


def _cast(leaf: Array, dtype: DTypeLike) -> Array:
    """Convert a leaf to a dtype. This also drops weak types, which would make step compile a second time."""
    if jnp.issubdtype(dtype, jax.dtypes.prng_key):
        return leaf
    return jax.lax.convert_element_type(leaf, dtype)


def _live(jaxpr: Jaxpr, keep: list[bool]) -> list[bool]:
    """Widen `keep` to all the state that the step's other results depend on, now or at any later step."""
    others = [True] * (len(jaxpr.outvars) - len(keep))
    while True:
        read = inputs_read(jaxpr, keep + others)
        wider = [kept or read[index] for index, kept in enumerate(keep)]
        if wider == keep:
            return keep
        keep = wider

"""Carry only the state that the next step reads: about a tenth of MJX's."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from envspec.compat.jax import inputs_read
from envspec.errors import EnvspecError
from envspec.plan.plan import Array


class Lean:
    """Converts between a state and its live leaves. Arrays may have lanes in front, except in `grow`."""

    def __init__(
        self, step: Callable[..., Any], state: Any, arguments: Any, always: Callable[[Any], list[Any]]
    ) -> None:
        """`step(state, *arguments)` returns the next state first. `always` picks leaves to keep in any case."""
        self._tree: Any
        shapes, self._tree = jax.tree.flatten(state)
        self._shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in shapes]
        while True:
            traced, result = jax.make_jaxpr(step, return_shape=True)(self._tree.unflatten(self._shapes), *arguments)
            # A value that starts as a whole number may go on as a float.
            if (wider := self._widened(state, result[0])) == self._shapes:
                break
            self._shapes = wider
        self._positions = self._tree.unflatten(range(len(shapes)))
        wanted = set(always(self._positions))
        live = _live(traced.jaxpr, [index in wanted for index in range(len(shapes))])
        self._kept = [index for index, is_live in enumerate(live) if is_live]

    def shrink(self, state: Any) -> tuple[Array, ...]:
        leaves = self._tree.flatten_up_to(state)
        return tuple(_cast(leaves[index], self._shapes[index].dtype) for index in self._kept)

    def grow(self, kept: tuple[Array, ...]) -> Any:
        known = dict(zip(self._kept, kept, strict=True))
        return self._tree.unflatten(
            [known[i] if i in known else jnp.zeros(s.shape, s.dtype) for i, s in enumerate(self._shapes)]
        )

    def leaf(self, kept: tuple[Array, ...], pick: Callable[[Any], Any]) -> Array | None:
        """One of the leaves that are always kept."""
        position = pick(self._positions)
        return None if position is None else kept[self._kept.index(position)]

    def _widened(self, start: Any, following: Any) -> list[Any]:
        before, after = (
            {jax.tree_util.keystr(k): v.shape for k, v in jax.tree.leaves_with_path(t)} for t in (start, following)
        )
        if before != after:
            paths = ", ".join(
                path.removeprefix("[1]") for path in before | after if before.get(path) != after.get(path)
            )
            raise EnvspecError(f"the env's reset and step disagree on state{paths}: make both give it, in one shape")
        dtypes = [leaf.dtype for leaf in jax.tree.leaves(following)]
        return [
            old if dtype == old.dtype else jax.ShapeDtypeStruct(old.shape, jnp.promote_types(old.dtype, dtype))
            for old, dtype in zip(self._shapes, dtypes, strict=True)
        ]


def _cast(leaf: Array, dtype: Any) -> Array:
    """Also drops weak types, which would make step compile a second time."""
    return leaf if jnp.issubdtype(dtype, jax.dtypes.prng_key) else jax.lax.convert_element_type(leaf, dtype)


def _live(jaxpr: Any, keep: list[bool]) -> list[bool]:
    """Widen `keep` to all the state that the step's other results depend on, now or at any later step."""
    others = [True] * (len(jaxpr.outvars) - len(keep))
    while True:
        read = inputs_read(jaxpr, keep + others)
        if (wider := [kept or read[index] for index, kept in enumerate(keep)]) == keep:
            return keep
        keep = wider

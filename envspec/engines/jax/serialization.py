"""Lets `flax.serialization` write and read a `State` and its `Stats`, as it does Brax's states.

Only the arrays are stored, with enough to identify the env. Restoring them into another env's state is refused.
"""

from typing import Any, TypedDict, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization

from envspec.engines.jax.state import Origin, State
from envspec.errors import EnvspecError
from envspec.stats.statistics import Stats
from envspec.types import Array

Tree = TypeVar("Tree", State, Stats)

_EPISODE = "._lanes.current.episode"
_MEMORY = f"{_EPISODE}.stage_states['signals']"
_METRICS = f"{_EPISODE}.stage_states['metrics']"
# Where 0.2 kept each reader's own memory for `previous`.
_OLD_MEMORIES = {
    "objective": f"{_EPISODE}.stage_states['task']",
    "metrics": f"{_METRICS}.signals",
    "observations": f"{_EPISODE}.observations.memory[('signals',)]",
}
_LIVE = ("._lanes.current.simulation.live", "._lanes.spare.prepared.start[0].live")
_RESULTS = (".progress.results.episodes", ".progress.results.total")


class _StoredState(TypedDict):
    origin: dict[str, Any]
    arrays: dict[str, Array]


class _StoredStats(TypedDict):
    fingerprint: str
    arrays: dict[str, Array]


def register() -> None:
    """Register `State` and `Stats` with `flax.serialization`. Calling this again does no harm."""
    serialization.register_serialization_state(State, _state_to_dict, _state_from_dict, override=True)
    serialization.register_serialization_state(Stats, _stats_to_dict, _stats_from_dict, override=True)


def _state_to_dict(state: State) -> _StoredState:
    origin = {name: getattr(state._origin, name) for name in ("fingerprint", "variant", "digest")}
    return {"origin": origin, "arrays": _arrays_of(state)}


def _state_from_dict(target: State, stored: _StoredState) -> State:
    target._origin.require(Origin(**stored["origin"]))
    return _with_arrays(target, _with_lean_warp(target, _with_one_memory(target, stored["arrays"])))


def _stats_to_dict(stats: Stats) -> _StoredStats:
    return {"fingerprint": stats.fingerprint, "arrays": _arrays_of(stats)}


def _stats_from_dict(target: Stats, stored: _StoredStats) -> Stats:
    if stored["fingerprint"] != target.fingerprint:
        raise EnvspecError(
            f"the stored statistics have the fingerprint {stored['fingerprint']}, and the target has "
            f"{target.fingerprint}; restore them into the statistics of the spec that they came from"
        )
    return _with_arrays(target, stored["arrays"])


def _is_key(leaf: object) -> bool:
    """An env may keep a typed random key in its state, and Flax can write only the key's data."""
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _arrays_of(tree: State | Stats) -> dict[str, Array]:
    return {
        jax.tree_util.keystr(path): jax.random.key_data(leaf) if _is_key(leaf) else leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _with_one_memory(target: State, stored: dict[str, Array]) -> dict[str, Array]:
    """Join the memories in a state of 0.2. Where they overlap, the observation's holds, as that is `previous` now."""
    readers = target._origin.old_memory  # each reader, with the columns of today's memory that it kept
    if _MEMORY in stored or not readers:
        return stored
    if not all(_OLD_MEMORIES[reader] in stored for reader, _ in readers):
        return stored  # it is of another spec, and is refused
    arrays = {path.replace(f"{_METRICS}.metrics", _METRICS): values for path, values in stored.items()}
    blank = _arrays_of(target)[_MEMORY]
    memory = np.zeros(blank.shape, blank.dtype)
    for reader, columns in readers:
        memory[..., list(columns)] = arrays.pop(_OLD_MEMORIES[reader])
    return arrays | {_MEMORY: memory}


def _with_lean_warp(target: State, stored: dict[str, Array]) -> dict[str, Array]:
    """In 0.2, a bare model on Warp kept all of Warp's data. Today's arrays are the first of those."""
    wanted = _arrays_of(target)
    arrays = dict(stored)
    for holder in _LIVE:
        old = _numbered(stored, holder)
        new = _numbered(wanted, holder)
        is_prefix = [stored[path].shape for path in old[: len(new)]] == [wanted[path].shape for path in new]
        if "overflow" in target.errors and len(old) > len(new) and is_prefix:
            values = [arrays.pop(path) for path in old]
            arrays.update(zip(new, values, strict=False))
    return arrays


def _numbered(arrays: dict[str, Array], holder: str) -> list[str]:
    """List the paths of a tuple's arrays, in its order."""
    paths = [path for path in arrays if path.startswith(holder)]
    return sorted(paths, key=lambda path: int(path.removeprefix(holder).strip("[]")))


def _with_arrays(target: Tree, arrays: dict[str, Array]) -> Tree:
    different = sorted(arrays.keys() ^ _arrays_of(target).keys())
    if different:
        raise EnvspecError(
            f"only one of the stored {type(target).__name__} and the target has {different[0]}; "
            "restore it with the spec and the envspec version that saved it"
        )

    def restored(path: tuple[object, ...], leaf: jax.Array) -> Array:
        name = jax.tree_util.keystr(path)
        values = arrays[name]
        if name.endswith(_RESULTS) and values.shape[-1] < leaf.shape[-1]:  # 0.2 did not count the unpinned episodes
            return np.concatenate([values, np.zeros_like(values)], axis=-1)
        if _is_key(leaf):
            return jax.random.wrap_key_data(jnp.asarray(values), impl=jax.random.key_impl(leaf))
        return values

    return jax.tree.map_with_path(restored, target)

"""Compiles an `MjSpec`, and gives back the memory that this took. For meshes it is three times the model's own."""

import ctypes
import sys

import mujoco

_compiled_before = set[str]()  # the names of models


def compile_spec(spec: mujoco.MjSpec) -> mujoco.MjModel:
    """Do as `spec.compile` does."""
    if not spec.meshes:
        return spec.compile()

    # MuJoCo's cache holds a second copy of each mesh. That pays only for a model that is compiled again and again.
    cache = mujoco.mj_getCache()
    capacity = mujoco.mj_getCacheCapacity(cache)
    if spec.modelname not in _compiled_before:
        _compiled_before.add(spec.modelname)
        mujoco.mj_setCacheCapacity(cache, 0)
    try:
        return spec.compile()
    finally:
        mujoco.mj_setCacheCapacity(cache, capacity)


def release_freed_memory() -> None:
    """Call this once a compiled spec is gone. Linux's C library would keep its many small blocks for the process."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    if trim:
        trim(0)

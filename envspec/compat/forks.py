"""Refuses to use JAX in a process that was forked after JAX had started, where it would hang.

JAX computes on threads, and a forked child has none of its parent's. Importing this module does not import JAX.
"""

import os
import sys

from envspec.errors import EnvspecError

_has_lost_threads = False


def jax_has_started() -> bool:
    """Say whether this process has made JAX's backends, and with them their threads."""
    # JAX's own function for this takes a lock, which a thread that the fork has left behind may hold.
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def require_jax_threads() -> None:
    """Raise an `EnvspecError` if JAX cannot compute in this process."""
    if _has_lost_threads:
        raise EnvspecError(
            "this process was forked after JAX had started, so an env of a JAX kind would hang in it; start it with "
            'the method "spawn", as in AsyncVectorEnv(..., context="spawn"), or use one env with several lanes'
        )


def _note_fork() -> None:
    global _has_lost_threads
    _has_lost_threads = jax_has_started()


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_note_fork)

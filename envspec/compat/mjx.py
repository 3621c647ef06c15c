"""MJX's private names, and the patches that it needs. Importing this module imports neither MJX nor JAX."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

from envspec.compat.private import private

_NOTICES = ("Failed to import warp", "Failed to import mujoco_warp")


class _Filter:
    """A stream that drops the notice's lines. It passes all else on, also for a module that keeps hold of it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._is_dropping = stream, False

    def write(self, text: str) -> int:
        if not (self._is_dropping or text.startswith(_NOTICES)):
            return self._stream.write(text)
        self._is_dropping = not text.endswith("\n")  # `print` writes a line in several parts
        return len(text)

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


@contextmanager
def without_warp_notice() -> Iterator[None]:
    """Keep MJX's notice about Warp off the screen, around code that may be the first to import MJX.

    MJX prints it as it is imported, whether Warp is wanted or not.
    """
    if "mujoco.mjx" in sys.modules or sys.stdout is None:
        yield
    else:
        with redirect_stdout(_Filter(sys.stdout)):  # type: ignore[type-var]
            yield


def keep_models_local() -> None:
    """Make MJX put its models on this process's own device, if JAX runs in several processes.

    MJX puts every model on the first device of all, which only the first process can read.
    """
    import jax

    mjx_io = sys.modules.get("mujoco.mjx._src.io")
    if jax.process_count() > 1 and mjx_io and hasattr(mjx_io, "_resolve_device"):
        vars(mjx_io)["_resolve_device"] = lambda impl: jax.local_devices()[0]


def internal_array(data: object, name: str) -> Any:
    """Read an array that MJX keeps for its JAX implementation alone.

    Args:
        data: An `mjx.Data`.
        name: The array's name, such as `ten_J`.

    Returns:
        The array.
    """
    return private(private(data, "_impl", "mujoco-mjx"), name, "mujoco-mjx")

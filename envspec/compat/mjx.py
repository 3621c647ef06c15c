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
        self._stream = stream
        self._is_dropping = False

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


def default_device() -> Any:
    """Find the device on which JAX now computes by default."""
    import jax

    chosen = jax.default_device.value
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)[0]
    return chosen


def keep_models_local() -> None:
    """Make MJX put its models and its data on JAX's default device.

    By itself it takes the first device of all, whatever the default is, and even if that is another process's.
    """
    mjx_io = sys.modules.get("mujoco.mjx._src.io")
    resolve = getattr(mjx_io, "_resolve_device", None)
    if resolve is None or resolve.__module__ == __name__:
        return

    def on_default_device(impl: Any) -> Any:
        is_cpp = getattr(impl, "value", impl) == "cpp"
        return resolve(impl) if is_cpp else default_device()

    vars(mjx_io)["_resolve_device"] = on_default_device


def internal_array(data: object, name: str) -> Any:
    """Read an array of an `mjx.Data` that only the JAX implementation has, such as `ten_J`."""
    return private(private(data, "_impl", "mujoco-mjx"), name, "mujoco-mjx")


def contact_forces(model: Any, data: Any) -> Any:
    """Give the force of each of MJX's contacts in its own frame, as `mj_contactForce` does, but without the torque."""
    import jax.numpy as jnp
    from mujoco.mjx._src import support

    dimensions = internal_array(data, "contact").dim
    forces = jnp.zeros((len(dimensions), 3))
    for dimension in sorted(set(dimensions)):
        wrenches, contacts = private(support, "contact_force_dim", "mujoco-mjx")(model, data, dimension)
        forces = forces.at[contacts].set(wrenches[:, :3])
    return forces

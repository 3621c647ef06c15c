"""Turns MuJoCo's profiler off for a call. It takes a tenth of a step.

Python's bindings turn it on whenever they make an `MjData`. `mujoco.set_mjcb_time(None)` would leave it off for the
rest of the process too, as they cannot give their own timer back.
"""

import ctypes
import sys
from collections.abc import Callable

import mujoco.batch

from envspec.compat.private import private

_EXTENSION = private(mujoco, "_batch", "mujoco").__file__  # except on Windows, it also finds its libraries' symbols
_TIMER = ctypes.c_void_p.in_dll(ctypes.CDLL("mujoco.dll" if sys.platform == "win32" else _EXTENSION), "mjcb_time")


def call_untimed(call: Callable[..., object], *arguments: object) -> object:
    """Make a call of MuJoCo in which it does not read the clock. No result changes but `MjData.timer`."""
    timer = _TIMER.value
    _TIMER.value = None
    try:
        return call(*arguments)
    finally:
        if timer:  # or else another thread's call has it, and puts it back
            _TIMER.value = timer

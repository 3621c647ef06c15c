"""Reads the settings of the trainer that is calling an env.

Brax and Stable-Baselines3 tell an env nothing about how they were set up, and some of their options would silently undo
a spec. The adapters run those trainers unmodified, so the call stack is the only place where they can see the options.
"""

import inspect
from collections.abc import Iterator
from types import FrameType


def calls_to(function: str) -> Iterator[FrameType]:
    """The calls under way to functions of this name, innermost first."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == function:
            yield frame
        frame = frame.f_back

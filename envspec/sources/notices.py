"""Keeps MJX's notice about Warp off the screen. MJX prints it as it is imported, whether Warp is wanted or not."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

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
    """Drop the notice from standard output, around code that may be the first to import MJX."""
    if "mujoco.mjx" in sys.modules or sys.stdout is None:
        yield
    else:
        with redirect_stdout(_Filter(sys.stdout)):  # type: ignore[type-var]
            yield

"""Gives a command that is interrupted the exit status that says so."""

import functools
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import typer

from envspec import stopping
from envspec.errors import EnvspecError


def stoppable(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command exit with 128 plus the number of the signal that stops it, as a shell would report it."""

    @functools.wraps(command)
    def watched(**arguments: Any) -> None:
        with stopping.watching() as watch:
            try:
                command(**arguments)
                stopping.raise_if_stopped()
            except BaseException as error:
                if not stopping.is_interrupt(error):
                    raise
                stopping.postpone()
                number = watch.received or signal.SIGINT
                with suppress(OSError):  # after SIGHUP the terminal is gone
                    if isinstance(error, EnvspecError):
                        print(f"error: {error}", file=sys.stderr)
                    print(f"cut short by {number.name}", file=sys.stderr)
                raise typer.Exit(128 + number) from None

    return watched

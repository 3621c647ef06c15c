"""Lets a long command stop at Ctrl-C, SIGTERM or SIGHUP, and still save what it has finished.

Within `watching`, each of these raises a `KeyboardInterrupt`. An env or a library may swallow that, or turn it into an
error of its own. So the signal is also noted, and loops ask for it with `raise_if_stopped`.
"""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_SECONDS_TO_UNWIND = 1  # `timeout` sends its signal twice, and people press a key twice


@dataclass
class Watch:
    """The first signal that has come, whether all signals or the first are only noted, and when one last raised."""

    received: signal.Signals | None = None
    is_postponed: bool = False
    spares_first: bool = False
    last_raised: float = -math.inf

    def handle(self, number: int, frame: object) -> None:
        """Serve as the signals' handler."""
        now = time.monotonic()
        if self.spares_first and not self.received:
            self.last_raised = now
        self.received = self.received or signal.Signals(number)
        if not self.is_postponed and now - self.last_raised > _SECONDS_TO_UNWIND:
            self.last_raised = now
            raise KeyboardInterrupt


_watches: list[Watch] = []


@contextmanager
def watching() -> Iterator[Watch]:
    """Handle the signals for the length of a block. Python lets only the main thread do so."""
    watch = Watch()
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            _watches.append(watch)
            undo.callback(_watches.pop)
            for number in _SIGNALS:
                handler = signal.getsignal(number)
                # `nohup` has asked for its signal to be ignored, and None is a handler that cannot be put back.
                if handler not in (signal.SIG_IGN, None):
                    undo.callback(signal.signal, number, handler)
                    signal.signal(number, watch.handle)
        yield watch


def raise_if_stopped() -> None:
    """Raise the `KeyboardInterrupt` of a signal that has come."""
    if has_received():
        raise KeyboardInterrupt


def is_interrupt(error: BaseException) -> bool:
    """Return whether an exception is an interrupt, or may be what something has made of one."""
    return isinstance(error, KeyboardInterrupt) or has_received()


def postpone() -> None:
    """Only note the signals from here on, so that the command can finish saving."""
    for watch in _watches:
        watch.is_postponed = True


def spare_first_signal() -> None:
    """Only note the first signal, for a loop that asks `has_received` where it can stop well. A later one raises."""
    for watch in _watches:
        watch.spares_first = True


@contextmanager
def postponed() -> Iterator[None]:
    """Put the signals off until a block has ended."""
    postpone()
    try:
        yield
    finally:
        for watch in _watches:
            watch.is_postponed = False
    raise_if_stopped()


def has_received() -> bool:
    """Return whether a signal has come."""
    return any(watch.received for watch in _watches)

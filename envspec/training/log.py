"""The run's TensorBoard log, which has the same names for the episodes whichever trainer learns."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from envspec.adapters.learner import Update
from envspec.errors import EnvspecError


class Log:
    """Writes each update at once. A `SummaryWriter` does so in a thread, and then hangs if the disk is full."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self._folder = folder
        with self._writing():
            self._writer = EventsWriter(str(folder.absolute() / "events"), f".{first_step}")
        # This makes TensorBoard forget what a killed run has logged after its last checkpoint.
        self._write(Event(step=first_step + 1, session_log=SessionLog(status=SessionLog.START)))

    def add(self, update: Update, steps_per_second: float) -> None:
        values = {f"episode/{name}": mean for name, mean in update.episodes.items()}
        values |= {**update.others, "steps_per_second": steps_per_second}
        summary = Summary(value=[Summary.Value(tag=name, simple_value=float(value)) for name, value in values.items()])
        self._write(Event(step=update.steps, summary=summary))

    def close(self) -> None:
        with suppress(OSError):  # the write that failed has reported it
            self._writer.close()

    def _write(self, event: Event) -> None:
        event.wall_time = time.time()
        with self._writing():
            self._writer.write_event(event)
            self._writer.flush()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise EnvspecError(f"cannot write the log in {self._folder}: {error.strerror}") from None

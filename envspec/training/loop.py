"""The loop around any trainer's learner: after each update it logs, shows, and perhaps saves or stops."""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

from envspec import stopping
from envspec.adapters.learner import Learner, Update, is_first_rank
from envspec.errors import EnvspecError
from envspec.training.display import Status, display
from envspec.training.folder import RunFolder
from envspec.training.log import Log

_SECONDS_BETWEEN_CHECKPOINTS = 30
_UPDATES_FOR_PACE = 20


class Limits(NamedTuple):
    """When to stop: at the run's total `steps`, or some `minutes` after the call began, by `time.monotonic`."""

    steps: int | None
    minutes: float | None
    began: float


class _Stop(Exception):
    """Leaves a trainer's own loop from within its callback."""


class Loop:
    """One call's training, which goes on from some steps. Of several ranks, the first alone writes and shows.

    `before_saving` is called before the first checkpoint of this call.

    Attributes:
        saved_steps: The steps of the latest checkpoint, or 0 if there is none.
    """

    _log: Log
    _show: Callable[[Status, bool], None]

    def __init__(
        self, learner: Learner, folder: RunFolder, limits: Limits, steps: int, before_saving: Callable[[], None]
    ) -> None:
        self._before_saving = before_saving
        self.saved_steps = steps
        self._learner = learner
        self._folder = folder
        self._limits = limits
        self._last_saved = -math.inf  # so the first update is saved
        self._moments = deque([(time.monotonic(), steps)], maxlen=_UPDATES_FOR_PACE)
        self._is_first_update = True

    def run(self) -> None:
        """Train until a limit is reached or a signal has come. Either way the last update is saved."""
        total = self._limits.steps
        with ExitStack() as stack, suppress(_Stop):
            if is_first_rank():
                self._log = stack.enter_context(closing(Log(self._folder.path, self.saved_steps)))
                self._show = stack.enter_context(display())
            self._learner.learn(total and total - self.saved_steps, self._after_update)

    def _after_update(self, update: Update) -> None:
        stopping.spare_first_signal()  # from here on there is something to lose
        _require_finite_losses(update)
        status = self._status(update)
        must_stop = self._learner.on_any_rank(status.share >= 1 or stopping.has_received())
        if is_first_rank():
            is_due = must_stop or time.monotonic() - self._last_saved >= _SECONDS_BETWEEN_CHECKPOINTS
            if is_due or update.is_to_be_saved:
                self._save(update.steps)
            self._show(status, is_due)
            self._log.add(update, status.steps_per_second)
        if must_stop:
            raise _Stop

    def _save(self, steps: int) -> None:
        if self._last_saved == -math.inf:
            self._before_saving()
        self._folder.save(self._learner, steps)
        self.saved_steps = steps
        self._last_saved = time.monotonic()

    def _status(self, update: Update) -> Status:
        now = time.monotonic()
        then, steps_then = self._moments[0]
        pace = (update.steps - steps_then) / (now - then)
        if self._is_first_update:  # it may have had to compile, which says nothing of the later ones
            self._is_first_update = False
            self._moments.clear()
        self._moments.append((now, update.steps))

        steps, minutes, began = self._limits
        ends = []  # for each limit, the seconds until it, and the share of it that is used
        if steps:
            ends.append(((steps - update.steps) / pace, update.steps / steps))
        if minutes:
            ends.append((began + 60 * minutes - now, (now - began) / (60 * minutes)))
        seconds_left, share = min(ends)
        return Status(update.steps, min(share, 1), max(seconds_left, 0), pace, update.episodes)


def _require_finite_losses(update: Update) -> None:
    """Weights that have diverged must not replace the last good ones."""
    for name, value in update.others.items():
        if "loss" in name.lower() and not math.isfinite(value):
            raise EnvspecError(
                f"training has diverged: {name} is {value} at step {update.steps:,}; lower the learning rate in "
                "--config, or scale the spec's rewards or observations down"
            )

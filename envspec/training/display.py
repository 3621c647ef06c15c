"""Shows how a run is doing, on standard error: as a bar in a terminal, and elsewhere as a line now and then."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from envspec.adapters.learner import LENGTH, RETURN
from envspec.spec.scalars import one_line

_LABELS = {RETURN: "return", LENGTH: "length"}


class Status(NamedTuple):
    """A run after an update. `share` is the part of it that is done, by steps or by time, whichever ends it sooner."""

    steps: int
    share: float
    seconds_left: float
    steps_per_second: float
    episodes: Mapping[str, float]

    def __str__(self) -> str:
        left = timedelta(seconds=round(min(self.seconds_left, 1e9)))
        pace = f"{self.share:4.0%}  {self.steps:,} steps  {self.steps_per_second:,.0f} steps/s  {left} left"
        names = [name for name in self.episodes if "/" not in name]  # reward terms and endings are only in the log
        names.sort(key=lambda name: (name != RETURN, name != LENGTH, name))
        means = [f"{one_line(_LABELS.get(name, name))} {self.episodes[name]:.4g}" for name in names]
        return "  ".join([pace, *(means or ["no episode has ended yet"])])


@contextmanager
def display() -> Iterator[Callable[[Status, bool], None]]:
    """Give a block the function that shows a status. It is also told whether that is worth a line in a file."""
    console = Console(stderr=True)
    if not console.is_interactive:

        def print_line(status: Status, is_notable: bool) -> None:
            if is_notable:
                console.out(str(status), highlight=False)

        yield print_line
        return

    waiting = Text("waiting for the first update")
    with Live(waiting, console=console, refresh_per_second=2) as live:
        yield lambda status, _: live.update(Group(ProgressBar(1, status.share), Text(f"\n{status}")))

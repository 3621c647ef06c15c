"""The progress bar of long runs, such as an evaluation. It goes to standard error, and only if that is a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[str], None]]:
    """Show a bar over `total` pieces of work during a block, which gets a function to call as each piece starts."""
    console = Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)
    with bar:
        row = bar.add_task("", total=total)
        started = iter(range(total))
        yield lambda name: bar.update(row, description=name, completed=next(started, total))

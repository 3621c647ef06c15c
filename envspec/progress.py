"""The progress bar of long runs, such as an evaluation. It goes to standard error, and only if that is a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[str], None]]:
    """Show a progress bar for the length of a block, and remove it afterwards.

    Args:
        total: The number of pieces of work.

    Yields:
        A function to call with the name of each piece as it starts.
    """
    console = Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=total)
        started = iter(range(total))
        yield lambda name: bar.update(task, description=name, completed=next(started, total))

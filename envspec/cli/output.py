"""What all commands share: clean standard output, messages instead of tracebacks, and an interrupt's exit status."""

import contextlib
import functools
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import typer

from envspec import stopping
from envspec.errors import ChangedSinceTraining, EnvspecError, describe_failure
from envspec.libraries import missing_library

if TYPE_CHECKING:
    from envspec.frontend.document import Document
    from envspec.pipeline import Pipeline

_SEE_TRACEBACK = "set ENVSPEC_TRACEBACK=1 to see the whole traceback"
_results: ContextVar[TextIO | None] = ContextVar("results", default=None)


def emit(text: str) -> None:
    """Print a result. Whatever else is printed while a command runs goes to standard error."""
    stream = _results.get() or sys.stdout
    if stream.isatty() and sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.__stderr__, flush=True)  # a progress bar may be on this line
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def failures_as_messages(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command print its failure as a message and exit with 1, where Python would show a traceback."""

    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        token = _results.set(sys.stdout)
        try:
            # Simulators print as they load.
            with contextlib.redirect_stdout(sys.stderr), as_sentences(ChangedSinceTraining):
                command(**arguments)
        except (typer.Exit, typer.BadParameter, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("ENVSPEC_TRACEBACK"):
                raise
            _report(error, str(arguments.get("style", "text")))
            raise typer.Exit(1) from None
        finally:
            _results.reset(token)

    return guarded


@contextlib.contextmanager
def as_sentences(kind: type[Warning]) -> Iterator[None]:
    """Print each warning of one kind once, as a sentence, without the line of Python that gave it."""
    show_others = warnings.showwarning
    shown = set()

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if category is not kind:
            show_others(message, category, *place)
        elif str(message) not in shown:
            shown.add(str(message))
            print(f"warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", kind)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _report(error: Exception, style: str) -> None:
    from envspec.cli.diagnostics import format_diagnostics, painted
    from envspec.compat.versions import version_advice
    from envspec.spec.diagnostics import SpecError

    missing = missing_library(error)
    if missing:
        print(f"error: {missing}", file=sys.stderr)
    elif isinstance(error, SpecError) and style == "json":
        emit(format_diagnostics(error.diagnostics, style, 1))
    elif isinstance(error, SpecError):
        print("\n\n".join(painted(diagnostic, sys.stderr) for diagnostic in error.diagnostics), file=sys.stderr)
    elif isinstance(error, EnvspecError):
        print(f"error: {error}", file=sys.stderr)
        cause = error.__cause__
        if isinstance(cause, Exception) and not isinstance(cause, EnvspecError):
            print(f"hint: {version_advice(cause) or _SEE_TRACEBACK}", file=sys.stderr)
    else:
        hint = version_advice(error) or _SEE_TRACEBACK
        print(f"error: {describe_failure(error)}\nhint: {hint}", file=sys.stderr)


def bound(spec: Path, assignments: list[str] | None = None) -> "Pipeline":
    """Load a spec with its `--set`, and print its warnings. Its files are checked before any simulator loads."""
    from envspec.cli.assignments import parse_assignments
    from envspec.frontend import document

    return bound_document(document.read(spec, parse_assignments(assignments or [], "--set", ())))


def bound_document(resolved: "Document") -> "Pipeline":
    """Bind a spec that has been read, and print its warnings."""
    from envspec.cli.diagnostics import painted
    from envspec.pipeline import Pipeline, program_of

    pipeline = Pipeline(resolved)
    for diagnostic in program_of(pipeline).warnings:
        print(painted(diagnostic, sys.stderr), file=sys.stderr)
    return pipeline


def use_compilation_cache() -> None:
    """Keep JAX's compiled code between runs, unless the user has chosen otherwise. JAX reads this as it is imported."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - it never raises
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(home, "envspec", "jax")))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # XLA warns of its version with each entry that it writes


def share_the_gpu() -> None:
    """Let JAX take only the memory that it needs, unless the user has chosen: PyTorch or Warp may need the rest."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def render_without_a_screen() -> None:
    """Let MuJoCo render with OSMesa where there is no screen, unless the user has chosen. It reads this on import."""
    import ctypes.util

    if sys.platform == "linux" and not os.environ.get("DISPLAY") and ctypes.util.find_library("OSMesa"):
        os.environ.setdefault("MUJOCO_GL", "osmesa")


def require_suffix(path: Path, suffix: str, flag: str) -> None:
    """Refuse a file that is named for another format, so that a slip does not overwrite a spec or a checkpoint."""
    if path.suffix.lower() != suffix:
        raise typer.BadParameter(f"{path} must end in {suffix}", param_hint=flag)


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
                with contextlib.suppress(OSError):  # after SIGHUP the terminal is gone
                    if isinstance(error, EnvspecError):
                        print(f"error: {error}", file=sys.stderr)
                    print(f"cut short by {number.name}", file=sys.stderr)
                raise typer.Exit(128 + number) from None

    return watched

"""File handling that is shared by statistics, checkpoints, reports and generated packages.

It replaces files atomically, reads envspec's versioned JSON records, and renders the Jinja templates. A file that is
missing or damaged is reported as an `EnvspecError` that says what to do.
"""

import json
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from envspec.errors import EnvspecError

PathLike = str | os.PathLike[str]

_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_replacing = threading.Lock()


def write_whole(files: Mapping[Path, str | bytes]) -> None:
    """Replace files, so that a reader, or a process that is stopped, finds each as it was or complete.

    Each is written to a hidden draft beside it, and renamed once all the drafts are on disk. A symlink stays, and its
    target is replaced. A file keeps its mode, and missing folders are made. Of several writers, the last one wins.
    """
    targets = {path: Path(os.path.realpath(path)) for path in files}
    drafts: dict[Path, Path] = {}
    is_set = len(files) > 1
    # One rename is atomic by itself, so a trainer that saves a checkpoint keeps its own signal handlers.
    with uninterrupted() if is_set else nullcontext():
        try:
            for path, target in targets.items():
                if os.path.lexists(target) and not target.is_file():  # a rename would even replace /dev/null
                    raise EnvspecError(f"cannot write {path}: it is not a regular file; choose another place")
                drafts[path] = target.with_name(f".{target.name[:50]}.{secrets.token_hex(8)}.tmp")
                _write_draft(drafts[path], files[path], target)
            with _replacing if is_set else nullcontext():  # two threads must not mix their sets of files
                for path, target in targets.items():
                    drafts[path].replace(target)
        except OSError as error:
            raise EnvspecError(f"cannot write {path}: {error.strerror}; choose another place") from None
        finally:
            for draft in drafts.values():
                with suppress(OSError):  # it was renamed, or never made
                    draft.unlink()


def _write_draft(draft: Path, content: str | bytes, target: Path) -> None:
    is_new = not target.exists()
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.touch(0o666 if is_new else 0o600, exist_ok=False)  # a private file's content is never open to others
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    with draft.open("rb+") as file:
        os.fsync(file.fileno())  # or a power cut could leave the name on an empty file
    if not is_new:
        shutil.copymode(target, draft)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C, SIGTERM and SIGHUP until a short block has ended, and then let them act as they would have.

    Python sets handlers only in the main thread, so in any other this does nothing.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # Both stacks unwind in reverse: the handlers are back before a signal that was put off is raised again.
    with ExitStack() as postponed, ExitStack() as handlers:
        for number in _STOP_SIGNALS:
            handler = signal.getsignal(number)
            if handler is not None:  # None is a handler that Python could not put back
                handlers.callback(signal.signal, number, handler)
                signal.signal(number, lambda received, _: postponed.callback(signal.raise_signal, received))
        yield


def json_text(data: object) -> str:
    """Write indented JSON with sorted keys and a final newline, so that equal data gives equal text."""
    return json.dumps(data, indent=1, sort_keys=True) + "\n"


def read_bytes(path: PathLike, fix: str) -> bytes:
    """Read a whole file. If that fails, `fix` is the advice that ends the message."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise EnvspecError(f"cannot read {path}: {error.strerror}; {fix}") from None


def record_of(content: bytes, kind: str) -> dict[str, object] | None:
    """Return the JSON object whose `format` is "envspec-KIND", of any version; or None if the content is not one."""
    try:
        data = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, dict) and data.get("format") == f"envspec-{kind}" else None


def parse_record(content: bytes, kind: str, newest: int, origin: PathLike, fix: str) -> dict[str, Any]:
    """Parse a JSON record from the file `origin`, and check only its `format` and that its `version` is known."""
    data = record_of(content, kind)
    version = data.get("version") if data else None
    if data is None or type(version) is not int or version < 1:
        raise EnvspecError(f"{origin} is damaged or cut short, or is not an envspec {kind} file; {fix}")
    if version > newest:
        raise EnvspecError(f"{origin} has format version {version}; upgrade envspec to read it")
    return data


@contextmanager
def decoding(origin: PathLike, fix: str) -> Iterator[None]:
    """Report the errors that missing keys and values of the wrong form cause as damage to the file `origin`."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise EnvspecError(f"{origin} is damaged or cut short ({cause:.200}); {fix}") from None


def render_template(template: str, /, **values: object) -> str:
    """Render a file of the `templates` folder. In an HTML template the values are escaped."""
    import jinja2

    here = Path(__file__).parent
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([here / "templates", here.parent / "templates"]),  # a wheel's, or a checkout's
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["python"] = ascii
    return environment.get_template(template).render(values)

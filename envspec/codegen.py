"""A pipeline to its generated package."""

import secrets
import shutil
import threading
from contextlib import suppress
from pathlib import Path

from envspec.errors import EnvspecError, listing
from envspec.files import json_text, render_template, uninterrupted
from envspec.kinds.imports import file_beside
from envspec.lock import LAYOUT_FILE, LOCK_FILE, lock_data, read_lock
from envspec.pipeline import Pipeline
from envspec.plan.layout_data import layout_to_data

_ATTEMPTS = 3
_building = threading.Lock()


def package_files(pipeline: Pipeline) -> dict[str, str]:
    """By file name. They depend on the spec and the env alone: no time, path or library version goes in."""
    module = render_template(
        "package.py.jinja",
        name=pipeline.name,
        on_host=pipeline._on_host,
        variants=pipeline.variants,
        fingerprint=pipeline.layout.fingerprint,
    )
    layout, lock = json_text(layout_to_data(pipeline.layout)), json_text(lock_data(pipeline))
    return {"__init__.py": module, "py.typed": "", LAYOUT_FILE: layout, LOCK_FILE: lock}


def stale_files(files: dict[str, str], folder: Path) -> list[str]:
    def is_current(path: Path, text: str) -> bool:
        return path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == text.encode()  # git may change line ends

    return [name for name, text in files.items() if not is_current(folder / name, text)]


def modules_left_behind(pipeline: Pipeline, folder: Path) -> list[str]:
    """The files that the spec finds beside itself, and the package would not."""
    spec, folders = pipeline._program.spec, pipeline._program.document.folders
    terms = [term for group in spec.observations.values() for term in group.terms]
    readers = [*terms, *spec.metrics.values(), spec.actions.mask, spec.tasks]
    names = [spec.env.factory or spec.env.id, *(wrapper.factory for wrapper in spec.wrappers)]
    names += [getattr(reader, "source", None) for reader in readers]
    tops = sorted(
        {name.partition(":")[0].partition(".")[0] for name in names if name and ":" in name.partition("[")[0]}
    )
    return [
        file
        for top in tops
        if (file := file_beside(top, folders)) and file != file_beside(top, [folder.absolute().parent])
    ]


def write_package(files: dict[str, str], folder: Path) -> None:
    """Write a package beside its place, then swap it in. A signal to stop acts only once one package is in place.

    Args:
        files: What `package_files` gave.
        folder: The package's place. A package that is already up to date is left as it is.

    Raises:
        EnvspecError: If the place holds something that envspec did not generate, or cannot be written.
    """
    with _building, uninterrupted():
        _require_own(files, folder)
        try:
            for attempts_left in reversed(range(_ATTEMPTS)):
                try:
                    if stale_files(files, folder):
                        _swap_in(files, folder)
                    break
                except OSError:  # another process, such as another rank of one job, may be building it too
                    if not attempts_left:
                        raise
            _clear_leftovers(folder)
        except OSError as error:
            raise EnvspecError(f"cannot write {folder}: {error.strerror}; choose another --out") from None


def _new_workshop(folder: Path) -> Path:
    """A name for a hidden folder beside the package, in which the new one is written and the old one put aside."""
    return folder.with_name(f".{folder.name}.{secrets.token_hex(4)}")


def _swap_in(files: dict[str, str], folder: Path) -> None:
    workshop = _new_workshop(folder)
    new, old = workshop / "new", workshop / "old"
    workshop.mkdir(0o700, parents=True)
    try:
        new.mkdir()
        for name, text in files.items():
            (new / name).write_bytes(text.encode())
        if folder.exists():
            for name in (*files, "."):
                if (folder / name).exists():
                    shutil.copymode(folder / name, new / name)
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(workshop, ignore_errors=True)


def _clear_leftovers(folder: Path) -> None:
    """Remove the workshops of builds that were killed."""
    for workshop in list(folder.parent.glob(f".{folder.name}.{'[a-z0-9_]' * 8}")):
        with suppress(OSError):  # it is gone already, or another user's
            if not workshop.is_symlink() and {path.name for path in workshop.iterdir()} <= {"new", "old"}:
                # Renamed first, so that a build that is still running cannot swap in a half-deleted package.
                shutil.rmtree(workshop.rename(_new_workshop(folder)))


def _require_own(files: dict[str, str], folder: Path) -> None:
    elsewhere = "move it, rename the spec, or choose another --out"
    if (module := folder.with_suffix(".py")).exists():
        raise EnvspecError(f"the package {folder.name} would hide {module}; {elsewhere}")
    if folder.is_symlink() or folder.is_file():
        raise EnvspecError(f"{folder} is not a folder that envspec generated; {elsewhere}")
    if found := {path.name for path in folder.glob("*")} - {"__pycache__", ".DS_Store"}:
        if LOCK_FILE not in found:
            raise EnvspecError(f"{folder} has no lock file that envspec generated, so it stays; {elsewhere}")
        # This comes before the lock is read, because the advice for a damaged lock is to delete the folder.
        if foreign := sorted(found - files.keys()):
            raise EnvspecError(f"{folder} also holds {listing(foreign)}, which a build would lose; move that out first")
        read_lock(folder)

"""Generates the Python package that `envspec build` writes for a spec.

The package holds a small module, the layout and a lock file, and loads itself through `envspec.lock`. `package_files`
makes their text, and `write_package` puts them in place without ever leaving half a package behind.
"""

import secrets
import shutil
import threading
from contextlib import suppress
from pathlib import Path

from envspec.errors import EnvspecError, listing
from envspec.files import json_text, render_template, uninterrupted
from envspec.layout.stored import layout_to_data
from envspec.lock import LAYOUT_FILE, LOCK_FILE, lock_data, read_lock
from envspec.pipeline import Pipeline, program_of
from envspec.spec.packages import file_beside

_ATTEMPTS = 3
_building = threading.Lock()


def package_files(pipeline: Pipeline, folder: Path) -> dict[str, str]:
    """Generate the text of a package's files, by their names. `folder` is where it is to find the model's file from.

    The text depends only on the spec and the env, and holds no time, absolute path or library version.
    """
    program = program_of(pipeline)
    module = render_template(
        "package.py.jinja",
        name=pipeline.name,
        on_host=program.kind.engine == "host",
        kind_options=list(program.kind.options),
        variants=pipeline.variants,
        fingerprint=pipeline.layout.fingerprint,
    )
    layout = json_text(layout_to_data(program.layout_for_robot))
    lock = json_text(lock_data(pipeline, folder))
    return {"__init__.py": module, "py.typed": "", LAYOUT_FILE: layout, LOCK_FILE: lock}


def stale_files(files: dict[str, str], folder: Path) -> list[str]:
    """Name those of a package's files that are missing from a folder, or differ in more than their line endings."""

    def is_current(path: Path, text: str) -> bool:
        return path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == text.encode()  # git may change line ends

    return [name for name, text in files.items() if not is_current(folder / name, text)]


def modules_left_behind(pipeline: Pipeline, folder: Path) -> list[str]:
    """Find the files of the modules that the spec imports from beside itself, and that a package would not find.

    A package imports from the folder that contains it.
    """
    spec = program_of(pipeline).spec
    folders = program_of(pipeline).document.folders

    terms = [term for group in spec.observations.values() for term in group.terms]
    readers = [*terms, *spec.signals.values(), *spec.metrics.values(), spec.actions.mask, spec.tasks]
    added = [term for entry in spec.eval.values() for term in (getattr(entry, "randomize", None) or {}).values()]
    names = [spec.env.factory or spec.env.id, *(wrapper.factory for wrapper in spec.wrappers)]
    names += [term.target for term in [*spec.randomize.values(), *added] if term]
    names += [getattr(reader, "source", None) for reader in readers]

    # A colon within brackets belongs to a slice, as in obs[0:3].
    modules = [name.partition(":")[0] for name in names if name and ":" in name.partition("[")[0]]
    left_behind = []
    for top in sorted({module.partition(".")[0] for module in modules}):
        file = file_beside(top, folders)
        if file and file != file_beside(top, [folder.absolute().parent]):
            left_behind.append(file)
    return left_behind


def write_package(files: dict[str, str], folder: Path) -> None:
    """Write a package beside its place and swap it in, unless it is up to date. A signal to stop waits for that."""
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


def _new_staging_folder(folder: Path) -> Path:
    """A name for a hidden folder beside the package, in which the new one is written and the old one put aside."""
    return folder.with_name(f".{folder.name}.{secrets.token_hex(4)}")


def _swap_in(files: dict[str, str], folder: Path) -> None:
    staging = _new_staging_folder(folder)
    new = staging / "new"
    old = staging / "old"
    staging.mkdir(0o700, parents=True)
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
        shutil.rmtree(staging, ignore_errors=True)


def _clear_leftovers(folder: Path) -> None:
    """Remove the staging folders of builds that were killed."""
    for staging in list(folder.parent.glob(f".{folder.name}.{'[a-z0-9_]' * 8}")):
        with suppress(OSError):  # it is gone already, or another user's
            if not staging.is_symlink() and {path.name for path in staging.iterdir()} <= {"new", "old"}:
                # Renamed first, so that a build that is still running cannot swap in a half-deleted package.
                shutil.rmtree(staging.rename(_new_staging_folder(folder)))


def _require_own(files: dict[str, str], folder: Path) -> None:
    """Refuse to build where that would replace or hide anything that envspec did not generate."""
    elsewhere = "move it, rename the spec, or choose another --out"
    module = folder.with_suffix(".py")
    if module.exists():
        raise EnvspecError(f"the package {folder.name} would hide {module}; {elsewhere}")
    if folder.is_symlink() or folder.is_file():
        raise EnvspecError(f"{folder} is not a folder that envspec generated; {elsewhere}")
    found = {path.name for path in folder.glob("*")} - {"__pycache__", ".DS_Store"}
    if found:
        if LOCK_FILE not in found:
            raise EnvspecError(f"{folder} has no lock file that envspec generated, so it stays; {elsewhere}")
        # This comes before the lock is read, because the advice for a damaged lock is to delete the folder.
        foreign = sorted(found - files.keys())
        if foreign:
            raise EnvspecError(f"{folder} also holds {listing(foreign)}, which a build would lose; move that out first")
        read_lock(folder)

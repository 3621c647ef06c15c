"""A pipeline to its generated package."""

import shutil
import tempfile
from pathlib import Path

from envspec.errors import EnvspecError, listing
from envspec.files import json_text, read_record, render_template
from envspec.lock import LAYOUT_FILE, LOCK_FILE, LOCK_VERSION, lock_data
from envspec.pipeline import Pipeline
from envspec.plan.layout_data import layout_to_data
from envspec.sources.imports import file_beside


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
    """Write the package beside its place, then swap it in."""
    _require_own(files, folder)
    if not stale_files(files, folder):
        return
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        workshop = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
    except OSError as error:
        raise EnvspecError(f"cannot write in {folder.parent}: {error.strerror}; choose another --out") from None
    new, old = workshop / "new", workshop / "old"
    try:
        new.mkdir()
        for name, text in files.items():
            (new / name).write_bytes(text.encode())
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(workshop)


def _require_own(files: dict[str, str], folder: Path) -> None:
    elsewhere = "move it, rename the spec, or choose another --out"
    if (module := folder.with_suffix(".py")).exists():
        raise EnvspecError(f"the package {folder.name} would hide {module}; {elsewhere}")
    if folder.is_symlink() or folder.is_file():
        raise EnvspecError(f"{folder} is not a folder that envspec generated; {elsewhere}")
    if found := {path.name for path in folder.glob("*")} - {"__pycache__", ".DS_Store"}:
        try:
            read_record(folder / LOCK_FILE, "lock", LOCK_VERSION)
        except EnvspecError:
            raise EnvspecError(
                f"{folder} has no lock file that this envspec generated, so it stays; {elsewhere}"
            ) from None
        if foreign := sorted(found - files.keys()):
            raise EnvspecError(f"{folder} also holds {listing(foreign)}, which a build would lose; move that out first")

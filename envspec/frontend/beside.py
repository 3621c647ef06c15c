"""Notices that the spec beside a generated package has changed since the package was built.

A package does not record which file it came from, so that its bytes depend on the spec's content alone. Its spec is
therefore any file in the folder that holds the package, and that has the package's `name`.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

_SUFFIXES = (".yaml", ".yml", ".json")
_LARGEST_SPEC = 2**20  # in bytes
_EXTENDS = re.compile(r"""\bextends["']?\s*:""")
_ENV = re.compile(r"""\benv["']?\s*:""")


def change_beside(lock_file: Path, built: dict[str, Any], overrides: Mapping[str, object]) -> str | None:
    """Say how the specs beside a package differ from the one that its lock holds, built with these overrides.

    None if a spec says what was built, or none of that name is there. This runs none of the code that they name.
    """
    if "name" in overrides:  # then any file could be its spec
        return None
    folder = lock_file.parent.parent
    candidates = [file for file in _files_in(folder) if _may_be_named(file, built["name"])]
    if not candidates:
        return None

    try:
        from envspec.frontend import document
        from envspec.spec.diagnostics import SpecError
    except ImportError:  # as on a robot, which has only NumPy
        return None
    try:
        locked = document.from_data(built, lock_file, folder).data_in(folder)
    except SpecError:  # binding the package reports this
        return None

    namesakes = [file for file in candidates if _name_in(file) == built["name"]]
    # A backup still says what was built, and must not speak for the file that is called as the spec is.
    own = [file for file in namesakes if file.stem == built["name"]]
    was_edited = any(file.stat().st_mtime > lock_file.stat().st_mtime for file in own)
    changes = []
    for file in own if was_edited else namesakes:
        try:
            keys = list(_differences(locked, document.read(file, overrides).data_in(folder)))
        except SpecError:
            changes.append(f"{file} has mistakes, which `envspec validate` shows")
            continue
        if not keys:
            return None
        changes.append(f"{file} differs in {', '.join(keys[:5])}")
    return "; ".join(changes) or None


def _files_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(file for file in folder.iterdir() if file.suffix in _SUFFIXES)
    return []


def _may_be_named(file: Path, name: str) -> bool:
    """Rule most files out by their text, which is much quicker than parsing them."""
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= _LARGEST_SPEC:
            text = file.read_bytes().replace(b"\0", b"").decode(errors="replace")  # UTF-16 pads ASCII with zeros
            return bool(_EXTENDS.search(text) or (name in text and _ENV.search(text)))
    return False


def _name_in(file: Path) -> object:
    """Read a spec's name, which it may inherit. Of a file that cannot be parsed, the line that gives it will do."""
    from envspec.frontend.merging import read_chain
    from envspec.spec.diagnostics import SpecError

    try:
        name = read_chain(file)[0].child("name")
    except SpecError:
        line = re.search(r"""^name:\s*["']?(\w+)""", file.read_text(errors="replace"), re.MULTILINE)
        return line and line[1]
    return name and name.value


def _differences(old: object, new: object, path: tuple[str, ...] = ()) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict) and len(path) < 2:
        for key in sorted(old.keys() | new.keys()):
            yield from _differences(old.get(key), new.get(key), (*path, key))
    elif old != new:
        yield ".".join(path)

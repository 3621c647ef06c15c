"""Finds the files that a spec is made of, and notices when one of them is saved."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import mujoco

from envspec.frontend.parents import files_extended, read_files
from envspec.spec.diagnostics import Mistake, SpecError
from envspec.spec.nodes import Node
from envspec.spec.packages import PACKAGE_SCHEME, package_file

Stamp = tuple[int, int, int] | None
_MODELS_AND_IMAGES = (".xml", ".urdf", ".mjb", ".png", ".jpg", ".jpeg")


class Watcher:
    """Remembers the state of some files. `changed` tells of each change once."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._known: dict[Path, Stamp] = {}
        self._latest: dict[Path, Stamp] = {}
        self.add(files)

    def add(self, files: Iterable[Path]) -> None:
        """Watch more files, from their present state on."""
        for file in files:
            self._known.setdefault(file, _stamp_of(file))

    def changed(self) -> bool:
        """Say whether a file has changed, and has then stayed as it is since the last call: saving takes some steps."""
        earlier = self._latest
        self._latest = {file: _stamp_of(file) for file in self._known}
        if self._latest == self._known or self._latest != earlier:
            return False
        self._known = dict(self._latest)
        return True


def _stamp_of(file: Path) -> Stamp:
    """Give what changes when a file is written or replaced, or None while there is no such file."""
    try:
        status = file.stat()
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def files_of(spec: Path, overrides: dict[str, object]) -> Iterator[Path]:
    """List a spec, its parents, the models and images that they name, and what those include. None need exist."""
    yield spec
    yield from (parent.path for parent in files_extended(spec))
    named = [(spec.parent, text) for text in _texts(overrides)]
    with suppress(SpecError):
        named += [(file.folder, text) for file in read_files(spec)[0] for text in _texts(file.tree)]

    for folder, text in named:
        file = folder / text
        if file.suffix.lower() not in _MODELS_AND_IMAGES:  # such as a log, which the env itself may write
            continue
        if text.startswith(PACKAGE_SCHEME):
            with suppress(Mistake):
                file = package_file(text, [folder])
        yield file
        if file.suffix.lower() == ".xml":
            with suppress(mujoco.FatalError):
                yield from map(Path, mujoco.mju_getXMLDependencies(str(file)))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, Node):
        value = value.value
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _texts(child)

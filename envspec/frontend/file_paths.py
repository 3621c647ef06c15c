"""Keeps the paths of the files that sections name, such as an object's `model`, pointing at those files.

Each is written relative to the file that gives it. Once a spec is read, all are relative to its first folder.
"""

import os
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from envspec.sections.table import SECTIONS
from envspec.spec.nodes import KeyPath, Node
from envspec.spec.packages import PACKAGE_SCHEME


def names_a_file(path: KeyPath) -> bool:
    """Say whether the value at a place is a file's path: in training, in a variant or in a sweep."""
    if path[:1] == ("eval",):
        path = path[3:4] if path[2:3] == ("sweep",) else path[2:]
    dotted = ".".join(map(str, path))
    return any(fnmatchcase(dotted, f"{key}.{own}") for key, section in SECTIONS.items() for own in section.file_paths)


def relative_to_spec(root: Node, files: Sequence[Path]) -> Node:
    """Spell each path of a merged spec from the folder of the first of its `files`, as an override's is already."""
    folders = {str(file): file.absolute().parent for file in files}
    first = files[0].absolute().parent
    return _respelt(root, (), lambda node: _moved(node.value, folders.get(node.place.file, first), first))


def relative_to(root: Node, old: Path, new: Path) -> Node:
    """Spell the paths in a spec, which are relative to the folder `old`, from the folder `new`."""
    return _respelt(root, (), lambda node: _moved(node.value, old, new))


def path_from(folder: Path, file: Path) -> str:
    """Spell the way to a file. A link to the file itself is kept, as MuJoCo looks for meshes beside it."""
    return Path(os.path.relpath(file.parent.resolve() / file.name, folder.resolve())).as_posix()


def without_shared_folder(paths: Sequence[str]) -> list[str]:
    """Name the files of a sweep in a way that does not depend on where the spec lies."""
    parts = [path.split("/") for path in paths]
    shared = len(os.path.commonprefix([each[:-1] for each in parts]))  # noqa: RUF071 - of lists, and not of characters
    return ["/".join(each[shared:]) for each in parts]


def _respelt(node: Node, path: KeyPath, spell: Callable[[Node], str]) -> Node:
    if isinstance(node.value, dict):
        return node._replace(value={key: _respelt(child, (*path, key), spell) for key, child in node.value.items()})
    if isinstance(node.value, list):
        return node._replace(value=[_respelt(child, (*path, i), spell) for i, child in enumerate(node.value)])
    if isinstance(node.value, str) and names_a_file(path):
        return node._replace(value=spell(node))
    return node


def _moved(text: str, old: Path, new: Path) -> str:
    if old == new or text.startswith(PACKAGE_SCHEME) or Path(text).is_absolute() or not text.isprintable():
        return text
    return path_from(new, old / text)

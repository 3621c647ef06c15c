"""Follows `extends` from file to file, and puts the files in the order in which they are merged.

Each file comes once, after its parents, which come in the order of their list. So where two parents share a base, the
later one brings only its own changes, and cannot undo the earlier one's with the base's old values.
"""

import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from envspec.frontend.places import is_in_kwargs
from envspec.frontend.reader import MAX_DEPTH, read_data, read_file
from envspec.spec.diagnostics import Code, Diagnostic, Mistake, SpecError, diagnose
from envspec.spec.fields import IMPORT_PATH, shown
from envspec.spec.nodes import KeyPath, Node, Place
from envspec.spec.packages import PACKAGE_SCHEME, file_beside, package_file

MAX_FILES = 256
_GIVEN_AS_DATA = Path("<mapping>")


@dataclass(eq=False)
class SpecFile:
    """A spec, or one of the files that it extends.

    Attributes:
        label: Its name as `extends` gives it.
        address: Its `package://` address, if it lies in an installed package.
        tree: Its own keys, without `extends`.
        ancestors: The files that it extends, directly or not.
        has_siblings: Whether it is merged over a file that it does not extend.
    """

    path: Path
    label: str
    address: str | None = None
    tree: Node = Node({}, Place(""))  # noqa: RUF009 - a node is immutable
    ancestors: set["SpecFile"] = field(default_factory=set, repr=False)
    has_siblings: bool = False

    @property
    def folder(self) -> Path:
        """Where its modules and packages are looked for."""
        return self.path.absolute().parent


def read_files(spec: Path | Mapping[str, object]) -> tuple[list[SpecFile], list[Diagnostic]]:
    """Read all the files of a spec, with the spec's own last, and the mistakes that did not stop the reading.

    A spec that is given as data is taken to lie in the working directory.
    """
    walk = _Walk()
    try:
        walk.start(spec)
    except SpecError as error:
        raise SpecError([*walk.found, *error.diagnostics]) from None
    return list(walk.files.values()), walk.found


def files_extended(spec: Path) -> list[SpecFile]:
    """Find the files that a spec extends, as far as its mistakes allow."""
    walk = _Walk()
    with suppress(SpecError):
        walk.start(spec)
    return walk.reached[1:]


class _Walk:
    """Reads each file once, depth first. `files` has those that are done, by their real paths, in merging order."""

    def __init__(self) -> None:
        self.files: dict[str, SpecFile] = {}
        self.reached: list[SpecFile] = []
        self.found: list[Diagnostic] = []

    def start(self, spec: Path | Mapping[str, object]) -> None:
        if isinstance(spec, Path):
            self._read([SpecFile(spec, spec.name)])
            return
        file = SpecFile(_GIVEN_AS_DATA, _GIVEN_AS_DATA.name)
        self.reached.append(file)
        self._follow([file], read_data(spec, Place(file.label)))

    def _read(self, line: list[SpecFile]) -> None:
        """`line` leads from the spec to the file that is to be read."""
        self.reached.append(line[-1])
        tree, mistakes = read_file(line[-1].path)
        self.found += mistakes
        self._follow(line, tree)

    def _follow(self, line: list[SpecFile], tree: Node) -> None:
        file = line[-1]
        if not isinstance(tree.value, dict):
            hint = "start with the keys version, name and env"
            raise SpecError([diagnose(Code.WRONG_TYPE, tree.place, "a spec is a mapping", hint)])

        parents: list[SpecFile] = []
        for path, link in _links(tree):
            try:
                parent = self._parent(link.value, line)
                if parent in parents:
                    raise Mistake(Code.CONFLICT, f"{parent.label} is in this list twice", "name each file once")
            except Mistake as mistake:
                raise SpecError([diagnose(mistake.code, link.place, mistake.message, mistake.hint, path)]) from None
            parents.append(parent)
            file.ancestors |= {parent, *parent.ancestors}

        file.tree = _with_model_address(tree.replaced(("extends",), None), file.address)
        file.has_siblings = len(file.ancestors) < len(self.files)
        self.files[os.path.realpath(file.path)] = file

    def _parent(self, link: object, line: list[SpecFile]) -> SpecFile:
        parent = _located(link, line)
        real_path = os.path.realpath(parent.path)
        if real_path in self.files:
            return self.files[real_path]

        if any(os.path.realpath(file.path) == real_path for file in line):
            circle = " -> ".join(file.label for file in [*line, parent])
            raise Mistake(Code.CYCLE, f"the files extend each other: {circle}", "remove one `extends`")
        if len(line) == MAX_DEPTH:
            raise Mistake(Code.LIMIT, f"more than {MAX_DEPTH} files extend each other", "merge some of them")
        if len(self.reached) == MAX_FILES:
            raise Mistake(Code.LIMIT, f"the spec is made of more than {MAX_FILES} files", "merge some of them")
        self._read([*line, parent])
        return parent


def _links(tree: Node) -> list[tuple[KeyPath, Node]]:
    links = tree.child("extends")
    if links is None or links.value is None:
        return []
    if isinstance(links.value, list):
        return [(("extends", index), link) for index, link in enumerate(links.value)]
    return [(("extends",), links)]


def _located(link: object, line: list[SpecFile]) -> SpecFile:
    """Find the file that the last of `line` names."""
    if not isinstance(link, str):
        hint = "write `extends: base.yaml`, or a list such as [base.yaml, sensors.yaml]"
        raise Mistake(Code.WRONG_TYPE, f"expected the path of a spec, found {shown(link)}", hint)

    if link.startswith(PACKAGE_SCHEME):
        folders = [file.folder for file in line]
        path = package_file(link, folders)
        top = link.removeprefix(PACKAGE_SCHEME).replace(".", "/").partition("/")[0]
        is_beside = any(path.is_relative_to(folder / top) for folder in folders)
        return SpecFile(path, link, None if is_beside else link)

    child = line[-1]
    path = child.path.parent / link
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path.is_file, it raises for no name
        raise Mistake(Code.UNREADABLE, f"there is no file {path}", "the path is relative to this file's folder")
    return SpecFile(path, posixpath.normpath(link), _address_of(link, child.address))


def _address_of(relative: str, address: str | None) -> str | None:
    """Spell a path that is relative to a file in a package as an address. None if it leads out of the package."""
    if address is None or relative.startswith(PACKAGE_SCHEME):
        return None
    package, _, path = address.removeprefix(PACKAGE_SCHEME).partition("/")
    inside = posixpath.normpath(posixpath.join(posixpath.dirname(path), relative))
    while inside.startswith("../") and "." in package:
        package = package.rpartition(".")[0]
        inside = inside.removeprefix("../")
    if inside.startswith("../") or Path(inside).anchor:
        return None
    return f"{PACKAGE_SCHEME}{package}/{inside}"


def _with_model_address(tree: Node, address: str | None) -> Node:
    """Name an installed parent's model by its package, so that a lock holds no path into one machine's libraries."""
    model, path = tree.descend(("env", "model"))
    if len(path) < 2 or not isinstance(model.value, str):
        return tree
    return tree.replaced(path, model._replace(value=_address_of(model.value, address) or model.value))


def hidden_modules(merged: Node, files: list[SpecFile]) -> Iterator[Diagnostic]:
    """Refuse a parent's module that another parent's hides, as the modules of all the files share one search path."""
    if not any(file.has_siblings for file in files):
        return
    by_name = {str(file.path): file for file in files}
    for path, node in _texts(merged, ()):
        if not IMPORT_PATH.match(node.value) or is_in_kwargs(path):
            continue
        file = by_name[node.place.file]
        relatives = [other for other in files if other is file or other in file.ancestors or file in other.ancestors]
        module = node.value.replace(":", ".").partition(".")[0]
        meant = file_beside(module, [other.folder for other in reversed(relatives)])
        found = file_beside(module, [other.folder for other in reversed(files)])
        if meant and meant != found:
            message = f"this means {meant}, but another parent's {found} would be imported"
            yield diagnose(Code.CONFLICT, node.place, message, "rename one module, or move it into a package", path)


def _texts(node: Node, path: KeyPath) -> Iterator[tuple[KeyPath, Node]]:
    if isinstance(node.value, str):
        yield path, node
    elif isinstance(node.value, dict | list):
        children = node.value.items() if isinstance(node.value, dict) else enumerate(node.value)
        for key, child in children:
            yield from _texts(child, (*path, key))

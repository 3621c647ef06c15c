"""Finds the file that `package://PACKAGE/PATH` names, for `extends` and `env.model`, and the modules beside a spec.

Nothing is imported, since `validate` runs none of the user's code. `importlib.resources` imports the package, and
`importlib.util.find_spec` imports the parents of a dotted one, so this walks the folders as an import would.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from envspec.errors import suggest
from envspec.spec.diagnostics import Code, Mistake

PACKAGE_SCHEME = "package://"


def package_file(address: str, folders: Sequence[Path]) -> Path:
    """Find a file in a package that lies in one of `folders`, or else is installed. Raises a `Mistake` without one."""
    package, _, path = address.removeprefix(PACKAGE_SCHEME).partition("/")
    if not path or not all(part.isidentifier() for part in package.split(".")):
        hint = f"write {PACKAGE_SCHEME}PACKAGE/PATH, with the name by which Python imports the package"
        raise Mistake(Code.BAD_VALUE, f"{address!r} does not name a package and a file in it", hint)

    relative = Path(os.path.normpath(path))
    if relative.anchor or ".." in relative.parts:
        hint = "name the package that holds the file, or give a plain path"
        raise Mistake(Code.BAD_VALUE, f"the path {path!r} leaves the package {package}", hint)

    homes = _folders_of(package, folders)
    if not homes:
        hint = f"install it, put it beside the spec, or check its name in {PACKAGE_SCHEME}PACKAGE/PATH"
        raise Mistake(Code.UNKNOWN_NAME, f"there is no Python package {package!r}", hint)

    for home in homes:
        if os.path.isfile(home / relative):  # noqa: PTH113 - unlike Path.is_file, it raises for no name
            return home / relative
    raise _no_such_file(package, homes[0], relative)


def file_beside(top: str, folders: Sequence[Path]) -> str | None:
    """Find the real path of a top-level module's or package's file, in these folders alone."""
    for folder in folders:
        sys.path_importer_cache.pop(str(folder), None)  # its listing may be out of date
    found = PathFinder.find_spec(top, list(map(str, folders)))
    return os.path.realpath(found.origin) if found and found.origin else None


def _folders_of(package: str, folders: Sequence[Path]) -> list[Path]:
    """The one folder of a regular package, or all those of a namespace package."""
    homes = [*folders, *map(Path, sys.path)]
    parts = package.split(".")
    for depth, part in enumerate(parts, 1):
        homes = [(home / part).absolute() for home in homes if os.path.isdir(home / part)]  # noqa: PTH112
        if not any(map(_is_regular, homes)):
            homes += _redirected(".".join(parts[:depth]), homes)

        # As in an import, the first regular package hides every other folder of its name.
        homes = list(filter(_is_regular, homes))[:1] or homes
    return homes


def _is_regular(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")  # noqa: PTH113


def _redirected(name: str, homes: list[Path]) -> list[Path]:
    """Ask the finders that editable installs add, whose packages need not lie on Python's path."""
    parent_folders = [str(home.parent) for home in homes] if "." in name else None
    found: list[Path] = []
    for finder in sys.meta_path:
        if finder is PathFinder:
            continue
        with suppress(ImportError, KeyError):  # a finder may expect the parent package in sys.modules
            module = finder.find_spec(name, parent_folders)
            if module and module.submodule_search_locations:
                found += map(Path, module.submodule_search_locations)
    return found


def _no_such_file(package: str, home: Path, relative: Path) -> Mistake:
    hint = "check the path, and that the package installs its data files"
    with suppress(OSError, ValueError):
        files = filter(Path.is_file, (home / relative).parent.iterdir())
        neighbours = sorted(file.name for file in files if file.suffix == relative.suffix)
        if neighbours:
            hint = suggest(relative.name, neighbours, "files")
    return Mistake(Code.UNREADABLE, f"the package {package}, in {home}, has no file {relative}", hint)

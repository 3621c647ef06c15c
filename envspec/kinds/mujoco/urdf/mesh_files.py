"""Finds the file that a URDF's <mesh> names, in the places where ROS and its users put it."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

_IN_PACKAGE = re.compile(r"(?:package://|model://|(?:file://)?\$\(find )/*([^/)]+)\)?/+(.*)")
_PACKAGE_NAME = re.compile(r"<name>\s*([^<\s]+)\s*</name>")
_LEVELS_UP = 3  # the folders, from the URDF's own upwards, from which a plain path may start
_LEVELS_DOWN = 3  # how deep a workspace may keep its packages


class MeshFinder:
    """Looks for one URDF's meshes. `meshdir` and `strippath` are those of its <mujoco> element."""

    def __init__(self, urdf: Path, meshdir: str, strippath: bool) -> None:
        # A workspace built with symbolic links has files beside the link, or beside its target.
        self._above = list(dict.fromkeys([*Path(os.path.normpath(urdf.absolute())).parents, *urdf.resolve().parents]))
        self._meshdir = self._above[0] / meshdir
        self._by_name_alone = strippath or bool(meshdir)

    def find(self, filename: str) -> Path | None:
        """Give the first file that exists."""
        return next(filter(os.path.isfile, self._candidates(filename)), None)

    def advice(self, filename: str) -> str:
        """Say how to make a missing file found."""
        in_package = _IN_PACKAGE.fullmatch(filename)
        if in_package and not any(map(os.path.isdir, self._package_folders(in_package[1]))):
            return f"put the package {in_package[1]} beside the URDF's own, or add its folder to ROS_PACKAGE_PATH"
        return f"put the file at {os.path.normpath(next(self._candidates(filename)))}, or mend its `filename`"

    def _candidates(self, filename: str) -> Iterator[Path]:
        filename = filename.strip().replace("\\", "/")
        in_package = _IN_PACKAGE.fullmatch(filename)
        if in_package:
            package, path = in_package.groups()
            # A folder that was renamed, or copied without its package.xml, may still be the package.
            unnamed = [folder for folder in self._above[:_LEVELS_UP] if not _name_of_package(folder)]
            folders = chain(filter(os.path.isdir, self._package_folders(package)), unnamed)
        else:
            path = filename.removeprefix("file://")
            folders = chain([self._meshdir], self._above[:_LEVELS_UP])
        for folder in folders:
            yield folder / path
            yield folder / unquote(path)
        if self._by_name_alone:
            yield self._meshdir / Path(path).name

    def _package_folders(self, package: str) -> Iterator[Path]:
        """Those near the URDF come first, as an installed package of that name may be another version."""
        yield from (folder for folder in self._above if package in (folder.name, _name_of_package(folder)))
        yield from (folder / package for folder in self._above)
        yield from (folder for folder, name in self._declared_packages.items() if name == package)
        yield from (folder / package for folder in _folders_in("ROS_PACKAGE_PATH"))
        yield from (prefix / "share" / package for prefix in _folders_in("AMENT_PREFIX_PATH"))

    @cached_property
    def _declared_packages(self) -> dict[Path, str | None]:
        own_package = next(filter(_name_of_package, self._above), None)
        folders = list(_packages_under(own_package.parent, 1)) if own_package else []
        for workspace in [folder for folder in self._above if folder.name == "src"] + _folders_in("ROS_PACKAGE_PATH"):
            folders += _packages_under(workspace, _LEVELS_DOWN)
        return {folder: _name_of_package(folder) for folder in folders}


def _folders_in(variable: str) -> list[Path]:
    return [Path(entry).absolute() for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


def _packages_under(folder: Path, levels: int) -> Iterator[Path]:
    for depth in range(levels + 1):
        for manifest in sorted(folder.glob("*/" * depth + "package.xml")):
            yield manifest.parent


def _name_of_package(folder: Path) -> str | None:
    try:
        found = _PACKAGE_NAME.search((folder / "package.xml").read_text("utf-8", errors="replace"))
    except OSError:
        return None
    return found[1] if found else None

"""Imports the user's code that a spec or a flag names as `module:name`, such as an env's factory or a policy.

A module is looked for beside the spec and the files that it extends, and then on Python's path.
"""

import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any

from envspec.compat.mjx import without_warp_notice
from envspec.compat.versions import installed
from envspec.errors import suggest
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.nodes import KeyPath
from envspec.spec.packages import file_beside


@contextmanager
def searching(folders: Sequence[Path]) -> Iterator[None]:
    """Put folders at the front of `sys.path` during a block, so that the user's code can import from them."""
    added = list(map(str, folders))
    sys.path[:0] = added
    try:
        with without_warp_notice():
            yield
    finally:
        for folder in added:
            sys.path.remove(folder)


def import_named(name: str, folders: Sequence[Path]) -> Any:
    """Import a `module:attribute`, both of which may have dots. Whatever the module raises passes through."""
    module_name, _, attribute = name.partition(":")
    _forget_namesake(module_name.partition(".")[0], folders)
    try:
        with searching(folders):
            module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        hint = f"put it in {folders[0]}, install it, or add its folder to PYTHONPATH"
        if module_name.endswith(".py"):
            hint = f"name the module without .py: {module_name.removesuffix('.py')}:{attribute}"
        raise Mistake(Code.UNKNOWN_NAME, f"there is no module {module_name!r}", hint) from None
    try:
        return attrgetter(attribute)(module)
    except AttributeError:
        hint = suggest(attribute, [key for key, value in vars(module).items() if callable(value) and key[0] != "_"])
        raise Mistake(Code.UNKNOWN_NAME, f"{module_name} has no {attribute!r}", hint) from None


def require_extra(extra: str, packages: str, path: KeyPath) -> None:
    """Refuse the place `path` of a spec unless one of envspec's extras is installed, with the `packages` for pip."""
    missing = [name for name in packages.split() if not installed(name)]
    if missing:
        hint = f'pip install {packages}; or in envspec\'s folder, pip install ".[{extra}]"'
        raise Mistake(Code.UNSUPPORTED, f"{missing[0]} is not installed", hint, path)


def _forget_namesake(top: str, folders: Sequence[Path]) -> None:
    """Two specs may each have a module of one name beside them. Python would give both the first one imported."""
    loaded = getattr(sys.modules.get(top), "__file__", None)
    beside = file_beside(top, folders)
    if loaded and beside and beside != os.path.realpath(loaded):
        for name in [name for name in sys.modules if name.partition(".")[0] == top]:
            del sys.modules[name]

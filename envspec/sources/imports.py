"""Finds what a spec names: beside the spec first, then on the path."""

import importlib
import importlib.machinery
import os
import sys
from operator import attrgetter
from pathlib import Path
from typing import Any

from envspec.errors import suggest
from envspec.spec.diagnostics import Code, Mistake


def import_named(name: str, folder: Path) -> Any:
    module_name, _, attribute = name.partition(":")
    _forget_namesake(module_name.partition(".")[0], folder)
    sys.path.insert(0, str(folder))
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        hint = f"put it in {folder}, install it, or add its folder to PYTHONPATH"
        raise Mistake(Code.UNKNOWN_NAME, f"there is no module {module_name!r}", hint) from None
    finally:
        sys.path.remove(str(folder))
    try:
        return attrgetter(attribute)(module)
    except AttributeError:
        hint = suggest(attribute, [key for key, value in vars(module).items() if callable(value) and key[0] != "_"])
        raise Mistake(Code.UNKNOWN_NAME, f"{module_name} has no {attribute!r}", hint) from None


def _forget_namesake(top: str, folder: Path) -> None:
    """Two specs may each have a module of one name beside them. Python would give both the first one imported."""
    loaded = getattr(sys.modules.get(top), "__file__", None)
    if loaded and Path(loaded).is_relative_to(folder):
        return
    importlib.invalidate_caches()
    beside = importlib.machinery.PathFinder.find_spec(top, [str(folder)])
    if loaded and beside and beside.origin and os.path.realpath(beside.origin) != os.path.realpath(loaded):
        for name in [name for name in sys.modules if name.partition(".")[0] == top]:
            del sys.modules[name]

"""Pydantic's private names. Importing this module does not import Pydantic."""

import importlib
import sys
from types import ModuleType

_LOADER = "pydantic.plugin._loader"


class _NoPlugins(ModuleType):
    """Stands in for the module that finds Pydantic's plugins."""

    def get_plugins(self) -> tuple[()]:
        return ()

    def __getattr__(self, name: str) -> object:
        """A release of Pydantic that needs more of that module gets the real one."""
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules[_LOADER] is self:
            del sys.modules[_LOADER]
        return getattr(importlib.import_module(_LOADER), name)


def skip_plugins() -> None:
    """Keep Pydantic from searching every installed package for plugins, which is a tenth of a short command.

    Its own switch, `PYDANTIC_DISABLE_PLUGINS`, still imports `importlib.metadata`, which is most of that time.
    """
    sys.modules.setdefault(_LOADER, _NoPlugins(_LOADER))

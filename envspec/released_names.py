"""Finds the classes that earlier releases' pickles name, and that live elsewhere today."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each module that a pickle may name, with the modules that have its classes today.
_HOMES = {
    "plan.formulas": ["expressions.formulas"],
    "plan.layout": ["layout.layout"],
    "plan.plan": ["plan.edits", "stages.channels", "stages.draws"],
    "spec.document": ["frontend.document"],
    "spec.models": [
        "sections.table",
        "kinds.keys",
        "sections.actions.model",
        "sections.observations.model",
        "sections.rewards.model",
        "spec.calibration",
    ],
    "stages.statistics": ["stats.statistics"],
    "stages.training_progress": ["stats.training_progress"],
}
_RENAMED = {"Step": "Operation"}
# The first release's RLlib checkpoints hold a whole plan, which is never used.
_GONE = ("BoundPush", "Rewards", "Sampler", "Values")


class _Discarded:
    def __new__(cls, *fields: object) -> "_Discarded":
        return super().__new__(cls)


def released_class(module: str, name: str) -> type:
    """Find a class by the names that a release gave it."""
    if module == "envspec.plan.plan" and name in _GONE:
        return _Discarded
    for home in _HOMES[module.removeprefix("envspec.")]:
        members = vars(importlib.import_module(f"envspec.{home}"))
        found = members.get(_RENAMED.get(name, name))
        if isinstance(found, type):
            return found
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_moved = name.startswith("envspec.") and name.removeprefix("envspec.") in _HOMES
        return ModuleSpec(name, self) if is_moved else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: released_class(module.__name__, name)


sys.meta_path.append(_MovedModules())

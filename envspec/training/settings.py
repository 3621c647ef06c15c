"""Merges a file of settings, such as `--config`, over a trainer's, and refuses the keys that the trainer lacks."""

from collections.abc import Iterator
from pathlib import Path

from envspec.adapters.learner import Learner, Settings
from envspec.errors import suggest
from envspec.frontend.merging import joined
from envspec.frontend.reader import read_file
from envspec.spec.diagnostics import Code, Diagnostic, SpecError, diagnose
from envspec.spec.fields import shown
from envspec.spec.nodes import KeyPath, Node

# Python's `bool` is a kind of `int`, so it comes first.
_FORMS = {"true or false": bool, "a number": int | float, "a mapping": dict, "a list": list | tuple, "text": str}


def with_file(settings: Settings, path: Path, learner: type[Learner]) -> Settings:
    """Merge a YAML file over some settings: mappings merge, and anything else is replaced."""
    tree, found = read_file(path)
    if not isinstance(tree.value, dict):
        hint = "write each as `name: value`, as in the settings.yaml of a run's folder"
        raise SpecError([diagnose(Code.WRONG_TYPE, tree.place, "a trainer's settings are a mapping", hint)])
    merged = joined([settings, tree.plain()])
    errors = [each for each in found if each.severity == "error"]
    errors += _mistakes(tree, settings, merged, (), learner)
    if errors:
        raise SpecError(errors)
    return merged


def _mistakes(
    tree: Node, base: Settings, merged: Settings, path: KeyPath, learner: type[Learner]
) -> Iterator[Diagnostic]:
    try:
        known = learner.keys_at(path, merged)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        yield diagnose(Code.UNKNOWN_NAME, tree.place, str(error), "check the name of the class", path)
        return
    if known is None:
        return

    reserved = {} if path else learner.reserved
    for key, node in tree.value.items():
        place = node.key_place or node.place
        usual = _form_of(known.get(key)) or _form_of(base.get(key))
        if key in reserved:
            yield diagnose(Code.CONFLICT, place, "`train` sets this itself", reserved[key], (key,))
        elif key not in known:
            hint = suggest(key, sorted(known.keys() - reserved.keys()), "keys")
            yield diagnose(Code.UNKNOWN_KEY, place, "the trainer has no such setting", hint, (*path, key))
        elif isinstance(base.get(key), dict) and node.value is None:
            hint = "give it a setting, or remove it"
            yield diagnose(Code.WRONG_TYPE, place, "there is nothing under this key", hint, (*path, key))
        elif type(known[key]) is int and isinstance(node.value, float):
            message = f"expected a whole number, found {node.value}"
            yield diagnose(Code.WRONG_TYPE, node.place, message, "write it without a point or an `e`", (*path, key))
        elif usual and node.value is not None and _form_of(node.value) != usual:
            message = f"expected {usual}, found {shown(node.plain())}"
            yield diagnose(Code.WRONG_TYPE, node.place, message, f"write {usual}", (*path, key))
        elif isinstance(node.value, dict):
            yield from _mistakes(node, base.get(key) or {}, merged[key], (*path, key), learner)


def _form_of(value: object) -> str | None:
    return next((name for name, kind in _FORMS.items() if isinstance(value, kind)), None)

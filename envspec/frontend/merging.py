"""Follows `extends` from file to file, and merges the chain into one tree that still knows where each value is from."""

import os
from collections.abc import Mapping
from pathlib import Path

from envspec.frontend.places import is_distribution, is_keyword, model_at
from envspec.frontend.python_data import read_data
from envspec.frontend.reader import MAX_DEPTH, read_file
from envspec.kinds.keys import MODEL_KEYS, RewardTerm
from envspec.sections.observations.model import History
from envspec.sections.table import Spec
from envspec.spec.axes import is_axis_key
from envspec.spec.calibration import names_a_keyframe
from envspec.spec.diagnostics import Code, Diagnostic, SpecError, diagnose
from envspec.spec.distributions import FAMILIES
from envspec.spec.fields import Model
from envspec.spec.nodes import KeyPath, Node, Place

_GIVEN_AS_DATA = Path("<mapping>")
# The mappings that a plain value can stand for, each with the key that it gives.
_SHORT_FORMS: dict[type[Model] | None, str] = {RewardTerm: "value", History: "length"}


def read_chain(spec: Path | Mapping[str, object]) -> tuple[Node, list[Diagnostic], list[Path]]:
    """Read a spec and all the files that it extends.

    Args:
        spec: The spec's file, or its data. Data is taken to lie in the working directory.

    Returns:
        The merged tree, the mistakes that did not stop the reading, and the files that were read, the spec's first.

    Raises:
        SpecError: If a file cannot be read or parsed, or the files extend each other.
    """
    files = [spec if isinstance(spec, Path) else _GIVEN_AS_DATA]
    trees = []
    found = []
    while True:
        tree, mistakes = (
            (read_data(spec, Place(str(files[-1]))), []) if files[-1] is _GIVEN_AS_DATA else read_file(files[-1])
        )
        found += mistakes
        if not isinstance(tree.value, dict):
            hint = "start with the keys version, name and env"
            raise SpecError([*found, diagnose(Code.WRONG_TYPE, tree.place, "a spec is a mapping", hint)])
        trees.append(tree.replaced(("extends",), None))
        link = tree.child("extends")
        if link is None or link.value is None:
            break
        files.append(_parent(link, files, found))
    merged = trees.pop()
    while trees:
        merged = merge(merged, trees.pop(), ())
    return merged, found, files


def _parent(link: Node, files: list[Path], found: list[Diagnostic]) -> Path:
    def refusal(code: Code, message: str, hint: str) -> SpecError:
        return SpecError([*found, diagnose(code, link.place, message, hint, ("extends",))])

    if not isinstance(link.value, str):
        raise refusal(Code.WRONG_TYPE, "expected the path of one spec", "write `extends: base.yaml`")
    parent = files[-1].parent / link.value
    if not os.path.isfile(parent):  # noqa: PTH113 - unlike Path.is_file, it raises for no name
        raise refusal(Code.UNREADABLE, f"there is no file {parent}", "the path is relative to this file's folder")
    if any(parent.samefile(file) for file in files if file is not _GIVEN_AS_DATA):
        circle = " -> ".join(file.name for file in [*files, parent])
        raise refusal(Code.CYCLE, f"the files extend each other: {circle}", "remove one `extends`")
    if len(files) == MAX_DEPTH:
        raise refusal(Code.LIMIT, f"more than {MAX_DEPTH} files extend each other", "merge some of them")
    return parent


def merge(base: Node, new: Node, path: KeyPath) -> Node:
    """Lay one part of a spec over another.

    Args:
        base: The part that is inherited.
        new: The part that is laid over it.
        path: Their place in the spec.

    Returns:
        The result: mappings merge, null removes, and anything else is replaced. A short form counts as its mapping,
        except that a number replaces a whole history.
    """
    if isinstance(base.value, dict) != isinstance(new.value, dict):
        if model_at(Spec, path) is History and isinstance(base.value, dict):
            return new  # to inherit `order` or `axis` would change the fingerprints of released specs
        base = _in_full(base, path)
        new = _in_full(new, path)
    if not (isinstance(base.value, dict) and isinstance(new.value, dict)):
        return new
    if _replaces_whole(base, new, path):
        return new
    entries = _inherited_env(base, new) if path == ("env",) else dict(base.value)
    # Inside a variant, null says "off" and has to reach the variant.
    null_removes = path[:1] != ("eval",) or len(path) == 1
    for key, node in new.value.items():
        if key not in entries:
            entries[key] = node
        elif node.value is None and null_removes:
            del entries[key]
        else:
            entries[key] = merge(entries[key], node, (*path, key))
    return new._replace(value=entries)


def _in_full(node: Node, path: KeyPath) -> Node:
    """Spell a short form out, so that a reward term's new expression keeps its weight, and the reverse."""
    key = _SHORT_FORMS.get(model_at(Spec, path))
    if key is None or node.value is None or isinstance(node.value, dict):
        return node
    return node._replace(value={key: node})


def _replaces_whole(base: Node, new: Node, path: KeyPath) -> bool:
    """A distribution does not merge, and neither do two mappings that are different forms of one key."""
    if is_keyword(path, "offset"):
        return bool(new.value) and names_a_keyframe(base.plain()) != names_a_keyframe(new.plain())
    is_by_axis = any(map(is_axis_key, new.value))
    return bool(FAMILIES.keys() & (new.value | base.value if is_by_axis else new.value)) and is_distribution(path)


def _inherited_env(base: Node, new: Node) -> dict[str, Node]:
    """Another env does not inherit the arguments of the one that it replaces, nor another kind its task."""
    old = base.plain()
    origins = ("id", "model", "factory")
    changed = {key for key in ("kind", *origins) if key in new.value and new.value[key].value != old.get(key)}
    dropped = {"kwargs"} if changed else set()
    if changed - {"kind"}:
        dropped |= set(origins)
    if "kind" in changed:
        dropped |= {*MODEL_KEYS, "opponent"}
    return {key: node for key, node in base.value.items() if key not in dropped}

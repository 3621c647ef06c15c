"""Rewords Pydantic's validation errors as mistakes that tell the user what to type.

It is called when a spec, or a variant's changes, do not fit their Pydantic model. `Findings` then gives each mistake
its place in the file.
"""

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from envspec.errors import closest, listing, suggest
from envspec.frontend.places import has_named_entries, keys_at, keys_of, model_in
from envspec.sections.table import Changes, Spec
from envspec.sources.references import UnknownSource
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import DECIMAL_POINT, Model, shown
from envspec.spec.nodes import INHERITED, KeyPath

_EXPECTED = {
    "model_type": ("a mapping", "write `key: value` pairs, indented under this key"),
    "dict_type": ("a mapping", "write `name: value` pairs, indented under this key"),
    "tuple_type": ("a list", "write [a, b], or start each entry with `- `"),
    "string_type": ("text", "put it in quotes"),
}
_VARIANT_LIMITS = (
    "a variant may change distributions, episode.length, env.kwargs, env.opponent, env.substeps, scene.options and "
    "scene.objects; anything else needs its own spec"
)


def explain(error: ValidationError, model: type[Model], is_bare_model: bool = False) -> list[Mistake]:
    """Make a mistake of each problem, with a path from `model`. A bare model lacks some of the sources."""
    details = error.errors(include_url=False)
    # A misspelt or misplaced key is one mistake, not also a missing key.
    meant: set[tuple[str | int | None, ...]] = set()
    for *parent, key in (detail["loc"] for detail in details if detail["type"] == "extra_forbidden"):
        keys = keys_at(model, tuple(parent))
        meant.add((*parent, closest(str(key), keys)))
        meant.add((*parent[:-1], key))
        meant.update((*parent, inner, key) for inner in keys)
    details = [detail for detail in details if detail["type"] != "missing" or detail["loc"] not in meant]
    return [_explain(detail, model, is_bare_model) for detail in details]


def _explain(detail: ErrorDetails, model: type[Model], is_bare_model: bool) -> Mistake:
    path = detail["loc"]
    kind = detail["type"]
    found = detail["input"]
    if path[-2:] == (found, "[key]"):  # this is how pydantic says that the name is at fault, and not its value
        path = path[:-1]
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, UnknownSource) and is_bare_model:
        cause = cause.for_bare_model()
    if isinstance(cause, Mistake):
        return cause.at(*path, *cause.path)
    if found == INHERITED and has_named_entries(path[:-1]):  # merging has replaced each one that it could
        hint = "remove it, or check the group's name, and that a parent with this list is merged before this file"
        return Mistake(Code.UNKNOWN_NAME, f"there is no list for `{INHERITED}` to stand for", hint, path)
    if isinstance(found, list) and path[:1] == ("eval",) and has_named_entries(path[2:]):
        return Mistake(Code.VARIANT_CHANGE, f"a variant cannot change `{path[-1]}`", _VARIANT_LIMITS, path, on_key=True)
    if kind in ("extra_forbidden", "invalid_key"):
        return _unknown_key(model, path)
    if kind == "missing":
        hint = f"add `{path[-1]}`: {keys_at(model, path[:-1])[str(path[-1])].description}"
        return Mistake(Code.MISSING_KEY, f"`{path[-1]}` is missing", hint, path, on_key=True)
    if kind == "literal_error":
        choices = detail["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        hint = suggest(str(found), choices, "choices")
        return Mistake(Code.BAD_VALUE, f"{shown(found)} is not allowed here", hint, path)
    if kind in _EXPECTED:
        expected, hint = _EXPECTED[kind]
        if found is None:
            hint = "fill it in or remove it; null only removes what `extends` brought"
        return Mistake(Code.WRONG_TYPE, f"expected {expected}, found {shown(found)}", hint, path, on_key=found is None)
    return Mistake(Code.BAD_VALUE, f"{shown(found)} is out of range", detail["msg"].replace("Input", "it"), path)


def _unknown_key(model: type[Model], path: KeyPath) -> Mistake:
    """Report an unknown key, with a hint for its likeliest cause, such as a typo or the wrong indentation."""
    parent = path[:-1]
    key = str(path[-1])
    keys = keys_at(model, parent)
    within_variant = None
    if model is Changes:
        within_variant = parent
    elif parent[:1] == ("eval",):
        within_variant = parent[2:]
    if within_variant and within_variant[0] == "observations" and len(within_variant) == 3:
        within_variant = (*within_variant[:2], "terms", 0)  # a variant names a term, where the spec has a list
    if within_variant is not None and key in keys_at(Spec, within_variant):
        return Mistake(Code.VARIANT_CHANGE, f"a variant cannot change `{key}`", _VARIANT_LIMITS, path, on_key=True)

    homes = [name for name, field in keys.items() if key in keys_of(model_in(field.annotation))]
    if key.isdigit():
        hint = DECIMAL_POINT
    elif ":" in key:
        hint = f"put a space after the colon: `{key.replace(':', ': ', 1)}`"
    elif homes:
        hint = f"it belongs one level deeper, under {' or '.join(homes)}"
    elif not closest(key, keys) and any(key in keys_at(model, parent[:depth]) for depth in range(len(parent))):
        hint = f"it belongs further out: indent it less. The keys here are: {listing(keys)}"
    else:
        hint = suggest(key, keys, "keys")
    return Mistake(Code.UNKNOWN_KEY, f"unknown key {shown(key)}", hint, path, on_key=True)

"""What the language expects at each place in a spec, read from the models.

Users choose the names of terms, groups, variants and kwargs, and may well choose `normal`, `noise` or `terms`. So a
key's meaning follows from its place in the spec, and never from its spelling.
"""

from collections.abc import Iterator
from functools import cache
from typing import TypeGuard, get_args, get_origin

from pydantic.fields import FieldInfo

from envspec.sections.table import Spec
from envspec.spec.axes import EACH, is_axis_key
from envspec.spec.distributions import Distribution
from envspec.spec.fields import Model
from envspec.spec.nodes import KeyPath


def model_at(root: type[Model], path: KeyPath) -> type[Model] | None:
    """Find the model of the mapping at a place. None for a plain value, a list, or keys that the user chooses."""
    here: object = root
    for key in path:
        if get_origin(here) is dict:
            here = _unwrap(get_args(here)[1])
        elif get_origin(here) is tuple:
            here = _unwrap(get_args(here)[0])
        elif _is_model(here) and key in keys_of(here):
            here = _unwrap(keys_of(here)[str(key)].annotation)
        elif here is Distribution and key == EACH:
            here = dict[str, Distribution]
        elif not (here is Distribution and is_axis_key(key)):  # each axis may have a distribution of its own
            return None
    return here if _is_model(here) else None


def keys_at(root: type[Model], path: KeyPath) -> dict[str, FieldInfo]:
    """Find the keys that the mapping at a place may have. There are none where `model_at` finds no model."""
    return keys_of(model_at(root, path))


@cache
def keys_of(model: type[Model] | None) -> dict[str, FieldInfo]:
    """List a model's fields by the keys that a spec writes."""
    return {field.alias or name: field for name, field in model.model_fields.items()} if model else {}


def model_in(annotation: object) -> type[Model] | None:
    """Find the first model that a field's type mentions, however deep it lies."""
    return next(filter(_is_model, _within(annotation)), None)


def is_keyword(path: KeyPath, *words: str) -> bool:
    """Whether a path ends in one of these keys of the language, and not in a user's name that is spelt like it."""
    return bool(path) and path[-1] in words and path[-1] in keys_at(Spec, path[:-1])


def is_in_kwargs(path: KeyPath) -> bool:
    """Whether a value lies within the arguments of the env or of a wrapper, and so is passed on as it is."""
    return any(is_keyword(path[:depth], "kwargs") for depth in range(1, len(path)))


def is_distribution(path: KeyPath, root: type[Model] = Spec) -> bool:
    """Whether a mapping at a place would be read as a distribution."""
    return model_at(root, path) is Distribution


def has_named_entries(path: KeyPath) -> bool:
    """Whether a place holds a list whose entries have a `name`, as a group's `terms` do."""
    field = keys_at(Spec, path[:-1]).get(str(path[-1])) if path else None
    return field is not None and get_origin(_unwrap(field.annotation)) is tuple and "name" in keys_at(Spec, (*path, 0))


def _is_model(annotation: object) -> TypeGuard[type[Model]]:
    return get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Model)


def _within(annotation: object) -> Iterator[object]:
    yield annotation
    for argument in get_args(annotation):
        yield from _within(argument)


def _unwrap(annotation: object) -> object:
    """The model, or the container of models, that an optional or annotated type stands for."""
    for inner in _within(annotation):
        if _is_model(inner) or (get_origin(inner) in (dict, tuple) and model_in(inner)):
            return inner
    return None

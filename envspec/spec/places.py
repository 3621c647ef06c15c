"""What the language expects at each place in a spec, read from the models.

Users choose the names of terms, groups, variants and kwargs, and may well choose `normal`, `noise` or `terms`. So a
key's meaning follows from its place in the spec, and never from its spelling.
"""

from collections.abc import Iterator
from functools import cache
from typing import TypeGuard, get_args, get_origin

from pydantic.fields import FieldInfo

from envspec.spec.distributions import Distribution
from envspec.spec.fields import Model
from envspec.spec.models import Spec
from envspec.spec.nodes import KeyPath


def model_at(root: type[Model], path: KeyPath) -> type[Model] | None:
    """Find the model of the mapping at a place.

    Args:
        root: The model at which `path` starts.
        path: The keys and list indices that lead to the place.

    Returns:
        The model. None where the place holds a plain value, a list, or a mapping whose keys the user chooses.
    """
    here: object = root
    for key in path:
        if get_origin(here) in (dict, tuple):
            here = _unwrap(get_args(here)[get_origin(here) is dict])
        elif _is_model(here) and (field := keys_of(here).get(str(key))):
            here = _unwrap(field.annotation)
        else:
            return None
    return here if _is_model(here) else None


def keys_at(root: type[Model], path: KeyPath) -> dict[str, FieldInfo]:
    """The fields of the mapping at `path`, by the keys that a spec writes. Empty where `model_at` finds no model."""
    return keys_of(model_at(root, path))


@cache
def keys_of(model: type[Model] | None) -> dict[str, FieldInfo]:
    """A model's fields, by the keys that a spec writes."""
    return {field.alias or name: field for name, field in model.model_fields.items()} if model else {}


def model_in(annotation: object) -> type[Model] | None:
    """The first model that a field's type mentions, however deep."""
    return next(filter(_is_model, _within(annotation)), None)


def is_keyword(path: KeyPath, *words: str) -> bool:
    """Whether a path in a spec ends in one of these keys of the language, and not in a name that is spelt like it."""
    return bool(path) and path[-1] in words and path[-1] in keys_at(Spec, path[:-1])


def is_in_kwargs(path: KeyPath) -> bool:
    """Whether a path in a spec leads into the arguments of the env or of a wrapper."""
    return any(is_keyword(path[:depth], "kwargs") for depth in range(1, len(path)))


def is_distribution(path: KeyPath, root: type[Model] = Spec) -> bool:
    """Whether the language expects a distribution at `path`, which starts at the model `root`."""
    return model_at(root, path) is Distribution


def _is_model(annotation: object) -> TypeGuard[type[Model]]:
    return get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Model)


def _within(annotation: object) -> Iterator[object]:
    yield annotation
    for argument in get_args(annotation):
        yield from _within(argument)


def _unwrap(annotation: object) -> object:
    """The model, or the container of models, that an optional or annotated type stands for."""
    return next(
        (t for t in _within(annotation) if _is_model(t) or (get_origin(t) in (dict, tuple) and model_in(t))), None
    )

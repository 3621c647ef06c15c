"""What the language expects at each place in a spec, read from the models.

Users choose the names of terms, groups, variants and kwargs, and may well choose `normal`, `noise` or `terms`. So a
key's meaning follows from its place in the spec, and never from its spelling.
"""

from collections.abc import Iterator
from functools import cache
from typing import TypeGuard, get_args, get_origin

from pydantic.fields import FieldInfo

from envspec.sections.table import Spec
from envspec.spec.axes import is_axis_key
from envspec.spec.distributions import Distribution
from envspec.spec.fields import Model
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
        elif not (here is Distribution and is_axis_key(key)):  # each axis may have a distribution of its own
            return None
    return here if _is_model(here) else None


def keys_at(root: type[Model], path: KeyPath) -> dict[str, FieldInfo]:
    """Find the keys that the mapping at a place may have.

    Args:
        root: The model at which `path` starts.
        path: The keys and list indices that lead to the place.

    Returns:
        The fields by the keys that a spec writes. It is empty where `model_at` finds no model.
    """
    return keys_of(model_at(root, path))


@cache
def keys_of(model: type[Model] | None) -> dict[str, FieldInfo]:
    """List a model's keys.

    Args:
        model: The model, or None for a place that has none.

    Returns:
        The fields by the keys that a spec writes.
    """
    return {field.alias or name: field for name, field in model.model_fields.items()} if model else {}


def model_in(annotation: object) -> type[Model] | None:
    """Look for a model within a field's type, however deep it lies.

    Args:
        annotation: The type.

    Returns:
        The first model that it mentions, or None.
    """
    return next(filter(_is_model, _within(annotation)), None)


def is_keyword(path: KeyPath, *words: str) -> bool:
    """Tell a key of the language from a name of the user's that is spelt like it.

    Args:
        path: A place in a spec.
        *words: Keys of the language.

    Returns:
        Whether the path ends in one of those keys.
    """
    return bool(path) and path[-1] in words and path[-1] in keys_at(Spec, path[:-1])


def is_in_kwargs(path: KeyPath) -> bool:
    """Find out whether a value is passed on to the user's code as it is.

    Args:
        path: A place in a spec.

    Returns:
        Whether it lies within the arguments of the env or of a wrapper.
    """
    return any(is_keyword(path[:depth], "kwargs") for depth in range(1, len(path)))


def is_distribution(path: KeyPath, root: type[Model] = Spec) -> bool:
    """Find out whether a mapping at a place would be read as a distribution.

    Args:
        path: The keys and list indices that lead to the place.
        root: The model at which `path` starts.

    Returns:
        True if so.
    """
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

"""Puts envspec's own step around a method of a trainer, where the trainer offers no callback for it."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from envspec.compat.private import private

Extension = Callable[..., Any]
"""Gets the library's own function first and then its arguments, and calls it as it sees fit."""


def extend(owner: object, name: str, extension: Extension, package: str) -> None:
    """Send all calls of a function through an extension. `owner` is a module, a class, or just one object."""
    stock = private(owner, name, package)
    is_class_method = isinstance(vars(owner).get(name), classmethod)
    if is_class_method:
        stock = stock.__func__

    @functools.wraps(stock)
    def extended(*args: object, **kwargs: object) -> object:
        return extension(stock, *args, **kwargs)

    setattr(owner, name, classmethod(extended) if is_class_method else extended)


@contextmanager
def extended_for_now(owner: object, name: str, extension: Extension, package: str) -> Iterator[None]:
    """Do as `extend` does for one object, until the end of a block."""
    own = vars(owner).get(name)
    extend(owner, name, extension, package)
    try:
        yield
    finally:
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)

"""Looks up a library's private name, and turns its absence into an error that says what to do."""

from typing import Any

from envspec.compat.versions import installed
from envspec.errors import EnvspecError


def private(owner: object, name: str, package: str) -> Any:
    """Return an attribute that a library does not promise to keep.

    Args:
        owner: The library's module, class or object.
        name: The attribute's name.
        package: The library's name for pip.

    Returns:
        The attribute's value.

    Raises:
        EnvspecError: If this version of the library does not have it.
    """
    try:
        return getattr(owner, name)
    except AttributeError:
        raise EnvspecError(
            f"envspec needs {name} of {package}, which version {installed(package)} does not have; "
            f"upgrade envspec, or install the version of {package} that envspec's constraints.txt names"
        ) from None

"""Looks up a library's private name, and turns its absence into an error that says what to do."""

from typing import Any

from envspec.compat.versions import installed
from envspec.errors import EnvspecError


def private(owner: object, name: str, package: str) -> Any:
    """Return an attribute that a library does not promise to keep. `package` is the library's name for pip."""
    try:
        return getattr(owner, name)
    except AttributeError:
        raise EnvspecError(
            f"envspec needs {name} of {package}, which version {installed(package)} does not have; "
            f"upgrade envspec, or install the version of {package} that envspec's constraints.txt names"
        ) from None

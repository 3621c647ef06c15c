"""Says how to get a library that envspec itself needs. envspec-lite lacks most of them, and so may a robot."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from envspec.errors import EnvspecError

LIBRARIES = {
    *("pydantic", "rich", "typer", "yaml"),
    *("av", "brax", "cloudpickle", "gymnasium", "imageio", "jax", "jinja2", "matplotlib", "mujoco", "numpy", "scipy"),
    *("collada", "filelock", "markupsafe", "PIL", "tensorboardX", "trimesh"),
}
"""The modules that a plain install brings."""


class MissingLibrary(EnvspecError, ModuleNotFoundError):
    """One of envspec's own libraries is not installed."""


def how_to_install(extra: str | None = None) -> str:
    """Give the command that installs envspec with all of its libraries, and with one of its extras."""
    if extra:
        return f'install envspec with its extra `{extra}`: pip install ".[{extra}]" in a clone of its repository'
    return "install envspec with its dependencies: pip install . in a clone of its repository"


def missing_library(error: BaseException) -> MissingLibrary | None:
    """Reword an error that comes from the lack of one of those libraries, unless a user's module imports it."""
    if not isinstance(error, ModuleNotFoundError):
        return None
    library = (error.name or "").partition(".")[0]
    if library not in LIBRARIES or _importer(error) not in {"envspec", *LIBRARIES}:
        return None
    missing = MissingLibrary(f"this needs {library}, which is not installed; {how_to_install()}")
    missing.name = error.name
    return missing


def _importer(error: BaseException) -> str:
    """The top-level package in whose code an error was raised."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return modules[-1].partition(".")[0] if modules else ""


@contextmanager
def needing_libraries() -> Iterator[None]:
    """Raise a `MissingLibrary` where a block fails because one of envspec's libraries is not installed."""
    try:
        yield
    except ModuleNotFoundError as error:
        missing = missing_library(error)
        if missing:
            raise missing from None
        raise

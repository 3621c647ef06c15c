"""The recipe from which each lane's env is made, and the reporting of failures in the user's own code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from envspec.compat.versions import version_advice
from envspec.errors import describe_failure
from envspec.kinds.imports import import_named, searching
from envspec.kinds.keys import Env, Wrapper
from envspec.kinds.scene import SceneEdit
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.nodes import KeyPath


@contextmanager
def users_code(doing: str, *path: str | int) -> Iterator[None]:
    """Report a failure of the env, or of other code that the spec names, as a `Mistake` at `path`.

    The message is `doing`, followed by "failed". The path of a `Mistake` from the block is put under `path`.
    """
    try:
        yield
    except Mistake as mistake:
        raise mistake.at(*path, *mistake.path) from None
    except Exception as error:
        hint = version_advice(error) or "run it by itself, with the same arguments, to see the whole traceback"
        raise Mistake(Code.ENV_FAILED, f"{doing} failed: {describe_failure(error)}", hint, path) from error


@dataclass(frozen=True)
class Recipe:
    """How to make one env. It is plain data, so it can travel to other processes.

    Attributes:
        env: The spec's `env`, with a variant's arguments.
        wrappers: The wrappers to apply, each with its index in the spec's list.
        folders: Where the modules that the spec names are looked for first.
        length: The spec's time limit in policy steps, for wrappers that read it.
        model_file: The file that `env.model` names by a path.
    """

    env: Env
    wrappers: tuple[tuple[int, Wrapper], ...]
    folders: tuple[Path, ...]
    length: int | None = None
    action_repeat: int = 1
    model_file: Path | None = None
    scene: tuple[SceneEdit, ...] = ()

    def find(self, name: str) -> Any:
        """Import a "module:attribute" that the spec names."""
        return import_named(name, self.folders)

    @property
    def path(self) -> KeyPath:
        """The place in the spec that names the env."""
        if self.env.factory:
            return ("env", "factory")
        return ("env", "id" if self.env.id else "model")

    def arguments(self) -> dict[str, Any]:
        """Return a copy of `env.kwargs`, which the user's code may change."""
        return _copied(self.env.kwargs)

    def make(
        self, by_id: Callable[..., object], adapt: Callable[[Any], object] | None = None, /, **extra: object
    ) -> Any:
        """Make the env, without the spec's wrappers, with `extra` arguments beside the spec's.

        `by_id` makes one from the kind's registry, and `adapt` puts what was made into the form that the kind runs.
        """
        kwargs = self.arguments() | extra
        with users_code("making the env", *self.path), searching(self.folders):
            make = self.find(self.env.factory) if self.env.factory else partial(by_id, self.env.id)
            env = make(**kwargs)
            if adapt:
                env = adapt(env)
            return _require_env(env)

    def wrap(self, env: object) -> Any:
        """Put an env into the spec's wrappers, and return the outermost."""
        for index, wrapper in self.wrappers:
            doing = f"wrapping the env in {wrapper.name or wrapper.factory}"
            with users_code(doing, "wrappers", index, "factory"), searching(self.folders):
                env = _require_env(self.find(wrapper.factory)(env, **_copied(wrapper.kwargs)))
        return env


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_copied(item) for item in value]
    return value


def _require_env(env: object) -> object:
    if not (hasattr(env, "reset") and hasattr(env, "step")):
        message = f"this returned {type(env).__name__}, not an env"
        raise Mistake(Code.ENV_FAILED, message, "return one with reset and step")
    return env

"""What the compiler may ask of any env."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from envspec.compat.versions import version_advice
from envspec.errors import describe_failure
from envspec.kinds.imports import import_named, searching
from envspec.physics.attributes import AttributeHints
from envspec.physics.simulator import Simulator
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.models import Env, Wrapper
from envspec.spec.nodes import KeyPath


@contextmanager
def users_code(doing: str, *path: str | int) -> Iterator[None]:
    """Report a failure of the env, or of anything else that the spec names, at the line that names it."""
    try:
        yield
    except Mistake as mistake:
        raise mistake.at(*path, *mistake.path) from None
    except Exception as error:
        hint = version_advice(error) or "run it by itself, with the same arguments, to see the whole traceback"
        raise Mistake(Code.ENV_FAILED, f"{doing} failed: {describe_failure(error)}", hint, path) from error


@dataclass(frozen=True)
class Recipe:
    """How to make one env. It is plain data, so it can travel to other processes."""

    env: Env
    wrappers: tuple[tuple[int, Wrapper], ...]  # with their places in the spec's list
    folders: tuple[Path, ...]
    length: int | None = None  # the spec's time limit in policy steps, for wrappers that read it
    action_repeat: int = 1

    def find(self, name: str) -> Any:
        return import_named(name, self.folders)

    @property
    def path(self) -> KeyPath:
        return ("env", "id" if self.env.id else "factory")

    def make(self, by_id: Callable[..., Any], **extra: Any) -> Any:
        """The env without the spec's wrappers."""
        kwargs = _copied(self.env.kwargs) | extra
        with users_code("making the env", *self.path), searching(self.folders):
            env = self.find(self.env.factory)(**kwargs) if self.env.factory else by_id(self.env.id, **kwargs)
            return _require_env(env)

    def wrap(self, env: Any) -> Any:
        for index, wrapper in self.wrappers:
            doing = f"wrapping the env in {wrapper.name or wrapper.factory}"
            with users_code(doing, "wrappers", index, "factory"), searching(self.folders):
                env = _require_env(self.find(wrapper.factory)(env, **_copied(wrapper.kwargs)))
        return env


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list) else value


def _require_env(env: Any) -> Any:
    if not (hasattr(env, "reset") and hasattr(env, "step")):
        raise Mistake(
            Code.ENV_FAILED, f"this returned {type(env).__name__}, not an env", "return one with reset and step"
        )
    return env


class Source(ABC):
    """One env, opened. The methods raise `Mistake` for what it does not have."""

    recipe: Recipe
    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    simulator: Simulator | None
    limit: int | None  # the registry's time limit, in env steps
    default_length: int | None = None  # where there is none
    period: float | None  # seconds for each env step
    known = AttributeHints()
    how_to_add_a_model = "keep a Brax System, or an mjx.Model and its MjModel, in the env's attributes"
    own_repeat = 1  # the action repeat that the env's config asks of its trainer

    @abstractmethod
    def info_space(self, key: str) -> spaces.Space[Any]:
        """The form of the env's info, complete at least as far as `key`."""

    @abstractmethod
    def result_space(self, origin: str, name: str) -> spaces.Space[Any]:
        """The form of what a function, or one of the env's methods, returns."""

    @abstractmethod
    def require_tasks(self, tasks: list[Any], drawn: list[str]) -> None:
        """Refuse tasks that cannot be given to the env's `set_task`, or that the `drawn` fields would overwrite."""

    def nominal(self, field: str) -> np.ndarray:
        """Return the values that a field, or "attr.NAME", has without any draw."""
        return self.require_simulator(field).nominal(field)

    def model_field(self, attribute: str) -> str | None:
        """Return the field of the env's MuJoCo model that a dotted attribute leads to, if it leads to one."""
        return None

    def require_drawn_mocap(self, field: str, bodies: dict[int, str]) -> None:  # noqa: B027 - C MuJoCo has one model
        """Refuse a draw of bodies' poses, given by index with their names, that the env's reset passes over."""

    def why_period_moves(self, field: str) -> Mistake | None:
        """Return a warning if a drawn field sets the control period."""
        return None

    def require_simulator(self, what: str) -> Simulator:
        """Return the env's model and backend, or refuse `what` because it needs them."""
        if not self.simulator:
            raise Mistake(
                Code.UNSUPPORTED, f"{what} needs a MuJoCo model, and this env has none", self.how_to_add_a_model
            )
        return self.simulator

    def close(self) -> None:  # noqa: B027 - only envs on the host hold anything
        """Release the env. What has been asked before can still be asked."""


def space_of(value: Any) -> spaces.Space[Any]:
    """An unbounded space in the form of a value, or of its shapes. What is not numbers is left out."""
    if hasattr(value, "items"):
        return spaces.Dict({key: space_of(item) for key, item in value.items() if isinstance(key, str)})
    if isinstance(value, tuple | list) and not all(map(np.isscalar, value)):
        return spaces.Tuple(map(space_of, value))
    try:
        array = value if hasattr(value, "dtype") else np.asarray(value)
        dtype = np.dtype(array.dtype)
    except (TypeError, ValueError):
        return spaces.Dict()
    if dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, array.shape, dtype.type)
    if dtype.kind in "iu":
        return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, array.shape, dtype.type)
    return spaces.Box(0, 1, array.shape, dtype.type) if dtype.kind == "b" else spaces.Dict()


def space_leaves(space: spaces.Space[Any], path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each simple space within a nested one, with its path. Keys come sorted."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key in sorted(space.spaces) if isinstance(space, spaces.Dict) else range(len(space)):
            yield from space_leaves(space[key], (*path, key))  # type: ignore[index]
    else:
        yield path, space


def leaves_under(space: spaces.Space[Any], key: str) -> list[tuple[tuple[Any, ...], Any]]:
    """The leaves at or below a dotted key. A key of the env's own may hold dots too."""
    return [(path, leaf) for path, leaf in space_leaves(space) if not key or f"{joined(path)}.".startswith(f"{key}.")]


def joined(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))

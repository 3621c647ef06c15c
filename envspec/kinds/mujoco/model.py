"""Loads the model of `kind: mujoco`, from a file, a package or a factory."""

import copy
from pathlib import Path

import mujoco
import numpy as np

from envspec.errors import suggest
from envspec.kinds.imports import searching
from envspec.kinds.recipe import Recipe, users_code
from envspec.physics.elements import owners
from envspec.physics.encoding import not_utf8, require_utf8_names
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.packages import package_file


def load_model(recipe: Recipe) -> mujoco.MjModel:
    """Compile the model that a spec names.

    Args:
        recipe: The spec's `env`.

    Returns:
        A model that nothing else holds.

    Raises:
        Mistake: With MuJoCo's own message, if it is missing or invalid.
    """
    if recipe.wrappers:
        hint = "write what it does as signals, reward terms or terminations"
        raise Mistake(Code.UNSUPPORTED, "the kind mujoco has no env to wrap", hint, ("wrappers",), on_key=True)
    if recipe.env.model is not None and recipe.env.kwargs:
        hint = "change the model with `randomize`, or give a `factory` that takes these"
        raise Mistake(Code.CONFLICT, "a model's file takes no arguments", hint, ("env", "kwargs"))
    with users_code("making the model", *recipe.path), searching(recipe.folders):
        file = None if recipe.env.factory else recipe.model_file or package_file(str(recipe.env.model), recipe.folders)
        model = _from_file(file) if file else _from_factory(recipe)
        require_utf8_names(model, file)
    if not model.nu:
        message = "the model has no actuators, so a policy could do nothing"
        raise Mistake(Code.UNSUPPORTED, message, "add an <actuator> section to it", recipe.path)
    return model


def start_keyframe(recipe: Recipe, model: mujoco.MjModel) -> int:
    """Find where episodes start.

    Args:
        recipe: The spec's `env`.
        model: Its model.

    Returns:
        The index of `env.keyframe`, or -1 for the model's own pose.

    Raises:
        Mistake: If the model has no such keyframe.
    """
    if recipe.env.keyframe is None:
        return -1
    names = owners(model, "key").names
    if recipe.env.keyframe not in filter(None, names):
        hint = suggest(recipe.env.keyframe, filter(None, names)) if any(names) else "add such a <key>, or remove this"
        raise Mistake(
            Code.UNKNOWN_NAME, f"the model has no keyframe {recipe.env.keyframe!r}", hint, ("env", "keyframe")
        )
    return names.index(recipe.env.keyframe)


def control_bounds(model: mujoco.MjModel) -> np.ndarray:
    """Find the range of the env's action.

    Args:
        model: The model.

    Returns:
        The lowest and the highest value of each control, of shape (2, nu). One without a `ctrlrange` has an open range.
    """
    return np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-np.inf, np.inf]).T


def _from_factory(recipe: Recipe) -> mujoco.MjModel:
    made = recipe.find(str(recipe.env.factory))(**recipe.arguments())
    if isinstance(made, mujoco.MjModel):
        return copy.copy(made)
    if not isinstance(made, mujoco.MjSpec):
        raise Mistake(Code.ENV_FAILED, f"this returned {type(made).__name__}", "return a mujoco.MjSpec or MjModel")
    try:
        return made.compile()
    except UnicodeDecodeError as error:
        raise not_utf8(error, None) from None
    except ValueError as error:
        raise _invalid(error) from None


def _from_file(file: Path) -> mujoco.MjModel:
    load = mujoco.MjModel.from_binary_path if file.suffix == ".mjb" else mujoco.MjModel.from_xml_path
    try:
        return load(str(file))
    except UnicodeDecodeError as error:  # MuJoCo's own message quotes the file
        raise not_utf8(error, file) from None
    except ValueError as error:
        raise _invalid(
            error, None if file.is_file() else "check the path; in a spec, it is relative to the file that gives it"
        ) from None


def _invalid(error: ValueError, hint: str | None = None) -> Mistake:
    message = f"MuJoCo cannot load the model: {' '.join(str(error).split())}"
    return Mistake(Code.ENV_FAILED, message, hint or "mend the model; the files that it names are relative to it")

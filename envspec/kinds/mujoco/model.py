"""Loads the model of `kind: mujoco`: an `MjSpec` from a file, a package or a factory, with the scene's edits."""

import copy
from functools import partial
from pathlib import Path

import mujoco
import numpy as np

from envspec.errors import suggest
from envspec.kinds.imports import searching
from envspec.kinds.mujoco.compiling import release_freed_memory
from envspec.kinds.mujoco.scene import Scene, cannot_load, compile_scene, read_spec, require_file
from envspec.kinds.mujoco.urdf import is_urdf, read_urdf
from envspec.kinds.recipe import Recipe, users_code
from envspec.physics.elements import owners
from envspec.physics.encoding import require_utf8_names
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.packages import package_file

_PARTS_THAT_REFER = ("actuators", "equalities", "excludes", "flexes", "pairs", "sensors", "skins", "tendons", "tuples")


def load_model(recipe: Recipe, warnings: list[Mistake] | None = None) -> mujoco.MjModel:
    """Compile the model that a spec names, as one that nothing else holds. Its warnings go into `warnings`."""
    model = compile_model(recipe, warnings)
    if not model.nu:
        message = "the model has no actuators, so a policy could do nothing"
        hint = "give its joints servos under `scene.servos`, or add an <actuator> section to an MJCF file"
        raise Mistake(Code.UNSUPPORTED, message, hint, recipe.path)
    return model


def compile_model(recipe: Recipe, warnings: list[Mistake] | None = None) -> mujoco.MjModel:
    """Do as `load_model` does, also for a model that has no actuators yet."""
    if recipe.wrappers:
        hint = "write what it does as signals, reward terms or terminations"
        raise Mistake(Code.UNSUPPORTED, "the kind mujoco has no env to wrap", hint, ("wrappers",), on_key=True)
    if recipe.env.model is not None and recipe.env.kwargs:
        hint = "change the model with `randomize`, or give a `factory` that takes these"
        raise Mistake(Code.CONFLICT, "a model's file takes no arguments", hint, ("env", "kwargs"))

    with users_code("making the model", *recipe.path), searching(recipe.folders):
        source = _source(recipe)
        if isinstance(source, Path) and source.suffix == ".mjb":
            source = _read_binary(source)

    if isinstance(source, mujoco.MjModel):
        _refuse_edits(recipe)
        model = source
    else:
        model, found = compile_scene(partial(_new_scene, recipe, source), recipe.scene, recipe.path)
        if warnings is not None:
            warnings += found
        if model.nmesh:
            release_freed_memory()

    with users_code("making the model", *recipe.path):
        require_utf8_names(model, source if isinstance(source, Path) else None)
    return model


def read_model(file: Path) -> Scene:
    """Parse an MJCF or a URDF file. The paths of the scene's warnings are empty."""
    require_file(file)
    # MuJoCo cancels a `..` against the name before it, which goes astray if that is a link, as `runs` often is.
    upwards = next((folder for folder in file.parents if folder.name == ".."), None)
    if upwards:
        file = upwards.resolve() / file.relative_to(upwards)
    if is_urdf(file):
        spec, warnings = read_urdf(file)
        return Scene(spec, file, warnings)
    return Scene(read_spec(file), file)


def start_keyframe(recipe: Recipe, model: mujoco.MjModel) -> int:
    """Find the index of `env.keyframe`, or -1 if episodes start in the model's own pose."""
    keyframe = recipe.env.keyframe
    if keyframe is None:
        return -1
    names = owners(model, "key").names
    known = [name for name in names if name]
    if keyframe not in known:
        hint = suggest(keyframe, known) if known else "add such a <key>, or remove this"
        raise Mistake(Code.UNKNOWN_NAME, f"the model has no keyframe {keyframe!r}", hint, ("env", "keyframe"))
    return names.index(keyframe)


def control_bounds(model: mujoco.MjModel) -> np.ndarray:
    """Give each control's lowest and highest value, of shape (2, nu). Without a `ctrlrange` they are infinite."""
    return np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-np.inf, np.inf]).T


def _source(recipe: Recipe) -> Path | mujoco.MjSpec | mujoco.MjModel:
    if not recipe.env.factory:
        return recipe.model_file or package_file(str(recipe.env.model), recipe.folders)

    made = recipe.find(recipe.env.factory)(**recipe.arguments())
    if isinstance(made, mujoco.MjModel):
        return copy.copy(made)
    if not isinstance(made, mujoco.MjSpec):
        raise Mistake(Code.ENV_FAILED, f"this returned {type(made).__name__}", "return a mujoco.MjSpec or MjModel")
    if made.parent is not None:  # MuJoCo cannot compile such a spec, and crashes when it is copied
        raise Mistake(Code.ENV_FAILED, "this returned an MjSpec that is attached to another", "return the outer one")

    # A copy silently drops what refers to a missing name. Compiling the original gives MuJoCo's own error.
    duplicate = made.copy()
    if any(len(getattr(duplicate, part)) != len(getattr(made, part)) for part in _PARTS_THAT_REFER):
        try:
            return made.compile()
        except ValueError as error:
            raise cannot_load(error, None) from None
    return made


def _new_scene(recipe: Recipe, source: Path | mujoco.MjSpec) -> Scene:
    with users_code("making the model", *recipe.path):
        if isinstance(source, Path):
            scene = read_model(source)
            scene.warnings = [warning.at(*recipe.path) for warning in scene.warnings]
            scene.folders = recipe.folders
            return scene
        # A factory may keep its spec, which even compiling would change.
        return Scene(source.copy(), None, folders=recipe.folders)


def _read_binary(file: Path) -> mujoco.MjModel:
    require_file(file)
    try:
        return mujoco.MjModel.from_binary_path(str(file))
    except ValueError as error:
        raise cannot_load(error, file) from None


def _refuse_edits(recipe: Recipe) -> None:
    if not recipe.scene:
        return
    if recipe.env.factory:
        what = f"the MjModel that {recipe.env.factory} returns"
        hint = "let the factory return its MjSpec, without compiling it"
    else:
        what = "an .mjb file"
        hint = "give the XML that it was made from as `env.model`"
    message = f"this changes the model before it is compiled, and {what} is compiled already"
    raise Mistake(Code.UNSUPPORTED, message, hint, recipe.scene[0].origin, on_key=True)

"""Applies a scene's edits to an `MjSpec` and compiles it. Whatever goes wrong is reported at the key that caused it."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import mujoco

from envspec.kinds.scene import SceneEdit
from envspec.physics.encoding import not_utf8
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.nodes import KeyPath

_READ_BY_SUFFIX = (".xml", ".urdf")


@dataclass
class Scene:
    """The model as the edits so far have left it. The next edit's function changes `spec`, or replaces it.

    The function may raise a `Mistake`, or add one to `warnings`. The path of either begins at the edit's own key.

    Attributes:
        file: The model's file, or None for a factory's. MuJoCo's reader drops a URDF's visual geoms, so an edit that
            needs them gives `read_spec` a changed text of this file.
    """

    spec: mujoco.MjSpec
    file: Path | None
    warnings: list[Mistake] = field(default_factory=list)

    def compiled(self) -> mujoco.MjModel:
        """Compile a copy, for an edit that needs poses or sizes. MuJoCo fuses and discards in the spec it compiles."""
        return self.spec.copy().compile()

    def apply(self, edit: SceneEdit) -> None:
        """Make one edit, and put its key in front of the paths of its mistakes."""
        function = pkgutil.resolve_name(edit.function)
        known = len(self.warnings)
        try:
            function(self, **edit.arguments)
        except Mistake as mistake:
            raise mistake.at(*edit.origin, *mistake.path) from None
        except (ValueError, TypeError) as error:  # MuJoCo's answers to a repeated name, or a value of the wrong form
            raise _refused(edit, error) from error
        self.warnings[known:] = [warning.at(*edit.origin, *warning.path) for warning in self.warnings[known:]]


def compile_scene(
    new_scene: Callable[[], Scene], edits: Sequence[SceneEdit], model_key: KeyPath
) -> tuple[mujoco.MjModel, list[Mistake]]:
    """Make the edits in order, and return the compiled model with their warnings.

    `new_scene` gives the unedited model each time, and `model_key` is the place in the spec that names that.
    """
    scene = new_scene()
    for edit in edits:
        scene.apply(edit)

    try:
        return scene.spec.compile(), scene.warnings
    except UnicodeDecodeError as error:  # MuJoCo's own message quotes the file
        raise not_utf8(error, scene.file).at(*model_key) from None
    except ValueError as error:
        culprit = _culprit(new_scene(), edits, error) if edits else None
        if culprit:
            raise _refused(culprit, error) from None
        raise cannot_load(str(error)).at(*model_key) from None


def read_spec(file: Path, text: bytes | None = None) -> mujoco.MjSpec:
    """Parse an MJCF or URDF file, or a `text` that is to stand in its place and to find the same files beside it."""
    if not file.is_file():
        raise no_such_file(file)

    # MuJoCo picks its reader by the suffix, so XML under any other name is passed as text, under a name that it knows.
    name = str(file)
    if file.suffix not in _READ_BY_SUFFIX:
        name += ".xml"
        text = text or file.read_bytes()

    try:
        return mujoco.MjSpec.from_file(name, include=None if text is None else {name: text})
    except UnicodeDecodeError as error:
        raise not_utf8(error, file) from None
    except ValueError as error:
        raise cannot_load(str(error).replace(name, str(file))) from None


def no_such_file(file: Path) -> Mistake:
    """Describe a model's file that is not there."""
    return cannot_load(
        f"Error opening file '{file}'", "check the path; in a spec, it is relative to the file that gives it"
    )


def cannot_load(cause: str, hint: str = "mend the model; the files that it names are relative to it") -> Mistake:
    """Describe a model that MuJoCo refuses, in MuJoCo's own words."""
    return Mistake(Code.ENV_FAILED, f"MuJoCo cannot load the model: {' '.join(cause.split())}", hint)


def _refused(edit: SceneEdit, error: Exception) -> Mistake:
    message = f"MuJoCo refuses this change to the model: {' '.join(str(error).split())}"
    return Mistake(Code.ENV_FAILED, message, "mend its values, or remove it", edit.origin)


def _culprit(scene: Scene, edits: Sequence[SceneEdit], error: ValueError) -> SceneEdit | None:
    """Find the edit from which on the model fails with this error, or None if it has done so from the start.

    The first failure would not do: a model may need its edits to compile at all, as a URDF without its meshes does.
    """
    cause = str(error).partition("\n")[0]  # the next line has an element's index, which other edits may shift
    culprit = None
    for edit in edits:
        if not _fails_with(scene, cause):
            culprit = edit
        scene.apply(edit)
    return culprit


def _fails_with(scene: Scene, cause: str) -> bool:
    try:
        scene.compiled()
    except ValueError as error:
        return str(error).partition("\n")[0] == cause
    return False

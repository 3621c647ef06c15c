"""Applies a scene's edits to an `MjSpec` and compiles it. Whatever goes wrong is reported at the key that caused it."""

import pkgutil
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import mujoco

from envspec.kinds.mujoco.compiling import compile_spec
from envspec.kinds.scene import SceneEdit
from envspec.physics.encoding import not_utf8
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.nodes import KeyPath

_READ_BY_SUFFIX = (".xml", ".urdf")
_NUMBER = re.compile(r"\d+")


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
        """Compile the model so far, for an edit that needs poses or sizes.

        This takes a copy, since MuJoCo fuses and discards in the spec that it compiles. A copy lacks whatever refers
        to a name that is not there yet, such as a contact pair with a ground that a later edit adds.
        """
        return compile_spec(self.spec.copy())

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
    scene = _edited(new_scene(), edits)
    try:
        return compile_spec(scene.spec), scene.warnings
    except ValueError as error:
        culprit = _culprit(new_scene, edits, error)
        if culprit:
            raise _refused(culprit, error) from None
        raise cannot_load(error, scene.file).at(*model_key) from None


def read_spec(file: Path, text: bytes | None = None) -> mujoco.MjSpec:
    """Parse an MJCF or URDF file, or a `text` that is to stand in its place and to find the same files beside it."""
    require_file(file)

    # MuJoCo picks its reader by the suffix, so XML under any other name is passed as text, under a name that it knows.
    name = str(file)
    if file.suffix not in _READ_BY_SUFFIX:
        name += ".xml"
        text = text or file.read_bytes()

    try:
        return mujoco.MjSpec.from_file(name, include=None if text is None else {name: text})
    except ValueError as error:
        raise cannot_load(error, file) from None


def require_file(file: Path) -> None:
    """Refuse a model's file that is not there."""
    if not file.is_file():
        message = f"MuJoCo cannot load the model: Error opening file '{file}'"
        raise Mistake(Code.ENV_FAILED, message, "check the path; in a spec, it is relative to the file that gives it")


def cannot_load(error: ValueError, file: Path | None) -> Mistake:
    """Describe a model that MuJoCo refuses, in MuJoCo's own words."""
    if isinstance(error, UnicodeDecodeError):  # those words quote the file
        return not_utf8(error, file)
    cause = " ".join(str(error).replace(f"{file}.xml", str(file)).split())
    hint = "mend the model; the files that it names are relative to it"
    return Mistake(Code.ENV_FAILED, f"MuJoCo cannot load the model: {cause}", hint)


def _refused(edit: SceneEdit, error: Exception) -> Mistake:
    message = f"MuJoCo refuses this change to the model: {' '.join(str(error).split())}"
    return Mistake(Code.ENV_FAILED, message, "mend its values, or remove it", edit.origin)


def _culprit(new_scene: Callable[[], Scene], edits: Sequence[SceneEdit], error: ValueError) -> SceneEdit | None:
    """Leave out edits from the end until the error goes, and return the one that brought it, if any did.

    The first failure would not do: a model may need its edits to compile at all, as a URDF without its meshes does.
    """
    for count in reversed(range(len(edits))):
        try:
            _edited(new_scene(), edits[:count]).spec.compile()
        except ValueError as earlier:
            if _NUMBER.sub("", str(earlier)) == _NUMBER.sub("", str(error)):  # other edits shift an element's index
                continue
        return edits[count]
    return None


def _edited(scene: Scene, edits: Sequence[SceneEdit]) -> Scene:
    for edit in edits:
        scene.apply(edit)
    return scene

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
from envspec.spec.packages import PACKAGE_SCHEME, package_file

_READ_BY_SUFFIX = (".xml", ".urdf")
_NEXT_TO_NOTHING = 1e-12
_NUMBER = re.compile(r"\d+")


@dataclass
class Scene:
    """The model as the edits so far have left it. The next edit's function changes `spec`, or replaces it.

    The function may raise a `Mistake`, or add one to `warnings`. The path of either begins at the edit's own key.

    Attributes:
        file: The model's file, or None for a factory's.
        folders: The spec's, of which the first is the one that its paths are relative to.
        finishing: What is to change the compiled model, in ways that an `MjSpec` cannot say.
    """

    spec: mujoco.MjSpec
    file: Path | None
    warnings: list[Mistake] = field(default_factory=list)
    folders: Sequence[Path] = ()
    finishing: list[Callable[[mujoco.MjModel], None]] = field(default_factory=list)

    def compiled(self) -> mujoco.MjModel:
        """Compile the model so far, for an edit that needs poses or sizes.

        This takes a copy, since MuJoCo fuses and discards in the spec that it compiles. A copy lacks whatever refers
        to a name that is not there yet, such as a contact pair with a ground that a later edit adds.
        """
        draft = self.spec.copy()
        # A later edit may yet mend a mass or an inertia.
        draft.compiler.boundmass = max(draft.compiler.boundmass, _NEXT_TO_NOTHING)
        draft.compiler.boundinertia = max(draft.compiler.boundinertia, _NEXT_TO_NOTHING)
        draft.compiler.balanceinertia = True
        return _compile(draft)

    def locate(self, path: str) -> Path:
        """Find the file that one of a section's `file_paths` names."""
        if path.startswith(PACKAGE_SCHEME):
            return package_file(path, self.folders)
        return self.folders[0] / path

    def apply(self, edit: SceneEdit) -> None:
        """Make one edit, and put its key in front of the paths of its mistakes."""
        function = pkgutil.resolve_name(edit.function)
        known = len(self.warnings)
        try:
            function(self, **edit.arguments)
        except Mistake as mistake:
            raise mistake.at(*edit.origin, *mistake.path) from None
        except DoesNotCompile:  # an earlier edit, or the model itself, may be at fault
            raise
        except (ValueError, TypeError) as error:  # MuJoCo's answers to a repeated name, or a value of the wrong form
            raise _refused(edit, error) from error
        self.warnings[known:] = [warning.at(*edit.origin, *warning.path) for warning in self.warnings[known:]]


class DoesNotCompile(Exception):
    """MuJoCo's compiler has refused a model, with the `error` that this holds."""

    def __init__(self, error: ValueError) -> None:
        super().__init__(error)
        self.error = error


def compile_scene(
    new_scene: Callable[[], Scene], edits: Sequence[SceneEdit], model_key: KeyPath
) -> tuple[mujoco.MjModel, list[Mistake]]:
    """Make the edits in order, and return the compiled model with their warnings.

    `new_scene` gives the unedited model each time, and `model_key` is the place in the spec that names that.
    """

    def build(count: int) -> tuple[mujoco.MjModel, list[Mistake]]:
        scene = new_scene()
        for edit in edits[:count]:
            scene.apply(edit)
        model = _compile(scene.spec)
        for finish in scene.finishing:
            finish(model)
        return model, scene.warnings

    try:
        return build(len(edits))
    except DoesNotCompile as failure:
        error = failure.error

    # Leave out edits from the end until the error goes. The first failure would not do, as an edit may mend a model.
    for count in reversed(range(len(edits))):
        try:
            build(count)
        except DoesNotCompile as earlier:
            if _NUMBER.sub("", str(earlier)) == _NUMBER.sub("", str(error)):  # other edits shift an element's index
                continue
        raise _refused(edits[count], error)
    raise cannot_load(error, new_scene().file).at(*model_key)


def read_spec(file: Path) -> mujoco.MjSpec:
    """Parse an MJCF file."""
    require_file(file)
    try:
        if file.suffix in _READ_BY_SUFFIX:
            return mujoco.MjSpec.from_file(str(file))
        # MuJoCo picks its reader by the suffix, so XML under any other name is passed under a name that it knows.
        return mujoco.MjSpec.from_file(f"{file}.xml", include={f"{file}.xml": file.read_bytes()})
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


def _compile(spec: mujoco.MjSpec) -> mujoco.MjModel:
    try:
        return compile_spec(spec)
    except ValueError as error:
        raise DoesNotCompile(error) from None

"""Writes an episode's draws into one Gymnasium env: into its attributes, and into its MuJoCo model."""

from operator import attrgetter

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from envspec.errors import EnvspecError, suggest
from envspec.kinds.gymnasium.model import mujoco_of
from envspec.kinds.layers import GymEnv, layers
from envspec.physics.attributes import known_attributes
from envspec.physics.model_editor import ModelEditor
from envspec.spec.diagnostics import Code, Mistake


def owner_of(env: GymEnv, path: str) -> tuple[object, str]:
    """Return the object that holds a dotted attribute, and the attribute's own name.

    The path starts at the env itself if that has it, and else at the innermost wrapper that does.

    Raises:
        Mistake: If no layer has it.
    """
    *parents, name = path.split(".")
    first = path.partition(".")[0]
    layer = next((layer for layer in reversed(layers(env)) if hasattr(layer, first)), None)
    if layer is None:
        hint = suggest(first, numeric_attributes(env), "numbers")
        raise Mistake(Code.UNKNOWN_NAME, f"the env has no attribute {first!r}", hint)
    return attrgetter(".".join(parents))(layer) if parents else layer, name


def numeric_attributes(env: GymEnv) -> list[str]:
    """Return the names of the public attributes of an env and its wrappers that are plain numbers."""
    return [
        key
        for layer in layers(env)
        for key, value in vars(layer).items()
        if type(value) in (int, float) and key[0] != "_"
    ]


class EnvEditor:
    """Applies draws to one env. Call `undo` and then `apply` before each reset, and `lost` after it.

    Whatever a draw does not change stays as the env has it, so under a neutral draw nothing is written at all.
    """

    def __init__(self, env: GymEnv) -> None:
        self._env, self._inner = env, env.unwrapped
        self._derived = known_attributes(self._inner).derived
        self._direct: dict[str, tuple[object, str]] = {}  # the attributes whose owner is a layer, and so never changes
        self._earlier: list[tuple[object, str, ArrayLike, np.ndarray | None]] = []  # with the cells that were written
        self._nested: list[tuple[str, object, ArrayLike]] = []  # a path, the owner that it led to, and the value
        self._model_editor: ModelEditor | None = None

    def undo(self) -> None:
        """Take the last draw back."""
        while self._earlier:
            owner, name, earlier, cells = self._earlier.pop()
            if cells is not None and np.shape(now := getattr(owner, name)) == cells.shape:
                kept = np.where(cells, earlier, now)  # the env may have changed other cells since
                earlier = earlier if np.array_equal(kept, earlier) else _in_the_form_of(earlier, kept)
            setattr(owner, name, earlier)
        if self._model_editor:
            self._model_editor.undo()

    def apply(self, fields: dict[str, np.ndarray]) -> None:
        """Write a draw.

        Args:
            fields: The values of model fields and of "attr.NAME", with NaN in each cell that is to stay as it is.

        Raises:
            EnvspecError: If the env has replaced its model with one that has other parts.
        """
        before = [formula(self._inner) for formula in self._derived.values()]
        self._nested, of_model = [], {}
        for field, values in fields.items():
            if field.startswith("attr."):
                self._write_attribute(field, values)
            else:
                of_model[field] = values
        for (name, formula), old in zip(self._derived.items(), before, strict=True):
            if (new := formula(self._inner)) != old:
                self._earlier.append((self._inner, name, getattr(self._inner, name), None))
                setattr(self._inner, name, new)
        if of_model or self._model_editor:
            self._current_model_editor().apply(of_model)

    def lost(self) -> tuple[str, str] | None:
        """Return what the env's reset has done to the draw and how to stop that, or None if the draw stands."""
        for path, written_to, value in self._nested:
            owner, name = owner_of(self._env, path)
            if owner is not written_to and not np.array_equal(getattr(owner, name), value):
                return f"replaced {path.rpartition('.')[0]}", "draw the attribute that it is made from"
        if (editor := self._model_editor) and editor.holds_a_draw:
            if (found := mujoco_of(self._env)) is None or found[0] is not editor.model:
                return "replaced the model", "let the env keep one model from episode to episode"
            if field := editor.overwritten():
                return (
                    f"overwrote {field}",
                    "`exclude` the elements that the env sets, or turn its own randomization off",
                )
        return None

    def _current_model_editor(self) -> ModelEditor:
        editor, (model, _) = self._model_editor, mujoco_of(self._env) or (None, None)
        if editor is None or model is not editor.model:
            if model is None or (editor and _parts(model) != _parts(editor.model)):
                raise EnvspecError(
                    "the env's reset replaced the model with one that has other parts, so the terms no longer fit it; "
                    "let the env keep one model, or remove the terms that draw it"
                )
            editor = self._model_editor = ModelEditor(model)
        return editor

    def _write_attribute(self, field: str, values: np.ndarray) -> None:
        owner, name = self._direct.get(field) or self._find(field)
        earlier, cells = getattr(owner, name), None
        value: ArrayLike
        if type(earlier) is float:
            if (value := float(values)) != value:
                return
        elif (cells := values == values).any():
            value = _in_the_form_of(earlier, np.where(cells, values, earlier))
        else:
            return
        self._earlier.append((owner, name, earlier, cells))
        setattr(owner, name, value)
        if field not in self._direct:
            self._nested.append((field.removeprefix("attr."), owner, value))

    def _find(self, field: str) -> tuple[object, str]:
        found = owner_of(self._env, field.removeprefix("attr."))
        if field.count(".") == 1:
            self._direct[field] = found
        return found


def _in_the_form_of(example: ArrayLike, values: np.ndarray) -> ArrayLike:
    dtype = np.asarray(example).dtype
    if dtype.kind == "f" or (values == np.round(values)).all():  # counts stay integers
        values = values.astype(dtype)
    if isinstance(example, np.ndarray):
        return values
    return tuple(values.tolist()) if isinstance(example, tuple) else values.tolist()


def _parts(model: mujoco.MjModel) -> tuple[object, ...]:
    return model.names, model.nq, model.nbody, model.ngeom, model.nsite, model.nu, model.ntendon, model.npair, model.neq

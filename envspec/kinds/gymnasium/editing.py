"""Writes an episode's draws into one Gymnasium env: into its attributes, and into its MuJoCo model.

Each `Lane` keeps an `EnvEditor`, which hands the model's fields on to a `ModelEditor`. A draw is written before the
env's reset, so that the first observation shows it. A reset can do anything to the env, so the editor also checks
afterwards that the draw is still there.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from envspec.errors import EnvspecError
from envspec.kinds.attributes import owner_of, read, write
from envspec.kinds.gymnasium.model import model_of
from envspec.kinds.layers import GymEnv
from envspec.physics.attributes import known_attributes
from envspec.physics.elements import field_of
from envspec.physics.model_editor import CONSTANTS, ModelEditor
from envspec.plan.edits import Attribute, Storage

_Cells: TypeAlias = np.ndarray | None
"""Flags for the cells of an attribute that are drawn, or None for a plain float."""

_ROUNDING = 1e-5  # the relative error of a value that has been through float32, or through an XML file


class _Written(NamedTuple):
    """One attribute of the current draw: where it went, what was there before, and what it then read as."""

    field: str
    owner: object
    name: str
    cells: _Cells
    earlier: ArrayLike
    given: ArrayLike


class EnvEditor:
    """Applies draws to one env. Call `undo` and then `apply` before each reset, and `lost` after it.

    Whatever a draw does not change stays as the env has it, so under a neutral draw nothing is written at all.
    """

    def __init__(self, env: GymEnv, storages: Mapping[str, Storage]) -> None:
        """Take an env that still has its nominal values, and the `storages` of the fields outside its model."""
        self._env = env
        self._paths = {field: each.path for field, each in storages.items() if isinstance(each, Attribute)}
        self._inner = env.unwrapped
        self._derived = known_attributes(self._inner).derived
        self._direct: dict[str, tuple[object, str]] = {}  # the attributes whose owner is a layer, and so never changes
        self._earlier: list[tuple[object, str, ArrayLike, _Cells]] = []  # an owner, an attribute, and its old value
        self._written: list[_Written] = []
        self._changed_by_reset: set[str] = set()  # the attributes that the last reset gave a value of its own
        self._model_editor: ModelEditor | None = None
        # Draws are worked out from the nominal values, so whatever replaces a model or an owner must have those too.
        self._first_model = model_of(env)
        self._checked_model = self._first_model
        self._nominal: dict[str, tuple[object, np.ndarray]] = {}  # a nested attribute's last owner, and its first value

    def undo(self) -> None:
        """Take the last draw back, so that each drawn cell has the value that it had before."""
        while self._earlier:
            owner, name, earlier, cells = self._earlier.pop()
            if cells is not None:
                earlier = _with_cells_from(earlier, read(owner, name), cells)
            write(owner, name, earlier)
        if self._model_editor:
            self._model_editor.undo()

    def apply(self, fields: dict[str, np.ndarray]) -> None:
        """Write a draw of model fields and attributes, which has NaN in each cell that is to stay as it is."""
        inner = self._inner
        derived = [(name, formula, formula(inner)) for name, formula in self._derived.items()]
        self._written = []
        of_model = {}
        for field, values in fields.items():
            if field in self._direct and self._write_float(field, values):
                continue
            if field in self._paths:
                self._write_attribute(field, values)
            else:
                of_model[field] = values

        # An attribute that the env has worked out from others, such as a total mass, follows them.
        for name, formula, old in derived:
            new = formula(inner)
            if new != old:
                self._earlier.append((inner, name, getattr(inner, name), None))
                setattr(inner, name, new)

        if of_model or self._model_editor:
            editor = self._current_model_editor()
            if editor.model is not self._checked_model:
                self._check_new_model(editor.model, of_model)
            editor.apply(of_model)

    def lost(self) -> tuple[str, str] | None:
        """Check, once after each reset, whether the draw has survived it.

        If not, this says what the reset did, such as "replaced the model", and how the user can stop that.
        """
        lost = self._lost_attribute()
        if lost:
            return lost
        editor = self._model_editor
        if editor and editor.holds_a_draw:
            if model_of(self._env) is not editor.model:
                return "replaced the model", "let the env keep one model from episode to episode"
            field = editor.overwritten()
            if field:
                hint = "`exclude` the elements that the env sets, or turn its own randomization off"
                return f"overwrote {field}", hint
        return None

    def _lost_attribute(self) -> tuple[str, str] | None:
        """A reset that changes an attribute each time, and not to its old value, is taken to work from the draw."""
        expected = self._changed_by_reset
        self._changed_by_reset = set()
        lost = None
        for field, written_to, name, cells, earlier, given in self._written:
            owner = written_to if field in self._direct else self._find(field)[0]
            now = read(owner, name)
            if _agree(now, given, cells):
                if owner is not written_to:  # a copy, which has the draw too
                    self._earlier.append((owner, name, earlier, cells))
            elif owner is not written_to:
                path = self._paths[field].rpartition(".")[0]
                lost = f"replaced {path}", "draw the attribute that it is made from"
            elif _agree(now, earlier, cells):
                lost = f"restored {field}", "draw the attribute that it is restored from, or let reset leave it alone"
            else:
                self._changed_by_reset.add(field)
                if field not in expected:
                    lost = lost or (f"overwrote {field}", "turn the env's own randomization off, or remove the term")
        return lost

    def _check_new_model(self, model: mujoco.MjModel, fields: dict[str, np.ndarray]) -> None:
        for field, values in fields.items():
            cells = values == values
            if field not in CONSTANTS and cells.any():
                now = field_of(model, field).reshape(values.shape)
                if not _agree(now, values, cells):  # as it would in a copy of the drawn model
                    _require_nominal("the model", field, now, field_of(self._first_model, field), cells)
                self._checked_model = model

    def _current_model_editor(self) -> ModelEditor:
        editor = self._model_editor
        model = model_of(self._env)
        if editor is None or model is not editor.model:
            if model is None or (editor and _parts(model) != _parts(editor.model)):
                raise EnvspecError(
                    "the env's reset replaced the model with one that has other parts, so the terms no longer fit it; "
                    "let the env keep one model, or remove the terms that draw it"
                )
            editor = ModelEditor(model)
            self._model_editor = editor
        return editor

    def _write_float(self, field: str, values: np.ndarray) -> bool:
        """The usual case of `_write_attribute`, which runs at every start. Returns False if this is another."""
        owner, name = self._direct[field]
        earlier = getattr(owner, name)
        if type(earlier) is not float:
            return False
        value = float(values)
        if value == value:  # not NaN
            self._earlier.append((owner, name, earlier, None))
            setattr(owner, name, value)
            self._written.append(tuple.__new__(_Written, (field, owner, name, None, earlier, getattr(owner, name))))
        return True

    def _write_attribute(self, field: str, values: np.ndarray) -> None:
        owner, name = self._direct.get(field) or self._find(field)
        earlier = read(owner, name)
        cells = None
        value: ArrayLike
        if type(earlier) is float:
            value = float(values)
            if value != value:
                return
        else:
            cells = values == values
            if not cells.any():
                return
            value = _in_the_form_of(earlier, np.where(cells, values, earlier))

        if field not in self._direct:
            last_owner, nominal = self._nominal.get(field) or (owner, np.array(earlier))
            if owner is not last_owner:
                _require_nominal(self._paths[field].rpartition(".")[0], field, earlier, nominal, cells)
            self._nominal[field] = (owner, nominal)

        self._earlier.append((owner, name, earlier, cells))
        write(owner, name, value)
        given = read(owner, name)
        if cells is not None:
            given = np.array(given)  # a copy, as the env's reset may change it in place
        self._written.append(_Written(field, owner, name, cells, earlier, given))

    def _find(self, field: str) -> tuple[object, str]:
        found = owner_of(self._env, self._paths[field])
        if "." not in self._paths[field]:
            self._direct[field] = found
        return found


def _agree(values: ArrayLike, others: ArrayLike, cells: _Cells) -> bool:
    """Say whether two values of an attribute or a field are the same in the drawn cells, but for rounding."""
    if values is others:
        return True
    values = np.asarray(values)
    others = np.asarray(others)
    if values.shape != others.shape or values.dtype.kind not in "biuf":
        return False
    is_close = np.isclose(values, others, rtol=_ROUNDING, atol=0)
    return bool(is_close.all() if cells is None else is_close[cells].all())


def _require_nominal(replaced: str, field: str, values: ArrayLike, nominal: np.ndarray, cells: _Cells) -> None:
    if np.size(values) != nominal.size:
        difference = f"has {np.size(values)} values and not {nominal.size}"
    else:
        now = np.ravel(values)
        nominal = nominal.ravel()
        differs = ~np.isclose(now, nominal, rtol=_ROUNDING, atol=0)
        if cells is not None:
            differs &= cells.ravel()
        if not differs.any():
            return
        difference = f"is {now[differs][0]:g} and not {nominal[differs][0]:g}"
    raise EnvspecError(
        f"the env replaced {replaced} with one in which {field} {difference}, so the draws would start from the wrong "
        "nominal value; let the env keep that value, or `exclude` the elements that it varies"
    )


def _with_cells_from(earlier: ArrayLike, now: ArrayLike, cells: np.ndarray) -> ArrayLike:
    """Take back only the drawn cells, as the env may have changed the others since."""
    if np.shape(now) != cells.shape:
        return earlier
    kept = np.where(cells, earlier, now)
    if np.array_equal(kept, earlier):
        return earlier
    return _in_the_form_of(earlier, kept)


def _in_the_form_of(example: ArrayLike, values: np.ndarray) -> ArrayLike:
    dtype = np.asarray(example).dtype
    if dtype.kind == "f" or (values == np.round(values)).all():  # counts stay integers
        values = values.astype(dtype)
    if isinstance(example, np.ndarray):
        return values
    if isinstance(example, tuple):
        return tuple(values.tolist())
    return values.tolist()


def _parts(model: mujoco.MjModel) -> tuple[object, ...]:
    return model.names, model.nq, model.nbody, model.ngeom, model.nsite, model.nu, model.ntendon, model.npair, model.neq

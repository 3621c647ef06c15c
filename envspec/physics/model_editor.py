"""Writes one episode's draws into an env's own C MuJoCo model, and takes them back before the next.

The env owns the model, and may have changed any part of it. So only the cells that a draw changes are written, and what
`mj_setConst` would overwrite of the env's own values is put back.
"""

import mujoco
import numpy as np

from envspec.physics.derivations import ALONG_TENDONS, Derivations, find_derivations, resting_lengths, stays_simple
from envspec.physics.elements import field_of, write_field

INERT = ("friction", "frictionloss", "gainprm", "biasprm", "range", "rgba", "dof_damping", "opt.gravity")
"""No constant depends on fields that end like this, so they need no `mj_setConst`."""
_FRAMES = {"body_ipos", "body_iquat", "geom_pos", "geom_quat", "site_pos", "site_quat"}
FRAME_FLAGS = ("body_sameframe", "geom_sameframe", "site_sameframe")
_KEPT = ("eq_data", *FRAME_FLAGS)  # which mj_setConst would work out again, whoever set them
_DERIVED = (
    *("actuator_acc0", "actuator_length0", "body_invweight0", "body_margin", "body_subtreemass", "bvh_aabb"),
    *("cam_mat0", "cam_pos0", "cam_poscom0", "dof_M0", "dof_invweight0", "dof_length", "efm0_L", "flex_vertmetric"),
    *("flexedge_invweight0", "flexedge_length0", "geom_aabb", "geom_rbound", "light_dir0", "light_pos0"),
    *("light_poscom0", "tendon_invweight0", "tendon_length0", "flexelem_weight0", "flexvert_weight0"),
)
CONSTANTS = tuple(name for name in _DERIVED if hasattr(mujoco.MjModel, name))
"""The arrays that `mj_setConst` always derives, of those that this version of MuJoCo has."""


class ModelEditor:
    """Applies draws to one model, in place. Call `undo` and then `apply` for each episode."""

    def __init__(self, model: mujoco.MjModel, derivations: Derivations | None = None) -> None:
        """It finds the model's `derivations` if they are not given, which takes a copy of the model."""
        self.model = model
        self._scratch = mujoco.MjData(model)  # mj_setConst overwrites the state of the data that it is given
        is_derived = (derivations or find_derivations(model)).spring_lengths
        self._derived_springs = np.where(is_derived[:, None], model.tendon_lengthspring, np.nan)
        self._has_simple_bodies = bool(model.body_simple[1:].any())
        self._kept = [name for name in _KEPT if getattr(model, name).size]
        self._earlier: list[tuple[str, np.ndarray, np.ndarray]] = []  # a field, some of its cells, and their values
        self._drawn: list[tuple[str, np.ndarray, np.ndarray]] = []
        self._own_constants: dict[str, np.ndarray] = {}  # the env's, while the model holds those of a draw

    @property
    def holds_a_draw(self) -> bool:
        """Whether the last `apply` wrote anything."""
        return bool(self._drawn)

    def undo(self) -> None:
        """Take the last draw back. The model's constants are out of date until the next `apply`."""
        while self._earlier:
            self._put(*self._earlier.pop())
        self._drawn = []

    def apply(self, fields: dict[str, np.ndarray]) -> None:
        """Write a draw and derive the constants for it. It has whole fields, with NaN in each cell that is to stay."""
        changed = set()
        for field, values in fields.items():
            if field in CONSTANTS:
                continue
            cells = (values == values).ravel().nonzero()[0]  # those that are not NaN
            if len(cells):
                earlier, given = self._write(field, cells, values.take(cells))
                self._drawn.append((field, cells, given))
                if not field.endswith(INERT) and earlier.tobytes() != given.tobytes():
                    changed.add(field)

        # Keep the env's own constants before the first draw that changes them, and give them back after the last.
        if changed and not self._own_constants:
            self._own_constants = {name: getattr(self.model, name).copy() for name in CONSTANTS}
        if self._own_constants:
            self._derive_constants(changed)  # also after a draw is taken back, for the counts that Python cannot write
        if not changed:
            for name, values in self._own_constants.items():
                write_field(self.model, name, values)
            self._own_constants = {}

    def overwritten(self) -> str | None:
        """Name the first field in which the env has written over the last draw, as some do in their reset, if any."""
        for field, cells, given in self._drawn:
            now = self._array(field).take(cells)
            if now.tobytes() != given.tobytes() and not np.allclose(now, given, rtol=1e-6, atol=0):
                return field
        return None

    def _derive_constants(self, changed: set[str]) -> None:
        """Run `mj_setConst`, and put back what it overwrites of the env's own values."""
        model = self.model
        if self._has_simple_bodies:
            self._write("body_simple", np.flatnonzero(~stays_simple(np, model, self._array)), 0)
        if model.nmocap:
            mujoco.mj_resetData(model, self._scratch)  # which puts mocap bodies where the model has them
        kept = {name: getattr(model, name).copy() for name in self._kept}
        mujoco.mj_setConst(model, self._scratch)

        # The flags that say "in its body's frame" are taken from `mj_setConst` only if the draw has moved a frame.
        flags = {}
        if not _FRAMES.isdisjoint(changed):
            flags = {name: getattr(model, name).copy() for name in FRAME_FLAGS}
        for name, values in kept.items():
            getattr(model, name)[...] = values
        for name, values in flags.items():
            # An env that moves a site or a geom by itself relies on its flag staying clear.
            cells = np.flatnonzero(getattr(model, name))
            self._write(name, cells, values[cells])

        # A tendon's spring that nobody has given a length is at rest in the springs' pose.
        if model.ntendon and not ALONG_TENDONS.isdisjoint(changed):
            untouched = (model.tendon_lengthspring == self._derived_springs).all(axis=1).repeat(2)
            lengths = resting_lengths(model, self._scratch).repeat(2)
            self._write("tendon_lengthspring", np.flatnonzero(untouched), lengths[untouched])

    def _write(self, field: str, cells: np.ndarray, values: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """Write so that `undo` can take it back. Returns what the cells held before, and what they hold now."""
        earlier = self._array(field).take(cells)
        self._earlier.append((field, cells, earlier))
        return earlier, self._put(field, cells, values).take(cells)

    def _put(self, field: str, cells: np.ndarray, values: np.ndarray | int) -> np.ndarray:
        array = self._array(field)
        array.put(cells, values)
        if field.startswith("opt."):
            write_field(self.model, field, array)
        return array

    def _array(self, field: str) -> np.ndarray:
        """Return the model's own array; or a copy of an option, as some of those are plain numbers."""
        return field_of(self.model, field) if field.startswith("opt.") else getattr(self.model, field)

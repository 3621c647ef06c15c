"""The physics backends, and where Brax keeps its own copy of each MuJoCo field.

C MuJoCo, MJX and Warp read a model's fields under MuJoCo's names. Brax's own three backends read copies in other places
of a `System`, which `BRAX_FIELDS` lists. A field that it lacks cannot be drawn on those.
"""

from collections.abc import Callable, Mapping
from operator import attrgetter
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NamedTuple

import mujoco
import numpy as np

from envspec.physics.elements import HINGE, SLIDE, field_of
from envspec.types import Array

if TYPE_CHECKING:
    from mujoco import mjx

C_ENGINE = "mujoco"
MJX = "mjx"
WARP = "warp"
BRAX_OWN = ("generalized", "positional", "spring")
BACKENDS = (C_ENGINE, MJX, WARP, *BRAX_OWN)
IS_MUJOCO_4 = mujoco.mj_version() >= 4_000_000
"""Whether MuJoCo, and with it MJX and Warp, is of version 4 or later."""

_EVERYTHING = np.s_[...]
_LINKS = np.s_[1:]  # Brax leaves out the world body


class BraxField(NamedTuple):
    """A place in a Brax `System`, as a dotted path, that holds a part of a MuJoCo field."""

    path: str
    part: EllipsisType | slice | tuple[slice, int] = _EVERYTHING  # an index into MuJoCo's array
    backends: tuple[str, ...] = BRAX_OWN  # those that simulate with this copy
    convert: Callable[[Array, mujoco.MjModel], Array] | None = None  # gives the part Brax's form, if that differs


def _by_dof(stiffness: Array, model: mujoco.MjModel) -> Array:
    """Spread the joints' stiffness over their dofs. Brax has springs only on slides and hinges."""
    return stiffness[model.dof_jntid] * np.isin(model.jnt_type[model.dof_jntid], (SLIDE, HINGE))


def _if_biased(bias: Array, model: mujoco.MjModel) -> Array:
    """Zero the bias parameters of the actuators that have no bias, because Brax applies them regardless."""
    return bias * (model.actuator_biastype != 0)


_GENERALIZED = ("generalized",)
BRAX_FIELDS: dict[str, list[BraxField]] = {
    "body_mass": [BraxField("link.inertia.mass", _LINKS)],
    "body_inertia": [BraxField("link.inertia.i", _LINKS, convert=lambda inertia, _: inertia[:, :, None] * np.eye(3))],
    "body_ipos": [BraxField("link.inertia.transform.pos", _LINKS)],
    # No backend simulates these, as model.FIELD is refused on Brax's own. An env on MJX may still read them.
    "body_iquat": [BraxField("link.inertia.transform.rot", _LINKS, backends=())],
    "actuator_ctrlrange": [BraxField("actuator.ctrl_range", backends=())],
    "body_invweight0": [BraxField("link.invweight", np.s_[1:, 0], _GENERALIZED)],
    "geom_friction": [BraxField("geom_friction")],
    "pair_friction": [BraxField("pair_friction")],
    "geom_size": [BraxField("geom_size")],
    "geom_rbound": [BraxField("geom_rbound")],
    "dof_damping": [BraxField("dof.damping", backends=_GENERALIZED)],
    "dof_armature": [BraxField("dof.armature", backends=_GENERALIZED)],
    "dof_invweight0": [BraxField("dof.invweight", backends=_GENERALIZED)],
    "jnt_stiffness": [BraxField("dof.stiffness", backends=_GENERALIZED, convert=_by_dof)],
    "actuator_gainprm": [BraxField("actuator.gain", np.s_[:, 0])],
    "actuator_biasprm": [
        BraxField("actuator.bias_q", np.s_[:, 1], convert=_if_biased),
        BraxField("actuator.bias_qd", np.s_[:, 2], convert=_if_biased),
    ],
    "actuator_gear": [BraxField("actuator.gear", np.s_[:, 0])],
    "actuator_forcerange": [BraxField("actuator.force_range")],
    "opt.gravity": [BraxField("gravity")],
    "opt.density": [BraxField("density")],
    "opt.viscosity": [BraxField("viscosity")],
}


def brax_fields(backend: str, field: str) -> list[BraxField]:
    """Find the places in a Brax `System` from which a backend reads a field. MuJoCo's own backends have none."""
    return [place for place in BRAX_FIELDS.get(field, []) if backend in place.backends]


def has_field(backend: str, field: str) -> bool:
    """Say whether a backend has a place for a MuJoCo field. Only Brax's own lack some."""
    return backend not in BRAX_OWN or bool(brax_fields(backend, field))


def with_brax_fields(model: mujoco.MjModel, fields: Mapping[str, Array]) -> dict[str, Any]:
    """Add Brax's copies to one lane's fields, by their paths, so that every backend and the env's own code agree."""
    paths = dict(fields)
    for field, values in fields.items():
        for path, part, _, convert in BRAX_FIELDS.get(field, []):
            paths[path] = convert(values[part], model) if convert else values[part]
    return paths


def as_simulated(backend: str, live: "mjx.Model", field: str) -> np.ndarray:
    """Copy a field of an env's own `System` or MJX model as the backend will use it, in MuJoCo's shape and float64.

    Brax's envs often change Brax's copy, and leave MuJoCo's as it was.
    """
    values = field_of(live, field)
    for path, part, _, convert in brax_fields(backend, field):
        own = np.asarray(attrgetter(path)(live))
        if field == "body_inertia":
            values[part] = own.diagonal(axis1=1, axis2=2)
        elif field == "jnt_stiffness":
            values[part] = own[live.jnt_dofadr]
        elif not convert or own.any():
            values[part] = own
    return values

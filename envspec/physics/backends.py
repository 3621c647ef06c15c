"""One table of where each MuJoCo field lives on each backend. A field that is not in it is refused."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from envspec.physics.elements import HINGE, SLIDE

C_ENGINE, MJX = "mujoco", "mjx"
BRAX_OWN = ("generalized", "positional", "spring")
BACKENDS = (C_ENGINE, MJX, *BRAX_OWN)

_EVERYTHING = np.s_[...]
_LINKS = np.s_[1:]  # Brax leaves out the world body


class Spelling(NamedTuple):
    """A place in a Brax `System` that holds a part of a MuJoCo field."""

    path: str
    part: Any = _EVERYTHING
    backends: tuple[str, ...] = BRAX_OWN
    convert: Callable[[Any, Any], Any] | None = None  # (the part, the MjModel), where the form differs too


def _by_dof(stiffness: Any, model: Any) -> Any:
    return stiffness[model.dof_jntid] * np.isin(model.jnt_type[model.dof_jntid], (SLIDE, HINGE))


def _if_biased(bias: Any, model: Any) -> Any:
    return bias * (model.actuator_biastype != 0)


_GENERALIZED = ("generalized",)
SPELLINGS: dict[str, list[Spelling]] = {
    "body_mass": [Spelling("link.inertia.mass", _LINKS)],
    "body_inertia": [Spelling("link.inertia.i", _LINKS, convert=lambda inertia, _: inertia[:, :, None] * np.eye(3))],
    "body_ipos": [Spelling("link.inertia.transform.pos", _LINKS)],
    # No backend simulates these, as model.FIELD is refused on Brax's own. An env on MJX may still read them.
    "body_iquat": [Spelling("link.inertia.transform.rot", _LINKS, backends=())],
    "actuator_ctrlrange": [Spelling("actuator.ctrl_range", backends=())],
    "body_invweight0": [Spelling("link.invweight", np.s_[1:, 0], _GENERALIZED)],
    "geom_friction": [Spelling("geom_friction")],
    "pair_friction": [Spelling("pair_friction")],
    "geom_size": [Spelling("geom_size")],
    "geom_rbound": [Spelling("geom_rbound")],
    "dof_damping": [Spelling("dof.damping", backends=_GENERALIZED)],
    "dof_armature": [Spelling("dof.armature", backends=_GENERALIZED)],
    "dof_invweight0": [Spelling("dof.invweight", backends=_GENERALIZED)],
    "jnt_stiffness": [Spelling("dof.stiffness", backends=_GENERALIZED, convert=_by_dof)],
    "actuator_gainprm": [Spelling("actuator.gain", np.s_[:, 0])],
    "actuator_biasprm": [
        Spelling("actuator.bias_q", np.s_[:, 1], convert=_if_biased),
        Spelling("actuator.bias_qd", np.s_[:, 2], convert=_if_biased),
    ],
    "actuator_gear": [Spelling("actuator.gear", np.s_[:, 0])],
    "actuator_forcerange": [Spelling("actuator.force_range")],
    "opt.gravity": [Spelling("gravity")],
    "opt.density": [Spelling("density")],
    "opt.viscosity": [Spelling("viscosity")],
}


def spellings(backend: str, field: str) -> list[Spelling]:
    return [spelling for spelling in SPELLINGS.get(field, []) if backend in spelling.backends]


def has_field(backend: str, field: str) -> bool:
    return backend not in BRAX_OWN or bool(spellings(backend, field))


def spelled(model: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """One lane's fields, under every path of a Brax `System` at which a backend, or the env's own code, may read."""
    paths = dict(fields)
    for field, values in fields.items():
        for path, part, _, convert in SPELLINGS.get(field, []):
            paths[path] = convert(values[part], model) if convert else values[part]
    return paths


def as_simulated(backend: str, live: Any, field: str) -> np.ndarray:
    """A field as the backend will use it. Brax's envs often change their own spelling alone."""
    values = np.array(attrgetter(field)(live), np.float64)
    for path, part, _, convert in spellings(backend, field):
        own = np.asarray(attrgetter(path)(live))
        if field == "body_inertia":
            values[part] = own.diagonal(axis1=1, axis2=2)
        elif field == "jnt_stiffness":
            values[part] = own[live.jnt_dofadr]
        elif not convert or own.any():
            values[part] = own
    return values

"""What the compiler knows of an env's physics: its MuJoCo model, and the backend that simulates it.

Each kind of env builds a `Simulator` if it finds a model. It only describes the physics, and steps nothing.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import mujoco
import numpy as np

from envspec.physics.derivations import Derivations, find_derivations
from envspec.physics.elements import field_of
from envspec.physics.links import LINKED, Link, link_of


@dataclass(frozen=True, eq=False)
class Simulator:
    """An env's backend, and a copy of its model with the nominal values that the backend will use."""

    backend: str
    model: mujoco.MjModel
    batchable: frozenset[str]  # the fields that can differ between lanes
    # Brax's `spring_mass_scale` and `spring_inertia_scale` by field, where they act.
    tempering: Mapping[str, float] = field(default_factory=dict)
    names_actions: bool = True  # whether the actions' slots, and so the fingerprint, have the actuators' names
    _links: dict[str, Link] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def derivations(self) -> Derivations:
        """Which of the model's values follow a draw."""
        return find_derivations(self.model)

    def link(self, target: str) -> Link:
        """Find the cells of one of the `LINKED` targets, such as "actuator.kp"."""
        if target not in self._links:
            self._links[target] = link_of(self.model, target)
        return self._links[target]

    def nominal(self, name: str) -> np.ndarray:
        """Copy a field's values before any draw, as float64. A `LINKED` target has one number for each element."""
        return self.link(name).nominal.copy() if name in LINKED else field_of(self.model, name)


def float_fields(model: mujoco.MjModel) -> frozenset[str]:
    """List the fields that a draw can write in C MuJoCo: the arrays of floats, and such options as "opt.NAME".

    Those of meshes are left out, as they are compiled into hulls and trees, which would not follow.
    """
    arrays = [name for name in _floats(model) if not name.startswith(("mesh_", "bvh_", "oct_"))]
    return frozenset(arrays + [f"opt.{name}" for name in _floats(model.opt)])


def _floats(owner: object) -> Iterator[str]:
    """Name the public attributes that are floats or arrays of floats."""
    for name in dir(owner):
        if not name.startswith("_"):
            value = getattr(owner, name)
            if isinstance(value, np.ndarray | float) and np.asarray(value).dtype.kind == "f":
                yield name

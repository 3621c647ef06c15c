"""Judges the model that a scene has made: whether its servos are stable, and whether a variant's object is new."""

from typing import Self

import mujoco
import numpy as np

from envspec.errors import listing
from envspec.physics.actuators import tracks_a_position
from envspec.physics.elements import driven_joint, owners
from envspec.sections.base.binding import Binding, BoundSection
from envspec.sections.randomize.binding import BoundRandomize
from envspec.sections.randomize.ranges import ValueRange
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant

_OF_AN_OBJECT = ("body_mass", "geom_size", "geom_friction", "geom_pos")
_OF_ITS_PLACE = ("body_pos", "body_quat")
_EXPLICIT = (mujoco.mjtIntegrator.mjINT_EULER.value, mujoco.mjtIntegrator.mjINT_RK4.value)


class BoundScene(BoundSection):
    """The scene is in the model already, so it adds nothing to a plan."""

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        shaking = _unstable_servos(binding) if binding.spec.scene.servos else []
        if shaking:
            message = (
                f"at a timestep of {self._model.opt.timestep:g} s, these joints are too light for their servos' gains, "
                f"and will shake: {listing(shaking, 6)}"
            )
            hint = "give them their motors' `armature`, lower gains or a shorter timestep"
            if self._model.opt.integrator in _EXPLICIT:
                hint = f"set `integrator: implicitfast` in `scene.options`, or {hint}"
            findings.add(Mistake(Code.AMBIGUOUS, message, hint, ("scene", "servos"), on_key=True))

    def why_not_held_out(self, trained: Self, variant: Variant, addresses: list[Address]) -> str | None:
        """An object is new if it has other shapes, or a number that no draw of training gives it."""
        names = sorted({address[2] for address in addresses})
        if any(self._is_new(name, trained, variant) for name in names):
            return None
        return f"training has such a {names[0]} too, or can draw one" if names else ""

    @property
    def _model(self) -> mujoco.MjModel:
        return self.binding.opened_env.require_simulator("a scene").model

    def _is_new(self, name: str, trained: Self, variant: Variant) -> bool:
        if self._shapes(name) != trained._shapes(name):
            return True
        # A start term may move a free object anywhere.
        is_moved = self.binding.spec.start and self._model.body_dofnum[self._bodies(name)[:1]].any()
        for field in _OF_AN_OBJECT if is_moved else (*_OF_AN_OBJECT, *_OF_ITS_PLACE):
            before = trained._range(name, field, self.binding.training)
            if self._range(name, field, variant).is_apart_from(before).any():
                return True
        return False

    def _bodies(self, name: str) -> np.ndarray:
        """An object's own body and those that it carries. There are none if the model lacks it."""
        names = owners(self._model, "body").names
        return np.flatnonzero(self._model.body_rootid == (names.index(name) if name in names else -1))

    def _geoms(self, name: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self._model.geom_bodyid, self._bodies(name)))

    def _shapes(self, name: str) -> list[object]:
        """What no draw changes of an object: its joints, and its geoms' types and meshes."""
        model = self._model
        shapes: list[object] = [model.body_dofnum[self._bodies(name)].tolist()]
        for geom in self._geoms(name):
            shapes.append(model.geom_type[geom])
            if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH.value:
                mesh = model.mesh(model.geom_dataid[geom])
                shapes.append(model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]].tobytes())
        return shapes

    def _range(self, name: str, field: str, variant: Variant) -> ValueRange:
        """The values that an object's rows of a field can take, once all randomize terms have acted."""
        rows = self._geoms(name) if field.startswith("geom") else self._bodies(name)
        shape = getattr(self._model, field).shape
        ends = self.binding.section(BoundRandomize).final_range(variant, field)
        return ValueRange(*(end.reshape(shape)[rows].ravel() for end in ends))


def _unstable_servos(binding: Binding) -> list[str]:
    """Find the servos that overshoot further in each physics step, were the other joints free.

    On an inertia I, semi-implicit Euler is stable while kp * dt^2 + 2 * kd * dt < 4 * I. Damping that is integrated
    implicitly counts with the opposite sign: a joint's own always is, and a servo's by the implicit integrators.
    """
    simulator = binding.opened_env.require_simulator("a scene")
    model = simulator.model
    timestep = model.opt.timestep
    kp = simulator.nominal("actuator.kp")
    kd = -simulator.nominal("actuator.kd")  # it is stored as a bias is
    sign = 1 if model.opt.integrator in _EXPLICIT else -1

    unstable = []
    for index in range(model.nactuator):
        joint = driven_joint(model, index)
        if joint is None or not tracks_a_position(model, index):
            continue
        dof = model.jnt_dofadr[joint]
        damping = sign * kd[index] - model.dof_damping[dof]
        if (kp[index] * timestep**2 + 2 * damping * timestep) * model.dof_invweight0[dof] > 4:
            unstable.append(model.joint(joint).name)
    return unstable

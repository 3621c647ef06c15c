"""Measures a robot as it stands, and scales a gait to it."""

from typing import NamedTuple

import mujoco
import numpy as np

from envspec.physics.elements import subtrees
from envspec.starter.legs import Leg, foot_points, own_axes
from envspec.starter.outlines import colliding_geoms, outline

_GRAVITY = 9.81
_ROWS = {1: [""], 2: ["front_", "rear_"], 3: ["front_", "middle_", "rear_"]}


class Foot(NamedTuple):
    """One foot of a standing robot."""

    name: str  # by its place, such as "front_left"
    body: int
    sole: np.ndarray  # the point on which it stands, in that body's frame
    swings_first: bool


class Stance(NamedTuple):
    """A robot in one pose, with its lowest point on the ground."""

    feet: list[Foot]
    foot_geoms: list[int]
    mass: float
    hip_height: float
    base_height: float
    knee_torque: float  # that holds it up, on all its feet
    fault: str | None  # why it could not stand so

    @property
    def load(self) -> float:
        """The weight times the hips' height, in N m, with which every torque scales."""
        return self.mass * _GRAVITY * self.hip_height

    @property
    def size(self) -> float:
        """How much slower it moves than a robot with hips at 0.25 m. A leg swings as a pendulum does."""
        return float(np.sqrt(self.hip_height / 0.25))

    @property
    def frequency(self) -> float:
        """The strides of a second."""
        return min(2.5 / self.size, 3.5)

    @property
    def top_speed(self) -> float:
        """The fastest forward command, in m/s."""
        return min(self.size, 1.0)


def measure(model: mujoco.MjModel, data: mujoco.MjData, base: int, legs: list[Leg]) -> Stance:
    """Measure a robot in the pose of `data`, at whatever height that is."""
    geoms = colliding_geoms(model, base)
    bottoms = {geom: outline(model, data, [geom])[:, 2].min() for geom in geoms}
    soles = [foot_points(data, leg, leg.points)[:, 2].min() for leg in legs]
    ground = min(soles)
    hip_height = float(np.mean([data.xanchor[leg.bending[0], 2] for leg in legs]) - ground)

    foot_geoms = []
    for leg, sole in zip(legs, soles, strict=True):
        in_foot = subtrees(model)[leg.foot]
        near = sole + (0.1 if leg.has_ankle else 0.02) * leg.length  # a flat foot may rock on to its heel or its toe
        foot_geoms += [geom for geom in geoms if in_foot[model.geom_bodyid[geom]] and bottoms[geom] < near]

    fault = None
    length = min(leg.length for leg in legs)
    if hip_height < 0.3 * length or min(bottoms.values()) < ground - 0.03 * length:
        fault = "its feet are not under it"
    elif max(soles) - ground > 0.25 * length:
        fault = "its feet are not on one level"
    mass = float(model.body_subtreemass[base])
    levers = [(foot_points(data, leg, leg.sole) - data.xanchor[leg.knee])[:2] for leg in legs]
    knee_torque = mass * _GRAVITY / len(legs) * float(np.linalg.norm(levers, axis=1).max())
    base_height = float(data.xpos[base, 2] - ground)
    return Stance(_feet(model, data, base, legs), foot_geoms, mass, hip_height, base_height, knee_torque, fault)


def _feet(model: mujoco.MjModel, data: mujoco.MjData, base: int, legs: list[Leg]) -> list[Foot]:
    """Name the feet by their places. Each swings in turn with its neighbours: a walk, a trot or a tripod."""
    rows = len(legs) // 2
    row_names = _ROWS.get(rows) or [f"row{row + 1}_" for row in range(rows)]
    to_robot = data.xmat[base].reshape(3, 3) @ own_axes(model, legs).T
    places = [foot_points(data, leg, leg.sole) @ to_robot for leg in legs]
    from_left = sorted(range(len(legs)), key=lambda index: -places[index][1])
    sides = [sorted(side, key=lambda index: -places[index][0]) for side in (from_left[:rows], from_left[rows:])]

    feet = []
    for row, row_name in enumerate(row_names):
        for side, side_name in enumerate(("left", "right")):
            leg = legs[sides[side][row]]
            under = foot_points(data, leg, leg.sole)
            under[2] = foot_points(data, leg, leg.points)[:, 2].min()
            sole = (under - data.xpos[leg.foot]) @ data.xmat[leg.foot].reshape(3, 3)
            feet.append(Foot(row_name + side_name, leg.foot, sole, (row + side) % 2 == 0))
    return feet

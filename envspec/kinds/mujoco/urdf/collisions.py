"""Turns off the collisions between a URDF's links that would only jam its joints.

A URDF does not say which links collide, and most simulators let none do. So makers draw shapes that overlap at the
joints, and the hull of a mesh fills its hollows.
"""

import random
from collections import Counter
from itertools import product

import mujoco
import numpy as np

from envspec.kinds.mujoco.urdf.document import Urdf
from envspec.kinds.mujoco.urdf.joints import Mimic
from envspec.kinds.mujoco.urdf.links import WORLD, Part
from envspec.physics.elements import FREE, HINGE, SLIDE

_POSES = 40
_OFTEN = 0.25  # of those poses
_DEPTH = 1e-6  # less than this is touching, as a closed gripper's fingers do


def exclude_neighbours(spec: mujoco.MjSpec, parts: list[Part]) -> None:
    """Keep the root from colliding with the parts that hang on it.

    MuJoCo does so for every other pair of neighbours, but takes a root that is fixed for a piece of the world.
    """
    root = parts[0]
    children = [part for part in parts if part.parent is root and not part.is_free]
    for first, second in product(root.colliding, [link for part in children for link in part.colliding]):
        if first.get("name") != WORLD:  # which also holds the ground
            spec.add_exclude(bodyname1=first.get("name"), bodyname2=second.get("name"))


def exclude_overlaps(spec: mujoco.MjSpec, urdf: Urdf, mimics: list[Mimic]) -> None:
    """Keep links from colliding that overlap both with the joints at zero and in many other poses."""
    model = urdf.compiled(spec)
    data = mujoco.MjData(model)
    joints = np.flatnonzero(np.isin(model.jnt_type, (HINGE, SLIDE)))
    positions = model.jnt_qposadr[joints]
    reach = np.where(model.jnt_type[joints] == HINGE, np.pi, 1)
    low, high = np.where(model.jnt_limited[joints], model.jnt_range[joints].T, [-reach, reach])

    # Bodies that are free of each other can always come apart.
    for count, joint in enumerate(np.flatnonzero(model.jnt_type == FREE), 1):
        data.qpos[model.jnt_qposadr[joint]] += 1000 * count

    data.qpos[positions] = np.clip(0, low, high)
    at_zero = _overlapping(model, data, mimics)
    if not at_zero:
        return

    generator = random.Random(0)  # Python promises the same numbers in every version
    counts = Counter[tuple[int, int]]()
    for _ in range(_POSES):
        data.qpos[positions] = low + (high - low) * [generator.random() for _ in joints]
        counts.update(_overlapping(model, data, mimics))

    links = {link.get("name"): link for link in urdf.links}
    excluded = {}
    for pair in sorted(at_zero):
        first, second = (model.body(body).name for body in pair)
        if counts[pair] >= _OFTEN * _POSES and first != WORLD:
            spec.add_exclude(bodyname1=first, bodyname2=second)
            excluded[f"{first} with {second}"] = links[second]
    message = "these links overlap in many poses, which would jam the joints, so they do not collide"
    urdf.warn(excluded, message, "if they should, make their collision shapes smaller")


def _overlapping(model: mujoco.MjModel, data: mujoco.MjData, mimics: list[Mimic]) -> set[tuple[int, int]]:
    for mimic in mimics:
        data.joint(mimic.follower).qpos = mimic.offset + mimic.multiplier * data.joint(mimic.leader).qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    bodies = model.geom_bodyid[data.contact.geom[data.contact.dist < -_DEPTH]]
    return {(min(pair), max(pair)) for pair in bodies.tolist()}

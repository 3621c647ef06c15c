"""Refuses the terrains that MJX cannot simulate, and keeps its list of contacts short."""

import mujoco
import numpy as np

from envspec.physics.contacts import geom_names
from envspec.physics.terrain.ground import Ground
from envspec.spec.diagnostics import Code, Mistake

_OTHERS = "use `backend: native` or `warp`"
_ROUND = (mujoco.mjtGeom.mjGEOM_CYLINDER.value, mujoco.mjtGeom.mjGEOM_ELLIPSOID.value)
_MOST_PAIRS = 2048
_MOST_POINTS = 256
_CONTACTS_OF_A_PAIR = 4


def fit_to_mjx(spec: mujoco.MjSpec, model: mujoco.MjModel, ground: Ground, plane: int, touching: np.ndarray) -> None:
    """`model` still has its `plane`, and `touching` are the geoms that can touch that."""
    round_ones = touching[np.isin(model.geom_type[touching], _ROUND)]
    if len(round_ones):
        message = f"MJX cannot collide a terrain with cylinders or ellipsoids, such as {geom_names(model, round_ones)}"
        raise Mistake(Code.UNSUPPORTED, message, f"make them capsules, or {_OTHERS}", on_key=True)
    with_margin = touching[model.geom_margin[touching] + model.geom_margin[plane] > 0]
    if ground.bank and len(with_margin):
        message = f"MJX has no `margin` on a height field, and {geom_names(model, with_margin)} or the ground has one"
        raise Mistake(Code.UNSUPPORTED, message, f"set it to 0 with `scene.edits`, or {_OTHERS}", on_key=True)

    pairs = ground.box_count * len(touching)
    if pairs > _MOST_PAIRS:
        message = f"MJX tests every geom against every box, which makes {pairs:,} pairs; the limit is {_MOST_PAIRS:,}"
        raise Mistake(Code.LIMIT, message, f"use wider steps and stones or a smaller `size`, or {_OTHERS}", on_key=True)
    points = ground.design.points(ground.bank.cell) if ground.bank else 0
    if points > _MOST_POINTS:
        message = f"on MJX each lane has its own height field, of {points} points a side; the limit is {_MOST_POINTS}"
        raise Mistake(Code.LIMIT, message, f"use wider features or a smaller `size`, or {_OTHERS}", on_key=True)

    if ground.box_count > 1:
        _keep_deepest_contacts(spec, model, len(touching))


def _keep_deepest_contacts(spec: mujoco.MjSpec, model: mujoco.MjModel, touching: int) -> None:
    """MJX's solver has rows for every pair of geoms that may ever touch, unless a number tells it otherwise."""
    # This other shortcut goes by bounding spheres, in which a long box is near to everything.
    if spec.numeric("max_geom_pairs"):
        spec.delete(spec.numeric("max_geom_pairs"))
    if not spec.numeric("max_contact_points"):
        colliding = max(touching, int(np.count_nonzero(model.geom_contype | model.geom_conaffinity)))
        spec.add_numeric(name="max_contact_points", size=1, data=[_CONTACTS_OF_A_PAIR * colliding])

"""A start term's `apart`: which bodies are inside something in a pose. It is written once for NumPy and JAX.

Boxes around the geoms rule out most pairs. In the others, two convex geoms overlap if one would have to move some way
along z to leave the other, both up and down.
"""

from functools import partial
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.arrays import any_in_lane, in_lanes, in_parts, repeat_while
from envspec.physics.caching import per_model
from envspec.physics.contacts import can_touch
from envspec.physics.elements import subtrees
from envspec.physics.geometry import DrawnModel
from envspec.physics.kinematics import Frames
from envspec.physics.shapes import Shapes, dot, highest_over_origin, hull_of, placed_shapes, stacked_hulls, world_bounds
from envspec.physics.terrain.geoms import ground_geoms
from envspec.types import Array, Namespace

_TOUCHING = 1e-5  # in metres: geoms that are no further inside each other only touch, as after `rest`


@per_model
def moved_pairs(model: mujoco.MjModel, body: int) -> np.ndarray:
    """List the pairs of geoms that can collide, as rows of one that a body has or carries and one that it does not.

    A terrain is left out, as every start is raised out of that.
    """
    is_own = subtrees(model)[body, model.geom_bodyid] > 0
    is_other = ~is_own
    is_other[ground_geoms(model)] = False
    pairs = []
    for own in np.flatnonzero(is_own):
        partners = can_touch(model, np.arange(model.ngeom) == own) & is_other
        pairs += [(own, other) for other in np.flatnonzero(partners)]
    return np.array(pairs, int).reshape(-1, 2)


class _Placed(NamedTuple):
    """The geoms in each lane, with the `geom_aabb` of each."""

    shapes: Shapes
    bounds: Array


class Overlaps:
    """Judges some bodies of one model. They have some `moved_pairs`, whose geoms are all convex."""

    def __init__(self, model: mujoco.MjModel, bodies: list[int]) -> None:
        by_body = [moved_pairs(model, body) for body in bodies]
        pairs = np.concatenate(by_body)

        # Two of the bodies may have the same pair, which is measured only once.
        _, first, places = np.unique(np.sort(pairs), axis=0, return_index=True, return_inverse=True)
        owners = np.repeat(np.arange(len(bodies)), [len(own) for own in by_body])
        self._has_pair = np.zeros((len(bodies), len(first)), bool)
        self._has_pair[owners, places.ravel()] = True

        self._geoms = np.unique(pairs)
        self._pairs = np.searchsorted(self._geoms, pairs[first])  # geoms are counted among those that matter
        self._is_plane = model.geom_type[pairs[first, 1]] == mujoco.mjtGeom.mjGEOM_PLANE.value
        self._radii = model.geom_rbound[pairs[first, 0]]
        hulls = [hull_of(model, geom) for geom in self._geoms]
        self._own_hulls = stacked_hulls(hulls, self._pairs[:, 0])
        self._other_hulls = stacked_hulls(hulls, self._pairs[:, 1])

    def find(self, drawn: DrawnModel, frames: Frames) -> Array:
        """Flag as (lanes, bodies) those that overlap anything. `frames` are those of all the model's bodies."""
        xp = drawn.xp
        placed = _Placed(*placed_shapes(drawn, frames, self._geoms))
        return in_parts(xp, len(placed.bounds), partial(self._find, xp), placed)

    def _find(self, xp: Namespace, placed: _Placed) -> Array:
        """Measure one pair in each lane at a time, until none is left that could add a body."""

        def measure_next(state: tuple[Array, Array]) -> tuple[Array, Array]:
            is_open, found = state
            pair = is_open.argmax(axis=1)
            has_one = any_in_lane(is_open)
            overlaps = has_one & in_lanes(xp, has_one, partial(self._measure, xp), placed.shapes, pair)
            found = found | (overlaps[:, None] & xp.asarray(self._has_pair.T)[pair])
            is_wanted = (~found[..., None] & self._has_pair).any(axis=1)
            return is_open & is_wanted & (pair[:, None] != np.arange(len(self._pairs))), found

        first = self._may_overlap(xp, placed), xp.zeros((len(placed.bounds), len(self._has_pair)), bool)
        return repeat_while(xp, lambda state: state[0].any(), measure_next, first)[1]

    def _may_overlap(self, xp: Namespace, placed: _Placed) -> Array:
        """Flag the pairs whose upright boxes overlap. A plane has no box, and is the end of all that is behind it."""
        own, other = self._pairs.T
        low, high = world_bounds(xp, *placed)
        depths = xp.minimum(high[:, other] - low[:, own], high[:, own] - low[:, other]).min(axis=2)

        normals = placed.shapes.axes[:, other, 2]
        deepest_corners = xp.where(normals > 0, low[:, own], high[:, own])
        behind = dot(placed.shapes.position[:, other] - deepest_corners, normals)
        return xp.where(self._is_plane, behind, depths) > _TOUCHING

    def _measure(self, xp: Namespace, shapes: Shapes, pair: Array) -> Array:
        """Say whether one pair in each lane overlaps."""
        lanes = np.arange(len(pair))
        own_geom, other_geom = xp.asarray(self._pairs)[pair].T
        own = shapes.of((lanes, own_geom))
        other = shapes.of((lanes, other_geom))
        own_hull = None if self._own_hulls is None else xp.asarray(self._own_hulls)[own_geom]
        other_hull = None if self._other_hulls is None else xp.asarray(self._other_hulls)[other_geom]
        apart = other.position - own.position

        normal = other.axes[:, 2]
        behind = dot(apart - own.farthest(xp, -normal, own_hull), normal)

        # Two searches in one, up and down. A geom that touches a wall is shrunk a little, so that it misses that.
        sign = np.array([1.0, -1])[:, None, None]
        shrink = 1 - _TOUCHING / xp.asarray(self._radii)[pair, None]

        def farthest(directions: Array) -> Array:
            direction = sign * directions.reshape(2, -1, 3)
            own_point = shrink * own.farthest(xp, -direction, own_hull)
            return (sign * (apart + other.farthest(xp, direction, other_hull) - own_point)).reshape(-1, 3)

        way_out = highest_over_origin(xp, farthest, 2 * len(pair)).reshape(2, -1).min(axis=0)
        return xp.where(xp.asarray(self._is_plane)[pair], behind, way_out) > _TOUCHING

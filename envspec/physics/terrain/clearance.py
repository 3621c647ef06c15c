"""Finds how far the bodies of a start must move along z to just touch the ground. It is exact for any convex geom."""

from operator import itemgetter
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.arrays import LANES_AT_ONCE, repeat_while, tree_map
from envspec.physics.contacts import touching_pairs
from envspec.physics.elements import FREE, SLIDE
from envspec.physics.geometry import DrawnModel
from envspec.physics.kinematics import Frames
from envspec.physics.shapes import Shapes, dot, highest_over_origin, hull_of, placed_shapes, world_bounds
from envspec.physics.terrain.design import PLATFORM
from envspec.physics.terrain.geoms import ground_geoms
from envspec.physics.terrain.ground import Ground
from envspec.types import Array, Namespace

_NEAR_ENOUGH = 1e-5  # in metres
_ROOM_TO_GROW = 2  # for a geom whose size is drawn, as JAX must know beforehand how many facets to look at
_FACETS_AT_ONCE = 16


class Riser(NamedTuple):
    """A body that a joint can move up: its `dof` moves it along z, by `sign` times its change."""

    body: int
    dof: int
    sign: float


def risers(model: mujoco.MjModel) -> list[Riser]:
    """Find the free bodies, and those that slide up and down on the world, as a planar walker does."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    found = {}
    for joint, body in enumerate(model.jnt_bodyid.tolist()):
        upwards = data.xaxis[joint, 2]
        if model.jnt_type[joint] == FREE:
            found[body] = Riser(body, model.jnt_dofadr[joint] + 2, 1)
        elif model.jnt_type[joint] == SLIDE and abs(upwards) > 0.999 and not model.body_parentid[body]:
            found[body] = Riser(body, model.jnt_dofadr[joint], np.sign(upwards))
    return list(found.values())


class _Geoms(NamedTuple):
    """The geoms of each lane that can touch the ground, each with the corners of an upright box around it."""

    shapes: Shapes
    low: Array
    high: Array


class Clearance:
    """Measures the `risers` of one model against its ground."""

    def __init__(self, model: mujoco.MjModel, ground: Ground) -> None:
        self.ground = ground
        self.risers = risers(model)
        self._bodies = np.array([riser.body for riser in self.risers], int)
        pairs = touching_pairs(model, np.isin(model.body_rootid, self._bodies))
        self._geoms = np.unique(pairs[pairs[:, 1] == ground_geoms(model)[0], 0])
        self._is_carried_by = model.body_rootid[model.geom_bodyid[self._geoms]] == self._bodies[:, None]

        self._hulls = [hull_of(model, geom) for geom in self._geoms]
        longest = max(map(len, self._hulls), default=1)
        self._stacked_hulls = np.array([np.resize(hull, (longest, 3)) for hull in self._hulls])

    def lifts(self, drawn: DrawnModel, rows: Array, frames: Frames) -> tuple[Array, Array]:
        """Give as (lanes, risers) the ground's height over the platform's under each, and the lift at which it touches.

        `rows` are the episodes' tiles, and `frames` those of all bodies. What cannot touch has minus infinity.
        """
        xp = drawn.xp
        origins = frames.position[:, self._bodies]
        beneath = self.ground.heights(xp, rows, origins[..., 0], origins[..., 1]) - self.ground.level
        if not len(self._geoms):
            return beneath, xp.full(beneath.shape, -np.inf)

        # Each geom must be lifted at least until its lowest point is on the ground.
        geoms, lowest = self._placed(drawn, frames)
        lifts = self.ground.heights(xp, rows, lowest[..., 0], lowest[..., 1]) - lowest[..., 2]

        # On the platform, that is the answer.
        is_beyond = (xp.maximum(-geoms.low, geoms.high)[..., :2] > PLATFORM).any(axis=(1, 2))
        if xp is not np:
            radius = _ROOM_TO_GROW * drawn.model.geom_rbound[self._geoms].max()
            lifts = self._onto_facets(xp, rows, geoms, lifts, is_beyond, radius)
        else:
            radius = float(drawn["geom_rbound"][:, self._geoms].max())
            beyond = np.flatnonzero(is_beyond)
            for first in range(0, len(beyond), LANES_AT_ONCE):
                lanes = beyond[first : first + LANES_AT_ONCE]
                own = tree_map(itemgetter(lanes), geoms)
                lifts[lanes] = self._onto_facets(np, rows[lanes], own, lifts[lanes], is_beyond[lanes], radius)
        return beneath, xp.where(self._is_carried_by, lifts[:, None], -np.inf).max(axis=2)

    def _placed(self, drawn: DrawnModel, bodies: Frames) -> tuple[_Geoms, Array]:
        """The geoms, and the lowest point of each."""
        xp = drawn.xp
        shapes, bounds = placed_shapes(drawn, bodies, self._geoms)
        down = -np.eye(3)[2]
        lowest = [shapes.of(np.s_[:, geom]).farthest(xp, down, hull) for geom, hull in enumerate(self._hulls)]
        lowest_points = shapes.position + xp.stack(lowest, axis=1)
        low, high = world_bounds(xp, shapes, bounds)
        return _Geoms(shapes, xp.where(down == 0, low, lowest_points), high), lowest_points

    def _onto_facets(
        self, xp: Namespace, rows: Array, geoms: _Geoms, lifts: Array, is_beyond: Array, radius: float
    ) -> Array:
        """Raise the geoms' lifts, one geom after another, until none of a body's geoms is beneath any facet."""
        is_sibling = (self._is_carried_by[:, :, None] & self._is_carried_by[:, None]).any(axis=0)

        def place_next(state: tuple[Array, Array]) -> tuple[Array, Array]:
            geom, lifts = state
            own = tree_map(lambda part: part[:, geom], geoms)
            siblings = xp.asarray(is_sibling)[geom]
            least = xp.where(siblings, lifts, -np.inf).max(axis=1)
            facets = self.ground.facets(xp, rows, own.shapes.position, radius)
            lift = _onto_highest(xp, own, xp.asarray(self._stacked_hulls)[geom], facets, least, is_beyond)
            return geom + 1, xp.where(siblings, lift[:, None], lifts)

        def goes_on(state: tuple[Array, Array]) -> Array:
            return (state[0] < len(self._geoms)) & is_beyond.any()

        return repeat_while(xp, goes_on, place_next, (xp.zeros((), int), lifts))[1]


def _onto_highest(xp: Namespace, geom: _Geoms, hull: Array, facets: Array, least: Array, is_wanted: Array) -> Array:
    """Lift one geom in each lane from `least` onto some facets. It tries the highest first, until none can matter."""
    low = facets.min(axis=2)
    high = facets.max(axis=2)
    is_under = ((low < geom.high[:, None]) & (high > geom.low[:, None]))[..., :2].all(axis=2)
    bounds = xp.where(is_under & is_wanted[:, None], high[..., 2] - geom.low[:, None, 2], -np.inf)

    def measure_next(state: tuple[Array, Array]) -> tuple[Array, Array]:
        lift, bounds = state
        chosen = xp.argsort(-bounds, axis=1)[:, :_FACETS_AT_ONCE]
        is_open = xp.take_along_axis(bounds, chosen, axis=1) > lift[:, None] + _NEAR_ENOUGH
        # JAX needs a fixed number of pairs, while NumPy can leave out those that cannot matter.
        lanes, places = np.nonzero(is_open if xp is np else np.ones(is_open.shape))
        shapes = geom.shapes.of(lanes)
        corners = facets[lanes, chosen[lanes, places]] - shapes.position[:, None]

        def farthest(direction: Array) -> Array:
            corner = corners[np.arange(len(lanes)), dot(corners, direction[:, None]).argmax(axis=1)]
            return corner - shapes.farthest(xp, -direction, hull)

        touches_at = highest_over_origin(xp, farthest, len(lanes))
        pair = xp.cumsum(is_open) - 1 if xp is np else np.arange(len(lanes))
        touches_at = xp.where(is_open, touches_at[pair].reshape(is_open.shape), -np.inf)
        is_measured = (chosen[..., None] == np.arange(bounds.shape[1])).any(axis=1)
        return xp.fmax(lift, touches_at.max(axis=1)), xp.where(is_measured, -np.inf, bounds)

    def goes_on(state: tuple[Array, Array]) -> Array:
        return (state[1].max(axis=1) > state[0] + _NEAR_ENOUGH).any()

    return repeat_while(xp, goes_on, measure_next, (least, bounds))[0]

"""A start term's `rest`: how far free bodies must move along z to just touch what is beneath them.

A terrain, or a plane that faces up, is beneath everything. Another geom is beneath one of the body's own if up is the
shorter way to part the two. So a cube that is sunk into a table comes up, and one under the table, or under a gripper,
stays below it. A fixed geom also counts if the body's centre is inside it or over it. Several bodies rest from the
lowest up. Where one of two is to be kept apart, neither climbs onto the other from beside it.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.arrays import any_in_lane, in_lanes, in_parts, repeat_while
from envspec.physics import quaternions
from envspec.physics.contacts import touching_pairs
from envspec.physics.elements import owners
from envspec.physics.geometry import DrawnModel
from envspec.physics.kinematics import Frames, body_frames
from envspec.physics.shapes import Shapes, dot, highest_over_origin, hull_of, placed_shapes, stacked_hulls, world_bounds
from envspec.physics.terrain.geoms import ground_geoms
from envspec.types import Array, Namespace

_GEOM = mujoco.mjtGeom
_PLANE = _GEOM.mjGEOM_PLANE.value
_NOT_CONVEX = {_GEOM.mjGEOM_HFIELD.value: "a height field", _GEOM.mjGEOM_SDF.value: "a signed distance field"}
_LEAST_UPWARDS = 1e-3  # a plane whose normal has a smaller z is a wall or a ceiling
_SIDE_BY_SIDE = 1e-4  # of two geoms that are level to within this, neither is beneath the other


def why_cannot_rest(model: mujoco.MjModel, body: int) -> str | None:
    """Give the reason for which `rest` cannot place a free body, if there is one."""
    pairs = touching_pairs(model, model.body_rootid == body)
    reason = why_not_convex(model, body, pairs)
    return reason if reason or len(pairs) else "no geom of the model can collide with it"


def why_not_convex(model: mujoco.MjModel, body: int, pairs: np.ndarray) -> str | None:
    """Name what is not convex, and no terrain, among all that a body's tree may touch. `pairs` are those of geoms."""
    is_carried = model.body_rootid == model.body_rootid[body]
    for geom in np.setdiff1d(pairs, ground_geoms(model)):
        if model.geom_type[geom] in _NOT_CONVEX:
            label = owners(model, "geom").label(geom)
            return f"it may touch with the geom {label}, which is {_NOT_CONVEX[model.geom_type[geom]]}"
    own_geoms = is_carried[model.geom_bodyid]
    meets_a_flex = (model.flex_contype[:, None] & model.geom_conaffinity[own_geoms]).any()
    meets_a_flex |= (model.flex_conaffinity[:, None] & model.geom_contype[own_geoms]).any()
    if meets_a_flex or is_carried[model.flex_vertbodyid[model.flex_vertbodyid >= 0]].any():
        return "it may touch a flex, or carries one"
    return None


class _Scene(NamedTuple):
    """Where everything is before any body rests. All arrays have the lanes first."""

    shapes: Shapes
    bounds: Array  # for each geom, the centre and the half sides of a box around it, in its own frame
    centres: Array  # each resting body's centre of mass
    is_on: Array  # whether each is to rest in this episode
    on_terrain: Array  # the lift at which each lies on a terrain, or minus infinity


class _Descent(NamedTuple):
    """What is known while one body is placed. A pair's numbers are bounds, until it has been measured."""

    lift: Array  # the highest that anything beneath the body holds it, or minus infinity
    touches_at: Array  # for each pair, the lift at which its own geom lies on the other
    beneath_from: Array  # for each pair, the lift from which the other geom counts as beneath


class Resting:
    """Rests some free bodies of one model."""

    def __init__(self, model: mujoco.MjModel, bodies: list[int], apart: Sequence[int] = ()) -> None:
        """Find what the bodies can touch. `why_cannot_rest` has no reason against any. Some may be kept `apart`."""
        self._bodies = np.array(bodies)
        pairs = np.concatenate([touching_pairs(model, model.body_rootid == body) for body in bodies])
        is_on_terrain = np.isin(pairs[:, 1], ground_geoms(model))  # which `terrain.clearance` measures
        self._geoms = np.union1d(pairs[:, 0], pairs[~is_on_terrain, 1])
        pairs = pairs[~is_on_terrain]
        pairs = np.searchsorted(self._geoms, pairs)  # from here on, geoms are counted among those that matter
        is_on_plane = model.geom_type[self._geoms[pairs[:, 1]]] == _PLANE
        self._plane_pairs = pairs[is_on_plane]
        self._solid_pairs = pairs[~is_on_plane]

        geom_bodies = model.geom_bodyid[self._geoms]
        self._is_carried_by = model.body_rootid[geom_bodies] == self._bodies[:, None]
        self._is_fixed = ~np.isin(model.body_weldid[geom_bodies], model.jnt_bodyid)
        self._is_kept_apart = np.isin(model.body_rootid[geom_bodies[self._solid_pairs]], apart).any(axis=1)
        self._hulls = [hull_of(model, geom) for geom in self._geoms]
        self._own_hulls = stacked_hulls(self._hulls, self._solid_pairs[:, 0])
        self._other_hulls = stacked_hulls(self._hulls, self._solid_pairs[:, 1])

    def lifts(
        self, drawn: DrawnModel, keyframe: int, qpos: Array, is_on: Array, on_terrain: Array | None = None
    ) -> Array:
        """Find how far each body must move up, as (lanes, bodies). It is zero where nothing is beneath a body.

        `qpos` is after all start terms, and the keyframe, unless -1, places the mocap bodies. `is_on` says for each
        lane and body whether it is to rest, and `on_terrain` at which lift it touches a terrain.
        """
        xp = drawn.xp
        if on_terrain is None:
            on_terrain = xp.full(is_on.shape, -np.inf)
        scene = self._scene(drawn, body_frames(drawn, keyframe, qpos), is_on, on_terrain)
        return in_parts(xp, len(qpos), partial(self._lifts, xp), scene)

    def _scene(self, drawn: DrawnModel, bodies: Frames, is_on: Array, on_terrain: Array) -> _Scene:
        xp = drawn.xp
        shapes, bounds = placed_shapes(drawn, bodies, self._geoms)
        own = bodies.of(self._bodies)
        centres = own.position + quaternions.rotate(xp, own.rotation, drawn["body_ipos"][:, self._bodies])
        return _Scene(shapes, bounds, centres, is_on, on_terrain)

    def _lifts(self, xp: Namespace, scene: _Scene) -> Array:
        on_planes = xp.maximum(self._onto_planes(xp, scene.shapes), scene.on_terrain)
        if not len(self._solid_pairs):
            return xp.where(scene.is_on & (on_planes > -np.inf), on_planes, 0)

        # A body is as low as the centre of its lowest geom, which a drawn size does not move.
        # Of those that are level, the first goes first, however their heights are rounded.
        lowest = xp.where(self._is_carried_by, scene.shapes.position[:, None, :, 2], np.inf).min(axis=2)
        tie_breaks = _SIDE_BY_SIDE * np.linspace(0, 0.1, lowest.shape[1])
        turns = xp.argsort(xp.argsort(lowest + tie_breaks))  # each body's rank

        def place_next(state: tuple[Array, Array]) -> tuple[Array, Array]:
            turn, lifts = state
            is_placed = (turns == turn) & scene.is_on
            is_waiting = (turns > turn) & scene.is_on
            floor = xp.where(is_placed, on_planes, -np.inf).max(axis=1)
            lift = self._onto_solids(xp, scene, is_placed, is_waiting, lifts, floor)[:, None]
            return turn + 1, xp.where(is_placed & (lift > -np.inf), lift, lifts)

        start = (xp.zeros((), int), xp.zeros_like(lowest))
        return repeat_while(xp, lambda state: state[0] < len(self._bodies), place_next, start)[1]

    def _onto_planes(self, xp: Namespace, shapes: Shapes) -> Array:
        """The lift at which each body lies on the highest of the planes that it can touch."""
        if not len(self._plane_pairs):
            return xp.full((len(shapes.position), len(self._bodies)), -np.inf)
        own, planes = self._plane_pairs.T
        normals = shapes.axes[:, planes, 2]
        lowest = shapes.position[:, own] + shapes.of(np.s_[:, own]).farthest(xp, -normals)
        depths = dot(shapes.position[:, planes] - lowest, normals)

        # Meshes differ in their numbers of vertices, so each has a turn of its own.
        for pair, geom in enumerate(own):
            if len(self._hulls[geom]) > 1:
                downwards = dot(shapes.axes[:, geom], -normals[:, pair, None])
                reach = dot(downwards[:, None], self._hulls[geom]).max(axis=1, keepdims=True)
                depths = depths + xp.where(np.arange(len(own)) == pair, reach, 0)

        # A depth is along the plane's normal, so on a slope the way up along z is longer.
        upwards = normals[..., 2]
        lifts = xp.where(upwards > _LEAST_UPWARDS, depths / xp.maximum(upwards, _LEAST_UPWARDS), -np.inf)
        return xp.where(self._is_carried_by[:, own], lifts[:, None], -np.inf).max(axis=2)

    def _onto_solids(
        self, xp: Namespace, scene: _Scene, is_placed: Array, is_waiting: Array, lifts: Array, floor: Array
    ) -> Array:
        """Lift one body in each lane from `floor` onto the other geoms. The bodies before it have moved by `lifts`.

        Few pairs matter, so only the most promising one is measured, until the boxes around the rest rule them out.
        """
        own, other = self._solid_pairs.T
        carries_other = self._is_carried_by[:, other]

        # A pair is open if its own geom is the placed body's, and the other is of no body whose turn is yet to come.
        is_open = (is_placed[..., None] & self._is_carried_by[:, own]).any(axis=1)
        is_open &= ~(is_waiting[..., None] & carries_other).any(axis=1)
        other_lift = xp.where(carries_other, lifts[..., None], 0).sum(axis=1)
        other_rests = (scene.is_on[..., None] & carries_other).any(axis=1)
        centre = xp.where(is_placed[..., None], scene.centres, 0).sum(axis=1)

        # Boxes around the geoms close the pairs that are apart as seen from above, and bound the numbers of the rest.
        low, high = world_bounds(xp, scene.shapes, scene.bounds)
        is_open &= ((low[:, own] <= high[:, other]) & (low[:, other] <= high[:, own]))[..., :2].all(axis=2)
        is_beside = low[:, own, 2] < scene.shapes.position[:, other, 2]
        is_open &= ~(self._is_kept_apart & other_rests & is_beside)  # their overlap stays, for `apart` to find
        touches_at = xp.where(is_open, high[:, other, 2] - low[:, own, 2] + other_lift, -np.inf)
        beneath_from = low[:, other, 2] - xp.maximum(high[:, own, 2], centre[:, 2:])

        def holding(descent: _Descent) -> Array:
            # What the body is lifted past comes to be beneath it. Among bodies that rest, the order stays as it was.
            raised = xp.where(other_rests, 0, xp.maximum(descent.lift[:, None], 0))
            return (descent.beneath_from <= raised) & (descent.touches_at > descent.lift[:, None])

        def measure_next(descent: _Descent) -> _Descent:
            candidates = holding(descent)
            pair = xp.where(candidates, descent.touches_at, -np.inf).argmax(axis=1)
            is_chosen = candidates & (pair[:, None] == np.arange(len(own)))
            measure = partial(self._measure, xp)
            touches_at, beneath_from = in_lanes(xp, any_in_lane(candidates), measure, scene.shapes, centre, pair)
            descent = descent._replace(
                touches_at=xp.where(is_chosen, touches_at[:, None] + other_lift, descent.touches_at),
                beneath_from=xp.where(is_chosen, beneath_from[:, None], descent.beneath_from),
            )
            held_at = xp.where(is_chosen & holding(descent), descent.touches_at, -np.inf).max(axis=1)
            return descent._replace(lift=xp.fmax(descent.lift, held_at))

        first = _Descent(floor.astype(touches_at.dtype), touches_at, beneath_from)
        return repeat_while(xp, lambda descent: holding(descent).any(), measure_next, first).lift

    def _measure(self, xp: Namespace, shapes: Shapes, centre: Array, pair: Array) -> tuple[Array, Array]:
        """For one pair in each lane: the lift at which it touches, and that from which the other geom is beneath."""
        lanes = np.arange(len(pair))
        own_geom, other_geom = xp.asarray(self._solid_pairs)[pair].T
        own = shapes.of((lanes, own_geom))
        other = shapes.of((lanes, other_geom))
        own_hull = None if self._own_hulls is None else xp.asarray(self._own_hulls)[own_geom]
        other_hull = None if self._other_hulls is None else xp.asarray(self._other_hulls)[other_geom]

        # Three searches in one: the top of the pair's differences; their bottom; and the other's bottom at the centre.
        sign = np.array([1.0, -1, -1])[:, None, None]
        is_of_centre = np.array([False, False, True])[:, None, None]

        def farthest(directions: Array) -> Array:
            direction = sign * directions.reshape(3, -1, 3)
            apart = other.position - xp.where(is_of_centre, centre, own.position)
            own_point = xp.where(is_of_centre, 0, own.farthest(xp, -direction, own_hull))
            return (sign * (apart + other.farthest(xp, direction, other_hull) - own_point)).reshape(-1, 3)

        way_up, way_down, centres_way_down = highest_over_origin(xp, farthest, 3 * len(pair)).reshape(3, -1)
        is_met = (way_up > -np.inf) & (way_down > -np.inf)

        # From halfway through the other geom, up is the shorter way out. A fixed one also counts under the centre.
        halfway = (xp.where(is_met, way_up, 0) - xp.where(is_met, way_down, 0)) / 2 + _SIDE_BY_SIDE
        over_it = xp.where(xp.asarray(self._is_fixed)[other_geom], -centres_way_down, np.inf)
        return xp.where(is_met, way_up, -np.inf), xp.minimum(halfway, over_it)

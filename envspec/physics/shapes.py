"""Convex shapes, and how far one must be lifted to lie on another. It is written once for NumPy and JAX.

MuJoCo's own distances are not to be had under `jit`, and they are not measured along z. Products are spelt out as sums,
because a matrix product would wake BLAS threads on the host, and lose digits on a GPU.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from envspec.arrays import repeat_while
from envspec.physics import quaternions
from envspec.physics.geometry import DrawnModel
from envspec.physics.kinematics import Frames
from envspec.types import Array, Namespace

_GEOM = mujoco.mjtGeom
# By type, the column of a geom's size that each of its box's half sides, its ellipsoid's radii and its disc's radius
# is. The fourth column is zero.
_SIZES = {
    _GEOM.mjGEOM_SPHERE.value: (3, 3, 3, 0, 0, 0, 3),
    _GEOM.mjGEOM_CAPSULE.value: (3, 3, 1, 0, 0, 0, 3),
    _GEOM.mjGEOM_ELLIPSOID.value: (3, 3, 3, 0, 1, 2, 3),
    _GEOM.mjGEOM_CYLINDER.value: (3, 3, 1, 3, 3, 3, 0),
    _GEOM.mjGEOM_BOX.value: (0, 1, 2, 3, 3, 3, 3),
}
_STEEPEST = 1e3  # a surface with a greater slope counts as a wall
_PRECISION = 1e-6  # in metres
_MOST_ITERATIONS = 60


class Shapes(NamedTuple):
    """Each is a box, swept by an ellipsoid, by a disc about its z and by a mesh's hull. Most of these are points."""

    position: Array  # (..., 3): its centre in the world
    axes: Array  # (..., 3, 3): its own x, y and z in the world, as rows
    sizes: Array  # (..., 7): the box's half sides, the ellipsoid's radii and the disc's radius

    def of(self, index: Any) -> "Shapes":
        """Pick some of the shapes, by an index into their leading axes."""
        return Shapes(*(part[index] for part in self))

    def farthest(self, xp: Namespace, direction: Array, hull: Array | None = None) -> Array:
        """Find the point that lies farthest in a direction, from the centre. `hull` has vertices of (..., count, 3)."""
        local = dot(self.axes, direction[..., None, :])

        # The farthest point of a swept shape is the sum of those of its parts: box, ellipsoid, disc and hull.
        radii = self.sizes[..., 3:6]
        point = self.sizes[..., :3] * xp.where(local < 0, -1, 1)
        point = point + radii * _unit(xp, radii * local)
        point = point + self.sizes[..., 6:] * _unit(xp, local * np.array([1, 1, 0]))
        if hull is not None:
            best = dot(hull, local[..., None, :]).argmax(axis=-1)
            hull = xp.broadcast_to(hull, (*best.shape, *hull.shape[-2:]))
            point = point + xp.take_along_axis(hull, best[..., None, None], axis=-2)[..., 0, :]
        return dot(xp.swapaxes(self.axes, -1, -2), point[..., None, :])


def geom_shapes(xp: Namespace, types: np.ndarray, sizes: Array, frames: Frames) -> Shapes:
    """Describe geoms of some types, with `sizes` of (lanes, geoms, 3). A mesh or a plane comes out as its centre."""
    columns = np.array([_SIZES.get(kind, (3,) * 7) for kind in types])
    padded = xp.concatenate([sizes, 0 * sizes[..., :1]], axis=-1)
    own_sizes = padded[:, np.arange(len(types))[:, None], columns]
    axes = quaternions.rotate(xp, frames.rotation[..., None, :], np.eye(3))
    shape = frames.position.shape[:2]
    return Shapes(frames.position, xp.broadcast_to(axes, (*shape, 3, 3)), xp.broadcast_to(own_sizes, (*shape, 7)))


def placed_shapes(drawn: DrawnModel, bodies: Frames, geoms: np.ndarray) -> tuple[Shapes, Array]:
    """Describe some geoms, given all the bodies' frames. With them comes the `geom_aabb` of each, in every lane."""
    xp = drawn.xp
    local = Frames(drawn["geom_pos"], drawn["geom_quat"]).of(geoms)
    frames = bodies.of(drawn.model.geom_bodyid[geoms]).compose(xp, local)
    shapes = geom_shapes(xp, drawn.model.geom_type[geoms], drawn["geom_size"][:, geoms], frames)
    return shapes, xp.broadcast_to(drawn["geom_aabb"][:, geoms], (len(frames.position), len(geoms), 6))


def world_bounds(xp: Namespace, shapes: Shapes, bounds: Array) -> tuple[Array, Array]:
    """Find the lowest and the highest corner of an upright box around each of the `placed_shapes`."""
    to_world = xp.swapaxes(shapes.axes, -1, -2)
    middle = shapes.position + dot(to_world, bounds[..., None, :3])
    half = dot(xp.abs(to_world), bounds[..., None, 3:])
    return middle - half, middle + half


def hull_of(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Return the vertices with which a mesh collides, in its geom's frame. Any other geom has one, at its centre."""
    if model.geom_type[geom] != _GEOM.mjGEOM_MESH.value:
        return np.zeros((1, 3))
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
    if model.mesh_graphadr[mesh] < 0:
        return vertices
    # The graph has its two counts, an address for each of the hull's vertices, and then their indices in the mesh.
    graph = model.mesh_graph[model.mesh_graphadr[mesh] :]
    return vertices[graph[2 + graph[0] : 2 + 2 * graph[0]]]


def stacked_hulls(hulls: list[np.ndarray], geoms: np.ndarray) -> np.ndarray | None:
    """Put the hulls into one array, each repeated to the longest of those of `geoms`. None if those have no mesh."""
    longest = max((len(hulls[geom]) for geom in geoms), default=1)
    if longest == 1:
        return None
    return np.stack([np.resize(hull, (longest, 3)) for hull in hulls])


class _Search(NamedTuple):
    """Three corners of a plane that lies below the answer, and the best answer so far. See `highest_over_origin`."""

    corners: Array
    height: Array
    is_done: Array
    iteration: Array


def highest_over_origin(xp: Namespace, farthest: Callable[[Array], Array], count: int) -> Array:
    """Find where the z axis leaves each of some convex sets, going up.

    A shape that is lifted by t touches another while (0, 0, t) is among the differences of their points. So this, on
    those differences, is the lift at which it lies on the other.

    It is the simplex method. Three of the set's points span a plane over the origin, which is no higher than the
    answer. The set's farthest point beyond that plane bounds the answer from above, and takes the place of a corner.
    At first two of the corners are steep rays downwards. If one of them is needed to the end, the axis misses the set.

    `farthest` gives each set's farthest point in a direction, both of (count, 3). A miss has the height minus infinity.
    """
    up = xp.broadcast_to(xp.array([0.0, 0, 1]), (count, 3))
    top = farthest(up)
    bottom = farthest(-up)[:, 2]

    def improve(search: _Search) -> _Search:
        inverse = _inverse(xp, search.corners[..., :3])
        plane = dot(xp.swapaxes(inverse, 1, 2), search.corners[:, None, :, 3])  # z = plane . (x, y, 1)
        normal = xp.where(up == 0, -plane, 1)
        point = farthest(normal)
        height = xp.fmin(search.height, dot(normal, point))
        bounds_meet = ~(height - plane[:, 2] > _PRECISION)  # written so that a NaN ends the search too
        is_done = search.is_done | bounds_meet | (height < bottom - _PRECISION)

        # Drop the corner whose weight runs out first as the new one gains, so that the origin stays between them.
        corner = _corner(xp, point)
        loss = dot(inverse, corner[:, None, :3])
        weights = xp.maximum(inverse[..., 2], 0) + 1e-7  # of weights that are zero, the one that loses most goes
        dropped = (loss / weights).argmax(axis=1)
        is_dropped = (dropped[:, None] == np.arange(3)) & ~is_done[:, None]
        corners = xp.where(is_dropped[..., None], corner[:, None], search.corners)
        return _Search(corners, xp.where(search.is_done, search.height, height), is_done, search.iteration + 1)

    first = _Search(_first_corners(xp, top), top[:, 2], xp.zeros(count, bool), xp.zeros((), int))
    last = repeat_while(xp, lambda each: ~each.is_done.all() & (each.iteration < _MOST_ITERATIONS), improve, first)
    weights = _inverse(xp, last.corners[..., :3])[..., 2]
    needs_a_ray = ((last.corners[..., 2] == 0) & (weights > _PRECISION)).any(axis=1)
    return xp.where(needs_a_ray | (last.height < bottom - _PRECISION), -np.inf, last.height)


def dot(first: Array, second: Array) -> Array:
    """Multiply vectors of three numbers, along the last axis."""
    return first[..., 0] * second[..., 0] + first[..., 1] * second[..., 1] + first[..., 2] * second[..., 2]


def _corner(xp: Namespace, point: Array) -> Array:
    """A point is (x, y, 1, z), and a ray (x, y, 0, z)."""
    return xp.stack([point[:, 0], point[:, 1], xp.ones_like(point[:, 0]), point[:, 2]], axis=1)


def _first_corners(xp: Namespace, top: Array) -> Array:
    """The highest point, and two rays from it that pass the z axis on either side."""
    heading = xp.arctan2(-top[:, 1:2], -top[:, :1]) + np.array([-1.0, 1.1])  # uneven, to break any symmetry
    rays = xp.stack([xp.cos(heading), xp.sin(heading), 0 * heading, 0 * heading - _STEEPEST], axis=2)
    return xp.concatenate([_corner(xp, top)[:, None], rays], axis=1)


def _inverse(xp: Namespace, vectors: Array) -> Array:
    """Row i of the result, times a vector, is how much of `vectors[:, i]` that vector has."""
    rows = xp.cross(vectors[:, [1, 2, 0]], vectors[:, [2, 0, 1]])
    determinant = dot(rows[:, 0], vectors[:, 0])
    return rows / xp.where(determinant == 0, 1e-30, determinant)[:, None, None]


def _unit(xp: Namespace, vectors: Array) -> Array:
    length = xp.sqrt(dot(vectors, vectors))[..., None]
    return vectors / xp.where(length > 0, length, 1)

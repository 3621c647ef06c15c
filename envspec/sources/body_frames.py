"""The sources in a body's own frame: its velocities, and the direction of gravity."""

from abc import abstractmethod

import numpy as np

from envspec.arrays import as_index
from envspec.sources.base import ElementSource, Request
from envspec.sources.view import Physics
from envspec.types import Array

_NEXT = np.array([1, 2, 0])
_LAST = np.array([2, 0, 1])
_DOWN = np.array([0.0, 0, -1])


def velocity_at(physics: Physics, points: Array, bodies: slice | np.ndarray, roots: slice | np.ndarray) -> Array:
    """Work out in the world's frame the velocity of a point on each of some bodies, given the roots of their trees.

    MuJoCo keeps each body's velocity as it would be at the centre of mass of its tree.
    """
    velocity = physics.cvel[:, bodies]
    arm = points - physics.subtree_com[:, roots]
    # The cross product, written out, as NumPy's own takes longer than all else here.
    return velocity[..., 3:] + velocity[..., _NEXT] * arm[..., _LAST] - velocity[..., _LAST] * arm[..., _NEXT]


class _InBodyFrame(ElementSource):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._bodies = as_index(self.chosen)
        self._roots = as_index(request.model.body_rootid[self.chosen])

    @abstractmethod
    def in_world(self, physics: Physics) -> Array:
        """Return the vectors in the world's frame, as an array that broadcasts to (lanes, bodies, 3)."""

    def read(self, physics: Physics) -> Array:
        vectors = self.in_world(physics)
        lanes = len(vectors)
        rotation = physics.xmat[:, self._bodies].reshape(lanes, -1, 3, 3)
        if physics.xp is np:
            return np.matmul(vectors[..., None, :], rotation).reshape(lanes, -1)
        # On a GPU, a product of matrices would be computed with fewer digits.
        return (rotation * vectors[..., None]).sum(axis=2).reshape(lanes, -1)


class AngularVelocity(_InBodyFrame):
    """`body.angular_velocity`."""

    def in_world(self, physics: Physics) -> Array:
        return physics.cvel[:, self._bodies, :3]


class LinearVelocity(_InBodyFrame):
    """`body.linear_velocity`."""

    def in_world(self, physics: Physics) -> Array:
        return velocity_at(physics, physics.xpos[:, self._bodies], self._bodies, self._roots)


class Gravity(_InBodyFrame):
    """`body.gravity`. Where there is no gravity, the world's z axis still says which way is down."""

    def in_world(self, physics: Physics) -> Array:
        xp = physics.xp
        gravity = physics.drawn("opt.gravity")
        size = xp.sqrt((gravity * gravity).sum(axis=1, keepdims=True))
        return xp.where(size > 0, gravity / xp.where(size > 0, size, 1), _DOWN)[:, None]

"""The sources of a site that are no array of MuJoCo's data on every backend. Both are in the world's frame."""

from envspec.arrays import as_index, flat
from envspec.physics.quaternions import multiply
from envspec.sources.base import ElementSource, Request
from envspec.sources.body_frames import velocity_at
from envspec.sources.view import Physics
from envspec.types import Array


class _OfSites(ElementSource):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        bodies = request.model.site_bodyid[self.chosen]
        self._sites = as_index(self.chosen)
        self._bodies = as_index(bodies)
        self._roots = as_index(request.model.body_rootid[bodies])


class Orientation(_OfSites):
    """`site.orientation`."""

    def read(self, physics: Physics) -> Array:
        in_body = physics.drawn("site_quat")[:, self._sites]
        return flat(multiply(physics.xp, physics.xquat[:, self._bodies], in_body))


class LinearVelocity(_OfSites):
    """`site.linear_velocity`."""

    def read(self, physics: Physics) -> Array:
        return flat(velocity_at(physics, physics.site_xpos[:, self._sites], self._bodies, self._roots))

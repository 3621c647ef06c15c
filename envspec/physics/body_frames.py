"""The sources in a body's own frame: its velocities, and the direction of gravity.

MuJoCo's data has no such arrays. The simulation reads those that they follow from, and a stage that runs before all
others works them out for the whole batch.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import mujoco
import numpy as np

from envspec.stages.channels import GRAVITY, Channels
from envspec.stages.simulation import SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace

if TYPE_CHECKING:
    from envspec.stages.draws import Draws

_ROW_SIZES = {"xmat": 9, "xpos": 3, "subtree_com": 3, "cvel": 6}
_NEXT = np.array([1, 2, 0])
_LAST = np.array([2, 0, 1])
_DOWN = np.array([0.0, 0, -1])


class InBodyFrame(NamedTuple):
    """One such source, of some bodies.

    Attributes:
        source: Its key in `SOURCES`.
        bodies: The bodies' indices.
        roots: The first body of each one's tree.
    """

    source: str
    bodies: np.ndarray
    roots: np.ndarray


class WorldVector(NamedTuple):
    """What a source is in the world's frame.

    Attributes:
        arrays: The channels that it needs.
        compute: Takes the array library, the channels and an `InBodyFrame`, and gives an array of (lanes, bodies, 3).
    """

    arrays: tuple[str, ...]
    compute: Callable[[Namespace, Channels, InBodyFrame], Array]


def _rows(channels: Channels, array: str, bodies: np.ndarray) -> Array:
    return channels[array].reshape(len(channels[array]), -1, _ROW_SIZES[array])[:, bodies]


def _angular_velocity(xp: Namespace, channels: Channels, of: InBodyFrame) -> Array:
    return _rows(channels, "cvel", of.bodies)[..., :3]


def _linear_velocity(xp: Namespace, channels: Channels, of: InBodyFrame) -> Array:
    """MuJoCo keeps each body's velocity as it would be at the centre of mass of the whole tree."""
    velocity = _rows(channels, "cvel", of.bodies)
    arm = _rows(channels, "xpos", of.bodies) - _rows(channels, "subtree_com", of.roots)
    # The cross product, written out, as NumPy's own takes longer than all else here.
    return velocity[..., 3:] + velocity[..., _NEXT] * arm[..., _LAST] - velocity[..., _LAST] * arm[..., _NEXT]


def _gravity_direction(xp: Namespace, channels: Channels, of: InBodyFrame) -> Array:
    """Where there is no gravity, the world's z axis still says which way is down."""
    gravity = channels[GRAVITY]
    size = xp.sqrt((gravity * gravity).sum(axis=1, keepdims=True))
    return xp.where(size > 0, gravity / xp.where(size > 0, size, 1), _DOWN)[:, None]


def _into_frame(xp: Namespace, rotation: Array, vectors: Array) -> Array:
    """On a GPU, a product of matrices would be computed with fewer digits."""
    if xp is np:
        return np.matmul(vectors[..., None, :], rotation)
    return (rotation * vectors[..., None]).sum(axis=2)


SOURCES = {
    "body.linear_velocity": WorldVector(("xmat", "cvel", "xpos", "subtree_com"), _linear_velocity),
    "body.angular_velocity": WorldVector(("xmat", "cvel"), _angular_velocity),
    "body.gravity": WorldVector(("xmat", GRAVITY), _gravity_direction),
}


def size_of(model: mujoco.MjModel, array: str) -> int:
    """Count the numbers of a channel that a source needs.

    Args:
        model: The model.
        array: The channel.

    Returns:
        Its size in one lane.
    """
    return 3 if array == GRAVITY else model.nbody * _ROW_SIZES[array]


@dataclass(frozen=True, eq=False)
class BodyFramesStage(Stage[None]):
    """Adds the sources in a body's frame to the channels.

    Attributes:
        wanted: The sources, by the names of their channels.
    """

    wanted: dict[str, InBodyFrame]

    def after_reset(self, xp: Namespace, output: SimOutput, number: Array, draws: Draws) -> tuple[None, SimOutput]:
        return None, output.with_channels(self.channels(xp, output.channels))

    def after_step(
        self, xp: Namespace, state: None, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[None, StepResult]:
        return None, result.with_channels(self.channels(xp, result.output.channels))

    def channels(self, xp: Namespace, channels: Channels) -> Channels:
        """Work the sources out from the arrays of MuJoCo's data."""
        added = {}
        with np.errstate(all="ignore"):  # a lane may have blown up
            for name, of in self.wanted.items():
                in_world = SOURCES[of.source].compute(xp, channels, of)
                rotation = _rows(channels, "xmat", of.bodies).reshape(len(in_world), -1, 3, 3)
                added[name] = _into_frame(xp, rotation, in_world).reshape(len(in_world), -1)
        return added

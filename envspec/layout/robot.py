"""What the slots of a layout mean in the env's MuJoCo model.

The fingerprint knows a slot only by its name, and released fingerprints cannot change. So this is stored beside it.
`layout.changes` compares it wherever both sides have it, and the control loop takes the controls' limits from it.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

Numbers = tuple[float, ...]

OWN_VALUES = "the env's own values"
"""In `Robot.readings`, all that an env's code computes. Only the order of the joints that it may read is known."""


@dataclass(frozen=True)
class Joint:
    """One joint of the model."""

    name: str  # one without a name goes by its body's
    type: str  # "free", "ball", "slide" or "hinge"
    axis: Numbers  # in its body's frame
    world_axis: Numbers  # in the world's frame, in the model's own pose
    ref: float = 0.0  # the position of a hinge or a slide in that pose
    range: Numbers = ()  # the limits of a hinge or a slide, if it has any
    pose: float | None = None  # where a bare model's episodes start it, before any `start` term


@dataclass(frozen=True)
class Actuator:
    """The actuator behind one of the model's controls."""

    name: str
    type: str  # what its control commands, such as "motor", "position" or "velocity"
    target: str  # what it drives, such as "joint knee" or "tendon grip"
    gear: Numbers  # without trailing zeros
    gains: dict[str, float | Numbers]  # `kp` and `kd` where it has them, and any other parameter that is set
    limits: dict[str, Numbers]  # those that act of `ctrlrange`, `forcerange`, `actrange`, `actuatorfrcrange`, `speed`


class Reading(NamedTuple):
    """What one value of a source is, such as the "position" of "joint knee". A sensor's quantity is its type."""

    quantity: str
    target: str


@dataclass(frozen=True)
class Robot:
    """The parts of a model that a policy relies on.

    Attributes:
        joints: All the joints, in the model's order.
        actuators: An entry for each control, in the model's order.
        readings: What the values of each observed source are, for those whose names do not tell it.
        acts_on_controls: Whether the env's action is the model's controls, as they are.
        brax_backend: The backend if it is one of Brax's own, for which Brax's envs set other gears.
        tendons: The coefficients of each fixed tendon that is driven, by its target. They act as gears.
        sites: The x, y and z axes of each site whose frame a sensor reads in: in its body, then in the world.
    """

    joints: tuple[Joint, ...]
    actuators: tuple[Actuator, ...]
    readings: dict[str, tuple[Reading, ...]]
    acts_on_controls: bool
    brax_backend: str | None = None
    tendons: dict[str, Numbers] = field(default_factory=dict)
    sites: dict[str, tuple[Numbers, ...]] = field(default_factory=dict)

    @cached_property
    def control_limits(self) -> np.ndarray | None:
        """What the simulator clips the env's action to, as an array of (2, controls). None if it clips nothing."""
        if not self.acts_on_controls:
            return None
        ranges = [actuator.limits.get("ctrlrange", (-np.inf, np.inf)) for actuator in self.actuators]
        return np.array(ranges).T if np.isfinite(ranges).any() else None

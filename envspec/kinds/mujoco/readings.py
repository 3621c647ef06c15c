"""Says at which moment a bare model's sources are read, on every backend.

A step of MuJoCo works out the bodies' frames and the sensors first, and then moves the joints. So it leaves them a
physics step late. Here positions, velocities and their sensors are worked out again for the state after the step.
Forces and accelerations are not: they stay those that acted.
"""

import mujoco
import numpy as np

from envspec.plan.plan import Plan

ACTED = ("actuator_force", "qfrc_actuator")
"""The arrays of forces that a source can read."""


def arrays_to_refresh(plan: Plan) -> frozenset[str]:
    """Find the arrays of MuJoCo's data that a plan reads, and that a step leaves late."""
    arrays = {channel.origin for channel in plan.wiring.channels.values() if channel.needs_forward_pass}
    if "velocity" in plan.pushed_bodies:
        arrays.add("xaxis")  # a kick is shared out along the joints' axes
    return frozenset(arrays.difference(ACTED))


def sensors_of_forces(model: mujoco.MjModel) -> np.ndarray:
    """Mark the values of `sensordata` that depend on forces or accelerations."""
    return np.repeat(model.sensor_needstage == mujoco.mjtStage.mjSTAGE_ACC.value, model.sensor_dim)

"""Makes MuJoCo's own delays and intervals, of actuators and of sensors, act as the XML says. They have two traps.

C MuJoCo compares sums of time steps without a tolerance. Their rounding would make a delay a step longer for seconds on
end, and a sample a step late, so `punctual` shortens such times a little. Warp allows for that by itself.

A reset leaves a delayed sensor's buffer at zero. An encoder would then begin at the wrong angle, and an orientation as
four zeros, so the buffer is filled with the episode's first reading.
"""

import copy

import mujoco
import numpy as np

from envspec.physics.caching import per_model
from envspec.types import Array

TIMING = ("sensor_delay", "sensor_interval")
"""With these fields at zero, a forward pass gives the present readings."""
HISTORY_HEADER = 2
"""A buffer in `history` has two numbers of its own, then its samples' times, and then their values."""
_TIMED = ("actuator_delay", *TIMING)
_SLACK = 1e-7  # of a step: more than the rounding of a long episode's clock


def punctual(field: str, values: Array, timestep: float) -> Array:
    """Shorten a field's times a little where they are whole steps. Doing so twice changes nothing more."""
    if field not in _TIMED:
        return values
    steps = np.asarray(values) / timestep
    is_whole = (np.abs(steps - steps.round()) < _SLACK / 10) & (steps.round() != 0)
    return np.where(is_whole, values - _SLACK * timestep, values)


def punctual_model(model: mujoco.MjModel) -> mujoco.MjModel:
    """Return the model with such times. It is a copy, if it has any."""
    if not any(getattr(model, field).any() for field in _TIMED):
        return model
    model = copy.copy(model)
    for field in _TIMED:
        getattr(model, field)[:] = punctual(field, getattr(model, field), model.opt.timestep)
    return model


def restore_timing(shown: mujoco.MjModel, nominal: mujoco.MjModel) -> None:
    """Give a copy of a lane's model the XML's own times again, wherever no draw has changed them."""
    for field in _TIMED:
        own = getattr(nominal, field)
        is_undrawn = getattr(shown, field) == punctual(field, own, nominal.opt.timestep)
        np.copyto(getattr(shown, field), own, where=is_undrawn)


@per_model
def sample_cells(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """Find the sensors' samples in `history`, and for each one its place in `sensordata`."""
    cells: list[int] = []
    readings: list[int] = []
    for sensor in np.flatnonzero(model.sensor_history[:, 0]):
        samples = model.sensor_history[sensor, 0]
        width = model.sensor_dim[sensor]
        first = model.sensor_historyadr[sensor] + HISTORY_HEADER + samples
        cells.extend(first + np.arange(samples * width))
        readings.extend(model.sensor_adr[sensor] + np.tile(np.arange(width), samples))
    return np.array(cells, int), np.array(readings, int)


def fill_sensor_history(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Fill the buffers of one simulation's delayed sensors with their present readings."""
    cells, readings = sample_cells(model)
    if not len(cells):
        return
    at_once = copy.copy(model)
    for name in TIMING:
        getattr(at_once, name)[:] = 0
    present = copy.copy(data)
    mujoco.mj_forward(at_once, present)
    data.history[cells] = present.sensordata[readings]

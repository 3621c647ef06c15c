"""Fills the buffers of delayed sensors with an episode's first reading.

MuJoCo's reset leaves them at zero. An encoder would then begin at the wrong angle, and an orientation as four zeros.
"""

import copy
from functools import lru_cache

import mujoco
import numpy as np

TIMING = ("sensor_delay", "sensor_interval")
"""With these fields at zero, a forward pass gives the present readings."""
_HEADER = 2  # a buffer has two numbers of its own, then its samples' times, and then their values


@lru_cache(8)
def sample_cells(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """Find the sensors' samples in `history`, and for each one its place in `sensordata`."""
    cells: list[int] = []
    readings: list[int] = []
    for sensor in np.flatnonzero(model.sensor_history[:, 0]):
        samples = model.sensor_history[sensor, 0]
        width = model.sensor_dim[sensor]
        first = model.sensor_historyadr[sensor] + _HEADER + samples
        cells.extend(first + np.arange(samples * width))
        readings.extend(model.sensor_adr[sensor] + np.tile(np.arange(width), samples))
    return np.array(cells, int), np.array(readings, int)


def fill_sensor_history(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Do so for one simulation."""
    cells, readings = sample_cells(model)
    if not len(cells):
        return
    at_once = copy.copy(model)
    for name in TIMING:
        getattr(at_once, name)[:] = 0
    present = copy.copy(data)
    mujoco.mj_forward(at_once, present)
    data.history[cells] = present.sensordata[readings]

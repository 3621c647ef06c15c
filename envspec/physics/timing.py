"""Keeps C MuJoCo's delays and intervals at their whole numbers of physics steps.

It compares sums of time steps without a tolerance. Their rounding would make a delay a step longer for seconds on end,
and a sample a step late. Warp allows for that by itself.
"""

import copy

import mujoco
import numpy as np

from envspec.types import Array

_TIMED = ("actuator_delay", "sensor_delay", "sensor_interval")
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

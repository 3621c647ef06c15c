"""Finds the C MuJoCo model and data of a Gymnasium env, and describes them to the compiler.

Gymnasium has no standard place for them, so this looks where its own envs, robosuite and dm_control keep them.
"""

import copy
from pathlib import Path

import mujoco

from envspec.kinds.layers import GymEnv
from envspec.physics.backends import C_ENGINE
from envspec.physics.encoding import require_utf8_names
from envspec.physics.simulator import Simulator, float_fields

HOW_TO_EXPOSE = "give the env the attributes `model` and `data`, its MjModel and its MjData"
_HOLDERS = ("sim", "physics")  # as robosuite and dm_control call them
_NAMES = (("model", "data"), ("mj_model", "mj_data"), ("_model", "_data"))


def mujoco_of(env: GymEnv) -> tuple[mujoco.MjModel, mujoco.MjData] | None:
    """Find the very model and data that an env simulates, or None if they are in none of the usual places."""
    inner = env.unwrapped
    for name in (None, *_HOLDERS):
        holder = getattr(inner, name, None) if name else inner
        for model_name, data_name in _NAMES:
            model = bare(getattr(holder, model_name, None))
            if not isinstance(model, mujoco.MjModel):
                continue
            data = bare(getattr(holder, data_name, None))
            if isinstance(data, mujoco.MjData):
                return model, data
    return None


def model_of(env: GymEnv) -> mujoco.MjModel | None:
    """Find only the model, as `mujoco_of` does."""
    found = mujoco_of(env)
    return found[0] if found else None


def bare(value: object) -> object:
    """Unwrap a model or data from the class that dm_control or robosuite puts around it. Anything else stays."""
    if value is None or isinstance(value, mujoco.MjModel | mujoco.MjData):
        return value
    inside = (getattr(value, "__dict__", {}).get(name) for name in ("_model", "_data"))
    found = [each for each in inside if isinstance(each, mujoco.MjModel | mujoco.MjData)]
    return found[-1] if found else value  # a wrapper of the data may hold the model too


def describe_model(env: GymEnv) -> Simulator | None:
    """Describe an env's physics to the compiler, with a copy of its model; or None if it has no MuJoCo model."""
    found = mujoco_of(env)
    if found is None:
        return None
    model, data = found
    file = getattr(env.unwrapped, "fullpath", None)  # where Gymnasium's own envs keep their XML's path
    has_file = isinstance(file, str) and Path(file).is_file()
    require_utf8_names(model, Path(str(file)) if has_file else None)

    # Where the model is anywhere else, stored fingerprints have numbered slots, and they must stay valid.
    names_actions = getattr(env.unwrapped, "model", None) is model and getattr(env.unwrapped, "data", None) is data
    return Simulator(C_ENGINE, copy.copy(model), float_fields(model), names_actions=names_actions)

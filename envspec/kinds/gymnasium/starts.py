"""Resets a Gymnasium env into the state that the `start` terms make of its own.

Gymnasium's MuJoCo envs set their start state with `set_state`, and then observe. The state is changed within that call,
so the observation, the info and all wrappers follow. An env that has no such call is changed after its reset, which
will do for a spec that reads nothing but MuJoCo's data.
"""

import copy
from functools import partial
from typing import Any, Literal

import mujoco
import numpy as np

from envspec.kinds.gymnasium.model import mujoco_of
from envspec.kinds.layers import GymEnv
from envspec.physics.set_points import kept_set_points, moved_act
from envspec.physics.starts import changed_state
from envspec.stages.simulation import JointChanges
from envspec.types import Array

Route = Literal["within", "afterwards", "lost"]
"""Whether the state was changed within the env's reset, or only after it; or within it, and then set again."""


def try_start_state(env: GymEnv, model: mujoco.MjModel) -> Route:
    """Find out how an env's start state can be changed, by giving it a little more speed."""
    ones = np.ones(model.nv)
    faster = JointChanges(
        position_factor=ones,
        position_shift=0 * ones,
        turn=0 * ones,
        low=-np.inf * ones,
        high=np.inf * ones,
        velocity_factor=ones,
        velocity_shift=1e-3 * ones,
    )
    return reset_into(env, faster, seed=0)[1]


def reset_into(env: GymEnv, joints: JointChanges, **arguments: Any) -> tuple[tuple[object, dict[str, Any]], Route]:
    """Reset an env that has a MuJoCo model, and change its start state. Return the reset's result, and the route."""
    inner: Any = env.unwrapped
    own = getattr(inner, "set_state", None)
    own_attributes = vars(inner).keys() & {"set_state"}
    given: list[Any] = []

    def set_state(*state: Any, **named: Any) -> object:
        found = mujoco_of(env)
        if found and not given:
            model, data = found
            if [np.shape(part) for part in state] == [(model.nq,), (model.nv,)]:
                own_qpos, own_qvel = map(np.asarray, state)
                state = changed_state(np, model, joints, own_qpos, own_qvel)
                _move_set_points(model, data, own_qpos, state[0])
                given.extend(state)
        return own(*state, **named) if own else None

    # The env has this in the place of its own method for the length of one reset.
    if own:
        inner.set_state = set_state
    try:
        result = env.reset(**arguments)
    finally:
        if own_attributes:
            inner.set_state = own
        else:
            vars(inner).pop("set_state", None)

    found = mujoco_of(env)
    assert found
    model, data = found
    if given:
        is_kept = np.array_equal(given[0], data.qpos) and np.array_equal(given[1], data.qvel)
        return result, "within" if is_kept else "lost"

    qpos, qvel = changed_state(np, model, joints, data.qpos, data.qvel)
    if not (np.array_equal(qpos, data.qpos) and np.array_equal(qvel, data.qvel)):
        _move_set_points(model, data, data.qpos, qpos)
        data.qpos = qpos
        data.qvel = qvel
        mujoco.mj_forward(model, data)
    return result, "afterwards"


def _move_set_points(model: mujoco.MjModel, data: mujoco.MjData, old: Array, new: Array) -> None:
    """A servo that keeps its set point in `act` would pull its joint back from the qpos `new` to `old`."""
    if not model.na or "act" not in kept_set_points(model):
        return
    scratch = copy.copy(data)
    lengths = []
    for qpos in (old, new):
        scratch.qpos = qpos
        mujoco.mj_fwdPosition(model, scratch)
        lengths.append(scratch.actuator_length.copy())
    data.act = moved_act(np, model, partial(getattr, model), lengths[0], lengths[1], data.act)

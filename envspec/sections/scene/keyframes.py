"""Keeps a model's keyframes true while joints and actuators are added to it.

A keyframe is a row of numbers in the model's order, which MuJoCo does not move when that order changes.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import mujoco
import numpy as np

from envspec.kinds.mujoco.scene import Scene
from envspec.physics.elements import owners
from envspec.physics.set_points import holding_controls
from envspec.sections.scene.elements import MjsElement

# New bodies come last, so they only lengthen these. The earliest MuJoCo that is supported lacks `plastic`.
_ONLY_GROW = [name for name in ("mpos", "mquat", "plastic") if hasattr(mujoco.MjsKey, name)]

Pairs = list[tuple[int, int]]
"""The index of each element that stays, before an edit and after it."""


@contextmanager
def keeping_keyframes(scene: Scene, replaced: tuple[MjsElement, ...] = ()) -> Iterator[None]:
    """Carry the keyframes over a block that edits the scene. The `replaced` actuators do not keep their controls.

    A new joint stands where the model puts it, and a new servo holds the keyframe's pose.
    """
    spec = scene.spec
    if not spec.keys:
        yield
        return

    old = scene.compiled()
    joints = list(spec.joints)
    actuators = [None if each in replaced else each for each in spec.actuators]
    for key in spec.keys:
        spec.delete(key)
    yield

    # The compiler fills empty keyframes with the model's own pose.
    keys = [spec.add_key(name=old.key(index).name, time=old.key_time[index]) for index in range(old.nkey)]
    new = scene.compiled()
    _carry_over(old, new, _pairs(joints, spec.joints), _pairs(actuators, spec.actuators))
    for index, key in enumerate(keys):
        for name in ("qpos", "qvel", "act", "ctrl", *_ONLY_GROW):
            setattr(key, name, getattr(new, f"key_{name}")[index])


def hold_pose(model: mujoco.MjModel, key: int) -> None:
    """Write into a keyframe without controls those that hold its pose."""
    controls = holding_controls(model, key)
    if controls is not None:
        model.key_ctrl[key] = controls


def _pairs(before: list[MjsElement], after: list[MjsElement]) -> Pairs:
    return [(index, after.index(element)) for index, element in enumerate(before) if element in after]


def _carry_over(old: mujoco.MjModel, new: mujoco.MjModel, joints: Pairs, actuators: Pairs) -> None:
    for array, field in (("key_qpos", "qpos0"), ("key_qvel", "dof_damping")):
        before, after = _columns(old, new, field, joints)
        getattr(new, array)[:, after] = getattr(old, array)[:, before]

    for array in (f"key_{name}" for name in _ONLY_GROW):
        getattr(new, array)[:, : getattr(old, array).shape[1]] = getattr(old, array)
    for was, now in actuators:
        states = np.arange(old.actuator_actnum[was])
        new.key_act[:, new.actuator_actadr[now] + states] = old.key_act[:, old.actuator_actadr[was] + states]

    before, after = _columns(old, new, "actuator_ctrlrange", actuators)
    for key in range(old.nkey):
        if len(actuators) < new.nactuator:
            hold_pose(new, key)
        if old.key_ctrl[key].any():  # zeros stand for none
            new.key_ctrl[key, after] = old.key_ctrl[key, before]


def _columns(old: mujoco.MjModel, new: mujoco.MjModel, field: str, pairs: Pairs) -> tuple[list[int], list[int]]:
    """Where the elements that stay have their values of a field, in the old model and in the new one."""
    before = [row for was, _ in pairs for row in owners(old, field).rows[was]]
    after = [row for _, now in pairs for row in owners(new, field).rows[now]]
    return before, after

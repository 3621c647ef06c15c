"""Checks that an action of zeros holds the keyframe that `actions.offset` names.

The offset is the keyframe's `ctrl`, which is in the order of the actuators, while its `qpos` is in that of the joints.
MuJoCo pads a short one with zeros, and never compares the two.
"""

import copy
from collections.abc import Iterator

import mujoco
import numpy as np

from envspec.checks.probe import Check, Probe
from envspec.checks.verdicts import Failure
from envspec.errors import listing
from envspec.physics.actuators import holding_controls, tracks_a_position
from envspec.physics.elements import driven_joint, owners
from envspec.physics.start_faults import TOLERANCES, unit_of_joint
from envspec.resolving.calibration import keyframe_index
from envspec.sections.table import Spec
from envspec.spec.calibration import Keyframe

_SECONDS = 2.0
_MOST_STEPS = 10_000


def checks_of(spec: Spec) -> Iterator[tuple[str, str, Check]]:
    """Yield the check with its name and its subject, if the spec's offset is a keyframe."""
    if isinstance(spec.actions.offset, Keyframe):
        yield "keyframe", "actions.offset", holds_the_pose


def holds_the_pose(probe: Probe) -> str:
    """Require that no servo leaves the keyframe's pose because of the keyframe's own `ctrl`."""
    program = probe.program
    keyframe = program.spec.actions.offset
    assert isinstance(keyframe, Keyframe)
    opened = program.opened_env(program.training)
    model = opened.require_simulator("a keyframe").model
    key = keyframe_index(opened, keyframe)

    # A servo is suspect if the keyframe's `ctrl` is not what its pose alone would give.
    given = holding_controls(model, key)
    without_ctrl = copy.copy(model)
    without_ctrl.key_ctrl[key] = 0
    holding = holding_controls(without_ctrl, key)
    actuators = owners(model, "actuator_ctrlrange")
    suspects = []
    for index, rows in enumerate(actuators.rows):
        if tracks_a_position(model, index) and not np.allclose(given[rows], holding[rows], atol=1e-3):
            suspects.append(index)
    if not suspects:
        return f"an action of zeros gives each servo the pose of the keyframe {keyframe.keyframe} as its target"

    # A target may be away from the pose on purpose, to carry a load or to grip. So judge by where the servos settle.
    mended = given.copy()
    for index in suspects:
        mended[actuators.rows[index]] = holding[actuators.rows[index]]
    with_given = _settled_distances(model, key, given)
    with_mended = _settled_distances(model, key, mended)
    strays = []
    for index in suspects:
        unit = _unit(model, index)
        if with_given[index] - with_mended[index] > TOLERANCES[unit]:
            strays.append(f"{actuators.label(index)} settles {with_given[index]:.2g} {unit} away")
    if strays:
        controls = " ".join(f"{value:.5g}" for value in mended)
        raise Failure(
            f"under an action of zeros the keyframe {keyframe.keyframe} does not hold its pose: {listing(strays)}",
            f'a key\'s `ctrl` has a value for each actuator, in their order; write ctrl="{controls}", or remove it',
        )
    return f"under an action of zeros the servos hold the pose of the keyframe {keyframe.keyframe}"


def _settled_distances(model: mujoco.MjModel, key: int, controls: np.ndarray) -> np.ndarray:
    """How far each actuator's joint or tendon comes to be from the keyframe. A mean allows for one that swings."""
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, key)
    data.ctrl = controls
    mujoco.mj_forward(model, data)
    start = data.actuator_length.copy()
    lengths = []
    for _ in range(min(round(_SECONDS / model.opt.timestep) + 1, _MOST_STEPS)):
        mujoco.mj_step(model, data)
        lengths.append(data.actuator_length.copy())

    distances = np.abs(np.mean(lengths[len(lengths) // 2 :], axis=0) - start)
    gears = np.linalg.norm(model.actuator_gear, axis=1)
    return np.maximum.reduceat(distances / np.where(gears > 0, gears, 1), model.actuator_outadr)


def _unit(model: mujoco.MjModel, actuator: int) -> str:
    """The unit of an actuator's length. A fixed tendon has that of its first joint."""
    joint = driven_joint(model, actuator)
    if model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_TENDON.value:
        first = model.tendon_adr[model.actuator_trnid[actuator, 0]]
        if model.wrap_type[first] == mujoco.mjtWrap.mjWRAP_JOINT.value:
            joint = model.wrap_objid[first]
    if joint is None:
        return "m" if model.actuator_outnum[actuator] == 1 else "rad"
    return unit_of_joint(model, joint)

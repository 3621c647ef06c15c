"""The edit of `pose`."""

from collections.abc import Collection

import mujoco
import numpy as np

from envspec.errors import listing
from envspec.kinds.mujoco.scene import Scene
from envspec.physics.backends import C_ENGINE
from envspec.physics.contacts import touching_pairs
from envspec.physics.elements import HINGE, SLIDE, joint_limits, owners
from envspec.physics.geometry import DrawnModel
from envspec.physics.resting import Resting, why_cannot_rest
from envspec.physics.simulator import Simulator
from envspec.resolving.calibration import patterns_by_slot
from envspec.sections.scene.elements import couplings, free_joint_of, robot_roots
from envspec.sections.scene.keyframes import hold_pose
from envspec.sections.scene.keys import Pose
from envspec.sections.scene.model import HOME
from envspec.spec.diagnostics import Code, Mistake

_ROUNDING = 1e-6  # a limit that the model gives in degrees has no exact number in radians


def set_pose(scene: Scene, pose: Pose, objects: Collection[str]) -> None:
    """Make the keyframe `home`, with the controls that hold it. The bodies in `objects` are no robots."""
    spec = scene.spec
    if spec.key(HOME) is not None:
        spec.delete(spec.key(HOME))
    key = spec.add_key(name=HOME)
    model = scene.compiled()
    index = model.key(HOME).id
    qpos = model.key_qpos[index]

    given = _set_joints(model, pose, qpos)
    given |= _follow_couplings(model, given, qpos)
    scene.warnings += _keep_within_ranges(model, given, qpos)

    free = filter(None, map(free_joint_of, robot_roots(spec, objects)))
    roots = [spec.joints.index(joint) for joint in free]
    heights = model.jnt_qposadr[roots] + 2
    if pose.height is not None and not roots:
        hint = "remove it, or add `floating: true`"
        raise Mistake(Code.CONFLICT, "the robot has no free joint, and so no height to set", hint, ("height",))
    if pose.height is not None:
        qpos[heights] = pose.height
    else:
        qpos[heights] += [_lift(model, model.jnt_bodyid[joint], qpos) for joint in roots]

    hold_pose(model, index)
    key.qpos = qpos
    key.ctrl = model.key_ctrl[index]


def _set_joints(model: mujoco.MjModel, pose: Pose, qpos: np.ndarray) -> set[int]:
    """Write the pose's joints into `qpos`, and return their indices."""
    joints = np.flatnonzero(np.isin(model.jnt_type, (HINGE, SLIDE))).tolist()
    names = [(owners(model, "jnt").label(joint),) for joint in joints]
    patterns = patterns_by_slot(pose.joints, names, "joints", "joint")
    for slot, pattern in patterns.items():
        joint = joints[slot]
        position = pose.joints[pattern]
        low, high = joint_limits(model, joint)
        if not low - _ROUNDING <= position <= high + _ROUNDING:
            message = f"{position:g} is outside the range of {names[slot][0]}, which is {low:.7g} to {high:.7g}"
            unit = "radians" if model.jnt_type[joint] == HINGE else "metres"
            raise Mistake(Code.BAD_VALUE, message, f"write a position within it, in {unit}", ("joints", pattern))
        qpos[model.jnt_qposadr[joint]] = np.clip(position, low, high)
    return {joints[slot] for slot in patterns}


def _follow_couplings(model: mujoco.MjModel, given: set[int], qpos: np.ndarray) -> set[int]:
    """Move the joints that an <equality> ties to another, as a URDF's mimic joints are, unless the pose has them."""
    left = [index for index in couplings(model) if model.eq_obj1id[index] not in given]
    for index in left * len(left):  # a leader may itself follow one that comes later
        follower, leader = model.jnt_qposadr[[model.eq_obj1id[index], model.eq_obj2id[index]]]
        shift = np.polynomial.polynomial.polyval(qpos[leader] - model.qpos0[leader], model.eq_data[index, :5])
        qpos[follower] = model.qpos0[follower] + shift
    return set(model.eq_obj1id[left].tolist())


def _keep_within_ranges(model: mujoco.MjModel, given: set[int], qpos: np.ndarray) -> list[Mistake]:
    """A joint that the pose leaves out may stand outside its range in the model, as many knees do at zero."""
    moved = []
    for joint in np.flatnonzero(np.isin(model.jnt_type, (HINGE, SLIDE))).tolist():
        cell = model.jnt_qposadr[joint]
        inside = np.clip(qpos[cell], *joint_limits(model, joint))
        if joint not in given and abs(inside - qpos[cell]) > _ROUNDING:
            qpos[cell] = inside
            moved.append(owners(model, "jnt").label(joint))
    if not moved:
        return []
    message = f"the model's own position of {listing(moved)} is out of range, so the pose takes the nearest limit"
    return [Mistake(Code.ADAPTED, message, "give each a position in `joints`", on_key=True)]


def _lift(model: mujoco.MjModel, body: int, qpos: np.ndarray) -> float:
    """How far a free body must move up to just touch what is beneath it. In empty space it stays."""
    is_carried = model.body_rootid == body
    has_ground = (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE.value).any()
    if not has_ground and not len(touching_pairs(model, is_carried)):
        return 0.0
    reason = why_cannot_rest(model, body)
    if reason:
        message = f"the height at which {owners(model, 'body').label(body)} touches the ground is unknown: {reason}"
        raise Mistake(Code.MISSING_KEY, message, "add `height`", on_key=True)
    nominal = DrawnModel(np, Simulator(C_ENGINE, model, frozenset()), {})
    return Resting(model, [body]).lifts(nominal, -1, qpos[None], np.ones((1, 1), bool)).item()

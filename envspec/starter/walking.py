"""Proposes the task `walk`: a robot with legs follows a commanded velocity, in step with a clock.

The scene is guessed a part at a time, each from the model with the parts before it, and with what `--set` says of them.
The task is that of examples/quadruped.yaml, scaled to the robot's size and weight.
"""

from fnmatch import fnmatchcase
from typing import Any

import mujoco
import numpy as np

from envspec.errors import EnvspecError
from envspec.kinds.mujoco.urdf import velocity_limits
from envspec.physics.actuators import strongest_torques
from envspec.physics.elements import owners
from envspec.physics.geom_flags import has_contact_bits
from envspec.physics.start_faults import moves_an_equality
from envspec.sections.scene.model import HOME
from envspec.starter.draft import Draft
from envspec.starter.legs import Leg, find_legs, own_axes, travel
from envspec.starter.servos import driven_joints, holding_servos, lacking_servos, servo_keys, with_given_servos
from envspec.starter.spelling import by_globs, decimals, rounded, selector_of, selectors_of
from envspec.starter.stance import Stance, measure
from envspec.starter.standing import guess_pose, standing_keyframe
from envspec.starter.world import CONTROL_PERIOD, fast_options, ground_of, lacks_free_joint, root_of_robot

_AFTER_POSE = ("scene.servos", "scene.sites", "scene.edits.only_feet", "scene.edits.overlapping_feet")
_ENDLESS_SPEED = 200  # rad/s
_STIFFNESS = 1.1  # a servo's, as a share of the robot's load
_MOST_SAG = 0.11  # radians that a knee may give under the weight, which a crouch makes harder to hold


def walk_task(draft: Draft) -> dict[str, Any]:
    """Fill in a draft's scene, and choose the values of `starter_walk.yaml.jinja`."""
    model, data = draft.posed(without=["scene", "env.keyframe"])
    if lacks_free_joint(model, root_of_robot(model)):
        draft.scene["floating"] = True
    if ground_of(model, data) is None:
        draft.scene["ground"] = True

    model, data = draft.posed(without=["scene.pose", "env.keyframe", *_AFTER_POSE])
    base = root_of_robot(model)
    ground = ground_of(model, data)
    if lacks_free_joint(model, base) or ground is None:
        raise EnvspecError("a robot that walks must float over a ground; leave `scene.floating` and `scene.ground` on")
    legs = find_legs(model, base)
    keyframe = _choose_pose(draft, model, base, legs)

    model, data = draft.posed(without=_AFTER_POSE)
    stance = measure(model, data, base, legs)
    if stance.fault:
        raise EnvspecError(
            f"the robot cannot stand in its pose, as {stance.fault}; its z must be up, and "
            "--set 'scene.pose.joints={NAME: ANGLE, ...}' gives it another"
        )
    _add_servos(draft, model, data, base, legs, stance)
    soles = _add_soles(draft, model, stance)
    _limit_collisions(draft, model, data, base, stance)

    model, data = draft.posed()
    draft.scene["options"] = fast_options(model)
    timestep = draft.given_at("scene.options.timestep") or draft.scene["options"].get("timestep", model.opt.timestep)
    bending = sorted(joint for leg in legs for joint in leg.bending)
    low, high = travel(model, bending)
    # A start that moved other joints could cross the feet, or open a closed loop.
    jittered = [joint for joint in bending if not moves_an_equality(model, data, model.jnt_dofadr[joint])]
    return {
        "keyframe": keyframe,
        "action_scale": min(0.25, (high - low).min() / 4),
        "can_sidestep": legs[0].joints != legs[0].bending,
        "substeps": max(1, round(CONTROL_PERIOD / timestep)),
        "is_changed": draft.is_changed,
        "stance": stance,
        "knee_effort": strongest_torques(model)[[leg.knee for leg in legs]].min(),
        "soles": soles,
        "jittered": selectors_of(owners(model, "jnt"), jittered),
        **_names(model, ground, base, legs, stance),
        **_turn(own_axes(model, legs)),
    }


def _turn(axes: np.ndarray) -> dict[str, Any]:
    """The rotation that takes the base's signals to a frame with x forwards and z up, if its own is another."""
    quaternion = np.zeros(4)
    mujoco.mju_mat2Quat(quaternion, axes.ravel())
    return {"forwards": "xyz"[axes[0].argmax()], "turn": decimals(quaternion, 6) if quaternion[0] < 1 else None}


def _choose_pose(draft: Draft, model: mujoco.MjModel, base: int, legs: list[Leg]) -> str:
    """Name the keyframe in which the robot stands: the user's, or else the model's, or else a guess."""
    if draft.given_at("env.keyframe"):
        return draft.given_at("env.keyframe")

    own = standing_keyframe(model, base, legs)
    if own and draft.given_at("scene.pose") is None:
        draft.env["keyframe"] = own
        return own

    if not draft.is_given("scene.pose.joints"):
        joints = owners(model, "jnt")
        given = draft.given_at("scene.pose.joints") or {}
        pose = {joints.label(joint): rounded(angle, 6) for joint, angle in guess_pose(model, base, legs).items()}
        pose = {name: angle for name, angle in pose.items() if not any(fnmatchcase(name, glob) for glob in given)}
        others = [name for name in map(joints.label, range(model.njnt)) if name not in pose]
        draft.scene["pose"] = {"joints": by_globs(pose, others)}
    return HOME


def _add_servos(
    draft: Draft, model: mujoco.MjModel, data: mujoco.MjData, base: int, legs: list[Leg], stance: Stance
) -> None:
    """The legs get servos to walk with, and the other joints servos that hold them still."""
    if draft.is_given("scene.servos"):
        return
    in_legs = [joint for leg in legs for joint in leg.joints]
    in_robot = np.flatnonzero(model.body_rootid[model.jnt_bodyid] == base).tolist()
    taken = with_given_servos(draft, model)
    walking = sorted(set(lacking_servos(model, in_legs)) - taken)
    still = sorted(set(lacking_servos(model, in_robot)) - taken - set(in_legs))

    # A top speed that is too low to walk at, or that no joint reaches, is a placeholder. MJX has no servo with one.
    speeds = velocity_limits(model)
    needed = 3 * stance.top_speed / stance.hip_height
    speeds = {name: speed for name, speed in speeds.items() if needed < speed < _ENDLESS_SPEED}
    if draft.given_at("env.backend") == "mjx":
        speeds = {}

    stiffness = max(_STIFFNESS * stance.load, stance.knee_torque / _MOST_SAG)
    servos = holding_servos(model, data, still, stiffness)
    if walking:
        pace = 1.5 * 2 * np.pi * stance.frequency
        servos = {"legs": servo_keys(model, data, walking, stiffness, pace, speeds), **servos}
    if servos:
        draft.scene["servos"] = servos


def _add_soles(draft: Draft, model: mujoco.MjModel, stance: Stance) -> list[str]:
    """Put a site under each foot, and return their names."""
    taken = {name for noun in ("body", "site", "geom") for name in owners(model, noun).names}
    sites = {}
    for foot in stance.feet:
        name = f"{foot.name}_sole"
        while name in taken:
            name += "_"
        position = [rounded(round(value, 3), 6) for value in foot.sole]
        sites[name] = {"body": selector_of(owners(model, "body"), foot.body), "position": position}
    draft.scene["sites"] = sites
    return list(sites)


def _limit_collisions(draft: Draft, model: mujoco.MjModel, data: mujoco.MjData, base: int, stance: Stance) -> None:
    """An episode ends when the robot falls, so only its feet need collide."""
    geoms = owners(model, "geom")
    has_bits = has_contact_bits(model)
    is_needless = has_bits & (model.body_rootid[model.geom_bodyid] == base)
    is_needless[stance.foot_geoms] = False

    edits = {}
    if is_needless.any():
        kept = selectors_of(geoms, np.flatnonzero(has_bits & ~is_needless).tolist())
        no_bits = {"contype": 0, "conaffinity": 0}
        edits["only_feet"] = {"element": "geom", "select": "*", "exclude": kept, "set": no_bits}
    if np.isin(data.contact.geom, stance.foot_geoms).all(axis=1).any():
        feet = selectors_of(geoms, stance.foot_geoms)
        edits["overlapping_feet"] = {"element": "geom", "select": feet, "set": {"contype": 0, "conaffinity": 1}}
    if edits and not draft.is_given("scene.edits"):
        draft.scene["edits"] = edits


def _names(model: mujoco.MjModel, ground: int, base: int, legs: list[Leg], stance: Stance) -> dict[str, Any]:
    """The selectors of the task, in the finished model."""
    driven = driven_joints(model)
    joints = sorted(joint for leg in legs for joint in leg.joints if joint in driven)
    if not joints:
        raise EnvspecError("no servo drives the legs; let `scene.servos` select their joints")
    actuators = [driven[joint] for joint in joints]

    pairs = np.flatnonzero((model.pair_geom1 == ground) | (model.pair_geom2 == ground)).tolist()
    floor = {"target": "geom.friction", "select": selectors_of(owners(model, "geom"), [ground, *stance.foot_geoms])}
    if pairs:
        floor = {"target": "pair.friction", "select": selectors_of(owners(model, "pair"), pairs)}

    # The root itself may be a link without mass.
    trunk = int(np.argmax(model.body_mass * (model.body_weldid == base)))
    bodies = owners(model, "body")
    return {
        "base": selector_of(bodies, base),
        "trunk": selector_of(bodies, trunk),
        "trunk_mass": float(model.body_mass[trunk]),
        "free_joint": model.body(base).name or int(model.body_jntadr[base]),
        "joints": selectors_of(owners(model, "jnt"), joints),
        "actuators": selectors_of(owners(model, "actuator"), actuators),
        "holds_others": len(actuators) < model.nactuator,
        "floor": floor,
    }

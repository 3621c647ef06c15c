"""Proposes the tasks `reach` and `lift` for an arm. The second is that of examples/lift.yaml, scaled to the arm.

The scene is guessed a part at a time, each from the model with the parts before it, and with what `--set` says of them.
"""

from functools import partial
from typing import Any

import mujoco
import numpy as np

from envspec.errors import EnvspecError
from envspec.physics.elements import HINGE, owners
from envspec.physics.geom_flags import can_collide
from envspec.starter.arm import NAME_THE_TIP, Arm, Tip, arm_to, far_end, find_hand, middle_of, tip_at
from envspec.starter.arm_pose import Posing, choose_pose, goals_from, places_from
from envspec.starter.arm_servos import add_arm_servos, add_gripper_servos, gripper_steps, require_strength
from envspec.starter.draft import Draft
from envspec.starter.gripper import Gripper, NoGripperError, measure_gripper, tendon_drives, without_jaw
from envspec.starter.outlines import colliding_geoms, outline
from envspec.starter.servos import driven_joints
from envspec.starter.spelling import by_globs, decimals, rounded, selector_of, selectors_of
from envspec.starter.workspace import Workspace
from envspec.starter.world import fast_options, ground_of

_CONTROL_PERIOD = 0.05
_WIDEST_CUBE = 0.05
_SQUEEZE = 20  # the gripper's force, in weights of the cube
_LARGEST_DRAW = 1.25  # of the cube's size, as the template has it
_STILL_TO_GUESS = ("scene.servos", "scene.edits.grip")
_POSE = ("scene.pose", "env.keyframe")


def reach_task(draft: Draft) -> dict[str, Any]:
    """Fill in a draft's scene, and choose the values of `starter_reach.yaml.jinja`."""
    model, data, arm = _find_arm(draft)
    stands = data.xanchor[arm.joints, 2].max() > 0.02  # a ground would cut one that hangs from the origin, or lies flat
    if stands and ground_of(model, data) is None and "ground" not in owners(model, "geom").names:
        draft.scene["ground"] = True
    size = np.linalg.norm(np.ptp(data.xanchor[arm.joints], axis=0))
    end = far_end(model, data, arm)
    site = _add_tip(draft, model, data, arm, end, 0.1 * size)

    model, data = draft.posed(without=[*_POSE, *_STILL_TO_GUESS])
    space = Workspace(model, data.qpos, arm, _tip_of(data, arm, site, end.pointing))
    posing = Posing(list(space.places()), partial(goals_from, space))
    area = choose_pose(draft, model, arm, space, posing, _STILL_TO_GUESS)
    if area is None:
        raise EnvspecError(
            "found no box of goals in which the arm reaches every point without touching anything; "
            f"its z must be up and its joints must move the tip freely, and {NAME_THE_TIP}"
        )

    add_arm_servos(draft, *draft.posed(without=_STILL_TO_GUESS), arm)
    return _values(draft, arm, space, site) | {"goals": _by_axis(area.centre + area.box)}


def lift_task(draft: Draft) -> dict[str, Any]:
    """Fill in a draft's scene, and choose the values of `starter_lift.yaml.jinja`."""
    model, data, arm = _find_arm(draft)
    gripper = measure_gripper(model, arm)
    if not all(np.isin(bodies, model.geom_bodyid[can_collide(model)]).any() for bodies in gripper.jaws):
        raise NoGripperError("a jaw has no geom that collides")
    if ground_of(model, data) is None:
        draft.scene["ground"] = True

    cube = _new_name(draft, model, "cube", "objects")
    width, height, weight = _add_cube(draft, cube, gripper)
    site = _add_tip(draft, model, data, arm, gripper.holding(width), 0.1 * width)

    # The arm's way is judged without the cube, and with the gripper open.
    guessed_cube = draft.scene["objects"].pop(cube)
    later = [*_STILL_TO_GUESS, f"scene.objects.{cube}"]
    model, data = draft.posed(without=[*_POSE, *later])
    data.qpos[model.jnt_qposadr[arm.fingers]] = gripper.poses[0]
    space = Workspace(model, data.qpos, arm, _tip_of(data, arm, site, gripper.pointing))

    lift = rounded(max(1.5 * height, min(0.1, 0.12 * space.reach)))
    given = draft.given_at(f"scene.objects.{cube}.position")
    places = [np.array(given, float)] if given else space.places()
    above = [np.array([*place[:2], space.surface_at(place) + height / 2 + lift]) for place in places]
    posing = Posing(
        [place for place in above if np.isfinite(place[2])], partial(places_from, space, given, height, lift)
    )
    area = choose_pose(draft, model, arm, space, posing, later)
    if area is None:
        raise EnvspecError(
            f"the gripper cannot point down at a cube {f'around {given}' if given else 'on the ground'} and lift it; "
            f"the arm's z must be up, and --set can add a table to scene.objects, or give scene.objects.{cube}.position"
        )
    draft.scene["objects"][cube] = guessed_cube | {"position": decimals(area.centre, 4)}

    model, data = draft.posed(without=_STILL_TO_GUESS)
    add_arm_servos(draft, model, data, arm, but=arm.fingers)
    add_gripper_servos(draft, model, data, gripper, _SQUEEZE * weight)
    geoms = colliding_geoms(model, model.body(cube).id)
    middle = (middle_of(outline(model, data, geoms)) - data.body(cube).xpos) @ data.body(cube).xmat.reshape(3, 3)
    selected = selectors_of(owners(model, "geom"), geoms)
    grip = {"priority": int(model.geom_priority.max()) + 1, "condim": 4, "solimp": [0.97, 0.995, 0.001]}
    draft.scene["edits"] = {"grip": {"element": "geom", "select": selected, "set": grip}}
    return _values(draft, arm, space, site, gripper) | {
        "cube": cube,
        "middle": decimals(middle),
        "cube_geoms": selected,
        "is_box": model.geom_type[geoms].tolist() == [mujoco.mjtGeom.mjGEOM_BOX.value],
        "width": width,
        "weight": weight,
        "opening": gripper.gaps[0],
        "rests_at": decimals(area.centre[2]),
        "lift": lift,
        "places": _by_axis(area.box),
        "largest": _LARGEST_DRAW,
        "hand": selector_of(owners(model, "body"), arm.hand),
        "jaws": [selectors_of(owners(model, "body"), bodies) for bodies in gripper.jaws],
        "can_tilt": any(model.jnt_type[joint] == HINGE and abs(data.xaxis[joint, 2]) < 0.99 for joint in arm.joints),
        "pointing": decimals(gripper.pointing, 2),
        "across": decimals(gripper.across, 2),
    }


def _find_arm(draft: Draft) -> tuple[mujoco.MjModel, mujoco.MjData, Arm]:
    """The model with the user's part of the scene, and the arm in it that carries the user's tip, or else a guess."""
    model, data = draft.posed(without=_all_but_given(draft, "scene.sites.tip", "scene.objects.cube"))
    is_named = draft.is_given("scene.sites.tip") and draft.given_at("scene.sites.tip")
    hand = model.site("tip").bodyid.item() if is_named else find_hand(model, data)
    return model, data, without_jaw(model, arm_to(model, hand))


def _all_but_given(draft: Draft, *paths: str) -> list[str]:
    """What is still to be guessed: the pose, the servos, and those of some paths that `--set` does not give whole."""
    return [*_POSE, *_STILL_TO_GUESS, *(path for path in paths if not draft.is_given(path))]


def _new_name(draft: Draft, model: mujoco.MjModel, name: str, part: str) -> str:
    """A name for a guess in a part of the scene. It is new to the model, unless the user has given that guess."""
    nouns = ("site",) if part == "sites" else ("body", "geom")
    taken = {each for noun in nouns for each in owners(model, noun).names}
    while name in taken and not draft.given_at(f"scene.{part}.{name}"):
        name += "_"
    return name


def _add_tip(draft: Draft, model: mujoco.MjModel, data: mujoco.MjData, arm: Arm, tip: Tip, slack: float) -> str:
    """Name the tip's site: the user's, or one of the hand's that is within `slack` of the guess, or else a new one."""
    if draft.given_at("scene.sites.tip") is None:
        on_hand = np.flatnonzero(model.body_weldid[model.site_bodyid] == arm.hand)
        misses = np.linalg.norm(
            tip_at(data, arm, data.site_xpos[on_hand], tip.pointing).position - tip.position, axis=1
        )
        near = [model.site(on_hand[index]).name for index in misses.argsort() if misses[index] < slack]
        if any(near):
            return next(filter(None, near))

    name = _new_name(draft, model, "tip", "sites")
    if draft.is_given(f"scene.sites.{name}") and not draft.given_at(f"scene.sites.{name}"):
        raise EnvspecError(f"--set replaces all of scene.sites, and has no `{name}`; give each as scene.sites.NAME")
    body = selector_of(owners(model, "body"), arm.hand)
    draft.scene["sites"] = {name: {"body": body, "position": decimals(tip.position)}}
    return name


def _tip_of(data: mujoco.MjData, arm: Arm, site: str, pointing: np.ndarray) -> Tip:
    return Tip(tip_at(data, arm, data.site(site).xpos, pointing).position, pointing)


def _add_cube(draft: Draft, name: str, gripper: Gripper) -> tuple[float, float, float]:
    """Add a cube half as wide as the gripper opens. Return the width, height and weight that `--set` leaves it."""
    side = min(gripper.gaps[0] / 2, _WIDEST_CUBE)
    size = draft.given_at(f"scene.objects.{name}.size") or [decimals(side / 2)] * 3
    draft.scene["objects"] = {name: {"shape": "box", "size": size}}
    model, data = draft.posed(without=_all_but_given(draft, "scene.sites.tip"))

    if draft.is_given(f"scene.objects.{name}") and not draft.given_at(f"scene.objects.{name}.position"):
        raise EnvspecError(f"--set replaces the whole of scene.objects.{name}, so it must give it a `position` too")
    body = model.body(name)
    geoms = colliding_geoms(model, body.id)
    if not geoms or not body.dofnum:
        raise EnvspecError(f"{name} cannot be lifted; it must be free, and have a geom that collides")
    *sides, height = np.ptp(outline(model, data, geoms), axis=0)
    if _LARGEST_DRAW * min(sides) > gripper.gaps[0]:
        raise EnvspecError(
            f"{name} is {min(sides):.3g} m wide, and drawn up to {_LARGEST_DRAW} times that, but the gripper opens "
            f"{gripper.gaps[0]:.3g} m; give a smaller one, and note that a `size` has half lengths"
        )
    mass = body.subtreemass.item()
    draft.scene["objects"][name]["mass"] = rounded(mass)
    return min(sides), height, mass * 9.81


def _by_axis(box: np.ndarray) -> dict[str, list[float]]:
    return dict(zip("xyz", decimals(box.T), strict=True))


def _values(draft: Draft, arm: Arm, space: Workspace, site: str, gripper: Gripper | None = None) -> dict[str, Any]:
    """Choose the options, and return what both templates need to know of the finished model."""
    model, data = draft.posed()
    require_strength(model, data, arm)
    options = fast_options(model)
    if tendon_drives(model):
        options.pop("timestep", None)  # a longer step may be unstable, as a tendon's damping is partly explicit
    if gripper:
        options |= {"cone": "elliptic", "impratio": max(10, rounded(model.opt.impratio))}  # or what is held creeps
    if gripper and "iterations" in options:
        options |= {"iterations": 50, "ls_iterations": 30}  # a squeezed cube shoots out of a grasp that is half solved
    draft.scene["options"] = options
    timestep = draft.given_at("scene.options.timestep") or options.get("timestep", model.opt.timestep)

    actuators = owners(model, "actuator")
    driven = driven_joints(model)
    hinges = [joint for joint in arm.joints if model.jnt_type[joint] == HINGE]
    steps = {driven[joint]: 0.04 if joint in hinges else 0.03 * space.reach for joint in arm.joints}
    drives = []
    if gripper:
        drives = gripper.drives
        steps |= gripper_steps(model, arm, gripper)

    joints = owners(model, "jnt")
    return {
        "substeps": max(1, round(_CONTROL_PERIOD / timestep)),
        "reach": space.reach,
        "tip": site,
        "joints": selectors_of(joints, [*arm.joints, *drives]),
        "jittered": selectors_of(joints, hinges or arm.joints),
        "jitter": 0.05 if hinges else 0.01,
        "actuators": selectors_of(actuators, sorted(steps)),
        "steps": by_globs({actuators.label(actuator): rounded(step) for actuator, step in steps.items()}),
    }

"""Chooses the pose in which an arm starts, together with the area in which it then works."""

from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.physics.elements import HINGE, owners
from envspec.sections.scene.elements import mimic_joints
from envspec.sections.scene.model import HOME
from envspec.starter.arm import Arm
from envspec.starter.draft import Draft
from envspec.starter.spelling import decimals
from envspec.starter.workspace import Workspace, largest_box

_TRIED = 8  # guesses of a pose


class Area(NamedTuple):
    """A point, and the lowest and the highest offsets from it, as (2, 3)."""

    centre: np.ndarray
    box: np.ndarray


class Posing(NamedTuple):
    """What a task asks of an arm's pose."""

    places: list[np.ndarray]  # for the tip, the best first
    area_from: Callable[[np.ndarray], Area | None]  # where the arm can work from a pose, if anywhere


def choose_pose(
    draft: Draft, model: mujoco.MjModel, arm: Arm, space: Workspace, posing: Posing, later: Collection[str]
) -> Area | None:
    """Start the arm in the user's pose, or else in a keyframe of the model that will do, or else in a guess.

    `later` are the paths that are still to be guessed. Returns None if the arm can work nowhere.
    """
    cells = model.jnt_qposadr[arm.joints]
    if draft.given_at("env.keyframe") is None and draft.given_at("scene.pose") is None:
        names = sorted(filter(None, owners(model, "key").names), key=lambda name: name != HOME)
        for name in names:
            pose = model.key(name).qpos[cells]
            area = space.is_clear(pose) and posing.area_from(pose)
            if area:
                draft.env["keyframe"] = name
                return area

    areas = ((pose, posing.area_from(pose)) for pose in space.poses_near(posing.places)[:_TRIED])
    guess, guessed_area = next(((pose, area) for pose, area in areas if area), (None, None))
    if guess is not None and draft.given_at("env.keyframe") is None:
        _write_pose(draft, model, arm, space.whole(guess))

    # The user's pose may be far from anywhere that suits the task. The arm must then travel to the guess's area.
    _, data = draft.posed(without=later)
    return posing.area_from(data.qpos[cells]) or guessed_area


def goals_from(space: Workspace, pose: np.ndarray) -> Area | None:
    """A box of goals around the tip. That of a planar arm is flat."""
    centre = space.tip_in(pose)

    def is_reached(offset: np.ndarray) -> bool:
        return space.pose_at(pose, centre + offset, down=False) is not None

    return _if_wide(space, centre, largest_box(is_reached, np.full(3, 0.25 * space.reach)))


def places_from(
    space: Workspace, given: list[float] | None, height: float, lift: float, pose: np.ndarray
) -> Area | None:
    """A rectangle under the tip, or around a given place, from anywhere in which the gripper can lift a cube."""
    centre = np.array(given or space.tip_in(pose), float)
    surface = space.surface_at(centre)
    centre[2] = surface + height / 2
    over = space.pose_at(pose, centre + np.array([0, 0, lift]), down=True) if np.isfinite(surface) else None
    if over is None:
        return None

    def is_lifted(offset: np.ndarray) -> bool:
        place = centre + offset
        way = (space.pose_at(over, place + np.array([0, 0, up]), down=True) for up in (0.1 * height, lift))
        return space.surface_at(place + height * np.sign(offset)) == surface and all(each is not None for each in way)

    return _if_wide(space, centre, largest_box(is_lifted, 0.15 * space.reach * np.array([1, 1, 0])))


def _if_wide(space: Workspace, centre: np.ndarray, box: np.ndarray) -> Area | None:
    sides = box[1] - box[0]
    return Area(centre, box) if sides.sum() > 0.2 * space.reach else None


def _write_pose(draft: Draft, model: mujoco.MjModel, arm: Arm, qpos: np.ndarray) -> None:
    if draft.is_given("scene.pose.joints"):
        return
    given = draft.given_at("scene.pose.joints") or {}
    followers = mimic_joints(model)
    pose = {}
    for joint in [*arm.joints, *arm.fingers]:
        name = owners(model, "jnt").label(joint)
        if joint in followers or any(fnmatchcase(name, glob) for glob in given):
            continue
        position = decimals(qpos[model.jnt_qposadr[joint]], 2 if model.jnt_type[joint] == HINGE else 3)
        if model.jnt_limited[joint]:
            position = decimals(np.clip(position, *model.jnt_range[joint]), 6)
        pose[name] = position
    draft.scene["pose"] = {"joints": pose}

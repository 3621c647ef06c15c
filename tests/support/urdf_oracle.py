"""An independent reading of a URDF: its links' poses, masses and inertias, from the format's own definitions."""

from xml.etree import ElementTree

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation


def _vector(element, attribute, default):
    return np.array((default if element is None else element.get(attribute, default)).split(), float)


def _frame(parent):
    frame = np.eye(4)
    frame[:3, :3] = Rotation.from_euler("xyz", _vector(parent.find("origin"), "rpy", "0 0 0")).as_matrix()
    frame[:3, 3] = _vector(parent.find("origin"), "xyz", "0 0 0")
    return frame


def link_pose(robot, link, positions):
    """A link's frame in the root's, with the joints at `positions`, by name."""
    joint = next((each for each in robot.findall("joint") if each.find("child").get("link") == link), None)
    if joint is None:
        return np.eye(4)
    motion = np.eye(4)
    if joint.get("type") in ("revolute", "continuous", "prismatic"):
        axis = _vector(joint.find("axis"), "xyz", "1 0 0")
        amount = positions[joint.get("name")] * axis / np.linalg.norm(axis)
        if joint.get("type") == "prismatic":
            motion[:3, 3] = amount
        else:
            motion[:3, :3] = Rotation.from_rotvec(amount).as_matrix()
    return link_pose(robot, joint.find("parent").get("link"), positions) @ _frame(joint) @ motion


def differences(text, model, seed=0):
    """Name each link whose pose, mass, centre or inertia in the model is not the URDF's, at random joint positions."""
    robot = ElementTree.fromstring(text)
    random = np.random.default_rng(seed)
    data = mujoco.MjData(model)
    positions = {}
    for joint in robot.findall("joint"):
        if joint.get("type") in ("revolute", "continuous", "prismatic"):
            positions[joint.get("name")] = data.joint(joint.get("name")).qpos[0] = random.uniform(-1, 1)
    mujoco.mj_kinematics(model, data)

    wrong = []
    for link in robot.findall("link"):
        name = link.get("name")
        body = data.body(name)
        pose = link_pose(robot, name, positions)
        pairs = {"position": (body.xpos, pose[:3, 3]), "orientation": (body.xmat, pose[:3, :3].ravel())}
        inertial = link.find("inertial")
        mass = 0 if inertial is None else float(inertial.find("mass").get("value"))
        pairs["mass"] = (model.body(name).mass[0], mass)
        if mass:
            frame = pose @ _frame(inertial)
            entries = [[inertial.find("inertia").get("i" + "".join(sorted(a + b))) for a in "xyz"] for b in "xyz"]
            tensor = frame[:3, :3] @ np.array(entries, float) @ frame[:3, :3].T
            axes = body.ximat.reshape(3, 3)
            unit = np.abs(tensor).max() or 1
            pairs["centre"] = (body.xipos, frame[:3, 3])
            pairs["inertia"] = (axes @ np.diag(model.body(name).inertia) @ axes.T / unit, tensor / unit)
        for what, (found, expected) in pairs.items():
            if not np.allclose(found, expected, rtol=0, atol=1e-4 if what == "inertia" else 1e-9):
                wrong.append(f"{name}: {what}")
    return wrong

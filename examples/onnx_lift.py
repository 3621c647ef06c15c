"""Lift cubes with the exported graph in plain MuJoCo. Like a robot's own program, this does not need envspec."""

import argparse
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("graph", nargs="?", default="out/lift.onnx")
parser.add_argument("--episodes", type=int, default=100)
arguments = parser.parse_args()

session = onnxruntime.InferenceSession(arguments.graph)
rng = np.random.default_rng(0)
STEPS = 60
SUBSTEPS = 5


def new_scene():
    """The arm at home, and a cube that is drawn as lift.yaml draws it."""
    spec = mujoco.MjSpec.from_file(str(Path(__file__).with_name("arm.xml")))
    half = rng.uniform(0.015, 0.025)
    place = [rng.uniform(0.28, 0.42), rng.uniform(-0.1, 0.1), half]
    cube = spec.worldbody.add_body(name="cube", pos=place, euler=[0, 0, rng.uniform(-np.pi, np.pi)])
    cube.add_freejoint()
    geom = cube.add_geom(name="cube", type=mujoco.mjtGeom.mjGEOM_BOX, size=[half] * 3)
    geom.mass = 0.03 * 10 ** rng.random()
    geom.friction[0] = rng.uniform(0.5, 1.2)

    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos[:6] = model.key("home").qpos[:6]
    data.ctrl = model.key("home").ctrl
    mujoco.mj_forward(model, data)
    return model, data


def touch(model, data, finger):
    """The size of the net force between a finger and the cube."""
    pair = {model.geom(finger).id, model.geom("cube").id}
    total = np.zeros(3)
    force = np.zeros(6)
    for index, contact in enumerate(data.contact):
        if set(contact.geom) == pair:
            mujoco.mj_contactForce(model, data, index, force)
            total += force[:3] @ contact.frame.reshape(3, 3)
    return np.linalg.norm(total)


def sensors(model, data):
    """The raw values that `envspec export` lists as the graph's inputs."""
    return {
        "joints": data.qpos[:5],
        "targets": data.ctrl,
        "cube": data.body("cube").xpos,
        "cube_turn": data.body("cube").xquat,
        "grip": data.site("grip").xpos,
        "hand_turn": data.body("hand").xquat,
        "touch": [touch(model, data, finger) for finger in ("left_finger", "right_finger")],
    }


def episode():
    """Say whether both fingers hold the cube 10 cm up for the last half second."""
    model, data = new_scene()
    memory = np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)
    seen = sensors(model, data)
    held = []
    for _ in range(STEPS):
        inputs = {f"obs.{name}": np.float32([values]) for name, values in seen.items()}
        control, memory = session.run(["control", "next_memory"], inputs | {"memory": memory})
        data.ctrl = control[0]
        mujoco.mj_step(model, data, SUBSTEPS)
        mujoco.mj_kinematics(model, data)  # a step leaves the frames as they were before it
        seen = sensors(model, data)
        held.append(seen["cube"][2] > 0.1 and min(seen["touch"]) > 0.5)
    return all(held[-10:])


lifted = sum(episode() for _ in range(arguments.episodes))
print(f"in plain MuJoCo, the graph has lifted {lifted} of {arguments.episodes} cubes")

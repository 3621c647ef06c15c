"""Walk the exported quadruped in plain MuJoCo. Like a robot's own program, this needs neither envspec nor a trainer."""

import argparse
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("graph", nargs="?", default="out/quadruped.onnx")
parser.add_argument("--episodes", type=int, default=32)
parser.add_argument("--twist", type=float, nargs=3, help="a fixed command (vx, vy, yaw), from the exact home pose")
arguments = parser.parse_args()

model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("quadruped.xml")))
data, home, trunk = mujoco.MjData(model), model.key("home"), model.body("trunk").id
session, rng = onnxruntime.InferenceSession(arguments.graph), np.random.default_rng(0)
STEPS, SUBSTEPS = 1000, 4


def sensors():
    """The raw values that `envspec export` lists as the graph's inputs."""
    motion = np.zeros(6)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, trunk, motion, 1)
    joints = {"pose": data.qpos[7:], "joint_speed": data.qvel[6:]}
    return {"velocity": motion[3:], "spin": motion[:3], "down": -data.xmat[trunk, 6:], **joints}


def control_step(twist, memory):
    """This is all that a robot has to do."""
    inputs = {f"obs.{name}": np.float32([values]) for name, values in (sensors() | {"twist": twist}).items()}
    control, action, memory = session.run(["control", "action", "next_memory"], inputs | {"memory": memory})
    data.ctrl = control[0]
    mujoco.mj_step(model, data, SUBSTEPS)
    mujoco.mj_step1(model, data)  # a step leaves the frames and the velocities as they were before it
    return action[0], memory


def judge(twist, action, last_action, steps):
    """The reward and the terminations of quadruped.yaml, written out to compare the returns."""
    velocity, spin, down, pose, _ = sensors().values()
    has_fallen = down[2] > -0.5 or data.xpos[trunk, 2] < 0.12
    phase = 2 * np.pi * 2.5 * steps * SUBSTEPS * model.opt.timestep
    lift = 0.05 * np.maximum(np.sin(phase + np.pi * np.array([0, 1, 1, 0])), 0)
    errors = velocity[:2] - twist[:2], spin[2] - twist[2], data.site_xpos[:, 2] - 0.022 - lift, pose - home.qpos[7:]
    costs = down[:2], velocity[2], spin[:2], action - last_action, data.qfrc_actuator
    reward = np.exp(-np.multiply([4, 4, 400, 1], [np.sum(each**2) for each in errors])) @ [2.5, 0.75, 1, 0.3]
    reward -= np.dot([np.sum(each**2) for each in costs], [2.5, 1, 0.05, 0.01, 2e-4])
    return reward - 50 * has_fallen, has_fallen


def episode():
    mujoco.mj_resetDataKeyframe(model, data, home.id)
    if not arguments.twist:
        data.qpos[7:] += rng.uniform(-0.1, 0.1, 12)
    mujoco.mj_forward(model, data)
    memory = np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)
    total, last_action, next_command = 0, np.zeros(12), 0
    for step in range(STEPS):
        if step == next_command:
            twist = np.array(arguments.twist or rng.uniform(-1, 1, 3) * [1, 0.4, 1] * (rng.random() > 0.05))
            next_command += rng.integers(200, 301)
        action, memory = control_step(twist, memory)
        reward, has_fallen = judge(twist, action, last_action, step + 1)
        total, last_action = total + reward, action
        if has_fallen:
            break
    return total


returns = [episode() for _ in range(1 if arguments.twist else arguments.episodes)]
interval = "" if len(returns) == 1 else f" ± {2 * np.std(returns, ddof=1) / len(returns) ** 0.5:.0f}"
print(f"return in plain MuJoCo: {np.mean(returns):.2f}{interval}; compare with nominal's in the report")

"""A small arm, and logs of it that plain MuJoCo makes from known values."""

import json

import mujoco
import numpy as np
import yaml
from helpers import cli

ARM = """<mujoco><option timestep="0.005" integrator="implicitfast"><flag contact="disable"/></option><worldbody>
<body name="upper"><joint name="shoulder" axis="0 1 0"/><geom name="shell" type="capsule" size=".02" fromto="0 0 0 0 0 -.3" mass="1"/>
<body name="lower" pos="0 0 -.3"><joint name="elbow" axis="0 1 0" range="-150 150"/><geom type="capsule" size=".02" fromto="0 0 0 0 0 -.3" mass="0.5"/>
</body></body></worldbody>
<actuator><position name="shoulder" joint="shoulder" kp="6" kv="0.2"/><motor name="elbow" joint="elbow"/></actuator></mujoco>"""
SPEC = """
version: 1
name: arm
env: {kind: mujoco, model: arm.xml, substeps: 4}
logs: {control: "u_{}", position: "q_{}"}
randomize:
  mass: {target: body.mass, select: lower, scale: {uniform: [0.5, 2]}}
  damping: {target: joint.damping, set: {uniform: [0, 0.5]}}
  kp: {target: actuator.kp, select: shoulder, scale: {uniform: [0.5, 1.5]}}
actions: {latency: {uniform: [0, 0.04]}}
"""
HEADER = "time,u_shoulder,u_elbow,q_shoulder,q_elbow"
TRUTH = {
    "damping[shoulder]": 0.3,
    "damping[elbow]": 0.08,
    "kp[shoulder]": 0.8,
    "mass[lower]": 1.4,
    "actions.latency": 0.015,
}


def dampings(physics):
    return physics.drawn("dof_damping")


def logged(seed=0, seconds=4, noise=0.001, truth=TRUTH, xml=ARM, change=None):
    """Rows of `HEADER` at 100 Hz. `change` may edit the true model further."""
    model = mujoco.MjModel.from_xml_string(xml)
    data = mujoco.MjData(model)
    model.dof_damping[:] = truth["damping[shoulder]"], truth["damping[elbow]"]
    model.body_mass[2] *= truth["mass[lower]"]
    model.body_inertia[2] *= truth["mass[lower]"]
    model.actuator_gainprm[0, 0] *= truth["kp[shoulder]"]
    model.actuator_biasprm[0, 1] *= truth["kp[shoulder]"]
    if change:
        change(model)
    mujoco.mj_setConst(model, data)

    random = np.random.default_rng(seed)
    times = np.arange(round(100 * seconds)) / 100
    waves = np.sin(times[:, None, None] * random.uniform(2, 14, (2, 3)) + random.uniform(0, 6, (2, 3)))
    controls = waves.sum(axis=2) * [0.25, 0.12]
    late = round(truth["actions.latency"] / 0.005)
    positions = []
    for step in range(2 * len(times)):
        if step % 2 == 0:
            positions.append(data.qpos.copy())
        data.ctrl = controls[max(step - late, 0) // 2]
        mujoco.mj_step(model, data)
    return np.column_stack([times, controls, positions + random.normal(0, noise, (len(times), 2))])


def as_text(rows):
    return "\n".join([HEADER, *(",".join(f"{value:.6f}" for value in row) for row in rows)]) + "\n"


class Bench:
    """A folder with the arm's spec, in which `envspec fit` is run."""

    def __init__(self, folder):
        self.folder, self.out = folder, folder / "fitted.yaml"
        self.write_spec()

    def write_spec(self, changes="{}", xml=ARM):
        (self.folder / "arm.xml").write_text(xml)
        self.spec = self.folder / "arm.yaml"
        self.spec.write_text(yaml.safe_dump(yaml.safe_load(SPEC) | yaml.safe_load(changes)))

    def log(self, content, name="log.csv"):
        content = as_text(content) if isinstance(content, np.ndarray) else content
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.folder / name

    def run(self, *arguments):
        return cli("fit", self.spec, *arguments, "--out", self.out)

    def fit(self, *arguments):
        result = self.run(*arguments)
        assert result.exit_code == 0, result.output
        return json.loads((self.folder / "fitted_fit/fit.json").read_text())

    def refusal(self, *arguments):
        result = self.run(*arguments)
        assert result.exit_code == 1 and "TRACEBACK" not in result.stderr and not self.out.exists(), result.output
        return result.stderr


def by_label(record):
    return {each["path"] + (f"[{each['element']}]" if each["element"] else ""): each for each in record["parameters"]}

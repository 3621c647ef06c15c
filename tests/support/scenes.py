"""A small robot that lacks all that a scene gives, and ways to compare a scene with a model that is written by hand."""

import mujoco
import numpy as np
from helpers import only_diagnostic

import envspec
from envspec.physics.model_hash import model_hash
from envspec.pipeline import program_of

TETRAHEDRON = "v 0 0 0\nv 0.1 0 0\nv 0 0.1 0\nv 0 0 0.1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
GROUND = '<geom name="ground" type="plane" size="0 0 0.05"/>'
SERVOS = {"legs": {"select": "*", "kp": 20, "kd": 0.5}}
POSITIONS = '<position name="hip" joint="hip" kp="20" kv="0.5"/><position name="knee" joint="knee" kp="20" kv="0.5"/>'


def leg(head="", world="", trunk="", hip="", knee="", foot="", after="", actuators=""):
    """In the model's own pose, the lowest point of its foot is 0.45 below its trunk."""
    return f"""<mujoco><compiler angle="radian"/>{head}
      <worldbody>{world}
        <body name="trunk">{trunk}<geom name="trunk" type="box" size="0.1 0.05 0.03"/>
          <body name="thigh"><joint name="hip" axis="0 1 0" {hip}/>
            <geom name="thigh" type="capsule" fromto="0 0 0 0 0 -0.2" size="0.02"/>
            <body name="calf" pos="0 0 -0.2"><joint name="knee" axis="0 1 0" range="-2 0.1" {knee}/>
              <geom name="foot" size="0.05" pos="0 0 -0.2" {foot}/>
            </body>
          </body>
        </body>{after}
      </worldbody>
      <actuator>{actuators}</actuator>
    </mujoco>"""


def spec_of(folder, scene, xml=None, env=None, **sections):
    """Write a model, and give the data of a spec with a scene on it."""
    (folder / "robot.xml").write_text(xml or leg())
    env = {"kind": "mujoco", "model": str(folder / "robot.xml"), "reward": {"speed": "time"}} | (env or {})
    return {"version": 1, "name": "robot", "env": env, "scene": {"servos": SERVOS} | scene} | sections


def model_of(pipeline, variant=None):
    program = program_of(pipeline)
    return program.opened_env(program.variant_or_training(variant)).model


def compiled(folder, scene, xml=None):
    return model_of(envspec.load(spec_of(folder, scene, xml)))


def refusal(folder, scene, xml=None, **more):
    return only_diagnostic(lambda: envspec.load(spec_of(folder, scene, xml, **more)))


def assert_same_model(model, xml):
    """Require the same numbers as MuJoCo compiles from `xml`, and the same bits after many random steps."""
    by_hand = mujoco.MjModel.from_xml_string(xml) if isinstance(xml, str) else xml
    compared = ("body_", "jnt_", "dof_", "geom_", "site_", "actuator_", "key_", "sensor_", "exclude_")
    for name in dir(by_hand):
        if name.startswith(compared) and not name.endswith(("rgba", "matid")):
            np.testing.assert_array_equal(getattr(model, name), getattr(by_hand, name), name)
    assert model_hash(model) == model_hash(by_hand)

    ends = []
    for each in (model, by_hand):
        data = mujoco.MjData(each)
        if each.nkey:
            mujoco.mj_resetDataKeyframe(each, data, each.nkey - 1)
        for controls in np.random.default_rng(0).uniform(-1, 1, (20, each.nu)):
            data.ctrl = controls
            mujoco.mj_step(each, data, 10)
        ends.append(data.qpos.tobytes())
    assert ends[0] == ends[1]


def with_attached(xml):
    """A factory, whose spec has keyframes that MuJoCo fills only when it compiles."""
    outer = mujoco.MjSpec()
    outer.attach(mujoco.MjSpec.from_string(xml), frame=outer.worldbody.add_frame(), prefix="a/")
    return outer

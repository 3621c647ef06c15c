"""Models whose starts can go wrong, and a way to look at the lanes of a spec on them."""

import textwrap

import mujoco
import yaml

import envspec

FLOOR = '<geom name="floor" type="plane" size="5 5 1"/>'
TABLE = '<geom name="table" type="box" size="0.3 0.3 0.01" pos="0 0 0.39"/>'
# Every model needs an actuator. This one is out of the way.
CRANK = '<body pos="9 9 9"><joint name="crank"/><geom size="0.1" contype="0" conaffinity="0"/></body>'
STONE = """<asset>
  <mesh name="stone" vertex="-.05 -.04 -.03  .06 -.03 -.02  0 .07 -.04  .01 0 .05  .04 .04 .03  -.04 .03 .02  0 0 0"/>
</asset>"""
LEG = """
<body name="trunk" pos="0 0 0.381">
  <freejoint/><geom name="trunk" type="box" size="0.1 0.1 0.03"/>
  <body><joint name="hip" axis="0 1 0"/><geom name="thigh" type="capsule" fromto="0 0 0 0 0 -0.25" size="0.02"/>
    <body pos="0 0 -0.25"><joint name="knee" axis="0 1 0"/>
      <geom name="shin" type="capsule" fromto="0 0 0 0 0 -0.22" size="0.02"/>
      <geom name="foot" size="0.033" pos="0 0 -0.25"/>
    </body>
  </body>
</body>"""
LEG_REST = """
<actuator><position joint="hip" kp="50"/><position joint="knee" kp="50"/></actuator>
<keyframe><key name="home" qpos="0 0 0.381 1 0 0 0 0.8 -1.6"/></keyframe>"""


def scene(world, rest=""):
    """A model with this in its worldbody, and `rest` after that."""
    if "<actuator>" not in rest:
        world += CRANK
        rest += '<actuator><motor joint="crank"/></actuator>'
    return f'<mujoco><compiler angle="radian"/><worldbody>{world}</worldbody>{rest}</mujoco>'


def cube(name="cube", pos="0 0 0.02", geom='type="box" size="0.02 0.02 0.02"'):
    return f'<body name="{name}" pos="{pos}"><freejoint/><geom name="{name}" {geom}/></body>'


def from_xml(xml):
    return mujoco.MjSpec.from_string(xml)


def on(xml, body="", backend="native"):
    """The pipeline of a spec on a model, from the YAML of its sections."""
    sections = yaml.safe_load(textwrap.dedent(body)) or {}
    env = {"kind": "mujoco", "factory": "start_models:from_xml", "kwargs": {"xml": xml}, "backend": backend}
    return envspec.load(sections | {"version": 1, "name": "task", "env": env | sections.get("env", {})})


def lanes_of(pipeline, count=1, variant=None):
    """The model and the data of each of some lanes of the backend native, at the start."""
    env = pipeline.make_eval(variant, count) if variant else pipeline.make_train(count)
    env.reset(seed=0)
    return list(zip(env.get_attr("model"), env.get_attr("data"), strict=True))

"""A cart of one kilogram on a slide, with each part of a model that some backend ignores."""

import mujoco
from bare_models import spec

import envspec

MOTOR = '<motor name="push" joint="x" ctrlrange="-1 1"/>'
DOWN = {"gravity": "0 0 -9.81"}
ALSO_Z = '<joint name="z" type="slide" axis="0 0 1"/>'
UPRIGHT = {"axis": "0 0 1"}


def xml(option="", flag="", joint="", geom='size="0.1"', actuator=MOTOR, more="", world="", body="", gravity="0 0 0", axis="1 0 0"):  # fmt: skip
    return f"""
    <mujoco>
      <option timestep="0.01" gravity="{gravity}" {option}><flag {flag}/></option>
      <worldbody>
        {world}<site name="post" pos="-1 0 1"/>
        <body name="cart" pos="0 0 0.1">
          <joint name="x" type="slide" axis="{axis}" {joint}/><geom name="cart" {geom} mass="1"/>
          <site name="eye" zaxis="0 0 -1"/>{body}
        </body>
      </worldbody>
      <actuator>{actuator}</actuator>{more}
    </mujoco>"""


def model(**parts):
    return mujoco.MjModel.from_xml_string(xml(**parts))


def cart(sections="", backend="native", **parts):
    """A pipeline on the cart, from the YAML of its sections."""
    data = spec(sections, backend=backend)
    return envspec.load(data | {"env": data["env"] | {"factory": "carts:model", "kwargs": parts}})


def motor(attributes):
    return f'<motor name="push" joint="x" {attributes}/>'


def floor(attributes=""):
    return f'<geom name="floor" type="plane" size="1 1 1" {attributes}/>'


def sensors(*each):
    return f"<sensor>{''.join(each)}</sensor>"


def tendon(attributes):
    return f'<tendon><fixed name="rope" {attributes}><joint joint="x" coef="1"/></fixed></tendon>'


GHOST = 'contype="0" conaffinity="0"'
HILL = '<asset><hfield name="hill" nrow="2" ncol="2" size="1 1 0.05 0.1" elevation="0 1 0 1"/></asset>'
SPRING = '<tendon><spatial stiffness="50" springlength="0.5"><site site="post"/><site site="eye"/></spatial></tendon>'
RAY = sensors('<rangefinder name="s" site="eye"/>')
PAIR = '<contact><pair name="both" geom1="floor" geom2="cart" adhesion="5"/></contact>'

# For each: the parts of the cart, and the words that name it.
MOVING = {
    "actuator delay": ({"actuator": motor('delay="0.03" nsample="4"')}, "`delay` of the actuator push"),
    "actuator damping": ({"actuator": motor('damping="10"')}, "`damping` of the actuator push"),
    "actuator polynomial": ({"actuator": motor('damping="0 100"')}, "`damping` of the actuator push"),
    "actuator armature": ({"actuator": motor('armature="1"')}, "`armature` of the actuator push"),
    "disabled group": ({"option": 'actuatorgroupdisable="0"'}, "actuatorgroupdisable"),
    "actearly": ({"actuator": '<general joint="x" dyntype="filter" dynprm="0.05" actearly="true"/>'}, "actearly"),
    "joint damping": ({"joint": 'damping="0 100"'}, "polynomial `damping` of the joint x"),
    "joint stiffness": ({"joint": 'stiffness="0 1e5"'}, "polynomial `stiffness` of the joint x"),
    "tendon damping": ({"more": tendon('damping="0 100"')}, "of the tendon rope"),
    "tendon stiffness": ({"more": tendon('stiffness="0 1e5"')}, "of the tendon rope"),
    "adhesion": (UPRIGHT | {"world": floor('adhesion="5" pos="0 0 0.001"')}, "`adhesion` of the geom floor"),
    "pair adhesion": (UPRIGHT | {"world": floor('pos="0 0 0.001"'), "more": PAIR}, "`adhesion` of the pair both"),
    "conveyor": (DOWN | {"world": floor('surfacevel="1 0 0 0 0 0"'), "body": ALSO_Z}, "`surfacevel` of the geom floor"),
    "drag": ({"option": 'viscosity="5"', "geom": 'type="ellipsoid" size="0.3 0.1 0.05" fluidshape="ellipsoid"'}, "fluidshape"),
    "noslip": (DOWN | {"option": 'noslip_iterations="5"', "world": floor('pos="0 0 0.001"'), "body": ALSO_Z}, "noslip"),
    "no damper": ({"flag": 'damper="disable"', "joint": 'damping="50"'}, "eulerdamp"),
    "plugin": (
        {
            "actuator": '<plugin joint="x" plugin="mujoco.pid"><config key="kp" value="40"/></plugin>',
            "more": '<extension><plugin plugin="mujoco.pid"/></extension>',
        },
        "plugins",
    ),
}  # fmt: skip
SENSING = {
    "delay": ({"more": sensors('<jointvel name="s" joint="x" delay="0.03" nsample="5"/>')}, "`delay` or `interval`"),
    "interval": ({"more": sensors('<jointvel name="s" joint="x" interval="0.04" nsample="5"/>')}, "`delay` or `interval`"),
    "height field": ({"world": f'<geom type="hfield" hfield="hill" {GHOST}/>', "more": HILL + RAY}, "height fields"),
    "cylinder": ({"world": f'<geom type="cylinder" size="1 0.02" {GHOST}/>', "more": RAY}, "cylinders"),
    "ray's point": ({"world": floor(GHOST), "more": sensors('<rangefinder name="s" site="eye" data="dist point"/>')}, "`data`"),
    "gap": (
        UPRIGHT | {"world": floor('gap="0.05" pos="0 0 -0.012"'), "more": sensors('<contact name="s" geom1="cart" geom2="floor" reduce="mindist"/>')},
        "`gap`",
    ),
    "tendon's pull": ({"more": SPRING + sensors('<force name="s" site="eye"/>')}, "spatial tendons"),
}  # fmt: skip


class DelayedCart:
    """An env in Playground's form, which makes its own data."""

    action_size = 1

    def __init__(self, impl="jax"):
        from mujoco import mjx

        self.mj_model = model(**MOVING["actuator delay"][0])
        self.mjx_model = mjx.put_model(self.mj_model, impl=impl)

    def reset(self, key):
        from mujoco import mjx

        from envspec.kinds.mujoco.mjx import state_of

        return state_of(mjx.make_data(self.mj_model, impl=self.mjx_model.impl))

    def step(self, state, action):
        from mujoco import mjx

        return state.replace(data=mjx.step(self.mjx_model, state.data.replace(ctrl=action)))

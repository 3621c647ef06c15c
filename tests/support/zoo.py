"""One model with every type of joint, actuator, tendon, equality and sensor; and a draw said again as an edit of it."""

import copy
from functools import cache

import gymnasium
import mujoco
import numpy as np

IS_MUJOCO_4 = mujoco.mj_version() >= 4_000_000

# A line that ends in C is left out for MJX, which does not have what is on it. One that starts with 3 or 4 is only for
# that major version of MuJoCo.
_XML = """
<mujoco><compiler angle="radian"/>
<option density="1.2" viscosity=".01" wind=".1 0 0"/><statistic extent="3" center="0 0 1"/>
<size nuser_body="1" nuser_jnt="1" nuser_geom="1" nuser_site="1" nuser_cam="1" nuser_tendon="1" nuser_actuator="1" nuser_sensor="1"/>
<extension><plugin plugin="mujoco.pid"/></extension> C
<default><geom contype="0" conaffinity="0"/><tendon frictionloss=".01"/>
  <default class="limb"><joint damping=".1" armature=".01" frictionloss=".02" stiffness=".5"/></default></default>
<asset><material name="paint"/><mesh name="tetra" vertex="0 0 0 .1 0 0 0 .1 0 0 0 .1"/>
  <hfield name="hills" nrow="2" ncol="2" size="1 1 .2 .1" elevation="0 1 .5 .2"/> C
</asset>
<worldbody>
  <geom name="floor" type="plane" size="5 5 1" pos="0 0 -2" contype="1" conaffinity="1"/>
  <geom name="hills" type="hfield" hfield="hills" pos="9 0 0"/> C
  <site name="top" pos="0 0 .5"/><site name="side" pos=".15 0 .3"/><site name="rail" pos=".4 0 .2"/>
  <geom name="drum" type="cylinder" size=".04 .1" pos=".15 0 .22" euler="1.5 0 0"/>
  <geom name="knob" size=".03" pos="0 .1 .25"/>
  <light name="sun" pos="0 0 3" dir="0 .1 -1"/>
  <body name="upper" childclass="limb" pos="0 0 .01" euler="0 .1 0" gravcomp=".1">
    <joint name="shoulder" axis="0 1 0" range="-1 1.2" actuatorfrcrange="-9 9" springref=".1"/>
    <geom name="bone" type="capsule" size=".03 .1" pos=".1 0 0" euler="0 1.5 0" material="paint"/>
    <site name="mid" pos=".1 0 .02"/><camera name="eye" pos="0 .1 .1" mode="trackcom" resolution="8 8"/>
    <light name="lamp" pos="0 0 .2" dir="0 0 -1" mode="track"/>
    <body name="lower" pos=".2 0 0">
      <joint name="elbow" axis="0 1 0" pos=".01 0 0" range="-.5 .8" ref=".05"/><joint name="reach" type="slide" axis="1 0 0" range="-.1 .1"/>
      <geom name="slab" type="box" size=".05 .02 .03" pos=".1 .01 0" contype="1" margin=".01"/>
      <geom name="rock" type="mesh" mesh="tetra"/><site name="end" pos=".2 0 0" euler=".1 0 0"/>
      <body name="hand" pos=".25 0 0"><joint name="wrist" type="ball"/>
        <geom name="egg" type="ellipsoid" size=".02 .03 .04" pos=".02 0 .01"/><site name="tip" pos=".05 0 0"/>
        <geom name="fin" type="ellipsoid" size=".01 .03 .04" fluidshape="ellipsoid"/> C
      </body>
    </body>
  </body>
  <body name="drone" pos="1 0 0" euler=".1 .2 .3"><freejoint name="flight"/>
    <geom name="hull" type="box" size=".1 .05 .02" pos=".01 0 0"/><site name="rotor" pos=".1 0 0"/></body>
  <body name="cube" pos="2 0 0"><freejoint name="toss"/><geom name="cube" size=".05" contype="1"/><site name="centre"/></body>
  <body name="wheel" childclass="limb" pos="3 0 0"><joint name="spin" range="-1 1"/><geom name="wheel" size=".1"/></body>
  <body name="piston" childclass="limb" pos="4 0 0"><joint name="stroke" type="slide"/><geom name="piston" size=".1"/></body>
  <body name="flap" childclass="limb" pos="5 0 0"><joint name="flap" springdamper=".1 1"/><geom name="flap" size=".1" pos=".1 0 0"/></body>
4 <body name="winch" childclass="limb" pos="0 2 0"><joint name="winch" axis="0 1 0"/><geom name="spool" type="cylinder" size=".04 .03" zaxis="0 1 0"/><site name="knot" pos="0 0 .04"/></body>
4 <body name="hinge" childclass="limb" pos="0 3 0"><joint name="bent" springyield=".2"/><geom name="leaf" size=".1" pos=".1 0 0"/></body> C
  <body name="marker" mocap="true" pos="1 0 .3"><geom name="marker" size=".01"/><site name="mark"/></body>
  <body name="guide" mocap="true" pos="2 0 .3" euler=".3 0 0"/>
  <flexcomp name="rope" type="grid" count="3 1 1" spacing=".1 .1 .1" pos="6 0 0" dim="1" radius=".01"><edge stiffness="5" damping=".1"/><contact contype="0" conaffinity="0"/></flexcomp> C
  <flexcomp name="chain" type="grid" count="2 1 1" spacing=".1 .1 .1" pos="6 1 0" dim="1" radius=".01"><edge equality="true"/><contact contype="0" conaffinity="0"/></flexcomp> C
3 <flexcomp name="cloth" type="grid" count="2 2 1" spacing=".1 .1 .1" pos="7 0 0" dim="2" radius=".01"><edge equality="vert"/><contact contype="0" conaffinity="0"/></flexcomp> C
4 <flexcomp name="cloth" type="grid" count="2 2 1" spacing=".1 .1 .1" pos="7 0 0" dim="2" radius=".01"><edge equality="true"/><contact contype="0" conaffinity="0"/></flexcomp> C
  <flexcomp name="jelly" type="grid" count="2 2 2" spacing=".1 .1 .1" pos="8 0 0" dim="3" radius=".01" dof="trilinear"><edge equality="strain"/><contact contype="0" conaffinity="0" selfcollide="none"/></flexcomp> C
4 <flexcomp name="clay" type="grid" count="2 2 2" spacing=".1 .1 .1" pos="8 1 0" dim="3" radius=".01"><elasticity young="100" yield=".1"/><contact contype="0" conaffinity="0" selfcollide="none"/></flexcomp> C
</worldbody>
<contact><pair name="touch" geom1="floor" geom2="bone" friction=".8 .6 .01 .001 .001"/><exclude body1="lower" body2="cube"/></contact>
<tendon>
  <fixed name="link" stiffness="2" armature=".01" range="-2 2" actuatorfrcrange="-5 5"><joint joint="shoulder" coef="{}"/><joint joint="elbow" coef="{}"/></fixed>
  <spatial name="cord" stiffness="3" armature=".01"><site site="top"/><site site="end"/></spatial>
  <spatial name="belt" stiffness="3" springlength=".2 .6"><site site="top"/><geom geom="drum" sidesite="side"/><site site="end"/>
    <pulley divisor="2"/><site site="top"/><geom geom="knob"/><site site="mid"/></spatial>
4 <spatial name="rubbing" stiffness="3" frictionloss="0"><site site="top"/><site site="side" capstan="{capstan}"/><site site="end"/></spatial>
4 <spatial name="winch" stiffness="3"><site site="knot"/><geom geom="spool" turns="2"/><site site="rail"/></spatial> C
4 <spatial name="putty" stiffness="3" springyield=".1"><site site="top"/><site site="mid"/></spatial> C
</tendon>
<equality>
  <connect name="pin" body1="cube" body2="guide" anchor="0 0 .1"/><weld name="grip" body1="marker" body2="drone" anchor=".01 0 0"/>
  <weld name="posed" body1="hand" body2="cube" relpose="1 0 0 1 0 0 0" active="false"/>
  <connect name="tie" site1="centre" site2="mark" active="false"/><weld name="clamp" site1="rotor" site2="mark" active="false"/>
  <joint name="gears" joint1="flap" joint2="stroke"/><tendon name="pair" tendon1="link" tendon2="cord" active="false"/>
</equality>
<actuator>
  <motor name="motor" joint="stroke" gear="2" armature=".03" ctrlrange="-1 1" forcerange="-2 3"/>
  <position name="position" joint="elbow" kp="5" kv=".2" timeconst=".01"/>
  <position name="damped" joint="shoulder" kp="5" dampratio="1" inheritrange="1"/>
  <velocity name="velocity" tendon="link" kv=".3" armature=".02"/>
  <intvelocity name="intvelocity" joint="flap" kp="4" kv=".1" actrange="-1 1"/>
  <damper name="damper" joint="flap" kv=".4" ctrlrange="0 1"/>
  <cylinder name="cylinder" joint="reach" area="2" bias="0 -1 -.1"/>
  <muscle name="muscle" joint="spin" force="10"/>
  <muscle name="biceps" tendon="cord" lengthrange=".3 .9"/>
  <general name="thrust" site="rotor" gear="0 0 1 0 0 .1"/>
  <general name="in_parent" jointinparent="wrist" gear="0 1 0"/>
  <general name="reaching" site="tip" refsite="top" gear="1 0 0 0 0 0"/>
  <general name="crank" cranksite="end" slidersite="rail" cranklength=".9"/> C
  <adhesion name="adhesion" body="cube" ctrlrange="0 1" gain="2"/> C
  <pid name="pid" joint="elbow" kp="6" kv=".3" ki="2" forcerange="-1 1"/> C
  <orientation name="orientation" joint="wrist" kp="3" kv=".1"/> C
  <dcmotor name="dcmotor" joint="reach" motorconst=".1" resistance="2"/> C
  <dcmotor name="dcservo" joint="flap" motorconst=".1" resistance="2" controller="5 1 2" input="pos"/> C
  <motor name="late" joint="elbow" nsample="3" delay=".002" ctrlrange="-2 2"/> C
  <plugin name="plugin" plugin="mujoco.pid" joint="reach"><config key="kp" value="3"/></plugin> C
  <general name="callback" joint="reach" gaintype="user" biastype="user" dyntype="user"/> C
</actuator>
<sensor>
  <touch site="tip"/><accelerometer site="tip"/><velocimeter site="tip"/><gyro site="tip"/>
  <force site="tip"/><torque site="tip"/><rangefinder site="tip"/> C
  <magnetometer site="tip"/><camprojection site="tip" camera="eye"/>
  <jointpos joint="elbow"/><jointvel joint="elbow"/><tendonpos tendon="link"/><tendonvel tendon="link"/>
  <actuatorpos actuator="motor"/><actuatorvel actuator="motor"/><actuatorfrc actuator="motor"/>
  <jointactuatorfrc joint="elbow"/><tendonactuatorfrc tendon="link"/><ballquat joint="wrist"/><ballangvel joint="wrist"/>
  <jointlimitpos joint="elbow"/><jointlimitvel joint="elbow"/><jointlimitfrc joint="elbow"/> C
  <tendonlimitpos tendon="link"/><tendonlimitvel tendon="link"/><tendonlimitfrc tendon="link"/> C
  <framepos objtype="site" objname="tip"/><framequat objtype="site" objname="tip"/><framexaxis objtype="site" objname="tip"/>
  <frameyaxis objtype="site" objname="tip"/><framezaxis objtype="site" objname="tip"/><framelinvel objtype="site" objname="tip"/>
  <frameangvel objtype="site" objname="tip"/><framelinacc objtype="site" objname="tip"/><frameangacc objtype="site" objname="tip"/>
  <subtreecom body="upper"/><subtreelinvel body="upper"/><subtreeangmom body="upper"/><clock/><contact geom1="floor" geom2="cube"/>
  <insidesite site="top" objtype="site" objname="tip"/><distance geom1="slab" geom2="cube"/><normal geom1="slab" geom2="cube"/> C
  <fromto geom1="slab" geom2="cube"/><e_potential/><e_kinetic/><tactile geom="rock" mesh="tetra"/><user dim="1"/> C
  <jointpos name="old" joint="elbow" nsample="3" delay=".002" interval=".004"/> C
</sensor>
<keyframe><key name="home"/></keyframe>
<custom><numeric name="number" data="1 2"/><tuple name="tuple"><element objtype="body" objname="cube" prm="1"/></tuple></custom>
</mujoco>"""


@cache
def pinned(on_mjx, coefficients=(1, -0.5), capstan=0.3):
    """The spec with each inertia pinned, so that it does not follow the geoms; and its model."""
    lines = [line.removesuffix(" C") for line in _XML.splitlines() if not (on_mjx and line.endswith(" C"))]
    lines = [line.lstrip("34") for line in lines if not line.startswith("3" if IS_MUJOCO_4 else "4")]
    spec = mujoco.MjSpec.from_string("\n".join(lines).format(*coefficients, capstan=capstan))
    if on_mjx and not (on_mjx == "warp" and IS_MUJOCO_4):  # the others ignore an actuator's armature
        for actuator in spec.actuators:
            actuator.armature = 0
    model = spec.compile()
    for body in spec.bodies[1:]:
        found = model.body(body.id)
        body.explicitinertial, body.mass, body.inertia = True, found.mass[0], found.inertia
        body.ipos, body.iquat = found.ipos, found.iquat
    for kind, prefix in ((spec.bodies[1:], "body"), (spec.geoms, "geom"), (spec.sites, "site")):
        for part in kind:
            if prefix != "geom" or not part.meshname:
                part.alt.type, part.quat = (
                    mujoco.mjtOrientation.mjORIENTATION_QUAT,
                    getattr(model, f"{prefix}_quat")[part.id],
                )
    return spec, spec.compile()


_LISTS = {
    "body": "bodies", "jnt": "joints", "dof": "joints", "geom": "geoms", "site": "sites", "cam": "cameras",
    "light": "lights", "mat": "materials", "pair": "pairs", "eq": "equalities", "tendon": "tendons",
    "actuator": "actuators", "sensor": "sensors", "key": "keys", "hfield": "hfields", "flex": "flexes",
}  # fmt: skip
_RENAMED = {
    "jnt_solref": "solref_limit", "jnt_solimp": "solimp_limit", "dof_solref": "solref_friction",
    "dof_solimp": "solimp_friction", "tendon_solref_lim": "solref_limit", "tendon_solimp_lim": "solimp_limit",
    "tendon_solref_fri": "solref_friction", "tendon_solimp_fri": "solimp_friction",
    "tendon_lengthspring": "springlength", "cam_sensorsize": "sensor_size", "flex_yield": "stressyield",
}  # fmt: skip
# The spec has no attribute for these, and nothing is derived from them.
COPIED = {"numeric_data", "tuple_objprm", "hfield_data", "cam_intrinsic", "cam_sensorsize", "geom_fluid"}


def edit_field(spec, model, field, values):
    """Give the spec's parts the values of a field of the model, wherever they differ from that model's."""
    prefix, _, name = field.partition("_")
    if field.startswith("opt."):
        setattr(spec.option, field[4:], values)
        return
    for row in np.flatnonzero((values != getattr(model, field)).reshape(len(values), -1).any(axis=1)):
        if prefix.startswith("qpos"):
            joint = spec.joints[np.flatnonzero(model.jnt_qposadr <= row)[-1]]
            setattr(joint, "ref" if field == "qpos0" else "springref", values[row])
        elif field == "eq_data":  # the rest of the row is what the compiler derives
            spec.equalities[row].data[:3] = values[row, :3]
        else:
            owner = model.dof_jntid[row] if prefix == "dof" else row
            if name in ("gear", "lengthrange", "ctrlrange"):
                owner = np.flatnonzero(
                    (model.actuator_ctrladr if name == "ctrlrange" else model.actuator_outadr) <= row
                )[-1]
            attribute = "userdata" if name == "user" else _RENAMED.get(field, name)
            _assign(getattr(spec, _LISTS[prefix])[owner], attribute, values[row])


def _assign(part, attribute, value):
    """A stiffness or a damping is the first coefficient of a polynomial in the spec."""
    old = np.array(getattr(part, attribute.removesuffix("poly")), float)
    if old.size > np.size(value) and attribute.startswith(("stiffness", "damping")):
        old[np.s_[1:] if attribute.endswith("poly") else 0] = value
        value = old
    setattr(part, attribute.removesuffix("poly"), value[: old.size] if old.size and np.ndim(value) else value)


def arrays(model):
    """Every array of a model, and every number of its options and statistics."""
    found = {name: getattr(model, name) for name in dir(model) if name[0] != "_"}
    found = {name: value for name, value in found.items() if isinstance(value, np.ndarray) or name.startswith("flg_")}
    for part in ("opt", "stat"):
        owner = getattr(model, part)
        found |= {f"{part}.{name}": getattr(owner, name) for name in dir(owner) if name[0] != "_"}
    return {name: np.array(value) for name, value in found.items()}


def by_hand(model):
    """What envs do to their model after compiling it, without telling MuJoCo."""
    model.eq_data[model.eq("grip").id, :10] = [0, 0, 0, 0, 0, 0, 1, 0, 0, 0]
    model.eq_data[model.eq("pin").id, 3:6] = 0.3
    model.tendon_lengthspring[model.tendon("cord").id] = 0.25
    model.body_mass[model.body("hand").id] *= 3
    model.body_inertia[model.body("drone").id] = [0.001, 0.001, 0.01]
    model.geom_size[model.geom("slab").id] *= 2
    model.site_quat[model.site("end").id] *= 2
    model.site_sameframe[model.site("centre").id] = 0
    model.actuator_biasprm[model.actuator("position").id, 1] = -7


class Zoo(gymnasium.Env):
    def __init__(self, edited=False):
        self.model = copy.copy(pinned(False)[1])
        self.data = mujoco.MjData(self.model)
        self.observation_space = self.action_space = gymnasium.spaces.Box(-1, 1, (1,))
        if edited:
            by_hand(self.model)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 0.0, True, False, {}


class MjxZoo:
    action_size = 1

    def __init__(self, edited=False, impl="jax"):
        from mujoco import mjx

        self._mj_model = copy.copy(pinned("warp" if impl == "warp" else True)[1])
        if edited:
            by_hand(self._mj_model)
        self._mjx_model = mjx.put_model(self._mj_model, impl=impl)

    def reset(self, key):
        from brax.envs import State
        from mujoco import mjx

        return State(
            mjx.make_data(
                self._mj_model if self._mjx_model.impl.value == "warp" else self._mjx_model, impl=self._mjx_model.impl
            ),
            np.zeros(1),
            0.0,
            0.0,
        )

    def step(self, state, action):
        return state

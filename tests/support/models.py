"""Small MuJoCo models."""

# For the toy envs, which read it and never simulate it.
TOY = """
<mujoco><worldbody>
  <geom name="floor" type="plane" size="1 1 1"/>
  <body name="cart"><joint name="a" type="slide" damping="1"/><geom size=".1" mass="2" pos="0 0 1"/></body>
</worldbody></mujoco>"""

FREE = """
<mujoco><option timestep=".004" density="1.2" viscosity=".01" tolerance="1e-14" iterations="50" ls_iterations="50"/>
<worldbody>
  <geom name="floor" type="plane" size="2 2 1" friction=".2"/>
  <body name="base" pos="0 0 .095" euler="3 4 0"><freejoint name="root"/>
    <geom name="ball" size=".1" mass="2" pos=".01 0 0"/>
    <body name="arm" pos=".2 0 0">
      <joint name="elbow" axis="0 1 0" damping=".1" armature=".01" frictionloss=".05" stiffness="1"/>
      <geom name="rod" type="capsule" size=".08 .05" pos=".05 0 0" euler="10 80 0" contype="0" conaffinity="0"/>
      <body name="hand" pos=".2 0 .1"><joint name="wrist" type="ball" damping=".02" armature=".002" frictionloss=".01"/>
        <geom name="box" type="box" size=".03 .04 .05" pos=".02 .01 0" contype="0" conaffinity="0"/>
        <geom name="can" type="cylinder" size=".02 .03" contype="0" conaffinity="0"/>
        <geom name="egg" type="ellipsoid" size=".02 .03 .01" contype="0" conaffinity="0"/>
      </body>
    </body>
  </body>
</worldbody>
<contact><pair name="scrape" geom1="floor" geom2="rod" friction=".3 .3 .005 .0001 .0001"/></contact>
<actuator><position name="lift" joint="elbow" kp="4" kv=".2" forcerange="-1 1"/></actuator>
</mujoco>"""

SERVOS = """
<mujoco><option timestep=".004" density="1.2" viscosity=".01" tolerance="1e-14"/>
<default><geom contype="0" conaffinity="0"/>
  <joint axis="0 1 0" damping=".1" armature=".01" frictionloss=".02" stiffness=".5" range="-8 8"/></default>
<worldbody>
  <body name="upper"><joint name="a"/><geom name="g_a" type="capsule" fromto="0 0 0 .2 0 0" size=".03"/>
    <body name="lower" pos=".2 0 0"><joint name="b"/><geom name="g_b" type="capsule" fromto="0 0 0 .2 .02 0" size=".02"/>
      <body name="tip" pos=".2 0 0"><joint name="c" axis="1 0 0"/><geom name="g_c" type="box" size=".02 .03 .04" pos="0 .02 0"/></body>
    </body>
  </body>
</worldbody>
<contact><pair name="touch" geom1="g_a" geom2="g_b" margin="-1"/></contact>
<actuator>
  <position name="a" joint="a" kp="10" kv=".5" forcerange="-3 3"/>
  <position name="b" joint="b" kp="8" kv=".3" forcerange="-2 4" gear="1.5"/>
  <position joint="c" kp="2" kv=".1" forcerange="-1 1"/>
</actuator>
<sensor><jointpos name="angle" joint="b"/><subtreelinvel name="drift" body="upper"/></sensor>
<keyframe><key name="home" qpos=".1 .2 .3"/><key name="away" qpos=".3 .2 .1"/></keyframe>
</mujoco>"""

TENDONS = """
<mujoco><option timestep=".004" density="1.2" viscosity=".01" tolerance="1e-14"/>
<default><geom contype="0" conaffinity="0"/><joint damping=".1" armature=".01" frictionloss=".02" stiffness=".5"/></default>
<worldbody><site name="top" pos="0 0 .3"/>
  <body name="upper"><joint name="a" axis="0 1 0"/><geom name="g_a" type="capsule" fromto="0 0 0 .2 0 0" size=".03"/>
    <body name="lower" pos=".2 0 0"><joint name="b" axis="0 1 0"/>
      <geom name="g_b" type="capsule" fromto="0 0 0 .2 0 .02" size=".02"/><site name="end" pos=".2 0 0"/>
    </body>
  </body>
</worldbody>
<contact><pair name="touch" geom1="g_a" geom2="g_b" margin="-1"/></contact>
<tendon>
  <fixed name="link" stiffness="2"><joint joint="a" coef="1"/><joint joint="b" coef="-.5"/></fixed>
  <spatial name="rope" range="0 .505" armature=".01"><site site="top"/><site site="end"/></spatial>
</tendon>
<equality><tendon tendon1="link"/></equality>
<actuator><position name="pull" tendon="link" kp="3" kv=".1" forcerange="-2 2"/></actuator>
</mujoco>"""

# Within what all of Brax's backends take, with every feature in play from the first step.
UNIVERSAL = """
<mujoco><option timestep=".004" density="1" viscosity=".01" iterations="4"/>
<worldbody>
  <geom name="floor" type="plane" size="2 2 1" friction=".1"/>
  <body name="base" pos="0 0 .095"><freejoint/><geom name="ball" size=".1" mass="2" friction=".3"/>
    <body name="arm" pos=".2 0 0"><joint name="elbow" axis="0 0 1" damping=".1" armature=".01" frictionloss=".05" stiffness="1"/>
      <geom name="knob" size=".1" pos=".1 0 0" mass="1" contype="0" conaffinity="0"/>
    </body>
  </body>
</worldbody>
<contact><pair name="scrape" geom1="floor" geom2="knob" friction=".3 .3 .005 .0001 .0001"/></contact>
<actuator><position name="swing" joint="elbow" kp="20" kv=".2" forcerange="-8 8"/></actuator>
</mujoco>"""

FLOATING = """
<mujoco><option gravity="0 0 0" timestep=".01"/><worldbody>
  <body name="box" euler="0 0 90"><freejoint/><geom name="box" type="box" size=".1 .1 .1" mass="3" contype="0"/></body>
</worldbody></mujoco>"""

BOX_ON_FLOOR = """
<mujoco><option timestep=".004"/><worldbody>
  <geom name="floor" type="plane" size="2 2 1"/>
  <body name="box" pos="0 0 .1"><joint name="x" type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/>
    <geom name="box" size=".1"/></body>
</worldbody><actuator><motor joint="x"/></actuator></mujoco>"""

LEDGE = """
<mujoco><option timestep=".005"/><worldbody>
  <geom name="ledge" type="box" size=".02 .3 .05"/><geom name="far" size=".01" pos="0 1 0"/>
  <body name="ball" pos=".15 0 .15"><joint type="slide" axis="0 0 1"/><geom size=".05"/></body>
</worldbody></mujoco>"""

ONE_SERVO = """
<mujoco><option gravity="0 0 0" timestep=".01"/><worldbody>
  <body name="arm"><joint name="hinge" damping="2"/><geom size=".1" pos=".1 0 0" contype="0"/></body>
</worldbody><actuator><position name="servo" joint="hinge" kp="10"/></actuator></mujoco>"""

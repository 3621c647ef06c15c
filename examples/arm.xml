<!-- A SCARA arm of primitives on a table. Its gripper always points down, and only its palm and fingers collide. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <!-- An elliptic cone with a high impratio keeps what is held from creeping out of the fingers. -->
  <option timestep="0.01" integrator="implicitfast" cone="elliptic" impratio="10" iterations="20"/>

  <default>
    <default class="arm">
      <geom contype="0" conaffinity="0" rgba="0.9 0.55 0.1 1"/>
      <joint armature="0.02"/>
      <position inheritrange="1"/>
      <!-- A contact has the greater friction of its two geoms. That is low here, so the object's own counts. -->
      <default class="hand">
        <geom type="box" conaffinity="1" friction="0.2" solimp="0.99 0.999 0.001" rgba="0.25 0.27 0.3 1"/>
        <default class="finger">
          <joint type="slide" range="0 0.045" armature="0.3"/>
          <geom size="0.014 0.006 0.035" mass="0.04"/>
        </default>
      </default>
    </default>
  </default>

  <asset>
    <texture type="skybox" builtin="gradient" width="32" height="32" rgb1="0.6 0.75 0.9" rgb2="1 1 1"/>
  </asset>

  <worldbody>
    <light pos="0.6 -0.4 1.5" dir="-0.3 0.4 -1.5"/>
    <camera name="front" pos="0.95 -0.5 0.5" xyaxes="0.6 0.8 0 -0.26 0.2 0.95"/>
    <geom name="table" type="plane" size="0.7 0.7 0.1" friction="0.2" rgba="0.8 0.75 0.65 1"/>
    <body name="base" childclass="arm">
      <geom type="cylinder" fromto="0 0 0 0 0 0.32" size="0.05" mass="3" rgba="0.25 0.27 0.3 1"/>
      <body name="upper_arm" pos="0 0 0.35">
        <joint name="shoulder" range="-2 2"/>
        <geom type="capsule" fromto="0 0 0 0.25 0 0" size="0.035" mass="1.2"/>
        <body name="forearm" pos="0.25 0 0.05">
          <joint name="elbow" range="0.2 2.6"/>
          <geom type="capsule" fromto="0 0 0 0.25 0 0" size="0.03" mass="0.8"/>
          <body name="quill" pos="0.25 0 -0.315">
            <joint name="height" type="slide" range="0 0.2" armature="0.5"/>
            <geom type="cylinder" fromto="0 0 0 0 0 0.36" size="0.01" mass="0.2" rgba="0.8 0.8 0.8 1"/>
            <body name="hand">
              <joint name="wrist" range="-2.5 2.5"/>
              <geom name="palm" class="hand" size="0.02 0.06 0.01" mass="0.2"/>
              <site name="grip" pos="0 0 -0.065" size="0.003"/>
              <body name="left_finger" pos="0 0.006 -0.045">
                <joint name="left_finger" class="finger" axis="0 1 0"/>
                <geom name="left_finger" class="finger"/>
              </body>
              <body name="right_finger" pos="0 -0.006 -0.045">
                <joint name="right_finger" class="finger" axis="0 -1 0"/>
                <geom name="right_finger" class="finger"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <equality>
    <joint joint1="right_finger" joint2="left_finger" solimp="0.99 0.999 0.001"/>
  </equality>

  <actuator>
    <position name="shoulder" joint="shoulder" class="arm" kp="200" kv="14" forcerange="-30 30"/>
    <position name="elbow" joint="elbow" class="arm" kp="100" kv="6" forcerange="-15 15"/>
    <position name="height" joint="height" class="arm" kp="2000" kv="100" forcerange="-40 40"/>
    <position name="wrist" joint="wrist" class="arm" kp="20" kv="1.2" forcerange="-3 3"/>
    <position name="fingers" joint="left_finger" class="arm" kp="1000" kv="50" forcerange="-20 20"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="-0.8 1.6 0.08 -0.8 0.045 0.045" ctrl="-0.8 1.6 0.08 -0.8 0.045"/>
  </keyframe>
</mujoco>

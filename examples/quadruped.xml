<!-- A 9 kg quadruped of primitives, with a position servo on each of its 12 joints. Only its feet touch the floor. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <!-- The solver converges within these limits, so all backends agree. Without limits, MJX is several times slower. -->
  <option timestep="0.005" integrator="implicitfast" iterations="10" ls_iterations="8"/>

  <default>
    <default class="robot">
      <geom contype="0" conaffinity="0" rgba="0.25 0.27 0.3 1"/>
      <joint axis="0 1 0" damping="0.1" armature="0.01"/>
      <position kp="30" kv="0.6" forcerange="-20 20" inheritrange="1"/>
      <default class="motor"><geom type="sphere" size="0.04" mass="0.5"/></default>
      <default class="hip"><joint axis="1 0 0" range="-0.7 0.7"/></default>
      <default class="thigh">
        <joint range="-0.6 2.2"/>
        <geom type="capsule" size="0.02" fromto="0 0 0 0 0 -0.18" mass="0.45"/>
      </default>
      <default class="calf">
        <joint range="-2.6 -0.6"/>
        <geom type="capsule" size="0.012" fromto="0 0 0 0 0 -0.18" mass="0.12"/>
      </default>
      <default class="foot"><geom type="sphere" size="0.022" pos="0 0 -0.18" mass="0.04" conaffinity="1"/></default>
    </default>
  </default>

  <asset>
    <texture type="skybox" builtin="gradient" width="32" height="32" rgb1="0.6 0.75 0.9" rgb2="1 1 1"/>
    <texture name="tiles" type="2d" builtin="checker" width="64" height="64" rgb1="0.8 0.8 0.8" rgb2="0.7 0.7 0.7"/>
    <material name="tiles" texture="tiles" texrepeat="2 2" texuniform="true"/>
  </asset>

  <worldbody>
    <light dir="0.3 0.4 -1" directional="true" diffuse="0.4 0.4 0.4" castshadow="false"/>
    <!-- With the higher priority, the floor's friction is the one that counts. -->
    <geom name="floor" type="plane" size="0 0 0.1" material="tiles" friction="0.8" priority="1" conaffinity="0"/>
    <body name="trunk" pos="0 0 0.4" childclass="robot">
      <freejoint/>
      <light mode="trackcom" pos="-0.3 -0.3 2" dir="0.3 0.3 -2" diffuse="0.35 0.35 0.35"/>
      <camera name="side" mode="trackcom" pos="0 -1.3 0.4" xyaxes="1 0 0 0 0.3 1"/>
      <geom type="box" size="0.22 0.07 0.045" mass="4.5" rgba="0.9 0.55 0.1 1"/>
      <body name="front_left_hip" pos="0.19 0.07 0">
        <joint name="front_left_hip" class="hip"/>
        <geom class="motor" pos="0 0.02 0"/>
        <body name="front_left_thigh" pos="0 0.07 0">
          <joint name="front_left_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="front_left_calf" pos="0 0 -0.18">
            <joint name="front_left_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="front_left_foot" class="foot"/>
            <site name="front_left_foot" pos="0 0 -0.18"/>
          </body>
        </body>
      </body>
      <body name="front_right_hip" pos="0.19 -0.07 0">
        <joint name="front_right_hip" class="hip"/>
        <geom class="motor" pos="0 -0.02 0"/>
        <body name="front_right_thigh" pos="0 -0.07 0">
          <joint name="front_right_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="front_right_calf" pos="0 0 -0.18">
            <joint name="front_right_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="front_right_foot" class="foot"/>
            <site name="front_right_foot" pos="0 0 -0.18"/>
          </body>
        </body>
      </body>
      <body name="rear_left_hip" pos="-0.19 0.07 0">
        <joint name="rear_left_hip" class="hip"/>
        <geom class="motor" pos="0 0.02 0"/>
        <body name="rear_left_thigh" pos="0 0.07 0">
          <joint name="rear_left_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="rear_left_calf" pos="0 0 -0.18">
            <joint name="rear_left_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="rear_left_foot" class="foot"/>
            <site name="rear_left_foot" pos="0 0 -0.18"/>
          </body>
        </body>
      </body>
      <body name="rear_right_hip" pos="-0.19 -0.07 0">
        <joint name="rear_right_hip" class="hip"/>
        <geom class="motor" pos="0 -0.02 0"/>
        <body name="rear_right_thigh" pos="0 -0.07 0">
          <joint name="rear_right_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="rear_right_calf" pos="0 0 -0.18">
            <joint name="rear_right_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="rear_right_foot" class="foot"/>
            <site name="rear_right_foot" pos="0 0 -0.18"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="front_left_hip" joint="front_left_hip" class="hip"/>
    <position name="front_left_thigh" joint="front_left_thigh" class="thigh"/>
    <position name="front_left_calf" joint="front_left_calf" class="calf"/>
    <position name="front_right_hip" joint="front_right_hip" class="hip"/>
    <position name="front_right_thigh" joint="front_right_thigh" class="thigh"/>
    <position name="front_right_calf" joint="front_right_calf" class="calf"/>
    <position name="rear_left_hip" joint="rear_left_hip" class="hip"/>
    <position name="rear_left_thigh" joint="rear_left_thigh" class="thigh"/>
    <position name="rear_left_calf" joint="rear_left_calf" class="calf"/>
    <position name="rear_right_hip" joint="rear_right_hip" class="hip"/>
    <position name="rear_right_thigh" joint="rear_right_thigh" class="thigh"/>
    <position name="rear_right_calf" joint="rear_right_calf" class="calf"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0 0.247 1 0 0 0 0 0.9 -1.8 0 0.9 -1.8 0 0.9 -1.8 0 0.9 -1.8"
         ctrl="0 0.9 -1.8 0 0.9 -1.8 0 0.9 -1.8 0 0.9 -1.8"/>
  </keyframe>
</mujoco>

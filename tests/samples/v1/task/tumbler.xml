<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.005"/>
  <default><geom contype="0" conaffinity="0"/><joint damping="0.02" armature="0.01"/></default>
  <worldbody>
    <body name="trunk" pos="0 0 1" euler="0.3 0.2 0.1">
      <freejoint/><geom type="box" size="0.2 0.1 0.05" pos="0.05 0.02 0" mass="2"/><site name="imu"/>
      <body name="arm" pos="0.2 0 0">
        <joint name="elbow" axis="0 1 0" range="-0.5 1"/><geom size="0.05" pos="0.2 0 0" mass="0.5"/><site name="wrist"/>
        <body name="hand" pos="0.3 0 0">
          <joint name="wrist" type="ball" range="0 0.6"/><geom size="0.04" pos="0.1 0 0" mass="0.2"/>
          <site name="tip" pos="0.1 0 0"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="elbow" joint="elbow" kp="5" ctrlrange="-1 1"/><motor name="thrust" site="imu" gear="0 0 9 0.3 0 0"/>
  </actuator>
  <sensor>
    <velocimeter name="imu_speed" site="imu"/><gyro name="imu_spin" site="imu"/>
    <velocimeter name="arm_speed" site="wrist"/><gyro name="arm_spin" site="wrist"/>
  </sensor>
</mujoco>

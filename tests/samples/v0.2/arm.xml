<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default><geom contype="0" conaffinity="0"/><joint axis="0 1 0" range="-2 2" damping="0.05" armature="0.01"/></default>
  <worldbody>
    <body name="upper" pos="0 0 1">
      <joint name="shoulder"/><geom type="capsule" size="0.02" fromto="0 0 0 0 0 -0.3" mass="0.5"/>
      <body name="lower" pos="0 0 -0.3">
        <joint name="elbow"/><geom type="capsule" size="0.02" fromto="0 0 0 0 0 -0.2" mass="0.3"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="shoulder" joint="shoulder" kp="8" kv="0.3" ctrlrange="-1.5 1.5"/>
    <position name="elbow" joint="elbow" kp="4" kv="0.1" ctrlrange="-1.5 1.5"/>
  </actuator>
  <keyframe><key name="home" qpos="0.2 -0.3" ctrl="0.2 -0.3"/></keyframe>
</mujoco>

<!-- A 4 kg quadruped, as a maker would ship it: links, joints and limits, with no servos, ground or pose. -->
<robot name="dog">
  <link name="base">
    <inertial><mass value="2"/><inertia ixx="0.003" iyy="0.016" izz="0.017" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><box size="0.3 0.1 0.07"/></geometry></collision>
  </link>

  <joint name="FL_hip_joint" type="revolute">
    <parent link="base"/><child link="FL_hip"/><origin xyz="0.14 0.05 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="6" velocity="25"/>
  </joint>
  <link name="FL_hip">
    <inertial><mass value="0.25"/><inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><sphere radius="0.03"/></geometry></collision>
  </link>
  <joint name="FL_thigh_joint" type="revolute">
    <parent link="FL_hip"/><child link="FL_thigh"/><origin xyz="0 0.05 0"/><axis xyz="0 1 0"/>
    <limit lower="-0.8" upper="2.4" effort="6" velocity="25"/>
  </joint>
  <link name="FL_thigh">
    <inertial><origin xyz="0 0 -0.065"/><mass value="0.2"/><inertia ixx="3e-4" iyy="3e-4" izz="4e-5" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.065"/><geometry><box size="0.03 0.02 0.13"/></geometry></collision>
  </link>
  <joint name="FL_calf_joint" type="revolute">
    <parent link="FL_thigh"/><child link="FL_calf"/><origin xyz="0 0 -0.13"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="-0.5" effort="6" velocity="25"/>
  </joint>
  <link name="FL_calf">
    <inertial><origin xyz="0 0 -0.06"/><mass value="0.05"/><inertia ixx="7e-5" iyy="7e-5" izz="2e-6" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.06"/><geometry><box size="0.012 0.012 0.11"/></geometry></collision>
  </link>
  <joint name="FL_ankle" type="fixed">
    <parent link="FL_calf"/><child link="FL_foot"/><origin xyz="0 0 -0.13"/>
  </joint>
  <link name="FL_foot">
    <inertial><mass value="0.01"/><inertia ixx="1e-6" iyy="1e-6" izz="1e-6" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><sphere radius="0.015"/></geometry></collision>
  </link>

  <joint name="FR_hip_joint" type="revolute">
    <parent link="base"/><child link="FR_hip"/><origin xyz="0.14 -0.05 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="6" velocity="25"/>
  </joint>
  <link name="FR_hip">
    <inertial><mass value="0.25"/><inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><sphere radius="0.03"/></geometry></collision>
  </link>
  <joint name="FR_thigh_joint" type="revolute">
    <parent link="FR_hip"/><child link="FR_thigh"/><origin xyz="0 -0.05 0"/><axis xyz="0 1 0"/>
    <limit lower="-0.8" upper="2.4" effort="6" velocity="25"/>
  </joint>
  <link name="FR_thigh">
    <inertial><origin xyz="0 0 -0.065"/><mass value="0.2"/><inertia ixx="3e-4" iyy="3e-4" izz="4e-5" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.065"/><geometry><box size="0.03 0.02 0.13"/></geometry></collision>
  </link>
  <joint name="FR_calf_joint" type="revolute">
    <parent link="FR_thigh"/><child link="FR_calf"/><origin xyz="0 0 -0.13"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="-0.5" effort="6" velocity="25"/>
  </joint>
  <link name="FR_calf">
    <inertial><origin xyz="0 0 -0.06"/><mass value="0.05"/><inertia ixx="7e-5" iyy="7e-5" izz="2e-6" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.06"/><geometry><box size="0.012 0.012 0.11"/></geometry></collision>
  </link>
  <joint name="FR_ankle" type="fixed">
    <parent link="FR_calf"/><child link="FR_foot"/><origin xyz="0 0 -0.13"/>
  </joint>
  <link name="FR_foot">
    <inertial><mass value="0.01"/><inertia ixx="1e-6" iyy="1e-6" izz="1e-6" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><sphere radius="0.015"/></geometry></collision>
  </link>

  <joint name="RL_hip_joint" type="revolute">
    <parent link="base"/><child link="RL_hip"/><origin xyz="-0.14 0.05 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="6" velocity="25"/>
  </joint>
  <link name="RL_hip">
    <inertial><mass value="0.25"/><inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><sphere radius="0.03"/></geometry></collision>
  </link>
  <joint name="RL_thigh_joint" type="revolute">
    <parent link="RL_hip"/><child link="RL_thigh"/><origin xyz="0 0.05 0"/><axis xyz="0 1 0"/>
    <limit lower="-0.8" upper="2.4" effort="6" velocity="25"/>
  </joint>
  <link name="RL_thigh">
    <inertial><origin xyz="0 0 -0.065"/><mass value="0.2"/><inertia ixx="3e-4" iyy="3e-4" izz="4e-5" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.065"/><geometry><box size="0.03 0.02 0.13"/></geometry></collision>
  </link>
  <joint name="RL_calf_joint" type="revolute">
    <parent link="RL_thigh"/><child link="RL_calf"/><origin xyz="0 0 -0.13"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="-0.5" effort="6" velocity="25"/>
  </joint>
  <link name="RL_calf">
    <inertial><origin xyz="0 0 -0.06"/><mass value="0.05"/><inertia ixx="7e-5" iyy="7e-5" izz="2e-6" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.06"/><geometry><box size="0.012 0.012 0.11"/></geometry></collision>
  </link>
  <joint name="RL_ankle" type="fixed">
    <parent link="RL_calf"/><child link="RL_foot"/><origin xyz="0 0 -0.13"/>
  </joint>
  <link name="RL_foot">
    <inertial><mass value="0.01"/><inertia ixx="1e-6" iyy="1e-6" izz="1e-6" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><sphere radius="0.015"/></geometry></collision>
  </link>

  <joint name="RR_hip_joint" type="revolute">
    <parent link="base"/><child link="RR_hip"/><origin xyz="-0.14 -0.05 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="6" velocity="25"/>
  </joint>
  <link name="RR_hip">
    <inertial><mass value="0.25"/><inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><sphere radius="0.03"/></geometry></collision>
  </link>
  <joint name="RR_thigh_joint" type="revolute">
    <parent link="RR_hip"/><child link="RR_thigh"/><origin xyz="0 -0.05 0"/><axis xyz="0 1 0"/>
    <limit lower="-0.8" upper="2.4" effort="6" velocity="25"/>
  </joint>
  <link name="RR_thigh">
    <inertial><origin xyz="0 0 -0.065"/><mass value="0.2"/><inertia ixx="3e-4" iyy="3e-4" izz="4e-5" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.065"/><geometry><box size="0.03 0.02 0.13"/></geometry></collision>
  </link>
  <joint name="RR_calf_joint" type="revolute">
    <parent link="RR_thigh"/><child link="RR_calf"/><origin xyz="0 0 -0.13"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="-0.5" effort="6" velocity="25"/>
  </joint>
  <link name="RR_calf">
    <inertial><origin xyz="0 0 -0.06"/><mass value="0.05"/><inertia ixx="7e-5" iyy="7e-5" izz="2e-6" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.06"/><geometry><box size="0.012 0.012 0.11"/></geometry></collision>
  </link>
  <joint name="RR_ankle" type="fixed">
    <parent link="RR_calf"/><child link="RR_foot"/><origin xyz="0 0 -0.13"/>
  </joint>
  <link name="RR_foot">
    <inertial><mass value="0.01"/><inertia ixx="1e-6" iyy="1e-6" izz="1e-6" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><sphere radius="0.015"/></geometry></collision>
  </link>
</robot>

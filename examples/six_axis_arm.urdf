<?xml version="1.0"?>
<!-- An imaginary six-axis arm with 0.8 m of reach. At zero, the upper arm is upright and the forearm level. -->
<robot name="six_axis_arm">
  <link name="base"/>

  <joint name="waist" type="revolute">
    <parent link="base"/>
    <child link="turret"/>
    <origin xyz="0 0 0.08"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" effort="80" velocity="2.5"/>
  </joint>
  <link name="turret">
    <inertial>
      <origin xyz="0 0 0.06"/>
      <mass value="3.0"/>
      <inertia ixx="0.012" iyy="0.012" izz="0.008" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="shoulder" type="revolute">
    <parent link="turret"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.12"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="100" velocity="2.5"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.17"/>
      <mass value="4.0"/>
      <inertia ixx="0.065" iyy="0.065" izz="0.008" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0 0 0.38"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="1.2" effort="60" velocity="2.5"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0.09 0 0"/>
      <mass value="1.8"/>
      <inertia ixx="0.003" iyy="0.012" izz="0.012" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="forearm_roll" type="revolute">
    <parent link="forearm"/>
    <child link="forearm_tube"/>
    <origin xyz="0.2 0 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-3" upper="3" effort="20" velocity="3"/>
  </joint>
  <link name="forearm_tube">
    <inertial>
      <origin xyz="0.07 0 0"/>
      <mass value="0.9"/>
      <inertia ixx="0.001" iyy="0.003" izz="0.003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="wrist_pitch" type="revolute">
    <parent link="forearm_tube"/>
    <child link="wrist"/>
    <origin xyz="0.14 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="20" velocity="3"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="0.02 0 0"/>
      <mass value="0.7"/>
      <inertia ixx="0.0007" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="wrist_roll" type="revolute">
    <parent link="wrist"/>
    <child link="flange"/>
    <origin xyz="0.08 0 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-3" upper="3" effort="12" velocity="3"/>
  </joint>
  <link name="flange">
    <inertial>
      <origin xyz="0.01 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="0.0002" iyy="0.00012" izz="0.00012" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
</robot>

<?xml version="1.0"?>
<!-- The DFKI double pendulum, design A, which hangs down at zero. Its lengths and the rotor inertias are known.
     The masses are rough guesses: half a kilogram at the end of each link. -->
<robot name="double_pendulum">
  <link name="base"/>

  <joint name="shoulder" type="continuous">
    <parent link="base"/>
    <child link="upper"/>
    <axis xyz="0 1 0"/>
    <limit effort="6" velocity="40"/>
    <dynamics armature="0.0028"/>
  </joint>
  <link name="upper">
    <inertial>
      <origin xyz="0 0 -0.3"/>
      <mass value="0.5"/>
      <inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="elbow" type="continuous">
    <parent link="upper"/>
    <child link="lower"/>
    <origin xyz="0 0 -0.3"/>
    <axis xyz="0 1 0"/>
    <limit effort="6" velocity="40"/>
    <dynamics armature="0.0028"/>
  </joint>
  <link name="lower">
    <inertial>
      <origin xyz="0 0 -0.2"/>
      <mass value="0.5"/>
      <inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
</robot>

"""Robot descriptions for tests: seeded random trees, and a small URDF to vary."""

from pathlib import Path

import numpy as np

EXAMPLE_URDF = Path(__file__).parents[2] / "examples" / "six_axis_arm.urdf"

SERVO_MJCF = """\
<mujoco>
  <compiler angle="radian" meshdir="missing"/>
  <asset><mesh file="upper.stl"/><texture name="wood" type="2d" file="wood.png"/></asset>
  <default><joint axis="0 1 0" damping="0.3" armature="0.02" range="-2 2"/></default>
  <worldbody>
    <body name="upper" pos="0 0 0.3">
      <joint name="shoulder"/>
      <inertial pos="0.06 0 0" mass="0.2" quat="1 0 1 0" diaginertia="4e-4 4e-4 5e-5"/>
      <geom type="mesh" mesh="upper"/>
      <body pos="0.15 0 0">
        <joint name="elbow" frictionloss="0.04"/>
        <geom type="capsule" fromto="0 0 0 0.12 0 0" size="0.015"/>
        <site name="tip" pos="0.12 0 0" euler="0 0.5 0"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="shoulder" kp="20" kv="0.2" ctrlrange="-1.5 1.5" forcerange="-3 3"/>
    <motor joint="elbow" gear="2" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
"""

TWO_LINK_URDF = """\
<?xml version="1.0"?>
<robot name="two_link">
  <link name="base"/>
  <link name="upper">
    <inertial>
      <origin xyz="0.15 0 0" rpy="0 0 0"/> <mass value="2.0"/>
      <inertia ixx="0.002" iyy="0.02" izz="0.02" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="lower">
    <inertial>
      <origin xyz="0.1 0 0"/> <mass value="1.0"/>
      <inertia ixx="0.001" iyy="0.005" izz="0.005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="tool"/>
  <!-- Both joints turn about y. -->
  <joint name="shoulder" type="revolute">
    <parent link="base"/> <child link="upper"/> <origin xyz="0 0 0.5"/> <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="30" velocity="3"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper"/> <child link="lower"/> <origin xyz="0.3 0 0"/> <axis xyz="0 1 0"/>
    <limit lower="-2.5" upper="2.5" effort="12" velocity="4"/>
    <dynamics damping="0.1" friction="0.2"/>
  </joint>
  <joint name="flange" type="fixed">
    <parent link="lower"/> <child link="tool"/> <origin xyz="0.25 0 0" rpy="0 1.5707963267948966 0"/>
  </joint>
</robot>
"""


def format_numbers(values):
    return " ".join(map(repr, np.ravel(values).tolist()))


def create_random_urdf(seed, link_count=7):
    """A branched tree with every joint type, oblique axes and rotated inertias."""
    generator, elements, movable_names = np.random.default_rng(seed), ['<link name="link0"/>'], []

    def create_origin():
        xyz, rpy = (
            format_numbers(generator.uniform(-0.3, 0.3, 3)),
            format_numbers(generator.uniform(-3, 3, 3)),
        )
        return f'<origin xyz="{xyz}" rpy="{rpy}"/>'

    for index in range(1, link_count + 1):
        kind = generator.choice(["revolute", "continuous", "prismatic", "fixed"][: 4 if index > 2 else 3])
        x, y, z = generator.uniform(0.002, 0.02, 3).tolist()
        mimic = ""
        if kind != "fixed" and len(movable_names) > 1 and generator.random() < 0.25:
            mimic = f'<mimic joint="{generator.choice(movable_names)}" multiplier="-0.7" offset="0.1"/>'
        movable_names += [f"joint{index}"] * (kind != "fixed")
        position_limits = "" if kind == "continuous" else 'lower="-2" upper="2"'
        elements.append(
            f'<link name="link{index}"><inertial>{create_origin()}<mass value="{generator.uniform(0.5, 3)}"/>'
            f'<inertia ixx="{y + z}" iyy="{x + z}" izz="{x + y}" ixy="0" ixz="0" iyz="0"/></inertial></link>'
            f'<joint name="joint{index}" type="{kind}">{create_origin()}{mimic}'
            f'<parent link="link{generator.integers(max(index - 2, 0), index)}"/><child link="link{index}"/>'
            f'<axis xyz="{format_numbers(generator.normal(size=3))}"/>'
            f'<dynamics damping="{generator.random()}"/>'
            f'<limit {position_limits} effort="200" velocity="3"/></joint>'
        )
    return f'<robot name="random">{"".join(elements)}</robot>'


def create_random_mjcf(seed, body_count=4):
    """A chain with several joints in a body, anchors, reference positions, springs and armature."""
    generator, text = np.random.default_rng(seed), ""

    def draw(count, low=-0.3, high=0.3):
        return format_numbers(generator.uniform(low, high, count))

    for index in range(body_count):
        text += f'<body name="link{index}" pos="{draw(3)}" quat="{draw(4)}">'
        text += f'<geom type="box" size="{draw(3, 0.03, 0.1)}" pos="{draw(3)}" quat="{draw(4)}"/>'
        for letter in "ab"[: generator.integers(1, 3)]:
            text += (
                f'<joint name="joint{index}{letter}" type="{generator.choice(["hinge", "slide"])}" '
                f'pos="{draw(3)}" axis="{draw(3)}" ref="{draw(1)}" springref="{draw(1)}" '
                f'stiffness="{draw(1, 0, 3)}" damping="{draw(1, 0, 1)}" armature="{draw(1, 0, 0.1)}"/>'
            )
    return (
        f'<mujoco><compiler angle="radian"/><option gravity="{draw(3, -9, 9)}"/>'
        f"<worldbody>{text}{'</body>' * body_count}</worldbody></mujoco>"
    )

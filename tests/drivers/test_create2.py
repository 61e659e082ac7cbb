"""The Create 2's direction-blind encoders and its sleep timer, against the emulator."""

import random

import pytest

from dualctl.drivers.create import open_interface as oi
from dualctl.drivers.create.session import CreateSession
from dualctl.drivers.emulators import emulated_offline
from dualctl.drivers.emulators.create import EmulatedCreate
from dualctl.drivers.emulators.offline import InMemoryLink
from dualctl.drivers.interface import DeviceError
from tests.support.driver_rig import FORWARD, DriverLoop, create_config

WHEEL_RADIUS = 36.0  # mm


def create_loop(period=0.025, **emulator):
    config = create_config(driver={"generation": 2}, mocap={"endpoint": ""}, emulator=emulator)
    return DriverLoop(emulated_offline(config), period)


def create_robot(**emulator):
    robot = EmulatedCreate(create_config(driver={"generation": 2}, emulator=emulator), random.Random(1))
    robot.start(0.0)
    return robot


def advance_robot(robot, duration):
    end_time = robot.time + duration
    while robot.time < end_time:
        robot.advance(min(end_time, robot.get_next_event_time()))
    return robot.time


@pytest.mark.parametrize(
    ("first_speed", "second_speed", "expected_sign"), [(200, -200, -1), (-200, 200, 1), (-200, 0, 1)]
)
def test_emulated_encoder_follows_the_command_and_not_the_wheel(first_speed, second_speed, expected_sign):
    robot, parser = create_robot(lag=0.2), oi.StreamParser([oi.Packet.ENCODER_RIGHT])
    robot.receive(oi.START + oi.SAFE + oi.encode_stream_request([oi.Packet.ENCODER_RIGHT]))
    robot.receive(oi.encode_drive_direct(first_speed, 0))
    advance_robot(robot, 0.3)
    robot.receive(oi.encode_drive_direct(second_speed, 0))
    robot.drain_output()
    advance_robot(robot, 0.09)
    counts = [frame[oi.Packet.ENCODER_RIGHT] for frame in parser.parse_bytes(robot.drain_output())]
    assert robot.state()["speed_right"] * first_speed > 0
    assert (counts[-1] - counts[0]) * expected_sign > 5


@pytest.mark.parametrize(
    "emulator",
    [
        {"lag": 0.0},
        {"lag": 0.03},
        {"lag": 0.2},
        {"lag": 0.08, "quantisation": "dead_band"},
        {"lag": 0.08, "command_delay": 0.02, "gain_right": 0.8},
    ],
    ids=str,
)
def test_reported_angle_follows_the_wheel_through_reversals_and_stops(emulator):
    """With a lag of 0.08 s, the raw counts are about 100 mm off after these 30 commands."""
    rng, loop = random.Random(1), create_loop(**emulator).run(0.1).run(0.5, FORWARD)
    for _ in range(30):
        speed = rng.choice([-0.257, 0.257, 0.0, rng.uniform(-0.25, 0.25)])
        loop.run(rng.uniform(0.05, 0.7), {"right": speed, "left": -speed})
    loop.run(1.5)
    for name, true_angle in zip(
        ["encoder_right", "encoder_left"], loop.driver.device.physics.angles(), strict=True
    ):
        assert abs(loop.get_samples(name)[-1][1] - true_angle) * WHEEL_RADIUS < 5


def test_counts_of_a_pushed_wheel_are_dropped():
    loop = create_loop().run(0.2)
    for _ in range(20):
        loop.driver.device.physics.advance((-0.2, -0.2), 0.025)
        loop.run(0.025)
    assert loop.get_samples("encoder_right")[-1][1] == 0


class UnreliableWakeLink(InMemoryLink):
    """Loses the first `lost_pulse_count` wake pulses."""

    def __init__(self, robot, lost_pulse_count):
        super().__init__(robot)
        self._lost_pulse_count = lost_pulse_count

    def set_wake_line(self, is_active):
        super().set_wake_line(is_active)
        if not is_active and self._lost_pulse_count:
            self._lost_pulse_count -= 1
            self._create.power.force_sleep()


def connect_to_sleeping_robot(lost_pulse_count):
    robot = create_robot()
    link = UnreliableWakeLink(robot, lost_pulse_count)
    robot.power.force_sleep()
    CreateSession(robot.config, link).connect(lambda duration: advance_robot(robot, duration))
    return robot


@pytest.mark.parametrize("lost_pulse_count", [0, 1, 2])
def test_wake_pulse_is_retried_without_changing_the_baud_rate(lost_pulse_count):
    assert connect_to_sleeping_robot(lost_pulse_count).mode is oi.Mode.SAFE


def test_handshake_times_out_if_no_pulse_wakes_the_robot():
    with pytest.raises(DeviceError, match="asleep"):
        connect_to_sleeping_robot(100)


def test_three_short_pulses_change_the_emulated_baud_rate():
    robot = create_robot()
    robot.connect_wake_line()
    for is_low in [False, True, False, True, False]:
        advance_robot(robot, 0.1)
        robot.set_wake_line(is_low)
    robot.receive(oi.START)
    assert robot.mode is oi.Mode.OFF


def test_robot_stays_awake_in_passive_mode():
    loop = create_loop(period=0.2, camera_rate=1.0)
    loop.driver.inject("charger")
    modes = {loop.run(0.2).driver.device.mode for _ in range(round(320 / 0.2))}
    assert modes == {oi.Mode.PASSIVE}


def test_robot_with_a_low_battery_is_left_to_sleep():
    loop = create_loop(period=0.2, camera_rate=1.0)
    loop.driver.inject("low_battery")
    assert loop.run(290).driver.state()["mode"] == "passive"
    assert loop.run(80).driver.state()["mode"] == "off"


def test_robot_that_slept_while_unplugged_is_woken():
    loop = create_loop().run(0.2)
    loop.driver.inject("unplug")
    loop.driver.device.power.force_sleep()
    loop.driver.device.mode = oi.Mode.OFF
    assert loop.run(1).cause == "link"
    loop.driver.inject("unplug", False)
    loop.run(4).reset()
    assert (loop.run(0.1, FORWARD).fault, loop.driver.state()["right"]) == (None, 0.2)

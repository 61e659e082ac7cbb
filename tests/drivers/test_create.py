"""The Create driver against the emulator, on a simulated clock."""

import math

import pytest

from dualctl.config import InputError
from dualctl.drivers.create.session import CreateSession
from dualctl.drivers.emulators import create_offline_drivers, emulated_offline
from dualctl.drivers.interface import DeviceError
from tests.support.driver_rig import FORWARD, SPIN, DriverLoop, create_config

STOP_COMMAND = [145, 0, 0, 0, 0]


def create_loop(period=0.015, **sections):
    return DriverLoop(emulated_offline(create_config(**sections)), period)


def get_wheel_speeds(loop):
    state = loop.driver.state()
    return state["right"], state["left"]


@pytest.mark.parametrize("generation", [1, 2])
@pytest.mark.parametrize("checksum_header", [True, False])
@pytest.mark.parametrize("mode_offset", [0, 1])
def test_handshake_driving_and_mode_fault_on_every_firmware_variant(generation, checksum_header, mode_offset):
    emulator = {"checksum_header": checksum_header, "mode_offset": mode_offset}
    loop = create_loop(driver={"generation": generation}, emulator=emulator).run(0.3)
    assert (loop.driver.state()["mode"], loop.driver.device.first_motion_time) == ("safe", math.inf)
    assert loop.run(0.3, FORWARD).fault is None
    assert get_wheel_speeds(loop) == (0.2, 0.2)
    loop.driver.inject("passive")
    assert loop.run(0.05, FORWARD).cause == "mode"


@pytest.mark.parametrize(("generation", "wheel_base"), [(1, 0.258), (2, 0.235)])
def test_spin_turns_counter_clockwise_at_the_rate_of_the_wheel_base(generation, wheel_base):
    loop = (
        create_loop(driver={"generation": generation}).run(0.1).run(1.005, {"right": 0.114, "left": -0.114})
    )
    assert loop.get_samples("heading")[-1][1] == pytest.approx(2 * 0.114 / wheel_base, abs=0.04)


def test_gains_lag_and_marker_follow_their_closed_forms():
    emulator = {"gain_right": 0.9, "gain_left": 0.9, "lag": 0.2, "start": [0, 0, math.pi / 2], "noise": 0.1}
    emulator |= {"marker_x": 0.04, "marker_y": 0.03, "marker_heading": 1.0}
    last_sample = create_loop(emulator=emulator).run(1.005, FORWARD).outputs[-1]
    duration = last_sample.time - 100.015
    travelled = 0.9 * 0.2 * (duration - 0.2 * (1 - math.exp(-duration / 0.2)))
    assert (last_sample.values["x"], last_sample.values["y"]) == pytest.approx(
        (-0.03, travelled + 0.04), abs=0.002
    )
    assert last_sample.values["heading"] == pytest.approx(math.pi / 2 + 1.0, abs=0.02)


def test_reported_controls_are_clipped_quantised_and_delayed():
    loop = create_loop(driver={"delay": 0.04}).run(0.015, {"right": 0.9, "left": -0.12345})
    send_time = loop.now
    assert loop.controls == []
    loop.run(0.015, {"right": 0.9, "left": -0.12345})
    assert loop.controls == [(send_time + 0.04, {"right": 0.5, "left": -0.123})]
    assert get_wheel_speeds(loop) == (0, 0)
    assert get_wheel_speeds(loop.run(0.03, {"right": 0.9, "left": -0.12345})) == (0.5, -0.123)


def test_non_finite_controls_are_sent_as_zero():
    assert get_wheel_speeds(create_loop().run(0.1, {"right": math.nan, "left": math.inf})) == (0, 0)


@pytest.mark.parametrize(
    ("quantisation", "dead_band"), [("round", 0), ("truncate", 0), ("dead_band", 0.0285)]
)
def test_create_2_gets_speeds_on_which_rounding_and_truncation_agree(quantisation, dead_band):
    loop = create_loop(driver={"generation": 2}, emulator={"quantisation": quantisation})
    for speed in range(30, 500, 13):
        reported = loop.run(0.03, {"right": speed / 1000, "left": -speed / 1000}).controls[-1].values["right"]
        assert 0 <= speed / 1000 - reported + 1e-9 < 0.0285
        assert get_wheel_speeds(loop) == pytest.approx((reported - dead_band, dead_band - reported), abs=6e-4)


def test_commands_are_rate_limited_except_for_a_stop():
    loop = create_loop(period=0.001)
    loop.driver.device.received_commands.clear()
    for tick in range(100):
        loop.run(0.001, {"right": 0.1 + tick / 1000, "left": 0.1})
        assert loop.controls == [] or loop.controls[-1].values["right"] <= get_wheel_speeds(loop)[0] + 1e-9
    assert 9 <= len(loop.driver.state()["received"]) <= 11
    assert get_wheel_speeds(loop.run(0.001)) == (0, 0)


def test_encoders_count_from_zero_through_the_wrap():
    loop = create_loop(driver={"generation": 2}).run(0.1).run(3, {"right": 0.2, "left": -0.057}).run(0.1)
    assert loop.get_samples("encoder_right")[0][1] == 0
    assert loop.get_samples("encoder_right")[-1][1] == pytest.approx(0.2 * 3 / 0.036, abs=0.02)
    assert loop.get_samples("encoder_left")[-1][1] == pytest.approx(-0.057 * 3 / 0.036, abs=0.02)


@pytest.mark.parametrize(
    ("fault", "cause", "deadline"),
    [
        ("bump", "bump", 0.03),
        ("cliff", "cliff", 0.03),
        ("wheel_drop", "wheel_drop", 0.03),
        ("charger", "charger", 0.03),
        ("low_battery", "battery", 0.03),
        ("passive", "mode", 0.03),
        ("overcurrent", "overcurrent", 0.55),
        ("power_off", "link", 0.35),
    ],
)
def test_hazard_stops_the_robot_until_it_is_cleared_and_reset(fault, cause, deadline):
    loop = create_loop().run(0.2, FORWARD)
    loop.driver.inject(fault)
    assert (loop.run(deadline, FORWARD).cause, get_wheel_speeds(loop)) == (cause, (0, 0))
    loop.reset()
    assert (loop.run(0.1, FORWARD).cause, get_wheel_speeds(loop)) == (cause, (0, 0))
    loop.driver.inject(fault, False)
    assert (loop.run(1.0, FORWARD).cause, get_wheel_speeds(loop)) == (cause, (0, 0))
    loop.reset()
    assert (loop.run(0.1, FORWARD).cause, get_wheel_speeds(loop)) == (None, (0.2, 0.2))


def test_reset_between_frames_keeps_an_active_hazard_latched():
    loop = create_loop(period=0.001).run(0.05)
    loop.driver.inject("bump")
    loop.run(0.05).reset()
    loop.driver.write(loop.now, FORWARD)
    assert get_wheel_speeds(loop) == (0, 0)


def test_low_battery_selects_passive_mode():
    loop = create_loop(emulator={"faults": {"low_battery": 0.2}}).run(1.0)
    assert loop.fault is None
    assert loop.run(0.5, FORWARD).driver.state()["mode"] == "passive"


def test_unplugged_robot_keeps_its_speed_and_receives_zero_first_on_reconnection():
    loop = create_loop().run(0.2, FORWARD)
    loop.driver.inject("unplug")
    assert (loop.run(1.0).cause, get_wheel_speeds(loop)) == ("link", (0.2, 0.2))
    assert loop.controls[-1].values == FORWARD
    loop.driver.device.received_commands.clear()
    loop.driver.inject("unplug", False)
    assert (loop.run(1.0, FORWARD).cause, get_wheel_speeds(loop)) == ("link", (0, 0))
    assert loop.driver.state()["received"][0] == STOP_COMMAND
    loop.reset()
    assert get_wheel_speeds(loop.run(0.1, FORWARD)) == (0.2, 0.2)


@pytest.mark.parametrize("received", range(1, 5))
def test_close_stops_the_robot_after_a_truncated_command(received):
    loop = create_loop().run(0.2, FORWARD)
    loop.driver.device.receive(bytes([145, 0, 200, 0, 200])[:received])
    loop.driver.close()
    loop.driver.close()
    assert (get_wheel_speeds(loop), loop.driver.state()["mode"]) == ((0, 0), "passive")


def test_corrupt_bytes_cause_no_fault_and_no_encoder_error():
    loop = create_loop(driver={"generation": 2}, emulator={"faults": {"corrupt_bytes": 0}})
    assert loop.run(10.005, FORWARD).run(0.3).fault is None
    assert len(loop.get_samples("encoder_left")) < 600
    assert loop.get_samples("encoder_left")[-1][1] == pytest.approx(0.2 * 10.005 / 0.036, abs=0.02)


def test_watchdog_stops_the_robot_within_200_ms_and_latches_until_reset():
    loop = create_loop().run(0.2, FORWARD)
    assert loop.driver.state(loop.now + 1)["stopped_at"] - loop.now < 0.2
    loop.now += 1
    assert (loop.run(0.3, FORWARD).cause, get_wheel_speeds(loop)) == ("dead_man", (0, 0))
    loop.reset()
    assert (loop.run(0.1, FORWARD).cause, get_wheel_speeds(loop)) == (None, (0.2, 0.2))


def test_pause_at_rest_is_no_fault():
    loop = create_loop().run(0.2, FORWARD).run(0.1)
    loop.now += 5
    assert loop.run(0.2, FORWARD).fault is None


def test_watchdog_shorter_than_the_period_is_refused():
    with pytest.raises(InputError, match=r"driver\.watchdog"):
        create_loop(driver={"watchdog": 0.01})


@pytest.mark.parametrize(("noise", "symptom"), [(b"", "is silent"), (b"\x13\xfe", "no valid sensor frame")])
def test_handshake_timeout_names_likely_causes(noise, symptom):
    class SilentLink:
        now = 0.0

        def sleep(self, duration):
            self.now += duration
            return self.now

        def receive(self):
            return noise

        def send(self, data):
            return True

        def reopen(self):
            return False

        set_wake_line = None

    link = SilentLink()
    with pytest.raises(DeviceError, match=rf"{symptom}.*asleep.*driver\.generation"):
        CreateSession(create_config(), link).connect(link.sleep)
    assert link.now < 3.1


def test_seed_makes_a_run_reproducible():
    first_run, repeated_run, other_run = (create_loop(seed=seed).run(0.5, SPIN).outputs for seed in (3, 3, 4))
    assert first_run == repeated_run != other_run


def test_robots_share_a_camera_and_can_be_swapped():
    configs = [
        create_config(mocap={"body": name}, emulator={"start": [x, 0, 0]}) for name, x in (("a", 0), ("b", 2))
    ]
    first_loop, second_loop = (DriverLoop(driver) for driver in create_offline_drivers(configs))
    for _ in range(20):
        first_loop.run(0.015)
        second_loop.run(0.015)
    assert (first_loop.get_samples("x")[-1][1], second_loop.get_samples("x")[-1][1]) == pytest.approx(
        (0, 2), abs=0.01
    )
    first_loop.driver.inject("swapped_bodies")
    assert first_loop.run(0.05).get_samples("x")[-1][1] == pytest.approx(2, abs=0.01)


def test_other_physics_can_be_plugged_in(tmp_path):
    (tmp_path / "ice.py").write_text(
        "from dualctl.drivers.emulators.create_physics import CreatePhysics\n"
        "class Ice(CreatePhysics):\n"
        "    def advance(self, command, seconds):\n"
        "        self.y += command[0] * seconds\n"
    )
    loop = create_loop(emulator={"physics": f"{tmp_path}/ice.py:Ice"}).run(1.005, FORWARD)
    assert loop.get_samples("y")[-1][1] == pytest.approx(0.2, abs=0.01)
    with pytest.raises(InputError, match=r"emulator\.physics"):
        create_loop(emulator={"physics": f"{tmp_path}/ice.py:Snow"})


@pytest.mark.parametrize("fault", ["swapped_motors", "camera_mirrored"])
def test_miswiring_reverses_the_measured_rotation(fault):
    loop = create_loop()
    loop.driver.inject(fault)
    assert loop.run(0.51, SPIN).get_samples("heading")[-1][1] == pytest.approx(-0.495 * 0.6 / 0.258, abs=0.04)

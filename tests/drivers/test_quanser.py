"""The Quanser driver against the emulated board, on a simulated clock."""

import math
import sys
from array import array
from random import Random
from unittest.mock import Mock

import numpy as np
import pytest

from dualctl.config import InputError
from dualctl.drivers.emulators import emulated_offline
from dualctl.drivers.emulators.arm_physics import ArmPhysics
from dualctl.drivers.emulators.hil import Card, HILError, Registers
from dualctl.drivers.interface import DeviceError
from dualctl.drivers.quanser.board import TRISTATE, Board
from dualctl.drivers.registry import open_driver
from tests.support.driver_rig import DriverLoop, create_config

LIFT = {"current1": 0.15, "current2": 0.02}
RADIANS_PER_COUNT = math.tau / 4096


def create_arm_loop(**sections):
    return DriverLoop(emulated_offline(create_config("quanser", **sections)), period=0.002)


def get_currents(loop):
    state = loop.driver.state()
    return state["current1"], state["current2"]


def test_free_fall_from_horizontal_matches_the_analytic_acceleration():
    physics = ArmPhysics(create_config("quanser", driver={"home": [0, 0]}, emulator={"noise": 0}), Random(1))
    physics.advance((0, 0), 1e-6)
    assert (physics.state()["rate1"], physics.state()["rate2"]) == pytest.approx(
        (-30.111e-6, -4.2024e-6), rel=1e-4
    )


def test_signs_channels_and_gain_reach_the_board_and_angles_survive_the_wrap():
    driver = {"motor_signs": [-1, 1], "encoder_signs": [1, -1], "amplifier_gain": 0.25}
    driver |= {
        "motor_channels": [3, 2],
        "encoder_channels": [5, 4],
        "enable_channels": [1],
        "enable_level": 0,
    }
    loop = create_arm_loop(driver=driver).run(0.05)
    board = loop.driver.device.board
    assert (any(board.volts), board.lines[1]) == (False, 1)
    state = loop.run(1.0, LIFT).driver.state()
    assert (board.volts[3], board.volts[2], board.lines[1]) == pytest.approx((-0.6, 0.08, 0), abs=1e-3)
    assert state["angle1"] > -1.3
    assert board.counts[5] < 0
    for name in ("angle1", "angle2"):
        assert loop.get_samples(name)[-1][1] == pytest.approx(state[name], abs=RADIANS_PER_COUNT)


def test_tip_is_given_in_the_arms_plane():
    mocap = {"origin": [1, 2, 0.8], "plane_heading": 2.0, "up": "y"}
    loop = create_arm_loop(mocap=mocap, parameters={"a2": {"truth": 0.2}}).run(3, LIFT)
    angle1, angle2 = loop.get_samples("angle1")[-1][1], loop.get_samples("angle2")[-1][1]
    assert loop.get_samples("tip_x")[-1][1] == pytest.approx(
        0.15 * math.cos(angle1) + 0.2 * math.cos(angle2), abs=0.003
    )
    assert loop.get_samples("tip_y")[-1][1] == pytest.approx(
        0.15 * math.sin(angle1) + 0.2 * math.sin(angle2), abs=0.003
    )


def test_currents_are_clipped_quantised_and_reported():
    loop = create_arm_loop(driver={"max_current": 0.2, "board": "q2_usb"}).run(
        0.01, {"current1": 5, "current2": math.nan}
    )
    assert get_currents(loop) == (81 * 20 / 4096 * 0.5, 0)
    assert tuple(loop.controls[-1].values.values()) == get_currents(loop)


def test_voltage_amplifier_compensates_back_emf_and_reports_the_true_current():
    loop, true_currents = create_arm_loop(driver={"amplifier": "voltage"}), []
    for _ in range(150):
        initial_state = loop.run(0.002, LIFT).driver.state()
        true_currents.append(
            (initial_state["current1"] + loop.driver.state(loop.now + 0.0019)["current1"]) / 2
        )
    reported_currents = [sample.values["current1"] for sample in loop.run(0.002, LIFT).controls]
    assert np.mean(reported_currents) == pytest.approx(np.mean(true_currents), abs=0.003)
    assert np.mean(true_currents) == pytest.approx(0.15, abs=0.02)
    assert loop.driver.device.board.volts[0] > 2.6 * 0.15 + 0.3


def test_overspeed_is_a_fault_that_bounds_the_speed_and_still_allows_braking():
    loop, max_rate = create_arm_loop(driver={"max_speed": 4.0}), 0
    for _ in range(300):
        max_rate = max(max_rate, loop.run(0.002, {"current1": 0, "current2": 0.5}).driver.state()["rate2"])
    assert (loop.cause, max_rate < 5) == ("speed", True)
    assert get_currents(loop.run(0.002, {"current1": 0, "current2": -0.2}))[1] == pytest.approx(
        -0.2, abs=1e-3
    )


def test_watchdog_disables_the_motors_of_a_hung_daemon_until_reset():
    loop = create_arm_loop(driver={"enable_channels": [0, 1]}).run(0.1, LIFT)
    assert loop.driver.state(loop.now + 0.5)["stopped_at"] - loop.now < 0.2
    loop.now += 0.5
    assert (loop.run(0.1, LIFT).cause, get_currents(loop)) == ("watchdog", (0, 0))
    loop.reset()
    assert loop.run(0.1, LIFT).fault is None
    assert get_currents(loop) == pytest.approx((0.15, 0.02), abs=1e-3)


def test_watchdog_is_stopped_while_the_motors_are_off_and_close_is_idempotent():
    loop = create_arm_loop().run(0.1, LIFT).run(0.002)
    assert get_currents(loop) == (0, 0)
    loop.now += 1
    assert loop.run(0.1, LIFT).fault is None
    loop.driver.close()
    loop.driver.close()
    assert get_currents(loop) == (0, 0)


def test_unplugged_board_is_a_fault_and_its_watchdog_still_acts():
    loop = create_arm_loop().run(0.1, LIFT)
    loop.driver.inject("unplug")
    assert (loop.run(0.2, LIFT).cause, get_currents(loop)) == ("board", (0, 0))
    loop.driver.close()


def test_hardware_needs_the_gain_and_the_vendors_api(monkeypatch):
    monkeypatch.setitem(sys.modules, "quanser", None)
    with pytest.raises(InputError, match=r"driver\.amplifier_gain"):
        open_driver(create_config("quanser"))
    with pytest.raises(DeviceError, match="Quanser SDK"):
        open_driver(create_config("quanser", driver={"amplifier_gain": 0.5}, mocap={"endpoint": ""}))


def test_channel_that_the_board_lacks_is_named():
    with pytest.raises(InputError, match=r"driver\.motor_channels"):
        create_arm_loop(driver={"board": "q2_usb", "motor_channels": [0, 5]})


@pytest.mark.parametrize("buffer", [[0], np.zeros(1, np.int64), np.zeros(1, np.float32), array("i")])
def test_emulator_rejects_buffers_that_the_vendor_would_misread(buffer):
    card = Card("q8_usb", Registers(), lambda: -1.0)
    card.read_encoder(np.zeros(1, np.uint32), 1, np.zeros(1, np.int32))
    with pytest.raises(TypeError):
        card.read_encoder(array("I", [0]), 1, buffer)


def test_emulated_watchdog_follows_the_vendors_rules():
    board, now = Registers(), 0.0
    board.power_on("q8_usb")
    card, write_arguments = Card("q8_usb", board, lambda: now), (array("I", [0]), 1, array("d", [2.0]))
    card.write_analog(*write_arguments)
    card.watchdog_start(0.1)
    with pytest.raises(HILError):
        card.watchdog_set_analog_expiration_state(array("I", [0]), 1, array("d", [0.0]))
    now = 0.2
    assert (card.watchdog_reload(), board.volts[0]) == (False, 2.0)
    card.watchdog_stop()
    with pytest.raises(HILError):
        card.write_analog(*write_arguments)
    card.watchdog_clear()
    card.write_analog(*write_arguments)


def test_amplifier_is_disabled_even_if_zero_volts_cannot_be_written():
    card = Mock(**{"write_analog.side_effect": OSError, "watchdog_is_expired.return_value": False})
    Board(create_config("quanser", driver={"enable_channels": [0]}).driver, card, OSError).close()
    card.write_digital.assert_called_once_with(array("I", [0]), 1, array("b", [0]))
    card.watchdog_stop.assert_not_called()


@pytest.mark.parametrize("board", ["q2_usb", "q8_usb", "qpid_e", "q8"])
@pytest.mark.parametrize("enable_level", [0, 1])
def test_watchdog_disables_the_amplifier_on_every_board(board, enable_level):
    loop = create_arm_loop(driver={"board": board, "enable_channels": [2], "enable_level": enable_level}).run(
        0.1, LIFT
    )
    assert (loop.fault, get_currents(loop)[0]) == (None, pytest.approx(0.15, abs=3e-3))
    loop.driver.state(loop.now + 0.5)
    registers = loop.driver.device.board
    expected_line = (False, enable_level) if board == "q8" else (True, 1 - enable_level)
    assert (registers.is_output[2], registers.lines[2]) == expected_line
    assert not any(registers.volts)


def test_emulated_boards_reject_unsupported_calls():
    channels = array("I", [0])
    q8_usb, q2_usb = (Card(board, Registers(), lambda: -1.0) for board in ("q8_usb", "q2_usb"))
    with pytest.raises(HILError, match="fixed directions"):
        q8_usb.set_digital_directions(None, 0, channels, 1)
    with pytest.raises(HILError, match="does not support"):
        q8_usb.watchdog_set_digital_expiration_state(channels, 1, array("i", [TRISTATE]))
    with pytest.raises(HILError, match="range"):
        q2_usb.watchdog_start(9.0)


def test_watchdog_timeout_beyond_the_boards_range_is_rejected():
    assert create_arm_loop(driver={"board": "q2_usb", "watchdog": 8.0}).run(0.1, LIFT).fault is None
    with pytest.raises(InputError, match=r"driver\.watchdog.*8\.1 s"):
        create_arm_loop(driver={"board": "q2_usb", "watchdog": 9.0})

"""The driver for a two-link arm of Quanser SRV02 servos, with the tip position from motion capture."""

import math
import socket
from collections.abc import Mapping
from contextlib import ExitStack

from ...config import InputError
from ...config.devices import DriverSection
from ...config.schema import Config
from ..commands import AppliedControls, clip_magnitude, get_watchdog_timeout
from ..counters import WrappingCounter
from ..device_lock import acquire_device_lock
from ..interface import DeviceError, Fault, Reading, Sample
from ..mocap.tracker import Tracker, open_tracker
from .board import FULL_SCALE_VOLTS, Board, describe_error, open_board
from .capabilities import validate_watchdog_timeout

RATE_TIME_CONSTANT = 0.01  # s; at 1 kHz a single count would read as 1.5 rad/s

WATCHDOG_FAULT = Fault(
    "watchdog",
    "the board's watchdog cut the motors: no command came within driver.watchdog. "
    "Let the arm come to rest, then reset",
)


class Joint:
    """Converts between a joint's angle and current, and the board's counts and volts."""

    def __init__(self, section: DriverSection, index: int, volt_step: float) -> None:
        assert section.amplifier_gain
        self._section, self._volt_step = section, volt_step
        self._home = self.angle = section.home[index]
        self._radians_per_count = section.encoder_signs[index] * math.tau / section.counts_per_turn
        self._gain = section.motor_signs[index] * section.amplifier_gain
        self._back_emf = section.gear_ratio * section.motor_constant
        self._counter = WrappingCounter()
        self.rate = self._latest_rate = 0.0

    def update_state(self, count: int, duration: float) -> None:
        previous, self.angle = self.angle, self._home + self._radians_per_count * self._counter.update(count)
        if duration > 0:
            self._latest_rate = (self.angle - previous) / duration
            self.rate += (self._latest_rate - self.rate) * -math.expm1(-duration / RATE_TIME_CONSTANT)

    def compute_volts(self, current: float) -> float:
        section = self._section
        output = current = clip_magnitude(current, section.max_current)
        if abs(self.rate) > section.max_speed and current * self.rate > 0:
            output = current = 0.0
        if section.amplifier == "voltage":
            output = clip_magnitude(
                section.motor_resistance * current + self._back_emf * self.rate, section.max_voltage
            )
        return int(clip_magnitude(output / self._gain, FULL_SCALE_VOLTS) / self._volt_step) * self._volt_step

    def compute_current(self, volts: float) -> float:
        """The mean current over the last interval, using that interval's unfiltered back-EMF."""
        if self._section.amplifier == "current":
            return volts * self._gain
        return (volts * self._gain - self._back_emf * self._latest_rate) / self._section.motor_resistance


class QuanserDriver:
    """Controls `current1` and `current2`; outputs `angle1`, `angle2`, `tip_x` and `tip_y`.

    A `speed` fault leaves the motors enabled, so that the arm can be held. Other faults disable them.
    """

    def __init__(
        self, config: Config, board: Board, tracker: Tracker, device_lock: socket.socket | None
    ) -> None:
        self._section, self._board, self.tracker, self._device_lock = (
            config.driver,
            board,
            tracker,
            device_lock,
        )
        self._watchdog_timeout = get_watchdog_timeout(config)
        validate_watchdog_timeout(config.driver, self._watchdog_timeout)
        self._joints = [Joint(config.driver, index, board.volt_step) for index in (0, 1)]
        self._origin, self._plane_heading = config.mocap.origin, config.mocap.plane_heading
        self._tip_is_optional = "tip_x" in config.outputs and config.outputs["tip_x"].optional
        self._applied_controls = AppliedControls(config.driver.delay)
        self._written_volts: list[tuple[float, list[float] | None]] = []
        self._last_read_time = -math.inf
        self._latched_fault: Fault | None = None
        self._is_cut_off = False
        self._read_encoders(-math.inf)  # the pose at opening is home, however late the first tick comes

    def read(self, now: float) -> Reading:
        outputs = [Sample(time, self._to_tip_outputs(pose.position)) for time, pose in self.tracker.read(now)]
        if self._read_encoders(now):
            outputs.append(Sample(now, {"angle1": self._joints[0].angle, "angle2": self._joints[1].angle}))
        for time, volts in self._written_volts:
            current1, current2 = (
                map(Joint.compute_current, self._joints, volts, strict=False) if volts else (0.0, 0.0)
            )
            self._applied_controls.record(time, {"current1": current1, "current2": current2})
        self._written_volts.clear()
        tracker_fault = None if self._tip_is_optional else self.tracker.fault
        return Reading(outputs, self._applied_controls.drain(), self._latched_fault or tracker_fault)

    def write(self, now: float, controls: Mapping[str, float] | None) -> None:
        # Zero volts on a live voltage amplifier is a brake; a disabled one passes no current.
        volts = None if self._section.enable_channels else [0.0, 0.0]
        try:
            if controls is not None and not self._is_cut_off:
                currents = controls.get("current1", 0.0), controls.get("current2", 0.0)
                target_volts = list(map(Joint.compute_volts, self._joints, currents, strict=False))
                if self._board.write_volts(target_volts, self._watchdog_timeout):
                    volts = target_volts
                else:
                    self._cut_motors(WATCHDOG_FAULT)
            if self._board.is_armed and (controls is None or self._is_cut_off):
                self._board.disable_outputs()
        except self._board.error_type as error:
            self._cut_motors(_create_board_fault(error))
        self._written_volts.append((now, volts))

    def reset(self, now: float) -> None:
        self._latched_fault, self._is_cut_off = None, False

    def close(self) -> None:
        self._board.close()
        self.tracker.close()
        if self._device_lock:
            self._device_lock.close()

    def _read_encoders(self, now: float) -> bool:
        try:
            counts = self._board.read_counts()
        except self._board.error_type as error:
            self._cut_motors(_create_board_fault(error))
            return False
        for joint_number, (joint, count) in enumerate(zip(self._joints, counts, strict=True), 1):
            joint.update_state(count, now - self._last_read_time)
            self.tracker.has_been_driven |= abs(joint.rate) > 0.1
            if abs(joint.rate) > self._section.max_speed and self._latched_fault is None:
                self._latched_fault = Fault(
                    "speed",
                    f"joint {joint_number} turned at {abs(joint.rate):.1f} rad/s, above "
                    f"driver.max_speed = {self._section.max_speed}; check driver.motor_signs and "
                    "encoder_signs, then reset",
                )
        self._last_read_time = now
        return True

    def _to_tip_outputs(self, position: tuple[float, float, float]) -> dict[str, float]:
        x, y, z = (coordinate - origin for coordinate, origin in zip(position, self._origin, strict=True))
        return {"tip_x": x * math.cos(self._plane_heading) + y * math.sin(self._plane_heading), "tip_y": z}

    def _cut_motors(self, fault: Fault) -> None:
        self._latched_fault, self._is_cut_off = self._latched_fault or fault, True


def _create_board_fault(error: Exception) -> Fault:
    return Fault(
        "board",
        f"the Quanser board failed ({describe_error(error)}); check its cable, return the arm to "
        "driver.home, and restart the daemon",
    )


def open_driver(config: Config) -> QuanserDriver:
    section = config.driver
    if section.amplifier_gain is None:
        raise InputError(
            "driver.amplifier_gain: a wrong guess could burn a motor, so give the amplifier's amperes "
            "or volts out per volt in, as its label or switch shows"
        )
    with ExitStack() as on_failure:
        device_lock = on_failure.enter_context(_lock_board(section))
        tracker = open_tracker(config)
        on_failure.callback(tracker.close)
        board = open_board(section)
        on_failure.callback(board.close)
        driver = QuanserDriver(config, board, tracker, device_lock)
        on_failure.pop_all()
    return driver


def halt(config: Config) -> None:
    # Requires the lock: a running daemon would continue to drive, with its watchdog stopped.
    with _lock_board(config.driver):
        open_board(config.driver).close()


def _lock_board(section: DriverSection) -> socket.socket:
    if device_lock := acquire_device_lock(f"quanser {section.board} {section.board_id}"):
        return device_lock
    raise DeviceError(
        f"driver.board: another daemon holds {section.board}; use `dualctl stop`, or end that daemon. "
        "If it has hung, the board's watchdog has already cut the motors"
    )

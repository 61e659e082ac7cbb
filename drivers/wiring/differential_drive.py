"""The wiring test of a two-wheeled robot under motion capture."""

from collections.abc import Generator

from ..interface import Reading
from .interface import (
    Observation,
    ParameterMeasurement,
    Values,
    WiringTest,
    WiringTestResult,
    create_failure,
    hold_controls,
)
from .marker_alignment import MarkerAlignment

REQUIRED_NAMES = frozenset({"right", "left", "x", "y", "heading"})
MIN_FENCE_RADIUS = 0.2  # m

_LEG_LENGTH, _MIN_LEG_LENGTH = 0.075, 0.015  # m of wheel travel
_CLEARANCE_FRACTION = 0.55  # of the distance to the nearest constraint, in a direction that is not known yet
_SETTLING_TIME = 0.15  # s
_TYPICAL_WHEEL_BASE = 0.26  # m; the checks allow a factor of five
_MIN_MOTION_RATIO, _MAX_MOTION_RATIO = 0.15, 4.0  # of the commanded motion
_MAX_CURVATURE = 4.0  # rad/m; one dead wheel gives 2 / wheel base
_POWERED_MOTION_RATIOS = 0.3, 3.0  # outside these, an observed robot was not moving under its own power
_HEADING_STD = 0.1  # rad


def run_drive_test(start_time: float, speed: float, body: str, clearance: float) -> WiringTest:
    """Forward, turn on the spot, and back, at `speed` (m/s) and within `clearance` (m) of the start."""
    leg_length = min(_LEG_LENGTH, _CLEARANCE_FRACTION * clearance)
    if leg_length < _MIN_LEG_LENGTH:
        return create_failure(
            f"{body!r} is {max(clearance, 0):.3f} m from an obstacle, limit or fence, and the wiring "
            f"test needs {_MIN_LEG_LENGTH / _CLEARANCE_FRACTION:.3f} m; move it, or set safety.nudge to 0"
        )
    alignment, time = MarkerAlignment(), start_time
    leg_speed = speed * max(leg_length / _LEG_LENGTH, 0.5)
    # Two robots with swapped names would pass if they started together and turned the same way.
    direction = (-1) ** sum(body.encode())

    def drive(right: float, left: float, duration: float) -> Generator[Values, Observation]:
        nonlocal time
        readings: list[Reading] = []
        time = yield from hold_controls({"right": right, "left": left}, time, duration, readings)
        for reading in readings:
            alignment.add_reading(reading)

    yield from drive(leg_speed, leg_speed, leg_length / leg_speed)
    straight_steps = list(alignment.steps)
    yield from drive(direction * speed, -direction * speed, _LEG_LENGTH / speed)
    yield from drive(-leg_speed, -leg_speed, leg_length / leg_speed)
    yield from drive(0.0, 0.0, _SETTLING_TIME)

    fit, turn = alignment.fit_motion(), direction * sum(step.turn for step in alignment.steps)
    travel_ratio, expected_turn = abs(fit.forward), 2 * _LEG_LENGTH / _TYPICAL_WHEEL_BASE
    straight_turn = abs(sum(step.turn for step in straight_steps))
    if travel_ratio > _MAX_MOTION_RATIO:
        return create_failure(
            f"{body!r} moved {travel_ratio:.3g} times as far as commanded; check mocap.unit"
        )
    if straight_turn > 0.05 + _MAX_CURVATURE * abs(sum(step.displacement for step in straight_steps)):
        return create_failure(
            f"{body!r} turned {straight_turn:.2f} rad when sent straight ahead; check both wheels"
        )
    if travel_ratio < _MIN_MOTION_RATIO or abs(turn) < _MIN_MOTION_RATIO * expected_turn:
        return create_failure(
            f"{body!r} hardly moved ({travel_ratio:.0%} of the commanded travel, and {turn:.2f} of "
            f"{expected_turn:.2f} rad); check that mocap.body names this robot, that its wheels are on the "
            "floor, and mocap.unit and mocap.up"
        )
    if turn < 0:
        return create_failure(
            f"{body!r} turned the wrong way; the motors are swapped, the camera's axes are mirrored "
            "(see mocap.up), or mocap.body names another robot"
        )
    if fit.lateral_error > 2 * alignment.fit_motion(mirrored=True).lateral_error:
        return create_failure(
            f"{body!r} slid sideways, as if one axis of its position were mirrored; see mocap.up"
        )
    return _create_result(fit.marker_heading)


def observe_marker_heading() -> WiringTest:
    """Commands nothing, and ends once another controller has driven the robot far enough."""
    alignment = MarkerAlignment()
    while True:
        alignment.add_reading((yield {}).reading)
        if alignment.has_enough_travel:
            fit = alignment.fit_motion()
            if _POWERED_MOTION_RATIOS[0] < abs(fit.forward) < _POWERED_MOTION_RATIOS[1]:
                return _create_result(fit.marker_heading)


def _create_result(marker_heading: float) -> WiringTestResult:
    related_names = "marker_x", "marker_y"
    message = "its heading differs from the calibrated one; learning its pose again"
    return WiringTestResult(
        None,
        ParameterMeasurement(
            "marker_heading", marker_heading, _HEADING_STD, related_names, "marker", message
        ),
    )

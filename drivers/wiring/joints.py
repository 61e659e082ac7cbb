"""The wiring test of an arm's joints."""

import math
from collections.abc import Generator, Mapping, Sequence

from ...config.schema import JointSection
from ..interface import Reading
from .interface import Observation, Values, WiringTest, WiringTestResult, create_failure, hold_controls

_PULSE_DURATION = 0.14  # s
_MIN_LINK_LENGTH = 0.02  # m
_MIN_ROTATION = 0.025  # rad


def run_joint_test(
    start_time: float, amplitude: float, joints: Mapping[str, JointSection], output_names: Sequence[str]
) -> WiringTest:
    """A pulse and its opposite on each measured joint. It uses no feedback, since a sign may be wrong."""
    outputs: dict[str, float] = {}
    time, is_first_joint = start_time, True

    def apply_pulse(control: str, value: float, duration: float) -> Generator[Values, Observation]:
        nonlocal time
        readings: list[Reading] = []
        time = yield from hold_controls({control: value}, time, duration, readings)
        for sample in (sample for reading in readings for sample in reading.outputs):
            outputs.update({name: value for name, value in sample.values.items() if math.isfinite(value)})

    for control, joint in joints.items():
        if joint.position not in output_names:
            continue
        yield from apply_pulse(control, 0.0, _PULSE_DURATION)
        before = dict(outputs)
        yield from apply_pulse(control, amplitude, _PULSE_DURATION)
        rotation = outputs.get(joint.position, math.nan) - before.get(joint.position, math.nan)
        if not rotation >= _MIN_ROTATION:
            return create_failure(
                f"{control} = {amplitude:g} moved {joint.position} by {rotation:.3f}, not by "
                f"{_MIN_ROTATION} or more; check the amplifier's power, the driver's channels and signs, "
                "and safety.nudge"
            )
        yield from apply_pulse(control, -amplitude, _PULSE_DURATION / 2)
        # Later joints do not test the tip, since the earlier ones still swing.
        if (
            is_first_joint
            and (length := _measure_link_length(before, outputs, joint.position)) < _MIN_LINK_LENGTH
        ):
            return create_failure(
                f"the tracked tip moved {length:.2f} m per rad of {joint.position}, not by the "
                "link's length; check mocap.body, mocap.plane_heading and the driver's signs"
            )
        is_first_joint = False
    return WiringTestResult()


def _measure_link_length(before: Values, after: Values, angle_name: str) -> float:
    """The tip's travel along the joint's arc, in m per rad. NaN if the tip is not measured."""
    dx, dy = (after.get(name, math.nan) - before.get(name, math.nan) for name in ("tip_x", "tip_y"))
    mean_angle, rotation = (
        (after[angle_name] + before[angle_name]) / 2,
        after[angle_name] - before[angle_name],
    )
    return (dy * math.cos(mean_angle) - dx * math.sin(mean_angle)) / rotation if rotation else math.nan

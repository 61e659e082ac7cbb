"""What a wiring test receives and returns."""

from collections.abc import Generator, Mapping
from typing import NamedTuple

from ..interface import Fault, Reading

type Values = Mapping[str, float]


class Observation(NamedTuple):
    time: float
    reading: Reading


class ParameterMeasurement(NamedTuple):
    """An angle that the test measured, where the estimator could converge to a wrong solution."""

    name: str
    value: float
    std: float
    related_names: tuple[str, ...]
    """Parameters that are learned again if the calibrated value disagrees."""
    event_kind: str
    event_message: str
    """For the event that reports such a disagreement."""


class WiringTestResult(NamedTuple):
    fault: Fault | None = None
    measurement: ParameterMeasurement | None = None


type WiringTest = Generator[Values, Observation, WiringTestResult]
"""Yields the controls for a tick by name, and is sent the next tick's Observation."""


def create_failure(message: str) -> WiringTestResult:
    return WiringTestResult(Fault("nudge", message))


def hold_controls(
    controls: Values, start_time: float, duration: float, readings: list[Reading]
) -> Generator[Values, Observation, float]:
    """Yield `controls` for `duration` seconds and collect the readings. Returns the end time."""
    time = start_time
    while time < start_time + duration - 1e-9:
        time, reading = yield controls
        readings.append(reading)
    return time

"""Adds a tracked body's 6-DOF pose to the outputs of any driver."""

from collections.abc import Mapping
from contextlib import ExitStack
from operator import attrgetter

from ...config.schema import Config
from ..interface import Driver, Reading, Sample
from .tracker import Tracker, open_tracker


class PoseOutputDriver:
    """Reports poses under the names in `mocap.position` and `mocap.orientation`."""

    def __init__(self, config: Config, driver: Driver, tracker: Tracker) -> None:
        self._driver, self._tracker, self._position_names = driver, tracker, config.mocap.position
        orientation = config.mocap.orientation
        self._orientation_names = [f"{orientation}_{axis}" for axis in "xyzw"] if orientation else []

    def read(self, now: float) -> Reading:
        reading = self._driver.read(now)
        samples = [
            Sample(
                time,
                dict(zip(self._position_names, pose.position, strict=False))
                | dict(zip(self._orientation_names, pose.quaternion_xyzw, strict=False)),
            )
            for time, pose in self._tracker.read(now)
        ]
        outputs = sorted([*reading.outputs, *samples], key=attrgetter("time"))
        return Reading(outputs, reading.controls, reading.fault or self._tracker.fault)

    def write(self, now: float, controls: Mapping[str, float] | None) -> None:
        self._driver.write(now, controls)
        self._tracker.has_been_driven |= controls is not None and any(controls.values())

    def reset(self, now: float) -> None:
        self._driver.reset(now)

    def close(self) -> None:
        try:
            self._driver.close()
        finally:
            self._tracker.close()


def add_pose_outputs(config: Config, driver: Driver) -> PoseOutputDriver:
    """Closes `driver` if the motion-capture socket cannot be opened."""
    with ExitStack() as on_failure:
        on_failure.callback(driver.close)
        result = PoseOutputDriver(config, driver, open_tracker(config))
        on_failure.pop_all()
    return result

"""The wiring test that a config asks for."""

from ...config.schema import Config
from ...solver import Model, ModelError
from ..registry import get_wiring_test_factory
from .differential_drive import MIN_FENCE_RADIUS, REQUIRED_NAMES, observe_marker_heading, run_drive_test
from .interface import WiringTest
from .joints import run_joint_test


class WiringTestFactory:
    """Never changed once made. Raises `ModelError` if `safety.nudge` does not suit the model."""

    def __init__(self, config: Config, model: Model) -> None:
        self._config, self._output_names = config, model.output_names
        self._create_driver_test = get_wiring_test_factory(config)
        self._amplitude = (
            _limit_amplitude(config, model) if config.safety.nudge and not self._create_driver_test else 0.0
        )

    def create_test(self, start_time: float, clearance: float) -> WiringTest | None:
        """`clearance` (m) is the distance from the robot to its nearest obstacle, limit or fence."""
        config = self._config
        if self._create_driver_test:
            return self._create_driver_test(config, start_time)
        if not self._amplitude:
            return None
        if config.safety.joints:
            return run_joint_test(start_time, self._amplitude, config.safety.joints, self._output_names)
        return run_drive_test(start_time, self._amplitude, config.mocap.body, clearance)

    def create_passive_test(self) -> WiringTest | None:
        """For a daemon that only observes."""
        return observe_marker_heading() if self._amplitude and not self._config.safety.joints else None


def _limit_amplitude(config: Config, model: Model) -> float:
    """`safety.nudge`, reduced to what the control limits allow in both directions."""
    joints, fence = config.safety.joints, config.task.fence
    if not (joints or {*model.control_names, *model.output_names} >= REQUIRED_NAMES):
        raise ModelError(
            "safety.nudge: it needs safety.joints, or the controls right and left with the outputs x, y "
            "and heading; set it to 0"
        )
    if not joints and fence is not None and fence < MIN_FENCE_RADIUS:
        raise ModelError(
            f"task.fence: the wiring test needs {MIN_FENCE_RADIUS} m; widen it, or set safety.nudge to 0"
        )
    limits = [control.limits for control in model.controls if control.name in (joints or ("right", "left"))]
    amplitude = min([config.safety.nudge, *(min(-low, high) for low, high in limits)])
    if amplitude <= 0:
        raise ModelError("safety.nudge: it drives both ways, which the control limits forbid; set it to 0")
    return amplitude

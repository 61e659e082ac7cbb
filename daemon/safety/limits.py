"""The supervisor's part of a config, checked against the model."""

import math
from typing import NamedTuple

from ...config.schema import Config
from ...drivers.wiring.interface import Values
from ...drivers.wiring.selection import WiringTestFactory
from ...solver import Model, ModelError
from ...solver.modeling.geometry import compute_box_distance
from ..control.builders import build_obstacles, get_section_name, require_known_names
from ..control.robot_description import apply_description_defaults

SPEED_FILTER_TIME = 0.01  # s, for speeds that are differentiated from an encoder
_MAX_MISSED_DURATION = 0.1  # s
_MAX_NOISE_EFFORT = 0.25  # of a control's limit
_OBSTACLE_EXIT_MARGIN = 0.05  # of its size


class ObstacleRegion(NamedTuple):
    """A box inflated by `radius`, in three coordinates."""

    center: tuple[float, ...]
    half_size: tuple[float, ...]
    radius: float

    @property
    def exit_margin(self) -> float:
        """The clearance beyond which a robot that began inside has left, despite the noise."""
        return _OBSTACLE_EXIT_MARGIN * (self.radius + min(self.half_size))

    def measure_clearance(self, point: list[float]) -> float:
        """Negative inside. A 2D point has a third coordinate of zero."""
        (x, y, z, *_), (center_x, center_y, center_z) = (*point, 0.0), self.center
        return (
            compute_box_distance(x - center_x, y - center_y, z - center_z, *self.half_size)[0] - self.radius
        )


class SafetyLimits:
    """Never changed once made."""

    def __init__(self, config: Config, model: Model) -> None:
        config = apply_description_defaults(config, model)
        safety, self.period = config.safety, config.loop.period
        require_known_names("safety.joints", "control", safety.joints, model.control_names)
        for name, joint in safety.joints.items():
            require_known_names(
                f"safety.joints.{name}", "state", [joint.position, joint.speed], model.state_names
            )
        require_known_names("safety.stray", "output", safety.stray, model.output_names)
        if safety.stop != "zero" and not safety.joints:
            raise ModelError(f"safety.stop: {safety.stop} needs a table safety.joints.CONTROL for each joint")
        self.stop, self.joints, self.rest_below = safety.stop, safety.joints, safety.rest_below
        self.max_missed = config.loop.max_missed or max(3, math.ceil(_MAX_MISSED_DURATION / self.period))
        self.control_limits = dict(zip(model.control_names, model.control_limits.T.tolist(), strict=True))
        self.state_limits = {
            state.name: state.limits for state in model.states if min(map(abs, state.limits)) < math.inf
        }
        self.value_limits = self.state_limits | {
            expression.name: expression.limits
            for expression in model.expressions
            if min(map(abs, expression.limits)) < math.inf
        }
        """Of states and expressions."""
        self.fence, self.position = config.task.fence, config.task.position
        self.obstacles: list[ObstacleRegion] = []
        for obstacle in build_obstacles(config):
            center, half_size = (tuple(vector.tolist()) for vector in obstacle.get_box())
            self.obstacles.append(ObstacleRegion(center, half_size, obstacle.radius))
        self.wiring_tests = WiringTestFactory(config, model)
        self.outputs = {output.name: output for output in model.outputs}
        self.timeouts: dict[str, float] = {}
        """s, by output."""
        self.required_outputs: list[str] = []
        for name, output in self.outputs.items():
            section = config.outputs.get(get_section_name(output))
            self.timeouts[name] = max(
                safety.sensor_timeout, 2.5 * ((section and section.period) or self.period)
            )
            if not (section and section.optional):
                self.required_outputs.append(name)
        self.encoder_joints = [joint for name, joint in self.joints.items() if self._has_encoder(name)]
        """The joints whose position is measured precisely enough for the stop controller."""

    def get_max_effort(self, control: str) -> float:
        return max(map(abs, self.control_limits[control]))

    def measure_clearance(self, state: Values) -> float:
        """The distance from the position in `state` to the nearest obstacle, position limit or fence."""
        if not all(name in state for name in self.position):
            return math.inf
        point, distances = [state[name] for name in self.position], [self.fence or math.inf]
        for name, value in zip(self.position, point, strict=True):
            low, high = self.value_limits.get(name, (-math.inf, math.inf))
            distances += [value - low, high - value]
        return min(distances + [obstacle.measure_clearance(point) for obstacle in self.obstacles])

    def _has_encoder(self, control: str) -> bool:
        joint = self.joints[control]
        if joint.position not in self.outputs:
            return False
        gain = joint.stiffness + joint.damping * math.sqrt(2) / max(self.period, SPEED_FILTER_TIME)
        return gain * self.outputs[joint.position].noise < _MAX_NOISE_EFFORT * self.get_max_effort(control)

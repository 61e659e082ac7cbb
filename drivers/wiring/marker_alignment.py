"""A wheeled robot's heading relative to its marker, from the commands and the camera alone."""

import cmath
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from ..interface import Reading

_STEP_DURATION = 0.1  # s
_MAX_STEP_DURATION = 0.5  # s; over a longer gap the intermediate heading is unknown
_MAX_STEP_COUNT = 50
_MIN_TRAVEL = 0.03  # m, as the root sum of squares over the steps
_TURN_RIDGE = 1e-3  # rad^2: with negligible turning, the marker's offset is taken as zero


class MotionStep(NamedTuple):
    commanded_travel: float
    """m forward."""
    displacement: complex
    """x + iy of the marker, in the camera's frame."""
    mean_heading: float
    turn: float


class MotionFit(NamedTuple):
    forward: complex
    """The marker's displacement in its own frame, per metre commanded."""
    lateral_error: float
    """m: root sum of squares of the motion that wheels cannot produce."""

    @property
    def marker_heading(self) -> float:
        return -cmath.phase(self.forward)


class MarkerAlignment:
    """In the marker's frame, displacement = forward * commanded travel + offset * turn.

    Lag and gains change the length of `forward` but not its direction, so they need not be known.
    """

    def __init__(self) -> None:
        self.steps: deque[MotionStep] = deque(maxlen=_MAX_STEP_COUNT)
        self._start_time, self._position, self._heading = -math.inf, 0j, 0.0
        self._speed = self._commanded_travel = self._command_time = 0.0

    def add_reading(self, reading: Reading) -> None:
        for time, controls in reading.controls:
            self._commanded_travel += self._speed * (time - self._command_time)
            self._speed = (controls.get("right", 0.0) + controls.get("left", 0.0)) / 2
            self._command_time = time
        for time, outputs in reading.outputs:
            x, y, heading = (outputs.get(name, math.nan) for name in ("x", "y", "heading"))
            if time - self._start_time >= _STEP_DURATION and math.isfinite(x + y + heading):
                self._end_step(time, complex(x, y), heading)

    def fit_motion(self, *, mirrored: bool = False) -> MotionFit:
        """`mirrored` assumes that the positions, but not the headings, are reflected."""
        travel, displacement, heading, turn = np.array(self.steps, complex).reshape(-1, 4).T
        local = (displacement.conj() if mirrored else displacement) * np.exp(-1j * heading)
        regressors = np.real([travel, turn])
        solution = np.linalg.solve(
            regressors @ regressors.T + np.diag([1e-12, _TURN_RIDGE]), regressors @ local
        )
        residuals = (local - solution @ regressors) * np.exp(-1j * np.angle(solution[0]))
        return MotionFit(complex(solution[0]), float(np.linalg.norm(residuals.imag)))

    @property
    def has_enough_travel(self) -> bool:
        return math.hypot(*(step.commanded_travel for step in self.steps)) >= _MIN_TRAVEL

    def _end_step(self, time: float, position: complex, heading: float) -> None:
        if time - self._start_time <= _MAX_STEP_DURATION:
            turn = math.remainder(heading - self._heading, math.tau)
            self.steps.append(
                MotionStep(self._commanded_travel, position - self._position, heading - turn / 2, turn)
            )
        self._start_time, self._position, self._heading, self._commanded_travel = time, position, heading, 0.0

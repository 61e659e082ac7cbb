"""The named quantities of a model. Units are SI."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

UNLIMITED = (-math.inf, math.inf)
UNKNOWN_STATE_STD = 10.0  # in the state's unit, for one without `initial`
COMPONENT_PER_RADIAN = 0.5  # a small rotation moves a unit quaternion by half its angle
_UNKNOWN_ROTATION_STD = 2.0  # rad
_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-50, 1e50  # so that products of squares neither underflow nor overflow


class ModelError(ValueError):
    """A model or task is invalid. The message says how to correct it."""

    exit_status = 2


def get_component_names(quaternion_name: str) -> list[str]:
    return [f"{quaternion_name}_{axis}" for axis in "wxyz"]


@dataclass(frozen=True)
class _Variable:
    name: str
    unit: str = ""

    def _require(self, condition: bool, hint: str) -> None:
        if not condition:
            raise ModelError(f"{type(self).__name__.lower()}s.{self.name}: {hint}")

    def _require_limits(self, limits: tuple[float, float]) -> None:
        self._require(len(limits) == 2 and limits[0] < limits[1], "limits must be (low, high), low first")

    def _require_magnitudes(self, **magnitudes: float | None) -> None:
        for key, magnitude in magnitudes.items():
            if magnitude and math.isfinite(magnitude):
                bounds = f"between {_MIN_MAGNITUDE:g} and {_MAX_MAGNITUDE:g}"
                hint = f"keep the magnitude of {key} {bounds}, not {magnitude:g}"
                self._require(_MIN_MAGNITUDE <= magnitude <= _MAX_MAGNITUDE, hint)


@dataclass(frozen=True)
class State(_Variable):
    noise: float = 0.0
    """Process noise: standard deviation per square root of a second."""
    angle: bool = False
    """Values that differ by 2 pi are the same pose."""
    initial: float | Sequence[float] | None = None
    """Value at start-up; (w, x, y, z) for a quaternion. Without it, the first measurements decide."""
    std: float | None = None
    """Standard deviation of the initial value. Default: 0.01 if that is given, else 10."""
    limits: tuple[float, float] = UNLIMITED
    quaternion: bool = False
    """An orientation, with `noise` and `std` in rad. The Model replaces it with its components."""
    component_of: str = field(default="", kw_only=True)
    """The quaternion's name, for one of its components."""

    def __post_init__(self) -> None:
        self._require(0 <= self.noise < math.inf, "noise must be a number, zero or more")
        self._require(self.std is None or 0 < self.std < math.inf, "std must be a positive number")
        if self.initial is not None:
            is_valid = np.shape(self.initial) == (4,) * self.quaternion and np.isfinite(self.initial).all()
            if self.quaternion:
                self._require(
                    bool(is_valid and np.any(self.initial)), "initial must be (w, x, y, z), not all zero"
                )
            self._require(bool(is_valid), "initial must be a finite number")
        if self.quaternion:
            hint = "a quaternion has no `angle` or `limits`; limit an Expression, such as the tilt"
            self._require(not self.angle and tuple(self.limits) == UNLIMITED, hint)
        self._require_limits(self.limits)
        self._require_magnitudes(noise=self.noise, std=self.std)

    @property
    def turns_freely(self) -> bool:
        """Whether a goal is equivalent modulo 2 pi: an angle without limits."""
        return self.angle and tuple(self.limits) == UNLIMITED

    @property
    def initial_value(self) -> float:
        return float(
            self.name == f"{self.component_of}_w" if self.initial is None else np.asarray(self.initial)
        )

    @property
    def initial_std(self) -> float:
        return self.std or (UNKNOWN_STATE_STD if self.initial is None else 0.01)

    def split_components(self) -> list[State]:
        """The scalar states that hold this one."""
        if not self.quaternion:
            return [self]
        initial = (
            [None] * 4 if self.initial is None else np.divide(self.initial, np.linalg.norm(self.initial))
        )
        std = self.std or (_UNKNOWN_ROTATION_STD if self.initial is None else self.initial_std)
        return [
            State(
                name,
                noise=COMPONENT_PER_RADIAN * self.noise,
                initial=None if value is None else float(value),
                std=COMPONENT_PER_RADIAN * std,
                component_of=self.name,
            )
            for name, value in zip(get_component_names(self.name), initial, strict=True)
        ]


@dataclass(frozen=True)
class Control(_Variable):
    limits: tuple[float, float] = UNLIMITED

    def __post_init__(self) -> None:
        self._require_limits(self.limits)
        self._require_magnitudes(limits=max(map(abs, self.limits)))


@dataclass(frozen=True)
class Output(_Variable):
    noise: float = 1e-3
    """Standard deviation of one sample."""
    angle: bool = False
    """The sensor may wrap modulo 2 pi."""
    quaternion: bool = False
    """An orientation of either sign, with `noise` in rad. The Model replaces it with its components."""
    component_of: str = field(default="", kw_only=True)
    """The quaternion's name, for one of its components."""

    def __post_init__(self) -> None:
        self._require(0 < self.noise < math.inf, "noise must be a positive number")
        self._require_magnitudes(noise=self.noise)
        self._require(not (self.angle and self.quaternion), "give `angle` or `quaternion`, not both")

    def split_components(self) -> list[Output]:
        """The scalar outputs that hold this one."""
        if not self.quaternion:
            return [self]
        noise = COMPONENT_PER_RADIAN * self.noise
        return [Output(name, noise=noise, component_of=self.name) for name in get_component_names(self.name)]


@dataclass(frozen=True)
class Parameter(_Variable):
    """An unknown constant. Every field is in its own units, whatever its `coordinate`."""

    guess: float = math.nan
    std: float = math.nan
    limits: tuple[float, float] = UNLIMITED
    coordinate: Literal["linear", "inverse", "log"] = "linear"
    """What the filter estimates. Choose the one in which the dynamics are nearest to linear."""
    drift: float = 0.0
    """Standard deviation of the true value's random walk per square root of a second."""
    tolerance: float | None = None
    """Probe until the standard deviation is below this."""
    may_jump: bool = True
    """Whether a detected change in the robot reopens this parameter."""

    def __post_init__(self) -> None:
        self._require(math.isfinite(self.guess), "give a guess, such as guess=1.0")
        self._require(0 < self.std < math.inf, "give a positive std for the guess, such as std=0.5")
        self._require(0 <= self.drift < math.inf, "drift must be a number, zero or more")
        self._require(self.tolerance is None or self.tolerance > 0, "tolerance must be positive")
        self._require_magnitudes(
            guess=abs(self.guess), std=self.std, drift=self.drift, tolerance=self.tolerance
        )
        self._require_limits(self.limits)
        low, high = self.limits
        self._require(low <= self.guess <= high, f"guess {self.guess} is outside the limits {low} to {high}")
        self._require(self.coordinate in ("linear", "inverse", "log"), "coordinate is linear, inverse or log")
        if self.coordinate != "linear":
            self._require(self.guess > 0, f"the {self.coordinate} coordinate needs a positive guess")

    def to_coordinate(self, value: Any) -> Any:
        if self.coordinate == "linear":
            return value
        return 1 / value if self.coordinate == "inverse" else np.log(value)

    def from_coordinate(self, coordinate: Any) -> Any:
        if self.coordinate == "linear":
            return coordinate
        return 1 / coordinate if self.coordinate == "inverse" else np.exp(coordinate)

    def slope(self, value: Any) -> Any:
        """d coordinate / d value."""
        if self.coordinate == "linear":
            return 1.0
        return -1 / value**2 if self.coordinate == "inverse" else 1 / value

    @property
    def coordinate_limits(self) -> tuple[float, float]:
        """The limits in the coordinate, bounded away from its pole and from overflow."""
        low, high = self.limits
        if self.coordinate != "linear":
            low = low if low > 0 else self.guess / 1e3
            high = high if high < math.inf else self.guess * 1e3
        low, high = sorted((self.to_coordinate(low), self.to_coordinate(high)))
        return low, high

    @property
    def coordinate_std(self) -> float:
        return self.std * abs(self.slope(self.guess))

    def find_active_limit(self, value: float, tolerance: float) -> float | None:
        """The limit within `tolerance` of `value`, if any. It may be one that `coordinate_limits` adds."""
        limits = [float(self.from_coordinate(limit)) for limit in self.coordinate_limits]
        nearest = min(limits, key=lambda limit: abs(limit - value))
        return nearest if abs(nearest - value) <= tolerance else None


@dataclass(frozen=True)
class Expression(_Variable):
    """A derived quantity, such as a tool tip's height or a center of mass."""

    function: Callable[..., Any] | None = None
    """(x, u, k) -> one value."""
    limits: tuple[float, float] = UNLIMITED
    tolerance: float | None = None
    """Probe until the standard deviation that the parameters cause is below this."""

    def __post_init__(self) -> None:
        self._require(
            callable(self.function), "write Expression(name, unit, function), with function(x, u, k)"
        )
        self._require(self.tolerance is None or self.tolerance > 0, "tolerance must be positive")
        self._require_limits(self.limits)
        self._require_magnitudes(tolerance=self.tolerance)

"""The Gaussian estimate of the states and parameters at one time."""

from typing import NamedTuple

import numpy as np

from ..compiler.matrices import get_triangle_size, pack_triangle, unpack_triangle
from .model import Model


class Estimate(NamedTuple):
    value: float
    std: float
    unit: str


class Belief:
    """A Gaussian over the states and the parameters' coordinates. Never changed once made."""

    __slots__ = ("_size", "model", "packed", "time")

    def __init__(self, model: Model, time: float, packed: np.ndarray) -> None:
        self.model, self.time, self._size = model, time, model.size
        self.packed = packed
        """The mean, then the covariance's lower triangle."""

    @classmethod
    def from_moments(cls, model: Model, time: float, mean: np.ndarray, covariance: np.ndarray) -> Belief:
        return cls(model, time, np.concatenate([mean, pack_triangle(covariance)], dtype=float))

    @classmethod
    def prior(cls, model: Model, time: float = 0.0) -> Belief:
        return cls.from_moments(model, time, model.initial_mean, np.diag(np.square(model.initial_stds)))

    @property
    def mean(self) -> np.ndarray:
        return self.packed[: self._size]

    @property
    def covariance(self) -> np.ndarray:
        return unpack_triangle(self.packed[self._size :], self._size)

    @property
    def state(self) -> dict[str, float]:
        return dict(zip(self.model.state_names, self.mean.tolist(), strict=False))

    @property
    def parameters(self) -> dict[str, Estimate]:
        """In the parameters' own units."""
        estimates, item = {}, self.packed.item
        for i, parameter in enumerate(self.model.parameters, len(self.model.states)):
            value = float(parameter.from_coordinate(item(i)))
            std = abs(item(self._size + get_triangle_size(i) + i)) ** 0.5 / abs(parameter.slope(value))
            estimates[parameter.name] = Estimate(value, std, parameter.unit)
        return estimates

    @property
    def parameter_covariance(self) -> np.ndarray:
        """In the parameters' own units."""
        state_count = len(self.model.states)
        pairs = zip(self.model.parameters, self.mean[state_count:], strict=True)
        slopes = np.array(
            [parameter.slope(parameter.from_coordinate(coordinate)) for parameter, coordinate in pairs]
        )
        return self.covariance[state_count:, state_count:] / np.outer(slopes, slopes)

    def with_parameters(self, values: np.ndarray, covariance: np.ndarray) -> Belief:
        """The same states, with parameters given in their own units."""
        state_count = len(self.model.states)
        pairs = list(zip(self.model.parameters, values, strict=True))
        slopes = np.array([parameter.slope(value) for parameter, value in pairs])
        mean, joint_covariance = self.mean.copy(), self.covariance
        mean[state_count:] = [parameter.to_coordinate(value) for parameter, value in pairs]
        joint_covariance[state_count:] = joint_covariance[:, state_count:] = 0
        joint_covariance[state_count:, state_count:] = covariance * np.outer(slopes, slopes)
        return Belief.from_moments(self.model, self.time, mean, joint_covariance)

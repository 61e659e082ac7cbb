"""A model's noise and the Kalman filter's equations, as CasADi expressions.

The filter, identification, the planner and the simulator are all built from these.
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from ..compiler.matrices import Block, multiply_matrices, symmetric
from .model import Model


class Noise(Block):
    """The noise variances, which can change without a compile."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.states = self.vector(len(model.states))
        self.drift = self.vector(len(model.parameters))
        self.outputs = self.vector(len(model.outputs))
        self.process_factor = self.vector(1)
        """On the variance of the model's `process_noise`."""


def get_noise_variances(model: Model) -> np.ndarray:
    """The values of a Noise block."""
    stds = [state.noise for state in model.states] + [parameter.drift for parameter in model.parameters]
    return np.square(stds + [output.noise for output in model.outputs] + [1.0], dtype=float)


def compute_process_variance(model: Model, y: ca.SX, u: ca.SX, dt: ca.SX, noise: Noise) -> ca.SX:
    """The diagonal of M(y, u) over dt seconds (Eqs. 18 and 20)."""
    _, _, extra_std, _, _, slopes = model.traced(y, u)
    return dt * ca.vertcat(noise.states + noise.process_factor * extra_std**2, noise.drift * slopes**2)


def compute_outputs(model: Model, y: ca.SX, noise: Noise) -> tuple[ca.SX, ca.SX]:
    """h(y), and the diagonal of N(y) for one sample (Eq. 21)."""
    _, outputs, _, extra_std, _, _ = model.traced(y, ca.SX.zeros(len(model.controls)))
    return outputs, noise.outputs + extra_std**2


def propagate_covariance(A: ca.SX, P: ca.SX, M: ca.SX) -> ca.SX:
    """Gamma = A P A' + diag(M) (Eq. 10)."""
    return symmetric(multiply_matrices(multiply_matrices(A, P), A.T) + ca.diag(M))


class Update(NamedTuple):
    gain: ca.SX
    """K (Eq. 11)."""
    removed: ca.SX
    """W = K H Gamma, the covariance that the measurement moves into the mean (Eq. 15)."""
    decorrelate: ca.SX
    """L^-1, where the innovation's covariance is L diag(variances) L'."""
    variances: ca.SX


def compute_kalman_update(Gamma: ca.SX, H: ca.SX, N: ca.SX) -> Update:
    """Sequential over outputs. Row i of V is H_i times the covariance after the earlier outputs."""
    count = H.size1()
    V, scaled = multiply_matrices(H, Gamma), ca.SX(Gamma.size1(), count)
    L, variances = ca.SX(count, count), ca.SX(count, 1)
    for i in range(count):
        L[i, :i] = H[i, :] @ scaled[:, :i]
        V[i, :] = V[i, :] - L[i, :i] @ V[:i, :]
        variances[i] = ca.dot(H[i, :], V[i, :]) + N[i]
        scaled[:, i] = V[i, :].T / variances[i]
    decorrelate = invert_unit_lower(L)
    return Update(
        multiply_matrices(scaled, decorrelate),
        symmetric(multiply_matrices(scaled, V)),
        decorrelate,
        variances,
    )


def compute_joseph_update(Gamma: ca.SX, K: ca.SX, H: ca.SX, N: ca.SX) -> ca.SX:
    """(I - K H) Gamma (I - K H)' + K N K': valid for any gain, and insensitive to its rounding."""
    left = Gamma - multiply_matrices(K, multiply_matrices(H, Gamma))
    return symmetric(left - multiply_matrices(multiply_matrices(left, H.T) - K @ ca.diag(N), K.T))


def invert_unit_lower(below_diagonal: ca.SX) -> ca.SX:
    identity = ca.SX.eye(below_diagonal.size1())
    return ca.sparsify(ca.solve(below_diagonal + identity, identity))

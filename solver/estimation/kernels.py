"""Prediction and correction steps of the joint EKF, as kernels."""

import casadi as ca

from ..compiler.emit import Kernel
from ..compiler.matrices import Block, flatten_triangle, multiply_matrices, symmetric
from ..modeling.discretization import Motion
from ..modeling.equations import (
    Noise,
    compute_joseph_update,
    compute_kalman_update,
    compute_outputs,
    compute_process_variance,
    propagate_covariance,
)
from ..modeling.model import Model


class FrictionNoise(Block):
    """Process noise of level / (1 + (x / width)^2) on each state x, for static friction at rest."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._levels, self._widths = self.vector(len(model.states)), self.vector(len(model.states))

    def compute_variance(self, y: ca.SX, dt: ca.SX) -> ca.SX:
        """What dt seconds add to the diagonal of the covariance of y."""
        state_count = self._levels.size1()
        std = self._levels / (1 + (y[:state_count] / self._widths) ** 2)
        return ca.vertcat(dt * std**2, ca.SX(y.size1() - state_count, 1))


def build_filter_kernels(model: Model) -> dict[str, Kernel]:
    """The EKF over y = (states, parameters), with a belief packed as in `Belief`."""
    state_count = len(model.states)
    belief, noise = Block(), Noise(model)
    y, P = belief.vector(model.size), belief.symmetric(model.size)
    u, dt = ca.SX.sym("u", len(model.controls)), ca.SX.sym("dt")
    max_variances = ca.SX.sym("max_variances", len(model.parameters))
    variances = ca.diag(P)[state_count:]

    motion = Motion(model, y, u, dt)
    friction = FrictionNoise(model)
    M = compute_process_variance(model, y, u, dt, noise) + friction.compute_variance(y, dt)
    M[state_count:] = ca.fmin(M[state_count:], ca.fmax(max_variances - variances, 0))
    Gamma = propagate_covariance(motion.A, P, M)
    Gamma[:state_count, :state_count] += symmetric(motion.G @ motion.G.T)

    outputs, N = compute_outputs(model, y, noise)
    H = ca.jacobian(outputs, y)
    predicted_variances = ca.sum2(multiply_matrices(H, P) * H) + N

    innovation, present = ca.SX.sym("e", len(model.outputs)), ca.SX.sym("present", len(model.outputs))
    is_learned = ca.SX.sym("is_learned", len(model.parameters))
    H = ca.diag(present) @ H
    update = compute_kalman_update(P, H, N)
    # Schmidt's filter: a parameter with zero gain keeps its value, and its variance still counts.
    K = ca.vertcat(update.gain[:state_count, :], ca.diag(is_learned) @ update.gain[state_count:, :])
    score = update.gain[state_count:, :] @ innovation / variances
    information = ca.diag(update.removed)[state_count:] / variances**2

    return {
        "predict": Kernel(
            [belief, u], [dt, noise, friction, max_variances], [ca.vertcat(motion.y, flatten_triangle(Gamma))]
        ),
        "expect": Kernel([belief], [noise], [ca.vertcat(outputs, ca.sqrt(predicted_variances))]),
        "correct": Kernel(
            [belief, ca.vertcat(innovation, present), is_learned],
            [noise],
            [
                ca.vertcat(y + K @ innovation, flatten_triangle(compute_joseph_update(P, K, H, N))),
                ca.vertcat(score, information),
            ],
        ),
    }

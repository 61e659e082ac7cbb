"""One step of the predictor: a Kalman filter over the states for fixed parameters, with its Jacobians.

Each output has a first-order Gauss-Markov error state c, with dc = -c dt / tau + noise.
"""

import casadi as ca

from ..compiler.emit import Kernel
from ..compiler.matrices import Block, flatten_rows, flatten_triangle, symmetric
from ..estimation.kernels import FrictionNoise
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


def build_predictor_kernels(model: Model) -> dict[str, Kernel]:
    state_count, output_count = len(model.states), len(model.outputs)
    moments, noise, colored_noise, offsets = Block(), Noise(model), Block(), Block()
    y, c = moments.vector(model.size), moments.vector(output_count)
    P = moments.symmetric(state_count + output_count)
    colored_std, correlation_time = colored_noise.vector(output_count), colored_noise.vector(output_count)
    latency, bias = offsets.vector(output_count), offsets.vector(output_count)
    u, dt, z = ca.SX.sym("u", len(model.controls)), ca.SX.sym("dt"), ca.SX.sym("z", output_count)
    x = slice(state_count)

    motion, decay = Motion(model, y, u, dt), ca.exp(-dt / correlation_time)
    friction = FrictionNoise(model)
    M = compute_process_variance(model, y, u, dt, noise) + friction.compute_variance(y, dt)
    M = ca.vertcat(M[x], colored_std**2 * (1 - decay**2))
    Gamma = propagate_covariance(ca.diagcat(motion.A[x, x], ca.diag(decay)), P, M)
    Gamma[x, x] += symmetric(motion.G @ motion.G.T)
    propagated = ca.vertcat(motion.y, decay * c, flatten_triangle(Gamma))

    outputs, N = compute_outputs(model, y, noise)
    H, dynamics = ca.jacobian(outputs, y), model.traced(y, u)[0]
    rates = H[:, x] @ (dynamics if model.step is None else (dynamics - y[x]) / model.step)
    predictions, present = outputs - latency * rates + bias + c, ca.fabs(z) < ca.inf
    innovation = ca.if_else(present, z - predictions, 0)
    H_present = ca.diag(present) @ ca.horzcat(H[:, x], ca.SX.eye(output_count))
    update = compute_kalman_update(P, H_present, N)
    K, whitening = update.gain, ca.diag(1 / ca.sqrt(update.variances)) @ update.decorrelate
    correction = K @ innovation
    corrected = ca.vertcat(
        y[x] + correction[x],
        y[state_count:],
        c + correction[state_count:],
        flatten_triangle(compute_joseph_update(P, K, H_present, N)),
    )
    residuals = ca.horzcat(predictions, update.variances, whitening @ innovation, rates)

    return {
        "propagate": Kernel(
            [moments, u],
            [dt, noise, colored_noise, friction],
            [propagated, flatten_rows(ca.horzcat(motion.A[x, :], motion.B[x, :])), decay],
        ),
        "update": Kernel(
            [moments, z, u], [noise, offsets], [corrected, *map(flatten_rows, (residuals, H, K, whitening))]
        ),
    }

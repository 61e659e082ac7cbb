"""One step of each pass of belief-space iLQG, as kernels. docs/method.md derives them."""

import math

import casadi as ca

from ..compiler.emit import Kernel
from ..compiler.matrices import (
    Block,
    flatten_rows,
    flatten_triangle,
    get_triangle_size,
    multiply_matrices,
    symmetric,
    trace_of_product,
)
from ..modeling.discretization import Motion, advance
from ..modeling.equations import (
    Noise,
    compute_kalman_update,
    compute_outputs,
    compute_process_variance,
    propagate_covariance,
)
from ..modeling.model import Model
from .blocks import (
    FEEDBACK,
    LANES,
    ControlQuadratic,
    Curvature,
    Gains,
    Knot,
    Penalty,
    Settings,
    Stage,
    StepConstants,
    Terms,
    Value,
    mask_coupling,
    mask_field,
)
from .box_qp import clip, solve_box_qp
from .layout import Layout


def build_pass_kernels(
    _model: Model, layout: Layout, substeps: int, terms: Terms, prefix: str = ""
) -> dict[str, Kernel]:
    step = _Step(layout, substeps, terms)
    return {
        f"{prefix}forward": step.build_forward(),
        f"{prefix}final": step.build_final(),
        f"{prefix}backward": step.build_backward()._replace(follows=f"{prefix}forward"),
    }


def build_margin_kernels(_model: Model, layout: Layout, substeps: int) -> dict[str, Kernel]:
    return {"propagate_closed_loop": _Step(layout, substeps, Terms()).build_closed_loop()}


def build_advance_kernels(model: Model, layout: Layout, substeps: int) -> dict[str, Kernel]:
    """`advance(y, u, dt, the model's y) -> states` for one lane. The last gives the untracked parameters."""
    y, u, dt = ca.SX.sym("y", layout.size), ca.SX.sym("u", layout.control_count), ca.SX.sym("dt")
    mean = ca.SX.sym("mean", model.size)
    full_y = ca.SX(mean)
    full_y[layout.indices] = y
    return {
        "advance": Kernel(
            [y, u],
            [dt, mean],
            [advance(model, full_y, u, dt, substeps, for_planning=True)[: layout.state_count]],
        )
    }


class _Step:
    """The measurement at `knot`, then the motion to `after`, whose u is the control in between.

    In this order the two are independent until the end, so the processor overlaps them.
    """

    def __init__(self, layout: Layout, substeps: int, terms: Terms) -> None:
        self.layout, self.substeps, self.terms, self.states = layout, substeps, terms, layout.state_count
        self.knot, self.after, self.curvature = Knot(layout), Knot(layout), Curvature(layout, terms)
        self.stage, self.gains = Stage(layout), Gains(layout, terms)
        self.constants, self.settings = StepConstants(layout), Settings(layout, terms)
        self.noise = Noise(layout.model)
        self.invariant = [self.constants, self.settings, self.noise]
        self.Q, self.T = (
            self.constants.fraction * weight for weight in self._assemble_weights(*self.settings.running)
        )
        self.R = self.constants.fraction * self.settings.R
        self.model_y = ca.vertcat(self.knot.y[: self.states], self.constants.parameters)
        self.y = self.model_y[layout.indices]
        self.error = self.knot.y[: self.states] - self.stage.target
        # Wrapped at each knot, so that a plan may reach an angle's target from either side.
        for i, turn in zip(layout.angle_states, ca.vertsplit(self.settings.turns), strict=False):
            self.error[i] -= turn * ca.floor(self.error[i] / math.tau + 0.5)
        # One measurement represents all samples since the previous knot. N is a diagonal.
        outputs, N = compute_outputs(layout.model, self.model_y, self.noise)
        self.H, self.N = (
            ca.jacobian(outputs, self.y),
            N * (self.settings.sensor_periods / self.constants.sampled_seconds),
        )
        self.Gamma = self.W = ca.SX(layout.size, layout.size)
        if terms.covariance:
            self.Gamma, self.W = (
                self.knot.Gamma,
                compute_kalman_update(self.knot.Gamma, self.H, self.N).removed,
            )

    def build_forward(self) -> Kernel:
        """The next knot, under the gains around an `old` plan. The curvature is that at `knot`."""
        layout, knot, gains, settings = self.layout, self.knot, self.gains, self.settings
        old, old_after, quadratic = Knot(layout), Knot(layout), ControlQuadratic(layout, self.terms)
        rollout_mode = ca.SX.sym("rollout_mode")
        u = self._compute_control(old_after.u, knot.z - old.z, quadratic, rollout_mode)
        P, effort = self.Gamma - self.W, u - self.stage.feedforward
        if self.terms.covariance:
            motion, A, _, M = self._build_motion(u)
            next_y = motion.y
            covariances = ca.densify(
                ca.vertcat(*map(flatten_triangle, (propagate_covariance(A, P, M), self.W)))
            )
        else:
            next_y = advance(
                layout.model, self.model_y, u, self.constants.dt, self.substeps, for_planning=True
            )
            covariances = ca.SX(2 * get_triangle_size(layout.size), 1)
        running = self._compute_belief_cost(self.Q, self.T, P) + ca.dot(effort, self.R @ effort)
        after = ca.vertcat(
            ca.densify(ca.vertcat(next_y[layout.indices], u)),
            covariances,
            knot.cost + running + ca.dot(settings.change, (u - knot.u) ** 2),
            knot.jump_cost + self._compute_jump_cost(self.curvature.S, self.W),
        )
        return self._build_kernel(
            [knot, old, old_after, gains, quadratic, self.curvature, rollout_mode], [after]
        )

    def build_final(self) -> Kernel:
        """The value at the last knot, for a step length of 1."""
        Q, T = self._assemble_weights(*self.settings.final)
        S, P = self._compute_mean_hessian(Q), self.Gamma - self.W
        G, phi = self._differentiate_update(T, S, P)
        s = ca.vertcat((2 * Q) @ self.error + phi, ca.SX(self.layout.control_count, 1))
        value = ca.vertcat(
            self._compute_belief_cost(Q, T, P) + self._compute_jump_cost(S, self.W), 0, s, flatten_triangle(G)
        )
        return Kernel([self.knot], [self.stage, *self.invariant], [value, flatten_triangle(S)], LANES)

    def build_backward(self) -> Kernel:
        """The value at `knot`, and the gains.

        The step `length` scales the gradients and the penalty's Hessian, ahead of the bounds. That is a
        Levenberg-Marquardt step which inflates only the task's curvature, so a short step still repairs a
        violated constraint and slides along an active one.
        """
        layout, knot, after, stage, settings = self.layout, self.knot, self.after, self.stage, self.settings
        next_value, length = Value(layout), ca.SX.sym("length")
        penalty, control_penalty = (Penalty(layout, self.terms, uses_controls=uses) for uses in (False, True))
        n, m, x = layout.size, layout.control_count, slice(self.states)
        motion, A, B, M = self._build_motion(after.u)
        P, goals = self.Gamma - after.last_W, Block()
        goal_weight = mask_field(self.terms.expressions, goals.symmetric(n))
        next_G = next_value.G + goal_weight

        # The gradient of tr(G+ Gamma+), for Gamma+ = A P A' + M.
        G_A, phi = ca.SX(n, n), ca.SX(self.states + m, 1)
        if self.terms.covariance:
            G_A, adjoint = multiply_matrices(next_G, A), ca.SX(self.states, layout.model.size)
            adjoint[:, layout.indices] = multiply_matrices(G_A[x, :], P)
            phi = 2 * motion.pull_back(adjoint)
            phi += _pull_back(ca.vertcat(knot.y[x], after.u), (M, ca.diag(next_G)))
        # phi has no Hessian here. This rank-one stand-in shortens the step only along phi, so one knot on a
        # narrow spike, as steep friction makes, does not halt the others.
        information_curvature, direction = ca.SX.sym("information_curvature"), ca.SX(n + m, 1)
        direction[layout.controllable_indices] = phi
        outer_product = symmetric((information_curvature * direction) @ direction.T)
        C = control_penalty.hessian + mask_coupling(layout, outer_product)
        phi += control_penalty.gradient[layout.controllable_indices]

        # The Riccati step, for z+ = (y+, u).
        R, D = 2 * self.R, 2 * ca.diag(settings.change)
        A_z, B_z = ca.diagcat(A, ca.SX(m, m)), ca.vertcat(B, ca.SX.eye(m))
        s_x = next_value.s[x] + length * penalty.gradient[x]
        s_u = mask_field(self.terms.change_weights, next_value.s[self.states :])
        # These are added to S only here: the margins and the goals' variance already account for the jumps.
        S = self.curvature.S + length * penalty.hessian + ca.diagcat(2 * goal_weight, ca.SX(m, m))
        change_gradient = D @ (after.u - knot.u)
        Q_u = (
            length * (R @ (after.u - stage.feedforward) + change_gradient + phi[self.states :])
            + B[x, :].T @ s_x
            + s_u
        )
        S_B = multiply_matrices(S, B_z)
        Q_zz = self._compute_mean_hessian(self.Q) + ca.diagcat(
            _compute_congruence(A, multiply_matrices(S[:n, :n], A)) + C[:n, :n], D
        )
        Q_uz = multiply_matrices(S_B.T, A_z) + ca.horzcat(C[n:, :n], -D)
        Q_uu = symmetric(R + D + C[n:, n:] + multiply_matrices(B_z.T, S_B))
        k, free_inverse = solve_box_qp(Q_uu, Q_u, stage.low - after.u, stage.high - after.u)
        L = multiply_matrices(-free_inverse, Q_uz)
        S = ca.project(symmetric(Q_zz + multiply_matrices(Q_uz.T, L)), self.curvature.S.sparsity())

        G, phi_measurement = self._differentiate_update(self.T + _compute_congruence(A, G_A), S, P)
        value = ca.vertcat(
            next_value.cost + self._compute_jump_cost(S, after.last_W),
            next_value.predicted_decrease + ca.dot(k, Q_u + Q_uu @ k / 2),
            length * ((2 * self.Q) @ self.error + phi[x] + phi_measurement)
            + A[x, x].T @ s_x
            + Q_uz[:, x].T @ k,
            -length * change_gradient - D @ k,
            flatten_triangle(G),
        )
        quadratic = ca.vertcat(
            Q_u,
            flatten_triangle(Q_uu),
            1 / ca.diag(Q_uu),
            flatten_rows(Q_uz[:, layout.controllable_indices].T),
        )
        results = [value, *map(ca.sparsify, (flatten_triangle(S), ca.vertcat(k, flatten_rows(L)), quadratic))]
        return self._build_kernel(
            [
                knot,
                after,
                next_value,
                self.curvature,
                penalty,
                control_penalty,
                goals,
                length,
                information_curvature,
            ],
            results,
        )

    def build_closed_loop(self) -> Kernel:
        """Gamma and the covariance Sigma of z under the feedback at `after`; and that of the true y.

        It propagates its own Gamma, since the plan's passes may have carried only the mean.
        """
        n, m, before = self.layout.size, self.layout.control_count, Block()
        Gamma = before.symmetric(n)
        W = compute_kalman_update(Gamma, self.H, self.N).removed
        Sigma = before.symmetric(n + m) + ca.diagcat(W, ca.SX(m, m))
        _, A, B, M = self._build_motion(self.after.u)
        closed_loop = ca.diagcat(A, ca.SX(m, m)) + multiply_matrices(
            ca.vertcat(B, ca.SX.eye(m)), self.gains.L
        )
        Gamma = propagate_covariance(A, Gamma - W, M)
        Sigma = propagate_covariance(closed_loop, Sigma, ca.SX(n + m, 1))
        results = [
            ca.vertcat(*map(flatten_triangle, (Gamma, Sigma))),
            flatten_triangle(Sigma[:n, :n] + Gamma),
        ]
        return Kernel([self.knot, self.after, self.gains, before], self.invariant, results, LANES)

    def _build_kernel(self, varying: list[Block | ca.SX], results: list[ca.SX]) -> Kernel:
        return Kernel(varying, [self.stage], results, LANES, self.invariant, writes_zeros=False)

    def _compute_control(
        self, old: ca.SX, dz: ca.SX, quadratic: ControlQuadratic, rollout_mode: ca.SX
    ) -> ca.SX:
        """k and L assume a fixed active set, so one sweep of coordinate descent follows."""
        gains, low, high = self.gains, self.stage.low, self.stage.high
        u = clip(old + gains.k + ca.if_else(rollout_mode, gains.L @ dz, 0), low, high)
        for i in range(u.size1()):
            gradient = (
                quadratic.Q_u[i]
                + quadratic.Q_uz[i, :] @ dz[self.layout.controllable_indices]
                + quadratic.Q_uu[i, :] @ (u - old)
            )
            u[i] = clip(
                u[i] - ca.if_else(rollout_mode > FEEDBACK, quadratic.inverse_diagonal[i] * gradient, 0),
                low[i],
                high[i],
            )
        return u

    def _build_motion(self, u: ca.SX) -> tuple[Motion, ca.SX, ca.SX, ca.SX]:
        """The model's motion; and A, B and the diagonal of M for the planner's y."""
        model, y, dt, indices = self.layout.model, self.model_y, self.constants.dt, self.layout.indices
        motion, M = (
            Motion(model, y, u, dt, self.substeps, for_planning=True),
            compute_process_variance(model, y, u, dt, self.noise),
        )
        return motion, motion.A[indices, indices], motion.B[indices, :], M[indices]

    def _differentiate_update(self, T: ca.SX, S: ca.SX, P: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The derivatives of phi = tr(T P) + tr(S W) / 2, with respect to Gamma and to the states."""
        H, N, n = self.H, self.N, self.layout.size
        if not self.terms.covariance:
            return ca.SX(n, n), ca.SX(self.states, 1)
        K = multiply_matrices(P, (ca.diag(1 / N) @ H).T)
        Lam_K = multiply_matrices(T - self.settings.jump_weight * S[:n, :n], K)
        K_Lam_K = symmetric(multiply_matrices(K.T, Lam_K))
        J_Lam_K = Lam_K - multiply_matrices(H.T, K_Lam_K)  # with J = I - K H
        G = symmetric(T - multiply_matrices(J_Lam_K, H) - multiply_matrices(Lam_K, H).T)  # J' Lam J + S / 2
        return G, _pull_back(
            self.y[: self.states], (H, -2 * multiply_matrices(Lam_K.T, P)), (N, ca.diag(K_Lam_K))
        )

    def _compute_jump_cost(self, S: ca.SX, W: ca.SX) -> ca.SX:
        """tr(S W) / 2."""
        return self.settings.jump_weight * trace_of_product(S[: self.layout.size, : self.layout.size], W)

    def _assemble_weights(self, Q: ca.SX, S: ca.SX, T: ca.SX) -> tuple[ca.SX, ca.SX]:
        """On the states' error, and on the whole of P."""
        T = T + ca.diag(self.settings.information_weights) + self.settings.expression_information
        return Q, mask_field(self.terms.covariance, ca.diagcat(S, T))

    def _compute_belief_cost(self, Q: ca.SX, T: ca.SX, P: ca.SX) -> ca.SX:
        """e'Q e + tr(T P), for the error e from the target."""
        return ca.dot(self.error, Q @ self.error) + trace_of_product(T, P)

    def _compute_mean_hessian(self, Q: ca.SX) -> ca.SX:
        """Of e'Q e, with respect to z."""
        rest = self.knot.z.size1() - self.states
        return ca.diagcat(2 * Q, ca.SX(rest, rest))


def _compute_congruence(A: ca.SX, X_A: ca.SX) -> ca.SX:
    """A'X A, from its upper triangle, which needs less of the parameters' rows of X A."""
    return symmetric(multiply_matrices(X_A.T, A))


def _pull_back(variables: ca.SX, *pairs: tuple[ca.SX, ca.SX]) -> ca.SX:
    """The gradient of the sum of <matrix, adjoint> over the pairs, with the adjoints held fixed."""
    entries = ca.vertcat(*(ca.vec(matrix.nz[:]) for matrix, _ in pairs))
    seeds = ca.vertcat(*(ca.vec(ca.project(adjoint, matrix.sparsity()).nz[:]) for matrix, adjoint in pairs))
    return ca.jtimes(entries, variables, seeds, True)

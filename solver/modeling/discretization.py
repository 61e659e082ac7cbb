"""One step of a model's motion and its derivatives, as CasADi expressions."""

from collections.abc import Callable, Mapping
from functools import lru_cache

import casadi as ca

from ..compiler.matrices import multiply_matrices
from .model import Model

# For each stage: its weight in the step's mean slope, and the next stage's offset as a fraction of the step.
_RK4 = ((1, 1 / 2), (2, 1 / 2), (2, 1.0), (1, 0.0))
_EULER = ((1, 0.0),)
_MAX_INLINED_OPERATIONS = 1500  # inlining a longer function at every stage compiles too slowly


def advance(
    model: Model, y: ca.SX, u: ca.SX, dt: ca.SX, substeps: int = 1, *, for_planning: bool = False
) -> ca.SX:
    """y after dt seconds, by RK4. A partial step of a discrete model is interpolated linearly."""
    if model.integrator:
        return model.integrator.advance(y, u, dt, for_planning=for_planning)
    x, coordinates = ca.vertsplit(y, [0, len(model.states), model.size])
    x = _integrate(
        model, lambda x: _compute_rate(model, ca.vertcat(x, coordinates), u), x, dt / substeps, substeps
    )
    return ca.cse(normalize_quaternions(ca.vertcat(x, coordinates), model.state_quaternions))


def normalize_quaternions(vector: ca.SX, quaternions: Mapping[str, slice]) -> ca.SX:
    result = ca.SX(vector)
    for indices in quaternions.values():
        result[indices] = vector[indices] / ca.norm_2(vector[indices])
    return result


class Motion:
    """`advance`, with A = dy+/dy and B = dy+/du.

    The same integrator carries X = [x | dx/d(y, u)], whose rate is [f | F_x dx/d(y, u) + F_rest] for
    F = df/d(y, u). That gives the exact derivative of the step, from one function for f and F.
    """

    def __init__(
        self, model: Model, y: ca.SX, u: ca.SX, dt: ca.SX, substeps: int = 1, *, for_planning: bool = False
    ) -> None:
        states, n, m = len(model.states), model.size, len(model.controls)
        if model.integrator:
            linearization = model.integrator.linearize(y, u, dt, for_planning=for_planning)
            self.y, self.A, self.B, self.G, self._pull_back = linearization
            return
        self.G, self._pull_back = ca.SX(states, 0), self._pull_back_stages
        self._model, self._h, self._states = model, dt / substeps, states
        self._jacobian = _get_rate_jacobian(model)
        self._constants = ca.vertcat(y[states:], u)
        self._stages: list[tuple[ca.SX, ca.SX]] = []
        identity = ca.SX.eye(n + m)
        X = _integrate(
            model, self._compute_stage_rate, ca.horzcat(y[:states], identity[:states, :]), self._h, substeps
        )
        self._unnormalized_X = ca.SX(X)
        for indices in model.state_quaternions.values():
            norm = ca.norm_2(X[indices, 0])
            q, D = X[indices, 0] / norm, X[indices, 1:]
            X[indices, :] = ca.horzcat(q, (D - q @ (q.T @ D)) / norm)
        self.y = ca.vertcat(X[:, 0], y[states:])
        self.A, self.B = ca.horzsplit(ca.vertcat(X[:, 1:], identity[states:n, :]), [0, n, n + m])

    def pull_back(self, adjoint: ca.SX) -> ca.SX:
        """d <adjoint, dx+/dy> / d(x, u), with the adjoint held fixed."""
        return self._pull_back(adjoint)

    def _pull_back_stages(self, adjoint: ca.SX) -> ca.SX:
        """The normalization, then the stages in reverse."""
        states, h, tableau = self._states, self._h, _get_tableau(self._model)
        X_bar = ca.horzcat(ca.SX(states, 1), adjoint, ca.SX(states, len(self._model.controls)))
        for indices in self._model.state_quaternions.values():
            X_bar[indices, :] = _pull_back_normalization(self._unnormalized_X[indices, :], X_bar[indices, 1:])
        u_bar, stages = ca.SX(len(self._model.controls), 1), list(self._stages)
        while stages:
            step_bar, stage_bar = X_bar, ca.SX(*X_bar.shape)
            for weight, offset in reversed(tableau):
                X, F = stages.pop()
                rate_bar = weight * _get_unit_weight(self._model) * h * step_bar + offset * h * stage_bar
                f_bar, K_bar = rate_bar[:, 0], rate_bar[:, 1:]
                F_bar = ca.horzcat(multiply_matrices(K_bar, X[:, 1:].T), K_bar[:, states:])
                gradient = self._jacobian.pull_back(ca.vertcat(X[:, 0], self._constants), f_bar, F_bar)
                stage_bar = ca.horzcat(gradient[:states], multiply_matrices(F[:, :states].T, K_bar))
                X_bar, u_bar = X_bar + stage_bar, u_bar + gradient[states:]
        return ca.vertcat(X_bar[:, 0], u_bar)

    def _compute_stage_rate(self, X: ca.SX) -> ca.SX:
        states = self._states
        f, F = self._jacobian.evaluate(ca.vertcat(X[:, 0], self._constants))
        self._stages.append((X, F))
        return ca.horzcat(
            f, multiply_matrices(F[:, :states], X[:, 1:]) + ca.horzcat(ca.SX(states, states), F[:, states:])
        )


class _RateJacobian:
    """f and F at a point (y, u). Constants and plain variables stay outside the calls, to simplify."""

    def __init__(self, model: Model) -> None:
        point = ca.SX.sym("point", model.size + len(model.controls))
        f = _compute_rate(model, point[: model.size], point[model.size :])
        both = ca.sparsify(ca.cse(ca.horzcat(f, ca.jacobian(f, point))))
        self._sparsity, entries = both.sparsity(), ca.vec(both.nz[:])
        self._computed = [i for i in range(both.nnz()) if not entries[i].is_leaf()]
        self._varying = [i for i in range(both.nnz()) if not entries[i].is_constant()]
        seeds = ca.SX.sym("seeds", len(self._varying))
        self._inline = ca.Function("entries", [point], [entries])
        self._compute = _build_function("slopes", point, entries[self._computed, 0])
        x_and_u = ca.vertcat(point[: len(model.states)], point[model.size :])
        gradient = ca.jtimes(entries[self._varying, 0], x_and_u, seeds, True)
        self._pull_back = _build_function("curvature", ca.vertcat(point, seeds), gradient)

    def evaluate(self, point: ca.SX) -> tuple[ca.SX, ca.SX]:
        entries = self._inline(point)
        entries[self._computed, 0] = self._compute(point)
        both = ca.SX(self._sparsity, entries)
        return both[:, 0], both[:, 1:]

    def pull_back(self, point: ca.SX, f_bar: ca.SX, F_bar: ca.SX) -> ca.SX:
        seeds = ca.vec(ca.project(ca.horzcat(f_bar, F_bar), self._sparsity).nz[:])
        return self._pull_back(ca.vertcat(point, seeds[self._varying, 0]))


_get_rate_jacobian = lru_cache(maxsize=1)(_RateJacobian)  # a module's kernels must share each function


def _pull_back_normalization(X: ca.SX, D_bar: ca.SX) -> ca.SX:
    """The gradient of <D_bar, (I - q q') D / r> with respect to X = [r q | D], for a unit vector q."""
    norm = ca.norm_2(X[:, 0])
    q, D = X[:, 0] / norm, X[:, 1:]
    q_D, q_D_bar = q.T @ D, q.T @ D_bar
    gradient = (3 * (q_D @ q_D_bar.T) - ca.sum1(ca.sum2(D * D_bar))) * q - D @ q_D_bar.T - D_bar @ q_D.T
    return ca.horzcat(gradient / norm**2, (D_bar - q @ q_D_bar) / norm)


def _build_function(name: str, argument: ca.SX, result: ca.SX) -> ca.Function:
    result = ca.cse(ca.densify(result))
    return ca.Function(
        name, [argument], [result], {"never_inline": ca.n_nodes(result) > _MAX_INLINED_OPERATIONS}
    )


def _compute_rate(model: Model, y: ca.SX, u: ca.SX) -> ca.SX:
    dynamics = model.traced(y, u)[0]
    return dynamics if model.step is None else (dynamics - y[: len(model.states)]) / model.step


def _get_tableau(model: Model) -> tuple[tuple[float, float], ...]:
    return _RK4 if model.step is None else _EULER


def _get_unit_weight(model: Model) -> float:
    """The fraction of the step that a stage of weight 1 contributes."""
    return 1 / sum(weight for weight, _ in _get_tableau(model))


def _integrate(model: Model, rate: Callable[[ca.SX], ca.SX], X: ca.SX, h: ca.SX, steps: int) -> ca.SX:
    for _ in range(steps):
        stage, total = X, ca.SX(*X.shape)
        for weight, offset in _get_tableau(model):
            slope = rate(stage)
            total, stage = total + weight * slope, X + offset * h * slope
        X = X + _get_unit_weight(model) * h * total
    return X

"""The belief cost as a CasADi user would write it: textbook formulas, differentiated by CasADi as a whole."""

import casadi as ca
import numpy as np

from dualctl.solver import Belief, Model, Task


def build_belief_step(model: Model, step: float) -> ca.Function:
    """(y, P, u) -> the next y and P under the most likely measurement, and W. One sample per step."""
    states, size = len(model.states), model.size
    y, u = ca.SX.sym("y", size), ca.SX.sym("u", len(model.controls))
    lower = ca.SX.sym("P", ca.Sparsity.lower(size))
    P = ca.tril2symm(lower)

    def compute_rate(at: ca.SX) -> ca.SX:
        return ca.vertcat(model.traced(at, u)[0], ca.SX(size - states, 1))

    next_y, count = y, model.count_substeps(step)
    for _ in range(count):
        h = step / count
        k1 = compute_rate(next_y)
        k2 = compute_rate(next_y + h / 2 * k1)
        k3 = compute_rate(next_y + h / 2 * k2)
        next_y = next_y + h / 6 * (k1 + 2 * k2 + 2 * k3 + compute_rate(next_y + h * k3))
    _, outputs, extra_M, extra_N, _, slopes = model.traced(y, u)
    M = step * ca.vertcat(
        np.square([state.noise for state in model.states]) + extra_M**2,
        np.square([parameter.drift for parameter in model.parameters]) * slopes**2,
    )
    N = np.square([output.noise for output in model.outputs]) + extra_N**2
    A = ca.jacobian(next_y, y)
    H, N = ca.substitute([ca.jacobian(outputs, y), N], [y], [next_y])
    Gamma = ca.tril2symm(ca.tril(A @ P @ A.T + ca.diag(M)))
    d, upper, _ = ca.ldl(ca.tril2symm(ca.tril(H @ Gamma @ H.T + ca.diag(N))), False)
    V = ca.solve(upper.T + ca.SX.eye(d.size1()), H @ Gamma)
    W = ca.tril(V.T @ ca.diag(1 / d) @ V)
    return ca.Function("step", [y, lower, u], [next_y, ca.tril(Gamma) - W, ca.tril2symm(W)], {"cse": True})


def build_knot_cost(model: Model, task: Task) -> ca.Function:
    """(y, P, u, goal) -> Eq. 23 for the task's weights by name. With u = 0, it is Eq. 24."""
    y, u = ca.SX.sym("y", model.size), ca.SX.sym("u", len(model.controls))
    P, goal = ca.SX.sym("P", ca.Sparsity.lower(model.size)), ca.SX.sym("goal", len(model.states))
    Q = [task.state_weights.get(name, 1.0) for name in model.state_names]
    R = [task.control_weights[name] for name in model.control_names]
    T = [task.parameter_weights[name] for name in model.parameter_names]
    cost = (
        ca.dot(ca.DM(Q), (y[: len(Q)] - goal) ** 2)
        + ca.dot(ca.DM(R), u**2)
        + ca.dot(ca.DM(Q + T), ca.diag(P))
    )
    return ca.Function("cost", [y, P, u, goal], [cost])


def build_belief_cost(
    model: Model, task: Task, step: float, horizon: int, jump_weights: np.ndarray | None = None
) -> ca.Function:
    """(controls, packed belief and goal) -> the whole cost, plus any tr(jump_weights[t] W[t])."""
    advance, cost = build_belief_step(model, step), build_knot_cost(model, task)
    size, count = model.size, len(model.controls)
    controls, inputs = (
        ca.MX.sym("u", horizon * count),
        ca.MX.sym("given", size * (size + 3) // 2 + len(model.states)),
    )
    y, packed, goal = ca.vertsplit(inputs, [0, size, size * (size + 3) // 2, inputs.size1()])
    P, total = ca.MX(ca.Sparsity.upper(size), packed).T, 0
    for t, u in enumerate(ca.vertsplit(controls, count)):
        total += cost(y, P, u, goal)
        y, P, W = advance(y, P, u)
        if jump_weights is not None:
            total += ca.dot(ca.DM(jump_weights[t]), W)
    return ca.Function("belief_cost", [controls, inputs], [total + cost(y, P, np.zeros(count), goal)])


def pack_inputs(belief: Belief, goal: np.ndarray) -> np.ndarray:
    return np.concatenate([belief.packed, goal])

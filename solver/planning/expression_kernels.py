"""Kernels for the expressions that a task uses. They are separate from the passes, so that a task can gain an
expression for the price of a small compile."""

from typing import NamedTuple

import casadi as ca

from ..compiler.emit import Kernel
from ..compiler.matrices import Block, flatten_rows, flatten_triangle
from ..modeling.model import Model, TracedExpressions
from .blocks import LANES, Knot, Stage, StepConstants
from .layout import Layout


class UsedExpressions(NamedTuple):
    """The expressions of a task. Each tuple holds indices into `traced.names`."""

    traced: TracedExpressions
    state_goals: tuple[int, ...]
    """Weighted, and independent of the controls."""
    control_goals: tuple[int, ...]
    constrained: tuple[int, ...]
    """Limited, or coordinates of the fence and obstacles."""


def build_expression_kernels(_model: Model, layout: Layout, used: UsedExpressions) -> dict[str, Kernel]:
    expressions = _Expressions(layout, used.traced)
    return {
        "linearize": expressions.build_linearization(used.constrained),
        "state_goals": expressions.build_goals(used.state_goals, uses_controls=False),
        "control_goals": expressions.build_goals(used.control_goals, uses_controls=True),
    }


class _Expressions:
    """At a knot's y, and the control u that follows it."""

    def __init__(self, layout: Layout, traced: TracedExpressions) -> None:
        self.layout, self.knot, self.constants = layout, Knot(layout), StepConstants(layout)
        self.u, self.x = ca.SX.sym("u", layout.control_count), self.knot.y[: layout.state_count]
        y = ca.vertcat(self.x, self.constants.parameters)
        self.y, self.values = y[layout.indices], traced.function(y, self.u)

    def build_linearization(self, constrained: tuple[int, ...]) -> Kernel:
        """The states and all expressions, then their rows of d/d(y, u): of the states and the constrained."""
        quantities, variables = ca.vertcat(self.x, self.values), ca.vertcat(self.y, self.u)
        jacobian = ca.SX(quantities.size1(), variables.size1())
        for row in (self.layout.state_count + i for i in constrained):
            jacobian[row, :] = ca.jacobian(quantities[row], variables)
        results = [ca.densify(quantities), ca.sparsify(flatten_rows(jacobian))]
        return Kernel([self.knot, self.u], [self.constants], results, LANES, writes_zeros=False)

    def build_goals(self, rows: tuple[int, ...], *, uses_controls: bool) -> Kernel:
        """The cost sum w (e - target)^2, its Penalty block, and its `goal_weights`, by Gauss-Newton.

        An expression of the states and parameters also costs its variance, w g'Gamma g for g = de/dy.
        Gamma is the covariance before the knot's measurement, so this includes the knot's own tr(S W) / 2.
        """
        layout, stage, settings = self.layout, Stage(self.layout), Block()
        has_covariance, weights = settings.vector(1), settings.vector(self.values.size1())[list(rows), 0]
        errors = (self.values - stage.vector(self.values.size1()))[list(rows), 0]
        if uses_controls:
            weights *= self.constants.fraction
        J = ca.jacobian(errors, ca.vertcat(self.y, self.u))
        half_hessian = J.T @ ca.diag(weights) @ J
        cost, goal_weight = ca.dot(weights, errors**2), ca.SX(layout.size, layout.size)
        if not uses_controls:
            g, goal_weight = J[:, : layout.size], half_hessian[: layout.size, : layout.size]
            variances = ca.sum2((g @ self.knot.Gamma) * g)
            cost += ca.if_else(has_covariance, ca.dot(weights, variances), 0)
        parameter_entries = ca.SX(len(layout.tracked_parameters), 1)
        gradient = ca.vertcat(ca.gradient(cost, self.x), parameter_entries, ca.gradient(cost, self.u))
        penalty = ca.vertcat(gradient, flatten_triangle(2 * half_hessian)) if uses_controls else gradient
        results = [ca.densify(cost), ca.sparsify(penalty), ca.sparsify(flatten_triangle(goal_weight))]
        shared = [stage, self.constants, settings]
        return Kernel([self.knot, self.u], shared, results, LANES, writes_zeros=False)

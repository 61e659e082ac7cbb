"""The fields of the planner's arrays. y is the belief's mean, and z = (y, the previous control)."""

from typing import NamedTuple

import casadi as ca
import numpy as np

from ..compiler.matrices import Block, get_sparsity_mask
from .layout import Layout

LANES = 4
"""Candidates optimized in parallel, one per SIMD lane, including the best so far."""


class Terms(NamedTuple):
    """The optional terms of a cost. Kernels compiled without one ignore its fields, and run faster."""

    cross_weights: bool = True
    """Off the diagonals of Q, R, S and T."""
    change_weights: bool = True
    jumps: bool = True
    penalties: bool = True
    deviations: bool = True
    """The probing budget's penalties, which are diagonal and so couple no states. Implied by `penalties`."""
    covariance: bool = True
    """Without it, the passes carry only the mean. Implied by `jumps` and `cross_information`."""
    cross_information: bool = True
    """Off-diagonal weights on the parameters' covariance, for tolerances on expressions."""
    expressions: bool = True
    """Penalties that involve the parameters. Implies `penalties`."""
    control_expressions: bool = True
    """Penalties that involve the controls. Implies `expressions`."""

    def without_covariance(self) -> Terms:
        return self._replace(jumps=False, covariance=False, cross_information=False)


OPEN_LOOP, FEEDBACK, DESCENT = range(3)
"""A lane's rollout uses k alone, L as well, or also the ControlQuadratic. Unused fields are undefined."""


class Knot(Block):
    """A plan at one time."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.z = self.vector(layout.size + layout.control_count)
        self.y, self.u = self.z[: layout.size], self.z[layout.size :]
        self.Gamma = self.symmetric(layout.size)
        """The covariance before this knot's measurement."""
        self.last_W = self.symmetric(layout.size)
        """Covariance of the jump in y that the measurement at the knot before caused."""
        self.cost, self.jump_cost = self.vector(1), self.vector(1)
        """Sums over the knots before, of the running cost and of tr(S W) / 2."""


class Gains(Block):
    """The control's change from the old plan, for a change dz in z: about du = k + L dz."""

    def __init__(self, layout: Layout, terms: Terms) -> None:
        super().__init__()
        m = layout.control_count
        self.k = self.vector(m)
        self.L = ca.project(self.matrix(m, layout.size + m), _get_sparsity_patterns(layout, terms)[1])


class ControlQuadratic(Block):
    """The gradient of the cost-to-go in du: Q_u + Q_uz dz + Q_uu du."""

    def __init__(self, layout: Layout, terms: Terms) -> None:
        super().__init__()
        m = layout.control_count
        self.Q_u, self.Q_uu = self.vector(m), self.symmetric(m)
        self.inverse_diagonal = self.vector(m)
        """1 / the diagonal of Q_uu."""
        columns = ca.SX(_get_sparsity_patterns(layout, terms)[1])[:, layout.controllable_indices]
        self.Q_uz = ca.project(self.matrix(columns.size2(), m).T, columns.sparsity())
        """For the controllable entries of z. Within a solve, the others do not change."""


class Value(Block):
    """The cost-to-go: s'dz + dz'S dz / 2 + tr(G dGamma)."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.cost, self.predicted_decrease = self.vector(1), self.vector(1)
        """Sums over later knots: of the final cost and tr(S W) / 2, and of the gains' predicted change."""
        self.s = self.vector(layout.state_count + layout.control_count)
        """Without the parameters' entries, since no plan moves their mean."""
        self.G = self.symmetric(layout.size)


class Curvature(Block):
    """The value's S. It is kept for every knot, to score the next rollout."""

    def __init__(self, layout: Layout, terms: Terms) -> None:
        super().__init__()
        self.S = ca.project(
            self.symmetric(layout.size + layout.control_count), _get_sparsity_patterns(layout, terms)[0]
        )


class Penalty(Block):
    """Derivatives in (y, u) of the constraints' penalties and the expressions' goals.

    Those that involve the controls are at a step's first knot, and the others at its second.
    """

    def __init__(self, layout: Layout, terms: Terms, *, uses_controls: bool) -> None:
        super().__init__()
        size = layout.size + layout.control_count
        self.gradient, self.hessian = self.vector(size), self.symmetric(size)
        if uses_controls:
            used = size * terms.control_expressions
        else:
            used = layout.size if terms.expressions else layout.state_count * terms.deviations
        mask = ca.diagcat(ca.SX.eye(used), ca.SX(size - used, size - used))
        self.gradient, self.hessian = mask @ self.gradient, mask @ self.hessian @ mask
        if not terms.penalties:
            self.hessian = ca.diag(ca.diag(self.hessian))


class Stage(Block):
    """The targets and control bounds from one knot to the next. The used expressions' targets follow."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.target = self.vector(layout.state_count)
        self.feedforward = self.vector(layout.control_count)
        self.low, self.high = self.vector(layout.control_count), self.vector(layout.control_count)


class StepConstants(Block):
    """A solve has three of these, for its first step, its second and the rest. The first may be partial."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.dt, self.fraction = self.vector(1), self.vector(1)
        """In seconds, and as a fraction of a whole step."""
        self.sampled_seconds = self.vector(1)
        """Seconds of samples that the measurement at the step's start represents."""
        self.parameters = self.vector(len(layout.model.parameters))
        """The mean of all the model's parameters, which no plan moves."""


class Settings(Block):
    """The values that can change without a compile."""

    def __init__(self, layout: Layout, terms: Terms) -> None:
        def create_weights(size: int) -> ca.SX:
            matrix = self.symmetric(size)
            return matrix if terms.cross_weights else ca.diag(ca.diag(matrix))

        super().__init__()
        states, controls, parameters = (
            layout.state_count,
            layout.control_count,
            len(layout.tracked_parameters),
        )
        self.information_weights = self.vector(parameters)
        """Added to the diagonal of T."""
        self.expression_information = mask_field(terms.cross_information, self.symmetric(parameters))
        """Added to T."""
        self.turns = self.vector(len(layout.angle_states))
        """By angle: 2 pi if its error wraps, else 0."""
        self.jump_weight = mask_field(terms.jumps, self.vector(1))
        """Of tr(S W): 1 / 2, or 0 to plan as if every measurement will be the likeliest one (W = 0)."""
        self.sensor_periods = self.vector(len(layout.model.outputs))
        self.change = mask_field(terms.change_weights, self.vector(controls))
        self.R = create_weights(controls)
        self.running = create_weights(states), create_weights(states), create_weights(parameters)
        """Q, S and T of Eq. 23."""
        self.final = create_weights(states), create_weights(states), create_weights(parameters)
        """The same, of Eq. 24."""


def mask_field(present: bool, field: ca.SX) -> ca.SX:
    return field if present else ca.SX(*field.shape)


def mask_coupling(layout: Layout, matrix: ca.SX) -> ca.SX:
    """A matrix over z, without the entries between subsystems that the dynamics do not couple."""
    no_terms = Terms._make([False] * len(Terms._fields))
    return ca.project(matrix, _get_sparsity_patterns(layout, no_terms)[2])


def _get_sparsity_patterns(layout: Layout, terms: Terms) -> list[ca.Sparsity]:
    """The structural nonzeros of S, of the feedback from z to the controls, and of the subsystems in z.

    Subsystems that neither the dynamics nor the cost couple are controlled separately. A parameter is coupled
    to the subsystems that it affects.
    """
    states, n, m = layout.state_count, layout.size, layout.control_count
    model, dependencies = layout.model, np.zeros((n + m, n + m), bool)
    on_y, on_u = (get_sparsity_mask(ca.SX(model.traced.jac_sparsity(0, i))) for i in (0, 1))
    dependencies[:states] = np.hstack([on_y[:, layout.indices], on_u]) | terms.expressions
    is_controllable = np.isin(np.arange(n + m), layout.controllable_indices)
    components = (
        dependencies | dependencies.T | np.eye(n + m, dtype=bool) | terms.cross_weights | terms.penalties
    )
    components &= np.outer(is_controllable, is_controllable)
    for _ in range((n + m).bit_length()):
        components = components @ components
    coupled = components | components @ dependencies
    is_present = (np.arange(n + m) < n) | terms.change_weights
    S = (coupled.T @ coupled if terms.jumps else coupled | coupled.T) & np.outer(is_present, is_present)
    return [ca.sparsify(ca.DM(mask)).sparsity() for mask in (S, coupled[n:] & is_present, components)]

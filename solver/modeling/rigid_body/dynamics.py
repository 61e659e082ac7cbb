"""A robot's forward dynamics, and one step of them with its derivatives.

A step of h seconds has the constant acceleration a that solves

    r = tau(q + v h / 2, v, a) + viscous (v + a h / 2) + coulomb tanh(v / w) - effort = 0.

That is the leapfrog rule, implicit in the dampers and servos. As r is linear in a, with a slope M, the
derivatives are da = -M^-1 dr: one pass over the inverse dynamics, where RK4 takes four over the forward ones.
"""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from ..integrator import Linearization
from ..symbol import Symbol, get_expression
from .mechanics import invert_mass_matrix
from .regressor import Regressor
from .scales import Scales
from .unknowns import Unknowns

_FRICTION_WIDTH = 0.01  # rad/s, over which Coulomb friction changes sign
_MIN_VELOCITY_LIMIT = 0.8  # rad/s; the speeds here shrink for a slower joint
_PRISMATIC_RADIUS = 0.2  # m; converts speeds that are stated in rad/s for a prismatic joint
# The friction's width is at least the speed that it removes in this many steps. One joint is stable above
# 0.5, and two coupled ones above 1. A filter tolerates less, since the stiction noise covers that range.
_ESTIMATION_WIDTH_STEPS, _PLANNING_WIDTH_STEPS = 0.6, 1.5
_STICTION_NOISE = 0.03  # of the effort limit, per square root of a second
_CREEP_SPEED = 0.09  # rad/s; below about this, real friction creeps or rises as it will
_SLIDING_SPEED = 0.25  # rad/s, above which the planner expects a joint's effort to be informative
_RESTING_INFORMATION = 0.005  # of that in motion; not zero, so that the gradient leads away from rest
_ARMATURE_FLOOR, _LINK_FLOOR = 0.9, 1e-3  # the fractions of each that the mass matrix always exceeds


class _Terms(NamedTuple):
    """Symbols for the midpoint position, velocity, coordinates, controls and times, and what follows."""

    arguments: ca.SX
    acceleration: ca.SX
    inverse_mass: ca.SX
    slopes: ca.SX
    """-dr / d(position, velocity, coordinates, controls), at that acceleration."""
    friction_widths: ca.SX


class Dynamics:
    """The `Integrator` of a rigid-body model, whose states are all positions and then all velocities."""

    def __init__(self, regressor: Regressor, unknowns: Unknowns, scales: Scales) -> None:
        self._regressor, self._unknowns, self._scales = regressor, unknowns, scales
        joints = self._joints = regressor.tree.joints
        self._actuated = [j for j, joint in enumerate(joints) if joint.actuation != "passive"]
        self._speed_units = np.array(
            [
                min(
                    1.0 if joint.is_revolute else _PRISMATIC_RADIUS,
                    joint.velocity_limit / _MIN_VELOCITY_LIMIT,
                )
                for joint in joints
            ]
        )
        self._sizes = [len(joints), len(joints), len(unknowns.parameters), len(self._actuated), 2]
        self._functions: dict[str, ca.Function] = {}

    @property
    def fingerprint(self) -> str:
        """Covers what the continuous equations do not."""
        scales = self._scales.efforts.tobytes() + self._scales.link_inertias.tobytes()
        return hashlib.sha256(Path(__file__).read_bytes() + scales).hexdigest()

    def compute_acceleration(self, q: ca.SX, v: ca.SX, values: dict[str, ca.SX], u: ca.SX) -> ca.SX:
        """In continuous time. `values` are the unknowns', in their own units."""
        a = ca.SX.sym("a", len(self._joints))
        return self._solve(self._compute_residual(q, v, a, values, u, ca.SX.zeros(2))[0], a, values)[0]

    def compute_holding_controls(self, y: np.ndarray) -> np.ndarray:
        """The controls that balance gravity and springs at the positions and parameters in `y`."""
        return self._holding_function(y).full().ravel()

    def advance(self, y: ca.SX, u: ca.SX, dt: ca.SX, *, for_planning: bool = False) -> ca.SX:
        arguments = self._get_arguments(y, u, dt, for_planning)
        a = self._get_function("acceleration", self._terms.acceleration)(arguments)
        return self._integrate(y, a, dt)

    def linearize(self, y: ca.SX, u: ca.SX, dt: ca.SX, *, for_planning: bool) -> Linearization:
        """Static friction takes any value that keeps a joint at rest, so its effort then tells nothing.

        For estimation, that is a large noise on the effort. For planning, where such a noise would inflate
        the margins, the joint's sensitivity to the parameters vanishes instead.
        """
        n, size, arguments = len(self._joints), y.size1(), self._get_arguments(y, u, dt, for_planning)
        table = self._planning_table if for_planning else self._estimation_table
        function = self._get_function("planning" if for_planning else "estimation", ca.vec(table.nz[:]))
        columns = np.cumsum([0, 1, *self._sizes[:4]]).tolist()
        a, a_q, a_v, a_p, a_u, *noise = ca.horzsplit(
            ca.SX(table.sparsity(), function(arguments)), sorted({*columns, table.size2()})
        )
        a_y = ca.horzcat(a_q, a_v + dt / 2 * a_q, a_p)
        drift = ca.SX.eye(size)
        drift[:n, n : 2 * n] = dt * ca.SX.eye(n)

        def spread(rows: ca.SX) -> ca.SX:
            """The change in y that a change in the acceleration causes."""
            return ca.vertcat(dt**2 / 2 * rows, dt * rows, ca.SX(size - 2 * n, rows.size2()))

        def pull_back(adjoint: ca.SX) -> ca.SX:
            """Through the parameters' columns only: the states' variances are negligible beside theirs."""
            seeds = dt**2 / 2 * adjoint[:n, 2 * n :] + dt * adjoint[n:, 2 * n :]
            gradient = self._pull_back(arguments, seeds)
            return ca.vertcat(gradient[:n], gradient[n : 2 * n] + dt / 2 * gradient[:n], gradient[2 * n :])

        G = ca.sqrt(dt) * ca.vertcat(dt / 2 * noise[0], noise[0]) if noise else ca.SX(2 * n, 0)
        return Linearization(self._integrate(y, a, dt), drift + spread(a_y), spread(a_u), G, pull_back)

    def _compute_residual(
        self, q: ca.SX, v: ca.SX, a: ca.SX, unknowns: dict[str, ca.SX], u: ca.SX, times: ca.SX
    ) -> tuple[ca.SX, ca.SX]:
        """r, and the friction's widths w. `times` are h and the friction's stopping time."""
        h, stopping_time = ca.vertsplit(times)
        values = {name: ca.SX(value) for name, value in self._unknowns.get_standard_values(unknowns).items()}
        coulomb, armature = (self._get_joint_values(unknowns, term) for term in ("coulomb", "armature"))
        stopped_speed = stopping_time * coulomb / (armature + self._scales.link_inertias)
        widths = ca.sqrt(ca.DM(_FRICTION_WIDTH * self._speed_units) ** 2 + stopped_speed**2)
        residual = self._regressor.compute_efforts(values, q, v, a, v + h / 2 * a, ca.tanh(v / widths))
        for control, j in zip(ca.vertsplit(u), self._actuated, strict=True):
            joint = self._joints[j]
            if joint.actuation == "effort":
                residual[j] -= control
            else:
                gain, (low, high) = values[f"{joint.name}_stiffness"], joint.effort_limits
                residual[j] -= ca.fmin(ca.fmax(gain * (control - q[j]), low), high) - gain * h**2 / 4 * a[j]
        return residual, widths

    def _solve(self, residual: ca.SX, a: ca.SX, unknowns: dict[str, ca.SX]) -> tuple[ca.SX, ca.SX]:
        """The root of `residual`, and M^-1."""
        rest = ca.SX.zeros(a.shape)
        M, bias = ca.substitute([ca.jacobian(residual, a), residual], [a], [rest])
        armature = self._get_joint_values(unknowns, "armature")
        floors = _ARMATURE_FLOOR * armature + _LINK_FLOOR * self._scales.link_inertias
        W, inverse_pivots = invert_mass_matrix(M, floors)
        inverse_mass = ca.tril2symm(ca.tril(W.T @ (ca.diag(inverse_pivots) @ W)))
        return ca.densify(-W.T @ (inverse_pivots * (W @ bias))), inverse_mass

    def _get_joint_values(self, unknowns: dict[str, ca.SX], term: str) -> ca.SX:
        values = self._unknowns.get_standard_values(unknowns)
        return ca.vertcat(*(ca.SX(values[f"{joint.name}_{term}"]) for joint in self._joints))

    def _convert_coordinates(self, coordinates: ca.SX) -> dict[str, Any]:
        pairs = zip(self._unknowns.parameters, ca.vertsplit(coordinates), strict=True)
        return {p.name: get_expression(p.from_coordinate(Symbol(coordinate))) for p, coordinate in pairs}

    @cached_property
    def _terms(self) -> _Terms:
        arguments, a = ca.SX.sym("arguments", sum(self._sizes)), ca.SX.sym("a", len(self._joints))
        q, v, coordinates, u, times = self._split(arguments)
        unknowns = self._convert_coordinates(coordinates)
        residual, widths = self._compute_residual(q, v, a, unknowns, u, times)
        residual = ca.cse(residual)
        acceleration, inverse_mass = self._solve(residual, a, unknowns)
        slopes = ca.substitute(-ca.jacobian(residual, arguments[:-2]), a, acceleration)
        return _Terms(arguments, acceleration, inverse_mass, ca.sparsify(slopes), widths)

    @cached_property
    def _estimation_table(self) -> ca.SX:
        """[a | da / d arguments | M^-1 diag(std of the effort's noise)]."""
        arguments, a, inverse_mass, slopes, widths = self._terms
        _, v, _, _, times = self._split(arguments)
        # A joint that reverses within the step, or soon after it, counts as at rest.
        later_v = v + 2 * times[0] * a
        min_speeds = ca.fmax(ca.fmax(ca.fmin(v, later_v), -ca.fmax(v, later_v)), 0)
        speed_ratios = min_speeds**2 / (ca.DM(_CREEP_SPEED * self._speed_units) ** 2 + widths**2)
        noise = ca.DM(_STICTION_NOISE * self._scales.efforts) / (1 + speed_ratios) ** 2
        return ca.horzcat(a, inverse_mass @ slopes, inverse_mass @ ca.diag(noise))

    @cached_property
    def _planning_table(self) -> ca.SX:
        """[a | da / d arguments]."""
        arguments, a, inverse_mass, slopes, _ = self._terms
        speeds = (self._split(arguments)[1] / ca.DM(_SLIDING_SPEED * self._speed_units)) ** 2
        gates = ca.diag(ca.sqrt((speeds + _RESTING_INFORMATION) / (speeds + 1)))
        by_state, by_parameter, by_control = ca.horzsplit(
            slopes, [0, *np.cumsum(self._sizes[:4])[1:].tolist()]
        )
        return ca.horzcat(a, inverse_mass @ ca.horzcat(by_state, gates @ by_parameter, by_control))

    def _pull_back(self, arguments: ca.SX, seeds: ca.SX) -> ca.SX:
        """d <seeds, da / d coordinates> / d(midpoint position, velocity, controls)."""
        columns = [j for j in range(seeds.size2()) if not seeds[:, j].is_zero()]
        q, v, _, u, _ = self._split(self._terms.arguments)
        if not columns:
            return ca.SX(q.size1() + v.size1() + u.size1(), 1)
        entries = ca.vec(self._planning_table[:, [1 + 2 * q.size1() + j for j in columns]])
        weights = ca.SX.sym("weights", entries.size1())
        gradient = ca.gradient(ca.dot(weights, ca.cse(entries)), ca.vertcat(q, v, u))
        function = self._get_function(f"gradient_{sum(1 << j for j in columns):x}", gradient, weights)
        return function(ca.vertcat(arguments, ca.vec(ca.densify(seeds[:, columns]))))

    def _get_function(self, name: str, result: ca.SX, *extra_arguments: ca.SX) -> ca.Function:
        """Cached, since the kernels of one module must share each function."""
        if name not in self._functions:
            arguments = ca.vertcat(self._terms.arguments, *extra_arguments)
            self._functions[name] = ca.Function(
                f"rigid_body_{name}", [arguments], [ca.cse(ca.densify(result))], {"never_inline": True}
            )
        return self._functions[name]

    @cached_property
    def _holding_function(self) -> ca.Function:
        y, rest = ca.SX.sym("y", sum(self._sizes[:3])), ca.SX.zeros(len(self._joints))
        q, _, coordinates = self._split(y, self._sizes[:3])
        standard_values = self._unknowns.get_standard_values(self._convert_coordinates(coordinates))
        values = {name: ca.SX(value) for name, value in standard_values.items()}
        efforts, controls = self._regressor.compute_efforts(values, q, rest, rest, rest, rest), []
        for j in self._actuated:
            gain = values.get(f"{self._joints[j].name}_stiffness")
            controls.append(efforts[j] if gain is None else q[j] + efforts[j] / gain)
        return ca.Function("holding", [y], [ca.densify(ca.vertcat(*controls))], {"cse": True})

    def _split(self, vector: ca.SX, sizes: Sequence[int] = ()) -> list[ca.SX]:
        return ca.vertsplit(vector, np.cumsum([0, *(sizes or self._sizes)]).tolist())

    def _get_arguments(self, y: ca.SX, u: ca.SX, dt: ca.SX, for_planning: bool) -> ca.SX:
        q, v, coordinates = self._split(y, self._sizes[:3])
        if for_planning:
            coordinates = self._unknowns.project_payload(coordinates)
        stopping_time = dt * (_PLANNING_WIDTH_STEPS if for_planning else _ESTIMATION_WIDTH_STEPS)
        return ca.densify(ca.vertcat(q + dt / 2 * v, v, coordinates, u, dt, stopping_time))

    def _integrate(self, y: ca.SX, a: ca.SX, dt: ca.SX) -> ca.SX:
        q, v, coordinates = self._split(y, self._sizes[:3])
        return ca.vertcat(q + dt * (v + dt / 2 * a), v + dt * a, coordinates)

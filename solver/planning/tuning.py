"""Lays out a Problem for the compiled solver."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..compiler.jit import aligned_zeros
from ..compiler.matrices import get_triangle_size
from ..compiler.native import compile_kernels
from ..compiler.pinning import Pinned
from ..modeling.tracing import describe_unknown_name
from ..modeling.variables import ModelError
from .blocks import LANES
from .constraints import compute_quantile
from .expression_kernels import build_expression_kernels
from .kernel_library import KernelLibrary
from .layout import Layout
from .problem import Problem
from .workspace import Quantities, Tuning

_MAX_FULLY_TRACKED_SIZE = 24  # states and parameters
_MARGIN_RISE_HORIZONS = 10  # for a ceiling to rise from zero to the largest margin


class Tunings(NamedTuple):
    """One problem's, for each kind of solve."""

    full: Pinned[Tuning]
    within_budget: Pinned[Tuning]
    """Without the cost of the mean's jumps. The nominal feedback absorbs those, and this solve's S, inflated
    by the budget's constraints, would price them far too high."""
    task_only: Pinned[Tuning]
    """With no weight on any covariance."""


class SolverOptions(NamedTuple):
    step: float
    horizon: int
    time_tolerance: float
    starts_at_equilibrium: bool


def select_layout(problem: Problem, tracked_names: Sequence[str] | None) -> Layout:
    model = problem.model
    if tracked_names is not None:
        if unknown := set(tracked_names) - set(model.parameter_names):
            reason = describe_unknown_name("parameter", min(unknown), model.parameter_names)
            raise ModelError(f"tracked_parameters: {reason}")
        tracked = map(model.parameter_names.index, tracked_names)
    elif model.size <= _MAX_FULLY_TRACKED_SIZE:
        tracked = range(len(model.parameters))
    else:
        tracked = problem.find_probed_parameters() + problem.find_constrained_parameters()
    return Layout(model, tuple(sorted(set(tracked))))


def build_tunings(
    problem: Problem,
    layout: Layout,
    kernels: KernelLibrary,
    options: SolverOptions,
    ignored: Sequence[int],
    probing: bool,
    margin_ceilings: np.ndarray,
) -> Tunings:
    """The `ignored` parameters get no fixed weight. Compiles any kernel that `problem` still lacks."""
    reference_start, quantities = (
        problem.task.reference_start,
        _create_quantities(problem, layout, options.horizon),
    )
    margins = np.zeros((options.horizon + 1, len(problem.constraints)))
    kernels.get_passes(problem.terms)  # first, since new terms change all the passes

    def build_tuning(has_covariance: bool, jumps: bool) -> Pinned[Tuning]:
        tuning = Tuning(
            passes=kernels.get_passes(
                problem.terms if has_covariance else problem.terms.without_covariance()
            ),
            quantities=quantities,
            has_covariance=has_covariance,
            starts_at_equilibrium=options.starts_at_equilibrium,
            step=options.step,
            time_tolerance=options.time_tolerance,
            settings=problem.build_settings(layout, ignored, probing=has_covariance, jumps=jumps),
            goal_settings=np.array([has_covariance, *problem.expression_weights], dtype=float),
            noise=problem.noise,
            effort=problem.effort,
            max_deviations=problem.budget.max_deviations,
            max_excitations=problem.budget.max_excitations,
            reference=problem.reference,
            reference_start=math.nan if reference_start is None else float(reference_start),
            turning=problem.turning,
            constraints=problem.constraints,
            quantile=compute_quantile(problem.task.risk, options.horizon * len(problem.constraints)),
            margins=margins,
            margin_ceilings=margin_ceilings,
            margin_rise_per_step=1 / (_MARGIN_RISE_HORIZONS * options.horizon),
            waypoints=problem.waypoints,
            position=problem.position,
            effort_cost=float(problem.effort @ problem.R @ problem.effort),
        )
        return Pinned(tuning)

    probing = bool(probing and problem.task.probing)
    return Tunings(build_tuning(probing, True), build_tuning(probing, False), build_tuning(False, False))


def compile_expressions(problem: Problem, layout: Layout) -> list[int]:
    """The addresses of the first three fields of Quantities."""
    if (used := problem.expressions) is None:
        return [0, 0, 0]
    addresses = compile_kernels(build_expression_kernels, Quantities._fields[:3], layout.model, layout, used)
    return [addresses[0], addresses[1] * bool(used.state_goals), addresses[2] * bool(used.control_goals)]


def _create_quantities(problem: Problem, layout: Layout, horizon: int) -> Quantities:
    used, states, width = problem.expressions, layout.state_count, layout.size + layout.control_count
    count = states + len(problem.expression_weights)
    jacobian = aligned_zeros(count, width, LANES)
    jacobian[range(states), range(states)] = 1.0
    penalized_size = layout.size if used and used.constrained else states
    return Quantities(
        *compile_expressions(problem, layout),
        has_constrained_expressions=bool(used and used.constrained),
        has_control_expressions=problem.terms.control_expressions,
        penalty_size=width + get_triangle_size(penalized_size),
        values=aligned_zeros(count, LANES),
        jacobian=jacobian,
        gradient=np.zeros(width),
        goal_weights=aligned_zeros(horizon + 1 if used else 1, get_triangle_size(layout.size), LANES),
        home=np.zeros(count),
        home_point=aligned_zeros(width, LANES),
    )

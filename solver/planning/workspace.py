"""The compiled planner's preallocated arrays."""

from typing import NamedTuple

import numpy as np

from ..compiler.jit import aligned_zeros
from ..compiler.matrices import get_triangle_size
from .blocks import LANES
from .candidates import generate_probing_patterns
from .layout import Layout

LANE = np.dtype(
    [
        ("score", float),  # expected cost, with the S of this plan's own backward pass
        ("trial_score", float),  # of its last rollout, with that same S
        ("predicted_decrease", float),  # by the next step
        ("age", int),  # iterations since it was seeded
    ]
)

MARGIN_CEILING = np.dtype(
    [
        ("value", float),
        ("largest_margin", float),  # over the knots of the last solve, before the ceiling
        ("time", float),  # of the last solve; infinity before the first
    ]
)

PROGRESS = np.dtype(
    [
        ("best", int),  # lane
        ("current", int),  # which half of `knots` holds the plans; the other takes the trials
        ("tape", int),  # which of the two the last rollout wrote
        ("pattern", int),  # how many patterns have been tried
        ("pending_pattern_count", int),  # patterns to try before the solve counts as converged
        ("is_budgeted", int),  # whether the probing budget constrains this workspace's solves
        ("is_settling", int),  # whether it still does so although probing has ended
        ("random_state", int),
        ("iterations", int),  # of the current or last solve
        ("iteration_seconds", float),
        ("stiffness", float),
        ("switch_threshold", float),
        ("origin", float),  # times: of the first plan, on which the grid of knots lies
        ("planned_at", float),  # of the last plan's first knot
        ("end", float),  # and of its last; NaN if there is no plan to warm-start from
    ]
)


class Workspace(NamedTuple):
    """Arrays of blocks end in the lane's index."""

    size: int
    controls: int
    knots: np.ndarray
    gains: np.ndarray
    control_quadratics: np.ndarray
    values: np.ndarray
    curvatures: np.ndarray
    penalties: np.ndarray
    control_penalties: np.ndarray
    stages: np.ndarray
    step_constants: np.ndarray
    plan_covariances: np.ndarray
    """Of the true y about the last plan, packed, by knot."""
    rollout_mode: np.ndarray
    step_lengths: np.ndarray
    information_curvatures: np.ndarray
    running_costs: np.ndarray
    """With the penalties."""
    lanes: np.ndarray
    progress: np.ndarray
    patterns: np.ndarray
    pattern_modes: np.ndarray
    """How each pattern is run."""
    home: np.ndarray
    """The states at the first plan, unless they were given; NaN until then."""
    holding_controls: np.ndarray
    """That keep the robot at rest in its current state, if the model defines them; else zero."""
    packed_indices: np.ndarray
    """Of the planner's belief in the model's."""
    quaternion_indices: np.ndarray
    """Of each quaternion's first component among the states."""
    control_bounds: np.ndarray
    """Rows low and high, for the current solve."""
    nominal_knots: np.ndarray
    """This and the next two belong to the nominal solve, which shares the remaining scratch arrays."""
    nominal_gains: np.ndarray
    nominal_progress: np.ndarray


def create_workspace(layout: Layout, horizon: int, random: np.random.Generator) -> Workspace:
    model, n, m, states = layout.model, layout.size, layout.control_count, layout.state_count
    patterns, pattern_modes = generate_probing_patterns(horizon, m, random)
    knots_shape = 2, horizon + 1, n + m + 2 * get_triangle_size(n) + 2, LANES
    gains_shape = horizon, m + m * (n + m), LANES
    penalty_size = n + m + get_triangle_size(n + m if model.expressions else states)
    progress = np.zeros(1, PROGRESS)
    progress["random_state"] = random.spawn(1)[0].integers(1, 2**30)
    return Workspace(
        size=n,
        controls=m,
        knots=aligned_zeros(*knots_shape),
        gains=aligned_zeros(*gains_shape),
        control_quadratics=aligned_zeros(horizon, 2 * m + get_triangle_size(m) + m * (states + m), LANES),
        values=aligned_zeros(2, 2 + states + m + get_triangle_size(n), LANES),
        curvatures=aligned_zeros(horizon + 1, get_triangle_size(n + m), LANES),
        penalties=aligned_zeros(horizon + 1, penalty_size, LANES),
        control_penalties=aligned_zeros(horizon if model.expressions else 1, penalty_size, LANES),
        stages=np.zeros((horizon + 1, states + 3 * m + len(model.expressions))),
        step_constants=np.zeros((3, 3 + len(model.parameters))),
        plan_covariances=np.zeros((horizon + 1, get_triangle_size(n))),
        rollout_mode=aligned_zeros(LANES),
        step_lengths=aligned_zeros(LANES),
        information_curvatures=aligned_zeros(LANES),
        running_costs=aligned_zeros(LANES),
        lanes=np.zeros(LANES, LANE),
        progress=progress,
        patterns=patterns,
        pattern_modes=pattern_modes,
        home=np.zeros(states),
        holding_controls=np.zeros(m),
        packed_indices=layout.packed_indices,
        quaternion_indices=np.array([indices.start for indices in model.state_quaternions.values()], int),
        control_bounds=model.control_limits,
        nominal_knots=aligned_zeros(*knots_shape),
        nominal_gains=aligned_zeros(*gains_shape),
        nominal_progress=np.zeros(1, PROGRESS),
    )


def create_nominal_workspace(w: Workspace) -> Workspace:
    """It has its own copy of what lasts from one solve to the next, except for the plan's covariances."""
    return w._replace(
        knots=w.nominal_knots,
        gains=w.nominal_gains,
        progress=w.nominal_progress,
        step_lengths=aligned_zeros(LANES),
        lanes=np.zeros(LANES, LANE),
    )


def copy_plans(source: Workspace, target: Workspace) -> None:
    """The target's next solve is warm-started from the source's plans."""
    for field in ("knots", "gains", "progress", "step_lengths", "lanes"):
        np.copyto(getattr(target, field), getattr(source, field))


class Passes(NamedTuple):
    """The kernels' addresses."""

    forward: int
    forward_prepare: int
    backward: int
    backward_prepare: int
    final: int
    prepared: np.ndarray
    """Indexed by kernel (forward, backward) and by StepConstants block."""
    tapes: np.ndarray
    """Values that the forward kernel stores for the backward one, by half and by step."""


class Quantities(NamedTuple):
    """The kernels and scratch arrays for the states and a task's expressions. An absent kernel is 0."""

    linearize: int
    state_goals: int
    control_goals: int
    has_constrained_expressions: bool
    has_control_expressions: bool
    penalty_size: int
    """The leading entries of a Penalty block that the task can write."""
    values: np.ndarray
    jacobian: np.ndarray
    """By quantity, entry of (y, u) and lane."""
    gradient: np.ndarray
    goal_weights: np.ndarray
    """By knot: the sum of w g g' over the goals that involve no control, for their gradients g in y."""
    home: np.ndarray
    home_point: np.ndarray


class Tuning(NamedTuple):
    """The arrays of a Problem."""

    passes: Passes
    quantities: Quantities
    has_covariance: bool
    """Whether the cost has any weight on the covariance."""
    starts_at_equilibrium: bool
    """Whether the first controls are offsets from the holding controls, to be run under feedback."""
    step: float
    time_tolerance: float
    """A time less than this before a knot counts as that knot's."""
    settings: np.ndarray
    goal_settings: np.ndarray
    """`has_covariance`, then the weight of each used expression."""
    noise: np.ndarray
    effort: np.ndarray
    max_deviations: np.ndarray
    max_excitations: np.ndarray
    reference: np.ndarray
    reference_start: float
    """NaN for the first plan's time."""
    turning: np.ndarray
    constraints: np.ndarray
    quantile: float
    """The standard deviations of margin that each constraint keeps."""
    margins: np.ndarray
    """By knot and constraint."""
    margin_ceilings: np.ndarray
    margin_rise_per_step: float
    """Of a ceiling, as a fraction of the constraint's `max_margin`."""
    waypoints: np.ndarray
    position: tuple[int, int, int]
    effort_cost: float
    """Of one step at full effort."""

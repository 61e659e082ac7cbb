"""The planner's public interface."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from time import monotonic
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from ..compiler.jit import without_dispatch
from ..compiler.matrices import get_triangle_size
from ..compiler.pinning import Pinned
from ..modeling.belief import Belief
from ..modeling.expressions import linearize_expressions
from ..modeling.model import Model
from ..modeling.tracing import describe_unknown_name
from ..modeling.variables import ModelError
from .budget import ProbingBudget
from .ilqg import Status, solve
from .information_weights import InformationWeights
from .kernel_library import KernelLibrary
from .margins import PlanCovariances
from .nominal import NominalPlan
from .obstacle_waypoints import build_waypoint_table
from .policy import Policy
from .problem import Problem
from .summary import PlanSummary, build_summary, get_variance_weights
from .task import Task
from .tuning import SolverOptions, build_tunings, compile_expressions, select_layout
from .warm_start import get_knot_index
from .workspace import MARGIN_CEILING, Tuning, Workspace, copy_plans, create_workspace

_STATUSES, _NOT_FINITE = tuple(Status), Status.NOT_FINITE
_BASIC_MODE_ROUNDS = 20
_MIN_FIRST_STEP = 1e-3  # of a step
_NOMINAL_ITERATIONS = 2  # per warm solve; the nominal plan changes little, and the next solve continues it
_INITIAL_CEILING = np.array((0.0, 0.0, math.inf), MARGIN_CEILING)

type _Request = tuple[np.ndarray, float, int, int, int, float]
"""The packed belief, its time, the horizon, rounds, iterations and deadline. A class would cost 0.4 us."""


class Planner:
    """Knots lie on a fixed time grid, so replanning more often than the step does not postpone probing."""

    def __init__(
        self,
        model: Model,
        task: Task | None = None,
        *,
        step: float | None = None,
        period: float = 0.0,
        horizon: int = 30,
        iterations: int = 12,
        mode: Literal["receding", "episodic", "basic"] = "receding",
        first_controls: Literal["zero", "random"] | ArrayLike = "zero",
        seed: int = 0,
        tracked_parameters: Sequence[str] | None = None,
    ) -> None:
        """`step` and `period`, for which the caller holds each control, are in seconds.

        `episodic` replans until the first horizon is used up; `basic` plans once.
        `tracked_parameters` names those in the planner's belief; the others enter at their current estimates.
        By default that is all of a small model's, and of a large model's those that the task needs.
        """
        self.step = float(step or model.step or 0.05)
        if not (self.step > 0 and horizon >= 1 and iterations >= 1):
            raise ModelError("the planner's step, horizon and iterations must be positive")
        self._time_tolerance = max(period / 2, _MIN_FIRST_STEP * self.step)
        self.horizon, self.iterations, self.mode = horizon, iterations, mode
        self.problem = Problem(model, task or Task(), self.step)
        """May be replaced between plans, by any thread, with one that `prepare_problem` accepts."""
        self.status = Status.CONVERGED
        self.layout = layout = select_layout(self.problem, tracked_parameters)
        random = np.random.default_rng(seed)
        self._kernels = KernelLibrary(layout, self.step, horizon, self.problem.terms)
        self._workspace = Pinned(create_workspace(layout, horizon, random))
        self._nominal = NominalPlan(self._kernels, self._workspace, self.step, horizon)
        self._bounds = self.workspace.control_bounds
        self.first_controls = self._build_first_controls(first_controls, random)
        self._holding_controls = model.holding_controls
        starts_at_equilibrium = bool(self._holding_controls) and isinstance(first_controls, str)
        self._options = SolverOptions(self.step, horizon, float(self._time_tolerance), starts_at_equilibrium)
        self._information = InformationWeights(layout, 2 * horizon * self.step)
        self._indices = np.array(layout.indices)
        self._width = 1 + layout.size + layout.control_count * (1 + layout.size)
        self._constraints, self._margin_ceilings = self.problem.constraints[:0], np.zeros(0, MARGIN_CEILING)
        self._apply_problem(self.problem, [], True)
        packed, table = Belief.prior(model).packed, np.zeros((1, 1))
        self._belief_length = len(packed)
        self._solve = without_dispatch(
            solve, self._workspace, self._tunings.full, packed, 0.0, self.first_controls, 0, 0.0, table
        )
        self.restart()

    def prepare_problem(self, problem: Problem) -> None:
        """Checks that `problem` can replace the current one, and compiles its expressions. Thread-safe."""
        model, tracked = problem.model, self.layout.tracked_parameters
        if (
            model.size != self.layout.model.size
            or model.expression_names != self.layout.model.expression_names
        ):
            raise ModelError("this problem is of another model than the planner's")
        if names := [model.parameter_names[i] for i in problem.find_probed_parameters() if i not in tracked]:
            raise ModelError(
                f"{', '.join(names)}: the planner's belief leaves these parameters out. To probe for them, "
                "restart with their weight or tolerance set"
            )
        compile_expressions(problem, self.layout)
        if problem.expression_tolerances:
            linearize_expressions(Belief.prior(model), names=list(problem.expression_tolerances))

    def restart(self, home: Mapping[str, float] | None = None) -> None:
        """The next plan is a first one: it starts cold, and sets the time grid and the rest of `home`."""
        names, requested = self.problem.model.state_names, home or {}
        if unknown := requested.keys() - set(names):
            raise ModelError(f"home: {describe_unknown_name('state', min(unknown), names)}")
        w, self._policy = self.workspace, None
        w.home[:] = [requested.get(name, math.nan) for name in names]
        w.progress["origin"] = w.progress["end"] = math.nan
        self._nominal.reset()
        self._margin_ceilings[:] = _INITIAL_CEILING
        self._information.restart()

    def warm_up(self) -> None:
        """Compile or load now what later plans would, also if the task gains terms. Then restart."""
        model = self.problem.model
        prior = Belief.prior(model)
        self.plan(prior, deadline=0.0)
        self.summarize_plan()
        self._kernels.warm_up()
        self._nominal.warm_up(prior)
        build_waypoint_table(self.problem.constraints[:0], np.zeros(3))
        Policy(model, np.zeros((1, self._width)), self._indices, self._limits, 0.0).controls(0.0, prior.mean)
        self.restart()

    def plan(
        self,
        belief: Belief,
        deadline: float = math.inf,
        *,
        control_bounds: ArrayLike | None = None,
        probing: bool = True,
    ) -> Policy | None:
        """The best policy found by `deadline`, a `time.monotonic()`. None if it `failed`.

        `control_bounds`, with rows low and high, narrows the control limits of this solve and its policy.
        With `probing` false, this solve puts no weight on any variance.
        """
        if len(belief.packed) != self._belief_length:
            raise ModelError("this belief is of another model than the planner's")
        problem, horizon, rounds = self.problem, self.horizon, 1
        if self.mode != "receding":
            horizon = self._count_remaining_steps(belief.time)
            if self._policy and (self.mode == "basic" or horizon < 1):
                return self._policy
            horizon, rounds = max(horizon, 1), _BASIC_MODE_ROUNDS if self.mode == "basic" else 1
        if problem.has_tolerances or problem is not self._tuned_for[0] or probing != self._tuned_for[2]:
            self._update_weights(problem, belief, probing)
        if control_bounds is not None or self._bounds is not self._limits:
            self._set_control_bounds(control_bounds)
        # Margins and waypoints depend on the previous plan, so a first constrained plan takes two rounds.
        rounds += self._has_limits and self._policy is None and self.mode != "basic"
        if self._holding_controls:
            self.workspace.holding_controls[:] = np.clip(self._holding_controls(belief.mean), *self._limits)
        self._request = request = belief.packed, belief.time, horizon, rounds, self.iterations, deadline
        if self._needs_budget or self._nominal.is_active:
            table = self._solve_within_budget(belief, request, problem.budget)
        else:
            table = self._solve_rounds(self._workspace, self._tunings.full, request)
        self._policy = (
            None
            if table is None
            else Policy(problem.model, table, self._indices, self._bounds, self._time_tolerance)
        )
        return self._policy

    def summarize_plan(self) -> PlanSummary | None:
        """Of the last plan, or None without one. Call it on the planning thread; it changes no later plan."""
        if self._policy is None:
            return None
        w, tunings, task_table = self._workspace, self._tunings, self._nominal.table
        covariances = np.zeros((len(self._policy.table), get_triangle_size(self.layout.size)))
        has_nominal_feedback = task_table is not None
        self._plan_covariances.compute(
            self._nominal.workspace if has_nominal_feedback else w, tunings.full, covariances
        )
        weights = get_variance_weights(self.layout, tunings.full.bundle.settings)
        if task_table is None and weights.any():
            packed, time, _, _, iterations, _ = self._request
            copy_plans(w.bundle, self._nominal.workspace.bundle)
            table = np.empty_like(self._policy.table)
            arguments = packed, time, self.first_controls, iterations, math.inf, table
            if self._solve(self._nominal.workspace, tunings.task_only, *arguments) != _NOT_FINITE:
                task_table = table
        task_table = self._policy.table if task_table is None else task_table
        return build_summary(w.bundle, self.layout, covariances, task_table, weights)

    @cached_property
    def _plan_covariances(self) -> PlanCovariances:
        return PlanCovariances(self._kernels.closed_loop_kernel, self._workspace, self._tunings.full)

    @property
    def workspace(self) -> Workspace:
        return self._workspace.bundle

    @property
    def failed(self) -> bool:
        return self.status is _NOT_FINITE

    @property
    def cost(self) -> float:
        """The expected cost of the last plan."""
        return float(self.workspace.lanes["score"][self.workspace.progress["best"][0]])

    @property
    def iteration_seconds(self) -> float:
        """Mean time of the last solve's iterations."""
        return self.workspace.progress["iteration_seconds"].item()

    def _count_remaining_steps(self, time: float) -> int:
        """The steps that remain of the first plan's horizon."""
        w = self.workspace
        origin = w.progress["origin"][0]
        origin = origin if np.isfinite([origin, *w.home]).all() else time
        return self.horizon - cast(Any, get_knot_index).py_func(time, origin, self.step, self._time_tolerance)

    def _solve_rounds(
        self, w: Pinned[Workspace], tuning: Pinned[Tuning], request: _Request, *, update_margins: bool = True
    ) -> np.ndarray | None:
        """Returns the policy table, or None if no plan is finite."""
        belief, time, horizon, rounds, iterations, deadline = request
        table = np.empty((horizon + 1, self._width))
        for _ in range(rounds):
            status = self._solve(w, tuning, belief, time, self.first_controls, iterations, deadline, table)
            self.status = _STATUSES[status]
            if self._has_limits and update_margins and self.status is not _NOT_FINITE:
                self._plan_covariances.compute(w, tuning, w.bundle.plan_covariances[: horizon + 1])
        return None if self.status is _NOT_FINITE else table

    def _solve_within_budget(
        self, belief: Belief, request: _Request, budget: ProbingBudget
    ) -> np.ndarray | None:
        """The nominal plan, then the probing plan near it. If either fails, the task alone."""
        nominal = self._nominal
        _, time, horizon, rounds, iterations, deadline = request
        if not nominal.is_suspended(time):
            packed = nominal.prepare_solve(belief)
            if nominal.is_active and self.mode != "basic":
                iterations = min(iterations, _NOMINAL_ITERATIONS)
            nominal_request = packed, time, horizon, rounds, iterations, (monotonic() + deadline) / 2
            nominal_table = self._solve_rounds(nominal.workspace, self._tunings.task_only, nominal_request)
            if nominal_table is None:
                nominal.discard()
            else:
                nominal.enforce()
                table = self._solve_rounds(
                    self._workspace, self._tunings.within_budget, request, update_margins=False
                )
                if table is not None and not nominal.is_violated(table, nominal_table, budget):
                    nominal.record(table, nominal_table, budget, is_needed=self._needs_budget)
                    return table
                nominal.suspend(time)
        return self._solve_rounds(self._workspace, self._tunings.task_only, request)

    def _set_control_bounds(self, requested: ArrayLike | None) -> None:
        bounds = limits = self._limits
        if requested is not None:
            bounds = np.asarray(requested, dtype=float)
            if bounds.shape != limits.shape or not (bounds[0] <= bounds[1]).all():
                raise ModelError(
                    f"control_bounds: expected the rows low and high, of {limits.shape[1]} numbers each and "
                    f"with low <= high, not {bounds.tolist()}"
                )
            bounds = np.minimum(np.maximum(bounds, limits[0]), limits[1], order="C")
        self.workspace.control_bounds[:] = self._bounds = bounds

    def _update_weights(self, problem: Problem, belief: Belief, probing: bool) -> None:
        """Weigh each parameter and expression by how far it is from its tolerance."""
        may_probe = probing and problem.task.probing
        weights = self._information.compute_parameter_weights(problem, belief, may_probe)
        if problem.expression_tolerances:
            weights += self._information.compute_expression_weights(problem, belief, may_probe).tolist()
        ignored = self._information.get_ignored(problem)
        if (problem, ignored, probing) != self._tuned_for:
            self._apply_problem(problem, ignored, probing)
        self._tunings.full.bundle.settings[: len(weights)] = weights
        self._tunings.within_budget.bundle.settings[: len(weights)] = weights
        self._needs_budget = self._has_budget and (self._has_fixed_weights or any(weights))

    def _apply_problem(self, problem: Problem, ignored: Sequence[int], probing: bool) -> None:
        self.prepare_problem(problem)
        if not np.array_equal(problem.constraints, self._constraints):
            self._constraints = problem.constraints
            self._margin_ceilings = np.full(len(problem.constraints), _INITIAL_CEILING)
        self._tuned_for = problem, ignored, probing
        self._limits = problem.model.control_limits
        self._has_budget, self._has_limits = problem.budget.is_bounded, len(problem.constraints) > 0
        is_weighted = any(weight and i not in ignored for i, weight in enumerate(problem.has_fixed_weight))
        self._has_fixed_weights = probing and problem.task.probing and is_weighted
        self._needs_budget = self._has_budget and self._has_fixed_weights
        self._tunings = build_tunings(
            problem, self.layout, self._kernels, self._options, ignored, probing, self._margin_ceilings
        )
        self.workspace.penalties[:] = 0.0  # the last problem may have written more of each block

    def _build_first_controls(self, requested: str | ArrayLike, random: np.random.Generator) -> np.ndarray:
        effort = self.problem.effort
        if isinstance(requested, str):
            return random.normal(0, 0.2 * effort * (requested == "random"), (self.horizon, len(effort)))
        rows = np.array(requested, dtype=object)
        if rows.ndim != 2 or rows.shape[1] != len(effort):
            raise ModelError(f"planner.first_controls: give rows of {len(effort)} numbers, one row per step")
        return np.ascontiguousarray(rows, dtype=float)

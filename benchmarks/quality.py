"""The cost of the planner's plans against other solvers': cold, and in closed loop. It measures no times."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

import casadi as ca
import numpy as np

from dualctl.solver import Belief, Planner, Task, load_model
from dualctl.solver.modeling.angles import round_to_turns, wrap_angle
from tests.support.belief_cost import build_belief_step, pack_inputs
from tests.support.problems import EXAMPLES, PAPER, UNTUNED, build_cold_problem

from .peers import HORIZON, CompiledCost, Ipopt, Lbfgsb
from .tables import print_table

PEER_ITERATIONS = 256
ITERATION_LIMITS = 12, 256, 2048
STEP, STEP_COUNT, RUN_COUNT = 0.05, 80, 20
STATE_WEIGHTS, FORCE_WEIGHT = np.array([1.0, 10.0, 0.1, 0.1]), 0.001


def compare_cold_plans(name: str, start_count: int) -> dict[str, object]:
    """Counts the starts from which dualctl ends within 1 % of the best peer from the same start."""
    problem = build_cold_problem(name)
    model, cost, prior = problem.model, CompiledCost(problem), Belief.prior(problem.model)
    peers = Lbfgsb(cost, scaled=False), Lbfgsb(cost, scaled=True), Ipopt(cost)
    inputs, ratios = pack_inputs(prior, prior.mean[: len(model.states)]), []
    for seed in range(start_count):
        first = np.random.default_rng(seed).normal(0, problem.first_std, (HORIZON, len(model.controls)))
        first, peer_costs, costs = np.clip(first, *model.control_limits), [], []
        for peer in peers:
            peer.prepare(inputs, first, PEER_ITERATIONS)
            peer_costs.append(cost.evaluate_at(inputs, peer.solve()))
        for limit in ITERATION_LIMITS:
            planner = Planner(
                model, problem.task, step=problem.step, first_controls=first, iterations=limit, seed=seed
            )
            costs.append(cost.evaluate_at(inputs, planner.plan(prior).planned_controls))
        ratios.append(np.array(costs) / np.nanmin(peer_costs))
    return {"problem": name} | {
        f"{limit}_iterations": f"{np.sum(column <= 1.01)} (worst {column.max():.3f})"
        for limit, column in zip(ITERATION_LIMITS, np.transpose(ratios), strict=True)
    }


def build_ipopt_controller(advance: ca.Function, max_force: float) -> Callable[[int, np.ndarray], float]:
    """Multiple shooting, solved to convergence at every step from the last solution."""
    states, forces, target = (
        ca.MX.sym("x", 4, HORIZON + 1),
        ca.MX.sym("u", 1, HORIZON),
        ca.MX.sym("target", 4),
    )
    cost = ca.sum2(ca.DM(STATE_WEIGHTS).T @ (states - target) ** 2) + FORCE_WEIGHT * ca.sumsqr(forces)
    gaps = ca.vec(advance.map(HORIZON)(states[:, :-1], forces) - states[:, 1:])
    program = {"x": ca.veccat(states, forces), "p": target, "f": cost, "g": gaps}
    options = {"expand": True, "print_time": False, "ipopt": {"print_level": 0, "sb": "yes", "tol": 1e-6}}
    ipopt, first_force = ca.nlpsol("ipopt", "ipopt", program, options), states.numel()
    guess = np.zeros(first_force + HORIZON)

    def compute_force(index: int, state: np.ndarray) -> float:
        if index == 0:
            guess[:] = np.append(np.tile(state, HORIZON + 1), np.zeros(HORIZON))
        high = np.append(np.full(first_force, np.inf), np.full(HORIZON, max_force))
        low = -high
        low[:4] = high[:4] = state
        goal = 0, math.pi + round_to_turns(guess[first_force - 3] - math.pi), 0, 0
        guess[:] = ipopt(x0=guess, p=goal, lbx=low, ubx=high, lbg=0, ubg=0)["x"].full().ravel()
        return guess[first_force]

    return compute_force


def compare_closed_loops() -> list[dict[str, object]]:
    """The noise-free cart-pole, brought upright from random states."""
    model = load_model(Path(__file__).parents[1] / "examples" / "cartpole.py")
    prior, x, u = Belief.prior(model), ca.SX.sym("x", 4), ca.SX.sym("u")
    y = build_belief_step(model, STEP)(ca.vertcat(x, prior.mean[4:]), ca.tril(ca.DM(prior.covariance)), u)[0]
    advance = ca.Function("advance", [x, u], [y[:4]])
    task = Task(
        goal={"position": 0.0, "angle": math.pi}, Q=np.diag(STATE_WEIGHTS), R=[[FORCE_WEIGHT]], probing=False
    )

    def simulate(compute_force: Callable[[int, np.ndarray], float]) -> np.ndarray:
        costs = np.zeros(RUN_COUNT)
        for run in range(RUN_COUNT):
            state = np.random.default_rng(run).uniform(-1, 1, 4) * [0.5, math.pi, 0, 0]
            for index in range(STEP_COUNT):
                force = compute_force(index, state)
                error = np.array([state[0], wrap_angle(state[1] - math.pi), *state[2:]])
                costs[run] += STATE_WEIGHTS @ error**2 + FORCE_WEIGHT * force**2
                state = advance(state, force).full().ravel()
        return costs

    def build_planner_controller(iterations: int) -> Callable[[int, np.ndarray], float]:
        planner = Planner(model, task, step=STEP, iterations=iterations)

        def compute_force(index: int, state: np.ndarray) -> float:
            if index == 0:
                planner.restart()
            return planner.plan(
                Belief(model, index * STEP, np.append(state, prior.packed[4:]))
            ).planned_controls[0, 0]

        return compute_force

    peer_costs, rows = simulate(build_ipopt_controller(advance, model.controls[0].limits[1])), []
    for iterations in (1, 12):
        ratios = simulate(build_planner_controller(iterations)) / peer_costs
        rows.append(
            {
                "iterations": iterations,
                "over_1_%_worse": np.sum(ratios > 1.01),
                "over_1_%_better": np.sum(ratios < 0.99),
            }
            | {"median_ratio": np.median(ratios), "worst_ratio": ratios.max()}
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=(*PAPER, *UNTUNED, *EXAMPLES, "pendulum"))
    parser.add_argument("--starts", type=int, default=100)
    arguments = parser.parse_args()
    print_table(f"Cart-pole in closed loop against IPOPT, {RUN_COUNT} runs", compare_closed_loops())
    rows = [compare_cold_plans(name, arguments.starts) for name in arguments.names]
    print_table(f"Cold plans within 1 % of the best peer, of {arguments.starts}", rows)


if __name__ == "__main__":
    main()

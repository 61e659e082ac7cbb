"""The paper's three studies against an offline optimal experiment, which knows the true parameters."""

import argparse

import casadi as ca
import numpy as np

from dualctl.config.loading import amend_config, load_config
from dualctl.config.schema import Config
from dualctl.daemon.control.builders import build_model, build_task, get_planner_step, load_declared_model
from dualctl.solver import Belief
from dualctl.solver.planning.problem import Problem
from dualctl.tools.study.figures import compute_metrics
from dualctl.tools.study.trials import build_trial_configs, run_trial
from tests.support.belief_cost import build_belief_step
from tests.support.problems import PAPER

from .tables import print_table

_NORM_ORDER = 16  # of the smooth maximum over the parameters' variances


def build_experiment(config: Config) -> ca.Function:
    """Open-loop controls -> the final relative variances, and the task cost of the noise-free trajectory."""
    truths = {name: {"guess": section.truth} for name, section in config.parameters.items()}
    config = amend_config(config, {"parameters": truths})
    model = build_model(config)
    step, states = get_planner_step(config, model), len(model.states)
    problem, advance = Problem(model, build_task(config, model), step), build_belief_step(model, step)
    controls = ca.MX.sym("u", config.study.steps * len(model.controls))
    y, P, cost = model.initial_mean, ca.tril(ca.DM(Belief.prior(model).covariance)), 0
    for u in ca.vertsplit(controls, len(model.controls)):
        error = y[:states] - model.initial_mean[:states]
        cost += ca.bilin(problem.Q, error, error) + ca.bilin(problem.R, u, u)
        y, P, _ = advance(y, P, u)
    scales = [parameter.slope(parameter.guess) * parameter.guess for parameter in model.parameters]
    return ca.Function("experiment", [controls], [ca.diag(P)[states:] / np.square(scales), cost])


def find_optimal_std(config: Config, task_cost: float, start_count: int) -> float:
    """The worst parameter's final relative std, at best over IPOPT's solutions within `task_cost`."""
    experiment, steps = build_experiment(config), config.study.steps
    controls = ca.MX.sym("u", experiment.size1_in(0))
    variances, cost = experiment(controls)
    objective = 100 * ca.log(ca.sum1((variances / 1e-3) ** _NORM_ORDER)) / _NORM_ORDER
    program = {"x": controls, "f": objective, "g": cost / task_cost}
    # Quasi-Newton updates miss the task cost's ill-conditioned Hessian, so IPOPT gets its value at rest.
    hessian = ca.Function("hessian", [controls], [ca.hessian(cost / task_cost, controls)[0]])(0).full()
    multiplier = ca.MX.sym("multiplier")
    inputs = [controls, ca.MX.sym("p", 0), ca.MX.sym("objective_factor"), multiplier]
    approximation = ca.Function("hess_lag", inputs, [ca.fmax(multiplier, 1) * ca.triu(ca.DM(hessian))])
    ipopt_options = {"print_level": 0, "sb": "yes", "max_iter": 300, "tol": 1e-4}
    options = {"print_time": False, "hess_lag": approximation, "ipopt": ipopt_options}
    ipopt = ca.nlpsol("ipopt", "ipopt", program, options)

    limits, random, stds = build_model(config).control_limits, np.random.default_rng(0), []
    low, high = np.tile(limits, steps)
    for _ in range(start_count):
        half_period = np.exp(random.uniform(0, np.log(steps / 2)))
        phases = np.pi * np.arange(steps)[:, np.newaxis] / half_period + random.uniform(0, 7, limits.shape[1])
        first = random.uniform(0.05, 0.5) * high * np.cos(phases).ravel()
        solution = ipopt(x0=first, lbx=low, ubx=high, ubg=1)["x"]
        while experiment(solution)[1] > 1.001 * task_cost:  # at its iteration limit, IPOPT may be infeasible
            solution *= 0.995
        stds.append(float(ca.mmax(experiment(solution)[0])) ** 0.5)
    return min(stds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=PAPER)
    parser.add_argument("--trials", type=int, default=30, help="for each of a study's four first guesses")
    parser.add_argument("--starts", type=int, default=20, help="of IPOPT")
    arguments, rows = parser.parse_args(), []
    for name in arguments.names:
        config = load_config(name)
        model, configs = load_declared_model(config), build_trial_configs(config, arguments.trials)
        metrics, passive_metrics = (
            compute_metrics([run_trial(method, trial_config, model) for trial_config in configs])
            for method in ("replanning", "passive")
        )
        # Any experiment on the noisy plant also pays for rejecting the noise, which `passive` measures.
        probing_cost = metrics["task_cost"] - passive_metrics["task_cost"]
        std, optimal_std = metrics["median_std"], find_optimal_std(config, probing_cost, arguments.starts)
        rows.append(
            {"study": name, "task_cost": metrics["task_cost"], "of_which_probing": probing_cost}
            | {"dualctl_std_%": 100 * std, "offline_std_%": 100 * optimal_std, "ratio": std / optimal_std}
        )
    print_table("Final standard deviation at equal task cost", rows)


if __name__ == "__main__":
    main()

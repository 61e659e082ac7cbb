"""The planner against other solvers: time to come within 1 % of the peer's own final cost, cold and warm."""

import copy
import math
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dualctl.solver import Belief, Estimator, Planner, Simulation
from tests.support.belief_cost import pack_inputs
from tests.support.problems import EXAMPLES, PAPER, UNTUNED, ColdProblem, build_cold_problem

from .peers import HORIZON, CompiledCost, Fatrop, Ipopt, Lbfgsb, Peer
from .tables import print_table

TITLES = "Cold solves", "Warm replans"
START_COUNT = 20
MAX_ITERATIONS = 256
PEER_TIMEOUT = 30.0  # s for all starts of one kind


class Start(NamedTuple):
    belief: Belief
    inputs: np.ndarray
    first: np.ndarray
    planner: Planner
    """Just before it solves."""


class Comparison(NamedTuple):
    dualctl_seconds: float
    """Seconds; NaN if dualctl never came within 1 %."""
    peer_seconds: float
    peer_evaluation_seconds: float


class Summary(NamedTuple):
    """Medians over the starts from which dualctl reached the peer's cost."""

    dualctl_us: float = math.nan
    peer_us: float = math.nan
    evaluation_us: float = math.nan
    ratio: float = math.inf
    miss_count: int = 0
    failure: str = ""

    def __str__(self) -> str:
        ratio = f"{self.ratio:,.0f}" if self.ratio >= 100 else f"{self.ratio:.3g}"
        return self.failure or ratio + f", {self.miss_count} misses" * bool(self.miss_count)


def generate_cold_starts(problem: ColdProblem) -> Iterator[Start]:
    prior = Belief.prior(problem.model)
    for seed in range(START_COUNT):
        first = np.random.default_rng(seed).normal(
            0, problem.first_std, (HORIZON, len(problem.model.controls))
        )
        first = np.clip(first, *problem.model.control_limits)
        planner = Planner(problem.model, problem.task, step=problem.step, first_controls=first)
        yield Start(prior, pack_inputs(prior, prior.mean[: len(problem.model.states)]), first, planner)


def generate_warm_starts(problem: ColdProblem) -> Iterator[Start]:
    """Every fifth step of a closed loop. The peer starts from dualctl's last plan, shifted by a step."""
    model, step = problem.model, problem.step
    plant, estimator = Simulation(model, {}, step, np.random.default_rng(0)), Estimator(model, step)
    planner, planned = Planner(model, problem.task, step=step), np.zeros(0)
    for t in range(5 * START_COUNT + 1):
        estimator.observe(t * step, plant.measure())
        belief = estimator.belief()
        if t and t % 5 == 0:
            first = np.vstack([planned[1:], planned[-1]])
            yield Start(belief, pack_inputs(belief, planner.workspace.home), first, clone_planner(planner))
        planned = planner.plan(belief).planned_controls
        estimator.apply(t * step, dict(zip(model.control_names, planned[0], strict=True)))
        plant.advance(planned[0].copy(), step)


def clone_planner(planner: Planner, into: Planner | None = None) -> Planner:
    into = into or Planner(planner.problem.model, planner.problem.task, step=planner.step)
    for source, target in zip(planner.workspace, into.workspace, strict=True):
        if isinstance(source, np.ndarray):
            target[...] = source
    planner_copy = copy.copy(planner)
    planner_copy._workspace = into._workspace
    return planner_copy


def measure_time_to_target(target: float, attempt: Callable[[int], tuple[float, float]]) -> float:
    """Seconds with the lowest iteration limit that reaches the target cost; the best of three."""
    failing_limit, passing_limit = 0, 1
    while not attempt(passing_limit)[0] <= target:
        if passing_limit >= MAX_ITERATIONS:
            return np.nan
        failing_limit, passing_limit = passing_limit, 2 * passing_limit
    while passing_limit - failing_limit > 1:
        middle = (failing_limit + passing_limit) // 2
        failing_limit, passing_limit = (
            (failing_limit, middle) if attempt(middle)[0] <= target else (middle, passing_limit)
        )
    return min(attempt(passing_limit)[1] for _ in range(3))


def compare_solvers(peer: Peer, cost: CompiledCost, start: Start) -> Comparison | None:
    """None if the peer ends no better than it began."""
    scratch = clone_planner(start.planner)

    def run_peer(iterations: int) -> tuple[float, float]:
        peer.prepare(start.inputs, start.first, iterations)
        start_time = time.perf_counter()
        controls = peer.solve()
        seconds = time.perf_counter() - start_time
        return cost.evaluate_at(start.inputs, controls), seconds

    def run_dualctl(iterations: int) -> tuple[float, float]:
        planner = clone_planner(start.planner, scratch)
        planner.iterations = iterations
        start_time = time.perf_counter()
        policy = planner.plan(start.belief)
        seconds = time.perf_counter() - start_time
        return cost.evaluate_at(start.inputs, policy.planned_controls), seconds

    target = 1.01 * run_peer(MAX_ITERATIONS)[0]
    if not target <= 1.01 * cost.evaluate_at(start.inputs, start.first):
        return None
    return Comparison(
        measure_time_to_target(target, run_dualctl),
        measure_time_to_target(target, run_peer),
        peer.evaluation_seconds,
    )


def run_comparisons(peer: Peer, cost: CompiledCost, starts: list[Start]) -> list[Comparison | None]:
    """As many as end within the limit. They run in a child process, since a peer may never return."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: [sender.send(compare_solvers(peer, cost, start)) for start in starts]
    )
    child.start()
    comparisons, deadline = [], time.monotonic() + PEER_TIMEOUT
    while len(comparisons) < len(starts) and receiver.poll(max(deadline - time.monotonic(), 0)):
        comparisons.append(receiver.recv())
    child.kill()
    child.join()
    return comparisons


def summarize(comparisons: list[Comparison | None]) -> Summary:
    completed = [comparison for comparison in comparisons if comparison]
    reached = [comparison for comparison in completed if np.isfinite(comparison.dualctl_seconds)]
    miss_count = len(completed) - len(reached)
    if not reached:
        failure = f"all {miss_count} missed" if miss_count else "failed"
        return Summary(failure=failure if completed or len(comparisons) == START_COUNT else "timeout")
    ratio = statistics.median(comparison.peer_seconds / comparison.dualctl_seconds for comparison in reached)
    return Summary(*(1e6 * np.median(reached, axis=0)).tolist(), ratio, miss_count)


def build_row(name: str, summaries: dict[str, Summary]) -> dict[str, object]:
    lbfgsb = min(summaries["unscaled"], summaries["scaled"], key=lambda summary: summary.ratio)
    return {
        "problem": name,
        "dualctl_us": lbfgsb.dualctl_us,
        "L-BFGS-B_us": lbfgsb.peer_us,
        "of_which_functions": lbfgsb.evaluation_us,
        "ratio": str(lbfgsb),
        "ratio_to_IPOPT": str(summaries["IPOPT"]),
        "ratio_to_fatrop": str(summaries["fatrop"]),
    }


def compare_on_problem(name: str) -> dict[str, dict[str, Summary]]:
    """By table title and peer."""
    problem = build_cold_problem(name)
    cost = CompiledCost(problem)
    cold_starts, warm_starts = list(generate_cold_starts(problem)), list(generate_warm_starts(problem))
    peers: dict[str, Peer] = {
        "unscaled": Lbfgsb(cost, scaled=False),
        "scaled": Lbfgsb(cost, scaled=True),
        "IPOPT": Ipopt(cost),
        "fatrop": Fatrop(problem, cost, cold_starts[0].inputs, cold_starts[0].first),
    }
    for key, peer in peers.items():
        if getattr(peer, "interpreted", False):
            print(f"{name}: {key} runs interpreted, because gcc timed out", file=sys.stderr)
    return {
        title: {key: summarize(run_comparisons(peer, cost, starts)) for key, peer in peers.items()}
        for title, starts in zip(TITLES, (cold_starts, warm_starts), strict=True)
    }


def main(names: tuple[str, ...]) -> None:
    results = {name: compare_on_problem(name) for name in names}
    for title in TITLES:
        rows = [build_row(name, results[name][title]) for name in names]
        ratios = {name: min(summary.ratio for summary in results[name][title].values()) for name in names}
        for label, group in (("paper's and untuned", PAPER + UNTUNED), ("all", names)):
            if finite := [ratios[name] for name in group if math.isfinite(ratios.get(name, math.inf))]:
                rows.append(
                    {"problem": f"geometric mean, {label}", "ratio": statistics.geometric_mean(finite)}
                )
        print_table(title, rows)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]) or PAPER + UNTUNED + EXAMPLES)

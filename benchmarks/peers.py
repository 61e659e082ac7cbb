"""What a user would build instead: CasADi's compiled belief cost under IPOPT, fatrop or L-BFGS-B."""

import functools
import hashlib
import subprocess
import time
from pathlib import Path
from typing import Protocol

import casadi as ca
import numpy as np
import platformdirs
import scipy.optimize

from tests.support.belief_cost import build_belief_cost, build_belief_step, build_knot_cost
from tests.support.problems import ColdProblem

HORIZON = 30
COMPILE_TIMEOUT = 90  # s
GCC = "gcc -O2 -march=native -fno-math-errno -shared -fPIC -xc - -lm -o"
_TIMEOUT_STATUS = 124


class Peer(Protocol):
    evaluation_seconds: float
    """The part of the last solve that went into the compiled functions."""

    def prepare(self, inputs: np.ndarray, first: np.ndarray, iterations: int) -> None:
        """All set-up, which is not timed."""

    def solve(self) -> np.ndarray:
        """The controls."""


def compile_library(*functions: ca.Function) -> str | None:
    """None if gcc takes longer than the limit."""
    generator = ca.CodeGenerator("peer.c")
    for function in functions:
        generator.add(function)
    source = generator.dump()
    directory = Path(platformdirs.user_cache_dir("dualctl-benchmarks", ensure_exists=True))
    library = directory / f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.so"
    timeout_marker = library.with_suffix(".too-slow")
    if not library.exists() and not timeout_marker.exists():
        command = ["timeout", str(COMPILE_TIMEOUT), *GCC.split(), f"{library}.new"]
        process = subprocess.run(command, input=source, text=True)
        if process.returncode == _TIMEOUT_STATUS:
            timeout_marker.touch()
        else:
            process.check_returncode()
            Path(f"{library}.new").rename(library)
    return str(library) if library.exists() else None


class CompiledCost:
    """Single shooting: the cost and its gradient in the controls, through CasADi's fastest interface."""

    def __init__(self, problem: ColdProblem) -> None:
        self.symbolic = build_belief_cost(problem.model, problem.task, problem.step, HORIZON)
        u, inputs = self.symbolic.mx_in()
        cost = self.symbolic(u, inputs)
        both = ca.Function("both", [u, inputs], [cost, ca.gradient(cost, u)])
        self.function = ca.external("both", compile_library(both))
        self.controls, self.inputs = np.zeros(u.size1()), np.zeros(inputs.size1())
        self.cost, self.gradient = np.zeros(1), np.zeros(u.size1())
        self._buffer, self.evaluate = self.function.buffer()
        for i, (argument, result) in enumerate([(self.controls, self.cost), (self.inputs, self.gradient)]):
            self._buffer.set_arg(i, memoryview(argument))
            self._buffer.set_res(i, memoryview(result))
        self.low, self.high = np.tile(problem.model.control_limits, HORIZON)

    def evaluate_at(self, inputs: np.ndarray, controls: np.ndarray) -> float:
        self.inputs[:], self.controls[:] = inputs, controls.ravel()
        self.evaluate()
        return float(self.cost[0])


class Lbfgsb:
    def __init__(self, cost: CompiledCost, *, scaled: bool) -> None:
        """`scaled` puts the controls in units of their range, and the first cost at 100."""
        self._cost, self._scaled = cost, scaled
        self._unit = (cost.high - cost.low) / 2 if scaled else 1.0
        self._bounds = scipy.optimize.Bounds(cost.low / self._unit, cost.high / self._unit)

    def prepare(self, inputs: np.ndarray, first: np.ndarray, iterations: int) -> None:
        first_cost = self._cost.evaluate_at(inputs, first)
        self._scale = 100 / first_cost if self._scaled else 1.0
        self._first, self._options = first.ravel() / self._unit, {"maxiter": iterations, "ftol": 1e-7}

    def solve(self) -> np.ndarray:
        self.evaluation_seconds = 0.0
        result = scipy.optimize.minimize(
            self._evaluate,
            self._first,
            jac=True,
            method="L-BFGS-B",
            bounds=self._bounds,
            options=self._options,
        )
        return result.x * self._unit

    def _evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        cost = self._cost
        np.multiply(x, self._unit, out=cost.controls)
        start_time = time.perf_counter()
        cost.evaluate()
        self.evaluation_seconds += time.perf_counter() - start_time
        return cost.cost.item() * self._scale, cost.gradient * (self._scale * self._unit)


class _CasadiSolver:
    """An `nlpsol` whose functions are compiled, if gcc can do that in time."""

    def __init__(self, plugin: str, program: dict, options: dict, plugin_options: dict) -> None:
        no_extras = dict.fromkeys(("print_time", "calc_f", "calc_g", "calc_lam_x", "calc_lam_p"), False)
        options = no_extras | options
        draft = ca.nlpsol("draft", plugin, program, options | {plugin: plugin_options})
        library = compile_library(draft.oracle(), *map(draft.get_function, draft.get_function()))
        self.interpreted = library is None
        self._get_solver = functools.cache(
            lambda iterations: ca.nlpsol(
                "peer",
                plugin,
                library or program,
                options | {"record_time": True, plugin: plugin_options | {"max_iter": iterations}},
            )
        )

    def _prepare(self, iterations: int, **arguments: np.ndarray) -> None:
        self._solver = self._get_solver(iterations)
        self._arguments = {name: ca.DM(value) for name, value in arguments.items()}

    def _solve(self) -> np.ndarray:
        return self._solver(**self._arguments)["x"].full().ravel()

    @property
    def evaluation_seconds(self) -> float:
        return sum(value for key, value in self._solver.stats().items() if key.startswith("t_wall_nlp"))


class Ipopt(_CasadiSolver):
    """Single shooting with a limited-memory Hessian; the exact one is dense and far slower here."""

    def __init__(self, cost: CompiledCost) -> None:
        u, inputs = cost.symbolic.mx_in()
        options = {"print_level": 0, "sb": "yes", "tol": 1e-4, "hessian_approximation": "limited-memory"}
        super().__init__(
            "ipopt", {"x": u, "p": inputs, "f": cost.symbolic(u, inputs)}, {"no_nlp_grad": True}, options
        )
        self._cost = cost

    def prepare(self, inputs: np.ndarray, first: np.ndarray, iterations: int) -> None:
        self._prepare(iterations, x0=first.ravel(), p=inputs, lbx=self._cost.low, ubx=self._cost.high)

    def solve(self) -> np.ndarray:
        return self._solve()


class Fatrop(_CasadiSolver):
    """Multiple shooting with the belief as the state, its covariance scaled by the first plan's."""

    def __init__(
        self, problem: ColdProblem, cost: CompiledCost, inputs: np.ndarray, first: np.ndarray
    ) -> None:
        model, n = problem.model, problem.model.size
        b, u = ca.SX.sym("b", n * (n + 3) // 2), ca.SX.sym("u", len(model.controls))
        goal = ca.SX.sym("goal", len(model.states))
        P = ca.SX(ca.Sparsity.upper(n), b[n:]).T
        y, P_next, _ = build_belief_step(model, problem.step)(b[:n], P, u)
        self._advance = ca.Function(
            "advance", [b, u], [ca.vertcat(y, ca.project(P_next.T, ca.Sparsity.upper(n)).nz[:])]
        )
        stage_cost = ca.Function(
            "stage_cost", [b, u, goal], [build_knot_cost(model, problem.task)(b[:n], P, u, goal)]
        )
        self._size, self._cost = b.size1(), cost

        self._scale = np.ones(self._size)
        stds = np.sqrt(
            np.median(self._simulate_beliefs(inputs, first)[:, n + np.cumsum(np.arange(n) + 1) - 1], axis=0)
        )
        self._scale[n:] = np.outer(stds, stds)[np.tri(n, dtype=bool)]
        inputs_vector = ca.MX.sym("given", len(inputs))
        beliefs = [ca.MX.sym("b", self._size) for _ in range(HORIZON + 1)]
        controls = [ca.MX.sym("u", u.size1()) for _ in range(HORIZON)]
        scale, goal_inputs = ca.DM(self._scale), inputs_vector[self._size :]
        total, gaps, variables = stage_cost(beliefs[-1] * scale, 0, goal_inputs), [], []
        for t, control in enumerate(controls):
            total += stage_cost(beliefs[t] * scale, control, goal_inputs)
            gaps.append(beliefs[t + 1] - self._advance(beliefs[t] * scale, control) / scale)
            gaps += [] if t else [beliefs[0] - inputs_vector[: self._size] / scale]
            variables += [beliefs[t], control]
        g = ca.vertcat(*gaps)
        program = {
            "x": ca.vertcat(*variables, beliefs[-1]),
            "p": inputs_vector,
            "f": 100 * total / cost.evaluate_at(inputs, first),
            "g": g,
        }
        options = {"structure_detection": "auto", "equality": [True] * g.size1()}
        super().__init__("fatrop", program, options, {"print_level": 0, "tol": 1e-4, "mu_init": 0.1})

    def prepare(self, inputs: np.ndarray, first: np.ndarray, iterations: int) -> None:
        def interleave(beliefs: np.ndarray, controls: np.ndarray) -> np.ndarray:
            return np.append(np.hstack([beliefs[:-1], controls.reshape(HORIZON, -1)]), beliefs[-1])

        free = np.full((HORIZON + 1, self._size), np.inf)
        bounds = {"lbx": interleave(-free, self._cost.low), "ubx": interleave(free, self._cost.high)}
        self._prepare(
            iterations,
            x0=interleave(self._simulate_beliefs(inputs, first), first),
            p=inputs,
            lbg=0,
            ubg=0,
            **bounds,
        )

    def solve(self) -> np.ndarray:
        return self._solve()[: -self._size].reshape(HORIZON, -1)[:, self._size :]

    def _simulate_beliefs(self, inputs: np.ndarray, controls: np.ndarray) -> np.ndarray:
        beliefs = [inputs[: self._size]]
        for control in controls:
            beliefs.append(self._advance(beliefs[-1], control).full().ravel())
        return np.array(beliefs) / self._scale

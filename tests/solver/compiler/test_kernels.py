"""Compiled kernels against CasADi's own evaluation."""

import dataclasses

import casadi as ca
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dualctl.solver import Simulation
from dualctl.solver.compiler.emit import Kernel, emit_llvm_ir
from dualctl.solver.compiler.jit import call, entry_point
from dualctl.solver.compiler.matrices import flatten_rows, multiply_matrices
from dualctl.solver.compiler.native import compile_kernels, read_int64
from dualctl.solver.modeling.discretization import Motion, advance
from dualctl.solver.models import get_built_in_model

ANY_MODEL = get_built_in_model("paper-cart")
UNARY = "sin cos tan exp expm1 log log1p sqrt fabs floor ceil sign tanh sinh cosh asin acos atan asinh erf"


@pytest.fixture(autouse=True)
def private_cache(monkeypatch, tmp_path):
    """Kernels written here are not covered by the cache's key."""
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path))


@entry_point(nogil=False)
def run_kernel(kernel, x, result):
    call(kernel, (x, result))


def apply_every_operation(x):
    a, b = x[0], x[1]
    binary = a / b, a**b, ca.atan2(a, b), ca.fmin(a, b), ca.fmax(a, b), ca.if_else(a < b, a, -b), a * a, 1 / a
    logic = ca.logic_and(a < 0, b <= 0), ca.logic_or(ca.eq(a, b), ca.ne(a, 0)), ca.logic_not(a > b)
    return ca.vertcat(*(getattr(ca, name)(a) for name in UNARY.split()), *binary, *logic)


def build_operation_kernels(_model, lanes):
    x = ca.SX.sym("x", 2)
    return {"all": Kernel([x], [], [apply_every_operation(x)], lanes)}


@pytest.mark.parametrize("lanes", [1, 4])
def test_every_operation_matches_casadi(lanes):
    (kernel,) = compile_kernels(build_operation_kernels, ["all"], ANY_MODEL, lanes)

    @given(st.lists(st.floats(-300, 300, allow_subnormal=False), min_size=2 * lanes, max_size=2 * lanes))
    def check(numbers):
        x = np.reshape(numbers, (2, lanes))
        expected = np.hstack([apply_every_operation(ca.DM(column)).full() for column in x.T])
        result = np.empty_like(expected)
        run_kernel(kernel, x, result)
        assert result == pytest.approx(expected, rel=1e-13, abs=1e-15, nan_ok=True)

    check()


def build_elementary_kernels(_model, name):
    x = ca.SX.sym("x", 500)
    return {name: Kernel([x], [], [getattr(ca, name)(x)], 4)}


@pytest.mark.parametrize("name", ["exp", "tanh", "atan"])
def test_expanded_elementary_functions_match_libm_at_every_magnitude(name):
    (kernel,) = compile_kernels(build_elementary_kernels, [name], ANY_MODEL, name)
    edges = [0, np.inf, np.nan, 709.7, 709.8, 745, 746, np.tan(np.pi / 8), np.tan(3 * np.pi / 8), 1]
    sizes = np.concatenate([edges, np.logspace(-300, 308, 290), np.geomspace(0.01, 700, 700)])
    x, result = np.append(sizes, -sizes), np.empty(2000)
    run_kernel(kernel, x, result)
    with np.errstate(over="ignore"):
        expected = {"exp": np.exp, "tanh": np.tanh, "atan": np.arctan}[name](x)
    assert result == pytest.approx(expected, rel=1e-15, abs=1e-323, nan_ok=True)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_expanded_sine_and_cosine_match_libm(name):
    (kernel,) = compile_kernels(build_elementary_kernels, [name], ANY_MODEL, name)
    x, result = np.append(np.linspace(-7, 7, 1001), np.geomspace(1e-9, 1e5, 999)), np.empty(2000)
    run_kernel(kernel, x, result)
    assert result == pytest.approx(getattr(np, name)(x), rel=0, abs=1e-15)


def build_random_graph(x, seed):
    """Sums, products and calls that share values at random, with more live values than registers."""
    random, pair = np.random.default_rng(seed), ca.SX.sym("pair", 2)
    callee = ca.Function("turn", [pair], [ca.vertcat(-pair[1], pair[0] * pair[1], 3)], {"never_inline": True})
    forms = [
        lambda a, b, c: (a + b - c) / 2,
        lambda a, b, c: 0.3 * (c - a * b) - 0.4 * (b - a * a),
        lambda a, b, c: -(a * 0.5) * -1.5,
        lambda a, b, c: a / (2 + b * b) + c / (-2 - b * b),
        lambda a, b, c: ca.sin(-a) * ca.cos(b - c),
        lambda a, b, c: ca.fmax(-a, -0.5),
        lambda a, b, c: callee(ca.vertcat(a, random.choice([b, -0.7])))[int(random.integers(2))],
    ]
    values = ca.vertsplit(x)
    for _ in range(2500):
        operands = [values[i] for i in random.integers(max(len(values) - 300, 0), len(values), 3)]
        values.append(forms[random.integers(len(forms))](*operands) + x[int(random.integers(20))] / 8)
    return ca.vertcat(*values[::7], *values[-3:], values[-1], -values[-1], -2)


def build_random_kernels(_model, seed, _registers):
    x = ca.SX.sym("x", 20)
    return {"graph": Kernel([x], [], [build_random_graph(x, seed)], 4)}


@pytest.mark.parametrize("registers", [14, 30])
@pytest.mark.parametrize("seed", range(3))
def test_reordering_and_spilling_change_no_result(seed, registers, monkeypatch):
    monkeypatch.setattr("dualctl.solver.compiler.registers._REGISTERS", registers)
    (kernel,) = compile_kernels(build_random_kernels, ["graph"], ANY_MODEL, seed, registers)
    symbols, x = ca.SX.sym("x", 20), np.random.default_rng(seed).uniform(-1, 1, (20, 4))
    expected = ca.Function("graph", [symbols], [build_random_graph(symbols, seed)])(x).full()
    result = np.empty(expected.shape)
    run_kernel(kernel, x, result)
    assert result == pytest.approx(expected, abs=1e-13)


def build_shared_graph(first, invariant, seed):
    """One kernel's results, and those of a second that needs many of the same values."""
    values = build_random_graph(ca.vertcat(first, invariant), seed)[:60]
    return values[:30], lambda produced: produced * values[30:] - values[29::-1]


def build_taped_kernels(_model, seed):
    first, produced, invariant = ca.SX.sym("first", 12), ca.SX.sym("produced", 30), ca.SX.sym("invariant", 8)
    results, consume = build_shared_graph(first, invariant, seed)
    return {
        "lead": Kernel([first], [], [results], 4, [invariant]),
        "follow": Kernel([first, produced], [], [consume(produced)], 4, [invariant], follows="lead"),
    }


@entry_point(nogil=False)
def run_with_arrays(kernel, arrays):
    call(kernel, arrays)


@pytest.mark.parametrize("seed", range(3))
def test_preparing_and_taping_change_no_result(seed):
    names = [f"{name}{part}" for name in ("lead", "follow") for part in ("", "_prepare", "_prepared")]
    tape, *addresses = compile_kernels(build_taped_kernels, ["follow_tape", *names], ANY_MODEL, seed)
    random = np.random.default_rng(seed)
    first, invariant, tape = (
        random.uniform(-1, 1, (12, 4)),
        random.uniform(-1, 1, 8),
        np.empty((read_int64(tape), 4)),
    )
    assert len(tape)
    inputs = [first]
    for kernel, prepare, entries in (addresses[:3], addresses[3:]):
        prepared, result = np.empty((read_int64(entries), 4)), np.empty((30, 4))
        run_with_arrays(prepare, (invariant, prepared))
        run_with_arrays(kernel, (*inputs, prepared, result, tape))
        inputs.append(result)
    symbols = ca.SX.sym("first", 12), ca.SX.sym("invariant", 8)
    results, consume = build_shared_graph(*symbols, seed)
    expected = ca.Function("shared", symbols, [consume(results)])(first, invariant).full()
    assert result == pytest.approx(expected, abs=1e-13)


def build_product_kernels(_model):
    x = ca.SX.sym("x", 26 * 29 + 29 * 23)
    left, right = ca.reshape(x[: 26 * 29], 29, 26).T, ca.reshape(x[26 * 29 :], 23, 29).T
    left[3, :] = ca.SX.eye(29)[5, :]
    kernels = {
        "twice": Kernel(
            [x], [], [flatten_rows(multiply_matrices(multiply_matrices(left, right), right.T))], 4
        )
    }
    assert "tile" in emit_llvm_ir(kernels)
    return kernels


def test_large_products_match_numpy():
    (kernel,) = compile_kernels(build_product_kernels, ["twice"], ANY_MODEL)
    x = np.random.default_rng(0).normal(size=(26 * 29 + 29 * 23, 4))
    result = np.empty((26 * 29, 4))
    run_kernel(kernel, x, result)
    for lane, actual in zip(x.T, result.T, strict=True):
        left, right = lane[: 26 * 29].reshape(26, 29).copy(), lane[26 * 29 :].reshape(29, 23)
        left[3] = np.eye(29)[5]
        assert actual == pytest.approx((left @ right @ right.T).ravel())


@pytest.mark.parametrize("name", ["paper-create", "paper-arm", "holonomic"])
def test_motion_derivatives_match_finite_differences(name):
    model = get_built_in_model(name)
    point, n = ca.SX.sym("point", model.size + 2), model.size
    motion = Motion(model, point[:n], point[n:], ca.SX(0.03), 2)
    actual = ca.Function("actual", [point], [motion.y, ca.horzcat(motion.A, motion.B)])
    plain = ca.Function("plain", [point], [advance(model, point[:n], point[n:], ca.SX(0.03), 2)])
    test_point = np.append(model.initial_mean, [0, 0]) + np.random.default_rng(0).uniform(0.05, 0.2, n + 2)
    differences = np.hstack(
        [(plain(test_point + 1e-6 * e) - plain(test_point - 1e-6 * e)).full() / 2e-6 for e in np.eye(n + 2)]
    )
    next_y, jacobian = actual(test_point)
    assert next_y.full() == pytest.approx(plain(test_point).full())
    assert jacobian.full() == pytest.approx(differences, abs=1e-6)


def test_arm_keeps_its_energy_without_friction():
    """The corrected Eq. 29 is a Lagrangian system; as printed it is not."""
    arm = get_built_in_model("paper-arm")
    k = {**arm.constants, "viscous_friction": 0.0, "coulomb_friction": 0.0}
    noiseless_states = [dataclasses.replace(state, noise=0.0) for state in arm.states]
    a1, m1, m2 = 0.15, 0.092, 0.077
    truth = {"a1": a1, "m1": m1, "m2": m2}
    plant = Simulation(
        dataclasses.replace(arm, constants=k, states=noiseless_states), truth, 1e-3, np.random.default_rng(0)
    )
    plant.y[:4] = 0.3, 1.0, 2.0, -1.0

    def compute_energy(angle1, angle2, rate1, rate2):
        rotor = k["gear_ratio"] ** 2 * k["rotor_inertia"]
        kinetic = (rotor + k["inertia1"] + m2 * a1**2) * rate1**2 / 2 + (rotor + k["inertia2"]) * rate2**2 / 2
        kinetic += m2 * a1 * k["center2"] * np.cos(angle2 - angle1) * rate1 * rate2
        heights = m1 * k["center1"] * np.sin(angle1) + m2 * (
            a1 * np.sin(angle1) + k["center2"] * np.sin(angle2)
        )
        return kinetic + k["gravity"] * heights

    before = compute_energy(**plant.state)
    plant.advance(np.zeros(2), 3.0)
    assert abs(plant.state["angle1"] - 0.3) > 0.1
    assert compute_energy(**plant.state) == pytest.approx(before, rel=1e-7)

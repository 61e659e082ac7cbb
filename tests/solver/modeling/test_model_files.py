import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dualctl.config.loading import load_config
from dualctl.daemon.control.builders import build_model
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.control.simulated_clock import create_simulated_driver
from dualctl.solver import ModelError, load_model, solve

TEMPLATE = """\
import math, sys, casadi as ca, numpy as np
from dualctl.solver import Control, Model, Output, Parameter, State, solve
pair = ca.SX.sym("pair", 2)
existing = ca.Function("existing", [pair], [pair[0] * ca.sin(pair[1])])
def dynamics(x, u, k):
    value = {expression}
    return {returned}
model = Model(
    states=[State("speed")], controls=[Control("force")], outputs=[Output("speed")],
    parameters=[Parameter("mass", guess=2.0, std=1.0)], constants={{"drag": 3.0}},
    dynamics=dynamics, measure=lambda x, k: {{"speed": x.speed}}, {extra}
)
"""
SPEED, FORCE, MASS = 0.3, 0.5, 2.0


@pytest.fixture
def write_model(tmp_path):
    def write_model(expression="u.force", returned='{"speed": value}', extra=""):
        path = tmp_path / "robot.py"
        path.write_text(TEMPLATE.format(expression=expression, returned=returned, extra=extra))
        return path

    return write_model


def evaluate_derivative(model):
    return float(model.traced([SPEED, MASS], FORCE)[0])


@pytest.mark.parametrize(
    ("expression", "hint"),
    [
        ("math.sin(x.speed)", "np.sin for math.sin"),
        ("1 if x.speed > 0 else 2", "np.where"),
        ("max(x.speed, 0)", "np.maximum"),
        ("np.linalg.solve(np.array([[k.mass, 0], [0, 1]]), [u.force, 1])[0]", "dualctl.solver.solve"),
        ("np.array([x.speed], dtype=float)", "np.array([...])"),
        ("np.sin(np.array([x.speed, 1.0]))[0]", "one by one"),
        ("x.sped", "did you mean speed?"),
        ("k.Mass", "did you mean mass?"),
        ("u.voltage", "the model has force"),
        ("x[0]", "with a dot: .speed"),
        ("x.speed ^ 2", "write **"),
        ("np.cbrt(x.speed)", "np.cbrt cannot be differentiated"),
        ("existing([x.speed, u.force])", "casadi.vertcat"),
        ("1 if existing(ca.vertcat(x.speed, u.force)) > 0 else 0", "casadi.if_else"),
        ("solve([[0, k.mass], [1, 0]], [1, u.force])[0]", "reorder the equations"),
        ("solve([[1, k.mass]], [1, u.force])[0]", "square matrix"),
        ("sys.exit(3)", "SystemExit"),
        ("undefined_name", "undefined_name"),
    ],
)
def test_an_untraceable_expression_reports_its_line_and_a_hint(write_model, expression, hint):
    path = write_model(expression)
    with pytest.raises(ModelError) as error:
        evaluate_derivative(load_model(path))
    assert str(error.value).startswith(f"{path}, line 6: ")
    assert hint in str(error.value)


@pytest.mark.parametrize(
    ("returned", "hint"),
    [
        ("[value]", "return a dict by state name"),
        ("{}", "lacks the state speed"),
        ('{"sped": value}', "did you mean speed?"),
        ('{"speed": None}', "speed must be one number"),
        ('{"speed": np.array([value, value])}', "not an array of 2"),
        ('{"speed": math.sin(existing(ca.vertcat(value, value)))}', "speed holds a NaN"),
    ],
)
def test_an_invalid_result_reports_the_function(write_model, returned, hint):
    with pytest.raises(ModelError, match=r"robot\.py, line 5: ") as error:
        evaluate_derivative(load_model(write_model(returned=returned)))
    assert hint in str(error.value)


def test_a_syntax_error_names_its_line(write_model):
    with pytest.raises(ModelError, match="line 6: SyntaxError"):
        load_model(write_model("1 +* 2"))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("existing(ca.vertcat(x.speed, u.force)) / k.mass", SPEED * math.sin(FORCE) / MASS),
        ("np.where(x.speed > 0, k.drag, 0)", 3.0),
        ("np.clip(u.force, a_min=None, a_max=0.4)", 0.4),
        ("np.interp(x.speed, [0, 0.2, 1], [5, k.mass, 4])", np.interp(SPEED, [0, 0.2, 1], [5, MASS, 4])),
        ("np.linalg.norm([x.speed, u.force])", math.hypot(SPEED, FORCE)),
        ("(np.array([[k.mass, 1], [1, 2]]) @ np.array([x.speed, u.force]))[0]", MASS * SPEED + FORCE),
        (
            "np.heaviside(x.speed, 0.5) + np.copysign(2, -u.force) + np.degrees(x.speed)",
            math.degrees(SPEED) - 1,
        ),
    ],
)
def test_ordinary_numpy_and_casadi_trace(write_model, expression, expected):
    assert evaluate_derivative(load_model(write_model(expression))) == pytest.approx(expected)


def test_printing_in_a_model_stays_off_standard_output(write_model, capsys):
    evaluate_derivative(load_model(write_model("print('debugging') or u.force")))
    assert capsys.readouterr() == ("", "debugging\n")


def test_the_config_sets_a_constant(write_model, tmp_path):
    write_model("k.drag * x.speed")
    (tmp_path / "robot.toml").write_text('model = "robot.py"\n[constants]\ndrag = 10.0\n')
    assert evaluate_derivative(build_model(load_config(tmp_path / "robot.toml"))) == pytest.approx(10 * SPEED)


def test_stiff_friction_gets_substeps_or_is_rejected(write_model):
    # The time constant at rest is 1 / 500 s, and RK4 is stable up to 2.78 of those.
    model = load_model(write_model("-np.tanh(1000 * x.speed) / k.mass"))
    assert 0.05 / model.count_substeps(0.05) * 500 < 2.78
    with pytest.raises(ModelError, match="too stiff"):
        model.count_substeps(1.0)


def test_a_root_of_a_state_that_starts_at_zero_asks_for_an_initial_value(write_model, tmp_path):
    write_model("-np.sqrt(x.speed)")
    (config := tmp_path / "robot.toml").write_text('model = "robot.py"')
    with pytest.raises(ModelError, match=r"steep at speed = 0, .* states\.speed\.initial"):
        build_model(load_config(config)).count_substeps(0.05)
    assert build_model(load_config(config, ["states.speed.initial=1"])).count_substeps(0.05) == 1


def test_equations_that_give_nan_at_the_start_are_not_simulated(write_model, tmp_path):
    write_model("np.log(-1 - x.speed)")
    (config := tmp_path / "robot.toml").write_text('model = "robot.py"')
    with pytest.raises(ModelError, match="`dynamics` gives NaN or infinity for speed"):
        create_simulated_driver(Controller(load_config(config)))


@given(st.integers(1, 6), st.integers(0, 1000))
def test_solve_agrees_with_lapack_on_mass_matrices(size, seed):
    random = np.random.default_rng(seed)
    root, forces = random.normal(size=(size, size)), random.normal(size=size)
    matrix = root @ root.T + 0.1 * np.eye(size)
    assert solve(matrix, forces) == pytest.approx(np.linalg.solve(matrix, forces))

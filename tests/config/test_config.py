import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dualctl.config import InputError
from dualctl.config.loading import PRESETS, load_config
from dualctl.daemon.control.controller import Controller
from dualctl.solver import ModelError


@pytest.mark.parametrize("preset", PRESETS)
def test_a_file_with_only_a_model_loads_its_preset(preset, tmp_path):
    (tmp_path / f"{preset}.toml").write_text(f'model = "{preset}"')
    assert load_config(tmp_path / f"{preset}.toml") == load_config(preset)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("loop.perod=1", "loop.perod: unknown key; did you mean period"),
        ("loop.period=nan", "loop.period: .*finite"),
        ('loop.period="0.1"', "loop.period: .*valid number .got '0.1'"),
        ("loop.period=-1", "loop.period"),
        ("loop.period=0.5", "planner.step"),
        ("planner.horizon=2.5", "planner.horizon"),
        ("planner.horizon=100000", "planner.horizon"),
        ("parameters.mas.guess=1", "did you mean mass"),
        ("parameters.mass.guess=-1", "parameters.mass: .*positive guess"),
        ("parameters.mass.std=1e300", "parameters.mass: keep the magnitude of std"),
        ("parameters.mass.std=1e-300", "parameters.mass: keep the magnitude of std"),
        ("outputs.x.noise=1e300", "outputs.x: keep the magnitude of noise"),
        ("controls.fx.limits=[-1e300,1]", "controls.fx: keep the magnitude of limits"),
        ("parameters.mass.truth=0", "parameters.mass.truth"),
        ("controls.fx.limits=[1,-1]", "controls.fx.limits"),
        ("controls.fx.limits=[nan,1]", "controls.fx.limits"),
        ("planner.Q=[[1,2],[3]]", "planner.Q: give 4 rows"),
        ("planner.R=[[1,2],[2,1]]", "planner.R"),
        ("planner.first_controls=[[1]]", "planner.first_controls"),
        ("task.goal.z=1", "task.goal: there is no state named z"),
        ("task.reference=[{time=1,x=0},{time=1,x=1}]", "task.reference, row 2"),
        ("task.obstacles=[{center=[0,0]}]", "task.obstacles"),
        ("constants.g=1", "constants"),
        ("driver.kind=creat", "paper-cart: driver.kind"),
        ("period", "KEY=VALUE"),
        ("name=my robot", "name: use up to 40 letters"),
    ],
)
def test_an_invalid_value_is_rejected_with_its_key(override, message):
    with pytest.raises((InputError, ModelError), match=message):
        Controller(load_config("paper-cart", [override]))


def test_a_model_file_given_as_config_is_rejected_with_a_hint():
    with pytest.raises(InputError, match=r'model = "pendulum\.py"'):
        load_config("examples/pendulum.py")


def test_a_driver_file_is_relative_to_the_config(tmp_path):
    (tmp_path / "motor.py").touch()
    (tmp_path / "robot.toml").write_text('model = "paper-cart"\ndriver.kind = "motor.py"')
    assert load_config(tmp_path / "robot.toml").driver.kind == str(tmp_path / "motor.py")


KEYS = [
    "model",
    "name",
    "loop",
    "period",
    "states",
    "x",
    "limits",
    "task",
    "goal",
    "obstacles",
    "center",
    "study",
    "priors",
    "planner",
    "policy",
    "Q",
    "0",
    "",
]
VALUES = (
    st.sampled_from(["1", "-1e999", "nan", "true", "[]", "[{}]", "[[1]]", "{}", "{a={b=1}}", '""'])
    | st.text()
)


@given(st.lists(st.tuples(st.lists(st.sampled_from(KEYS), min_size=1, max_size=4), VALUES), max_size=3))
def test_no_override_crashes_the_loader(overrides):
    with contextlib.suppress(InputError):
        assert (
            load_config("paper-cart", [f"{'.'.join(key)}={value}" for key, value in overrides]).loop.period
            > 0
        )

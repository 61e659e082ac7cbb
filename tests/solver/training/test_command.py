import json
from pathlib import Path

import pytest

from dualctl.config.training import TrainSection
from dualctl.solver.training import Recipe, TrainedPolicy, evaluate

QUICK = ("--set", "train.generations=3", "--set", "train.cases=4", "--set", "train.starts=5")
ONE_STATE = """
from dualctl.solver import Control, Model, Output, Parameter, State

model = Model(
    states=[State("level")],
    controls=[Control("flow")],
    parameters=[Parameter("gain", guess=1, std=1)],
    outputs=[Output("level")],
    dynamics=lambda x, u, k: {"level": k.gain * u.flow},
    measure=lambda x, k: {"level": x.level},
)
"""


@pytest.fixture
def dualctl_train(run_main):
    return lambda config, *arguments: run_main("train", config, *QUICK, *arguments)


def test_the_figures_are_those_of_the_saved_policies(dualctl_train, holonomic):
    status, output, _ = dualctl_train("holonomic", "--json")
    result = json.loads(output)
    assert status == 0
    assert list(result["policies"]) == ["oracle", "memoryless", "history"]
    for kind, reported in result["policies"].items():
        policy = TrainedPolicy.load(reported["file"], holonomic.model)
        assert policy.network.kind == kind
        assert evaluate(holonomic, policy, cases=4, starts=5).figures.items() <= reported.items()
    assert [Path(plot_path).read_bytes()[:4] for plot_path in result["plots"]] == [b"\x89PNG"] * 2


def test_a_bare_model_file_trains_and_earlier_results_are_kept(dualctl_train):
    Path("tank.py").write_text(ONE_STATE)
    Path("tank.toml").write_text('model = "tank.py"')
    earlier = Path("tank-policies/history.json")
    earlier.parent.mkdir()
    earlier.write_text("existing")
    command = ("tank.toml", "--policy", "history", "--set", "train.history=3")

    assert "tank-policies-2/history.json" in dualctl_train(*command)[1]
    status, _, errors = dualctl_train(*command, "--output", "tank-policies")
    assert (status, earlier.read_text()) == (2, "existing")
    assert "--overwrite" in errors
    assert dualctl_train(*command, "--output", "tank-policies", "--overwrite")[0] == 0
    assert TrainedPolicy.load(earlier).network.history == 3


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--policy=histroy", "did you mean history"),
        ("--set=train.start.z=[0, 1]", "train.start"),
        ("--set=train.start.x=[1, 0]", "train.start.x"),
        ("--set=train.parameters.cos_theta=[0, 1]", "drawn twice"),
        ('--set=train.circles=[["cos_theta", "sin"]]', "train.circles"),
        ("--set=train.population=7", "train.population"),
        ("--set=train.hidden=[500, 500]", "train.hidden"),
        ("--set=task.goal.z=1", "task.goal"),
        ("--output=/dev/null/policies", "--output"),
    ],
)
def test_invalid_input_is_rejected_before_anything_is_written(dualctl_train, argument, message):
    status, output, errors = dualctl_train("holonomic", argument)
    assert (status, output, list(Path().iterdir())) == (2, "", [])
    assert message in errors


def test_an_evaluation_too_large_for_memory_is_rejected(dualctl_train):
    status, _, errors = dualctl_train("holonomic", "--set=train.cases=10000", "--set=train.starts=10000")
    assert status == 2
    assert "train.cases" in errors


def test_python_and_the_config_share_their_defaults():
    defaults = vars(Recipe())
    assert TrainSection().model_dump(include=set(defaults)) == defaults | {"hidden": list(defaults["hidden"])}


def test_a_diverging_simulation_is_reported(dualctl_train):
    Path("tank.py").write_text(ONE_STATE.replace("k.gain * u.flow", "1e6 * x.level**3"))
    Path("tank.toml").write_text('model = "tank.py"')
    assert "diverged in 100.0%" in dualctl_train("tank.toml", "--policy=memoryless")[2]

"""`fit` and `check` as users call them."""

import json
import re
import shlex
import shutil

import numpy as np
import pytest

from dualctl.config.loading import load_config
from dualctl.daemon.control.builders import build_model
from tests.support.pendulum_logs import EXAMPLES, TRUTH, sample_log, write_log

DOCS = EXAMPLES.parent / "docs"


@pytest.fixture
def run_cli(tmp_path, run_main):
    shutil.copy(EXAMPLES / "pendulum.py", tmp_path)
    (tmp_path / "pendulum.toml").write_text('model = "pendulum.py"\n')
    write_log(tmp_path / "swing.csv", sample_log(1, seconds=8, delay=0.03))

    def run_cli(arguments, status=0):
        exit_status, stdout, stderr = run_main(*shlex.split(arguments))
        assert exit_status == status, stderr
        return stderr if status else stdout

    return run_cli


def test_json_is_one_object_and_leaves_no_files(run_cli, tmp_path):
    result = json.loads(run_cli("fit pendulum.toml swing.csv --json"))
    assert {name: parameter["value"] for name, parameter in result["parameters"].items()} == pytest.approx(
        TRUTH, rel=0.05
    )
    assert result["parameters"]["inertia"].keys() == {"value", "std", "unit"}
    assert not list(tmp_path.glob("*-fit*"))


def test_the_written_config_starts_from_the_result(run_cli, tmp_path):
    result = json.loads(run_cli("fit pendulum.toml swing.csv --json --output out"))
    config = load_config(result["files"]["config"])
    inertia = build_model(config).parameters[0]
    assert inertia.guess == pytest.approx(result["parameters"]["inertia"]["value"])
    assert inertia.std == pytest.approx(result["parameters"]["inertia"]["std"], rel=0.01)
    assert inertia.tolerance == pytest.approx(0.02 * 0.1)
    assert config.driver.delay == pytest.approx(0.03, abs=0.002)
    assert (tmp_path / result["files"]["plot"]).read_bytes().startswith(b"\x89PNG")
    dry_run = json.loads(run_cli(f"check {result['files']['config']} --duration 0.5 --json"))["rehearsal"]
    assert dry_run == {"seconds": 0.5, "calibrated_after": 0.0, "fault": None}


def test_existing_file_is_not_overwritten_and_markup_is_not_interpreted(run_cli, tmp_path):
    unit = r"[/b] $\\nonsense{$"
    model = tmp_path / "pendulum.py"
    model.write_text(model.read_text().replace('Output("angle", "rad"', f'Output("angle", "{unit}"'))
    (tmp_path / "pendulum-fit.toml").write_text("mine")
    output = run_cli("fit pendulum.toml swing.csv --validate swing.csv")
    assert "[/b]" in output
    assert "pendulum-fit-2.png" in output
    assert (tmp_path / "pendulum-fit.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit pendulum.toml absent.csv", "absent.csv: No such file"),
        ("fit pendulum.toml swing.csv --column angle", "write NAME=HEADER"),
        ("fit pendulum.toml swing.csv --column angle=q", "no column q"),
        ("fit pendulum.toml swing.csv --scale angle=0", "non-zero factor"),
        ("fit pendulum.toml swing.csv --delay nan", "fit.delay"),
        ("fit pendulum.toml swing.csv --align --runs", "give only one"),
        ("check pendulum.toml --set task.goal.height=1", "no state named height"),
        ("check pendulum.toml --duration nan", "--duration"),
    ],
)
def test_invalid_input_exits_with_status_2_and_a_hint(run_cli, arguments, message):
    assert message in run_cli(arguments, status=2)


def test_check_forecasts_better_accuracy_for_longer_probing(run_cli):
    short, long = (
        json.loads(run_cli(f"check pendulum.toml --duration {duration} --json")) for duration in (0.2, 3)
    )
    for name, parameter in long["parameters"].items():
        assert parameter["learnable"]
        assert parameter["expected_std"] < short["parameters"][name]["expected_std"] / 3
    assert long["timing"]["tick_us"] > 0


def test_check_reports_unidentifiable_parameters(run_cli, tmp_path):
    model = tmp_path / "pendulum.py"
    text = model.read_text().replace("k.moment", "k.moment * k.arm")
    model.write_text(text.replace("parameters=[", 'parameters=[Parameter("arm", guess=1.0, std=1.0),'))
    assert "only arm * moment can be learned" in run_cli("check pendulum.toml --duration 0")
    parameters = json.loads(run_cli("check pendulum.toml --duration 0 --json"))["parameters"]
    assert [name for name, parameter in parameters.items() if not parameter["learnable"]] == ["arm", "moment"]


def test_check_warns_of_stiffness_and_still_reports_identifiability(run_cli, tmp_path):
    result = json.loads(run_cli(f"check {EXAMPLES}/emps.toml --set constants.creep_speed=1e-5 --json"))
    assert "too stiff" in result["warnings"][0]
    assert all(parameter["learnable"] for parameter in result["parameters"].values())
    (tmp_path / "one.py").write_text(
        (EXAMPLES / "emps.py").read_text().replace("Model(", "Model(substeps=1,")
    )
    assert "substeps=1 is unstable" in run_cli("check pendulum.toml --set model=one.py --duration 0")


@pytest.mark.parametrize(
    "example", ["cartpole", "quadrotor", "boat", "flexible_joint", "rotary_pendulum", "omni_base"]
)
def test_the_simulated_examples_calibrate_themselves(run_cli, example):
    dry_run = json.loads(run_cli(f"check {EXAMPLES}/{example}.toml --duration 15 --json"))["rehearsal"]
    assert dry_run["fault"] is None
    assert dry_run["calibrated_after"] > 0


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_code_blocks_of_the_models_page_run(run_cli, tmp_path):
    model, loop = read_code_blocks("models.md", "python")
    (tmp_path / "pendulum.py").write_text(model)
    assert "Every parameter can be learned" in run_cli(
        read_code_blocks("models.md", "sh")[0].removeprefix("dualctl")
    )
    assert len(loop.strip().splitlines()) < 15
    exec(loop, names := {})
    estimates = names["estimator"].belief().parameters
    for name, truth in TRUTH.items():
        assert abs(estimates[name].value - truth) < 4 * estimates[name].std < 0.4 * truth


def test_code_blocks_of_the_fitting_page_run(run_cli, tmp_path):
    log = sample_log(2, seconds=8)
    write_log(
        tmp_path / "rig.csv",
        {"stamp": log["t"] * 1e3, "cmd": log["torque"], "angle": np.degrees(log["angle"])},
    )
    commands = [
        line
        for block in read_code_blocks("fitting.md", "sh")
        for line in block.splitlines()
        if "pendulum" in line
    ]
    assert len(commands) == 2
    for command in commands:
        assert "The model explains the data" in run_cli(command.removeprefix("dualctl"))
    (tmp_path / "rig.toml").write_text(read_code_blocks("fitting.md", "toml")[0])
    assert json.loads(run_cli("fit rig.toml rig.csv --json"))["model_fits"]

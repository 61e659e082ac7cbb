"""The examples in the docs run, and the generated reference matches the schema."""

import contextlib
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from dualctl.config.loading import PRESETS, load_config
from dualctl.daemon.commands.live_keys import find_changed_keys
from dualctl.daemon.control.builders import build_model
from dualctl.tools.cli.app import app
from dualctl.tools.manual.config_template import render_config_template
from dualctl.tools.manual.reference_page import update_reference
from tests.support.daemon_process import DaemonProcess
from tests.support.daemons import ROOT, SAMPLES, run_rejected_command


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_commands(page, stack):
    for line in "".join(extract_code_blocks(page, "sh")).splitlines():
        _, *arguments = shlex.split(line, comments=True)
        if arguments[-1] == "&":
            stack.enter_context(DaemonProcess(arguments[1])).wait_for_status()
        else:
            result = CliRunner().invoke(app, arguments)
            assert result.exit_code == 0, (line, result.output, result.exception)


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_service_and_telemetry_examples_run(capsys):
    with contextlib.ExitStack() as stack:
        run_commands("service.md", stack)
        for code in extract_code_blocks("telemetry.md", "python"):
            exec(code, {})
    assert "wheel_base" in tomllib.loads(Path("values.toml").read_text())["parameters"]
    assert "'unit': 'm'" in capsys.readouterr().out


def test_the_recording_examples_run(capsys):
    shutil.copy(SAMPLES / "recording-v1.mcap", "run.mcap")
    run_commands("recordings.md", None)
    exec(*extract_code_blocks("recordings.md", "python"))
    assert Path("run.png").exists() and "wheel_base" in capsys.readouterr().out


def test_the_configuration_reference_is_current():
    page = (ROOT / "docs/configuration.md").read_text()
    assert page == update_reference(page), "run `make docs`"
    assert (
        "| `period` | number ≥ 0.0001, ≤ 10 | `0.02` |  |" in page
        and "| `learning` | true or false | `true` | yes |" in page
    )
    Path("robot.toml").write_text(*extract_code_blocks("configuration.md", "toml"))
    assert load_config("robot.toml").driver.port == "/dev/ttyUSB1"


@pytest.mark.parametrize("preset", PRESETS)
def test_a_config_template_equals_its_preset_also_with_defaults_uncommented(preset):
    path, text, original = Path(f"{preset}.toml"), render_config_template(preset), load_config(preset)
    path.write_text(text)
    assert find_changed_keys(original, load_config(path)) == {}
    path.write_text(re.sub(r"(?m)^# (\w+ = [^<])", r"\1", text))
    uncommented = load_config(path)
    assert uncommented.planner == original.planner and "gate" in uncommented.estimator.model_fields_set
    assert list(build_model(uncommented).parameters) == list(build_model(original).parameters)


def test_init_does_not_overwrite_a_file():
    Path("mine.toml").write_text("mine")
    assert "mine.toml exists" in run_rejected_command("init", "create", "mine.toml")
    assert Path("mine.toml").read_text() == "mine"

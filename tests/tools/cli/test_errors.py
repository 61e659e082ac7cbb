"""Options and error reporting that all commands share."""

import json
import socket
import tomllib
from pathlib import Path

import pytest

from dualctl.config.directories import get_runtime_directory
from dualctl.tools.cli import fast_commands
from tests.support.daemons import ROOT

NESTED_ARRAY = "[" * 5000 + "]" * 5000


def test_version_matches_the_project_file(run_main):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run_main("--version") == (0, f"dualctl {version}\n", "")


@pytest.mark.parametrize(
    ("arguments", "expected_status", "reason"),
    [
        (["status"], 1, "no daemon is running"),
        (["start"], 1, "no daemon is running"),
        (["check", "missing.toml"], 2, "missing.toml"),
        (["check"], 2, "Missing argument"),
        (["status", "--nmae"], 2, "--nmae"),
        (["run", "paper-cart", "--duration", "soon"], 2, "--duration"),
        (["stat"], 2, "stat"),
    ],
)
def test_a_rejected_json_command_prints_one_error_object(run_main, arguments, expected_status, reason):
    status, output, errors = run_main(*arguments, "--json")
    reply = json.loads(output)
    assert status == reply["status"] == expected_status and reason in reply["error"] and reason in errors
    assert run_main(*arguments)[:2] == (expected_status, "")


def test_a_partial_result_and_its_error_form_one_object(run_main, monkeypatch):
    monkeypatch.setattr(fast_commands, "REPLY_TIMEOUT", 0.05)
    with socket.socket(socket.AF_UNIX) as unresponsive_daemon:
        unresponsive_daemon.bind(str(get_runtime_directory() / "hung.sock"))
        unresponsive_daemon.listen()
        status, output, _ = run_main("stop", "--all", "--json")
    reply = json.loads(output)
    assert (status, reply["stopped"]) == (1, []) and "hung does not answer" in reply["error"]


@pytest.mark.parametrize(
    "setting",
    [f"seed={NESTED_ARRAY}", f"seed={'{a=' * 5000}1{'}' * 5000}", "a." * 5000 + "a=1", "a." * 900 + "a=1"],
    ids=["array", "table", "key", "key that tomllib accepts"],
)
def test_deep_nesting_is_an_input_error(run_main, setting):
    Path("deep.toml").write_text(f'model = "paper-cart"\n{setting}\n')
    for arguments in (["deep.toml"], ["paper-cart", "--set", setting, "--set", setting]):
        status, _, errors = run_main("check", *arguments)
        assert status == 2 and "levels deep" in errors and len(errors) < 200


def test_an_integer_with_too_many_digits_is_an_input_error(run_main):
    Path("long.toml").write_text(f"seed = {'1' * 5000}")
    assert "long.toml: not valid TOML" in run_main("check", "long.toml")[2]
    assert run_main("check", "paper-cart", "--set", f"seed={'1' * 5000}")[0] == 2

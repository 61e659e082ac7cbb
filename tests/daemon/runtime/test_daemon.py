"""End-to-end tests of daemon processes."""

import contextlib
import json
import math
import os
import re
import select
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest

from dualctl.config.loading import load_config
from dualctl.drivers.emulators import EmulatorControl, start_emulators
from dualctl.tools.client import Client, CommandError, NoDaemonError
from dualctl.tools.report.replay import replay_recordings
from tests.support.daemon_process import DUALCTL, LOADED_MACHINE_SETTINGS, DaemonProcess, wait_until
from tests.support.daemons import ROOT, parse_strict_json, run_dualctl, run_json_command, run_rejected_command
from tests.support.kills import MAX_LOST_SECONDS

CONFIG = 'model = "paper-create"\nloop.period = 0.01\nparameters.wheel_base.tolerance = 0.004\n'
LOADED_MACHINE_OPTIONS = [argument for setting in LOADED_MACHINE_SETTINGS for argument in ("--set", setting)]


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "robot.toml").write_text(CONFIG)
    return path


def test_operator_commands_take_effect_and_the_recording_replays(config, tmp_path):
    with DaemonProcess(config) as daemon:
        client = daemon.client
        idle_status = daemon.wait_for_status(lambda status: status["time"] > 0.2)
        assert (idle_status["mode"], idle_status["control"], idle_status["calibrated"]) == ("idle", {}, False)
        assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o660
        assert "already running" in run_rejected_command("run", config, *LOADED_MACHINE_OPTIONS)

        assert run_json_command("start")["mode"] == "running"
        calibrated_estimate = daemon.wait_for_status(lambda status: status["calibrated"])["parameters"][
            "wheel_base"
        ]
        assert run_json_command("goal", "x=0.3") == {"goal": {"x": 0.3}}
        assert (
            run_json_command("set", "states.x.weight=20", "outputs.x.noise=0.0012")["changed"][
                "states.x.weight"
            ]
            == 20
        )
        assert "loop.period" in run_rejected_command("set", "planner.curiosity=5", "loop.period=0.02")
        final_status = daemon.wait_for_status(lambda status: abs(status["state"]["x"] - 0.3) < 0.03, 60)
        # A later fit may widen the interval, but the new settings must not discard what was learned.
        assert final_status["parameters"]["wheel_base"]["std"] <= 1.2 * calibrated_estimate["tolerance"]

        for invalid_line, expected_text in (
            ("planner.horizon = 5", "planner.horizon"),
            ("planner.risc = 1", "risk"),
            ("[", "TOML"),
        ):
            config.write_text(f"{CONFIG}planner.curiosity = 5.0\n{invalid_line}\n")
            with pytest.raises(CommandError, match=expected_text):
                client.reload()
        config.write_text(CONFIG + "estimator.learning = false\n")
        assert client.reload() == {
            "states.x.weight": None,
            "outputs.x.noise": None,
            "estimator.learning": False,
        }
        assert client.status()["goal"] == {"x": 0.3}
        config.write_text(CONFIG)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_status(lambda status: status["learning"], 60)

        assert run_json_command("stop")["mode"] in ("stopping", "idle")
        daemon.wait_for_status(lambda status: status["mode"] == "idle")
        assert run_dualctl("export", tmp_path / "values.toml").returncode == 0
        exported = tomllib.loads((tmp_path / "values.toml").read_text())
        value, std, _ = exported["parameters"]["wheel_base"].values()
        assert abs(value - 0.26) < 5 * std and exported["covariance"]["matrix"] == [[pytest.approx(std**2)]]
        assert "exists" in run_rejected_command("export", tmp_path / "values.toml")

        assert run_json_command("reopen") == {"reopened": ["wheel_base"]}
        daemon.wait_for_status(lambda status: not status["calibrated"], 60)
        client.start()
        daemon.wait_for_status(lambda status: status["calibrated"])
        result = daemon.collect_result()
        assert daemon.process.returncode == 0 and not daemon.socket.exists()
        for line in ("order: start", "goal: task.goal.x = 0.3", "refused: reload:", "reopen: wheel_base"):
            assert line in daemon.log
        assert re.search(r"s  running, calibrated: wheel_base 0\.\d+ ± ", daemon.log)

    (recording,) = result["recordings"]
    replayed = replay_recordings([Path(recording)])
    assert (replayed["ticks"], replayed["largest_difference"]) == (result["timing"]["ticks"], 0)
    assert replayed["parameters"] == result["parameters"]


def test_invalid_requests_are_rejected_and_idle_clients_block_nothing(config):
    reasons_by_request = {
        b"start\n": "one line of JSON",
        b"\xff\xfe\n": "one line of JSON",
        b"[" * 100_000 + b"\n": "one line of JSON",
        b" " * 1_000_001: "may hold",
        b'{"command": "strat"}\n': "did you mean start",
        b'{"command": "start", "now": true}\n': "now",
        b'{"command": "goal", "values": {"x": NaN}}\n': "finite",
        b'{"command": "goal", "values": {"z": 1}}\n': "no state named z",
        b'{"command": "set", "settings": ["constants.knee=1"]}\n': "constants.knee: a change needs a restart",
        b'{"command": "set", "settings": ["states.z.weight=1"]}\n': "no state named z",
        b'{"command": "reopen", "names": ["mass"]}\n': "no parameter named mass",
        b'{"command": "follow", "rows": [{"time": 1}, {"time": 0}]}\n': "row 2",
        json.dumps({"command": "follow", "rows": [{"time": 0}] * 2001}).encode() + b"\n": "2000",
    }
    with DaemonProcess(config) as daemon, contextlib.ExitStack() as stack:
        daemon.wait_for_status()
        for _ in range(20):
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect(str(daemon.socket))
        for request, reason in reasons_by_request.items():
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(str(daemon.socket))
                connection.sendall(request)
                reply = json.loads(connection.makefile().readline())
            assert reason in reply["error"] and reply["status"] == 2
        daemon.process.send_signal(signal.SIGSTOP)
        os.waitpid(daemon.process.pid, os.WUNTRACED)
        with pytest.raises(CommandError, match="does not answer"):
            Client(timeout=0.1).start()
        daemon.process.send_signal(signal.SIGCONT)
        resume_time = daemon.client.status()["time"]
        status = daemon.wait_for_status(lambda status: status["time"] > resume_time + 0.3)
        assert (status["mode"], status["goal"], status["following"]) == ("idle", {}, False)
        assert daemon.client.set("planner.curiosity=100") == {}
        errors = run_rejected_command(
            "run", config, "--set", "name=other", "--set", f"telemetry.endpoint={status['telemetry']}"
        )
        assert f"{status['telemetry']} is taken" in errors

        script = "import sys, atexit; atexit.register(lambda: print(*sys.modules))\n"
        script += "from dualctl.tools.cli.main import main; main()"
        for command in ("status", "stop"):
            process = subprocess.run([sys.executable, "-c", script, command], capture_output=True, text=True)
            assert process.returncode == 0 and not {"numpy", "pydantic", "numba", "zmq"} & set(
                process.stdout.split()
            )
        memory_maps = Path(f"/proc/{daemon.process.pid}/maps").read_text()
        assert "numpy" in memory_maps and "matplotlib" not in memory_maps and "polars" not in memory_maps
    assert "no daemon is running" in run_rejected_command(
        "status", status=1
    )  # the kill left its socket behind
    assert run_json_command("stop", "--all") == {"stopped": []}


def test_a_fault_is_logged_latched_and_reset(config):
    with DaemonProcess(config, "--start") as daemon:
        daemon.wait_for_status(lambda status: status["mode"] == "running")
        daemon.client.set("states.x.limits=[5.0, 6.0]")
        status = daemon.wait_for_status(lambda status: status["fault"] and status["recordings"])
        assert re.fullmatch(r"limit: x is \S+, outside its limits 5 to 6", status["fault"])
        assert status["fault"] in run_dualctl("status").stdout
        assert "dualctl reset" in run_rejected_command("start", status=1)
        marker = Path(status["recordings"][0]).with_suffix(".fault")
        assert wait_until(lambda: marker.exists() and marker.read_text()) == status["fault"] + "\n"
        assert run_json_command("reset")["mode"] == "idle"
        with pytest.raises(CommandError, match="outside its limits"):
            daemon.client.start()
        result = daemon.collect_result()
        assert result["fault"].startswith("limit") and daemon.process.returncode == 1
        assert replay_recordings([Path(result["recordings"][0])])["largest_difference"] == 0
        assert f"fault: {status['fault']}" in daemon.log


def test_a_client_streams_a_reference_and_survives_a_restart(config):
    client, speed = Client("robot"), 0.1
    with pytest.raises(NoDaemonError):
        client.status()
    ticks = (message for _, message in client.telemetry("tick", timeout=600))
    with DaemonProcess(config, "--start", "planner.probing=false", "states.x.weight=50") as daemon:
        first_time, start, received_ticks = daemon.wait_for_status()["time"], time.monotonic(), []
        for index in range(20):
            rows = [
                {"time": row_time, "x": speed * row_time, "right": speed, "left": speed}
                for row_time in (index / 10, index / 10 + 9)
            ]
            client.follow(rows, start)
            while (tick := next(ticks))["time"] < first_time + (index + 1) / 10:
                received_ticks.append(tick)
        assert client.status()["following"]
        steady_ticks = [message for message in received_ticks if message["time"] > first_time + 1]
        errors = sorted(
            abs(message["state"]["x"] - speed * (message["time"] - first_time)) for message in steady_ticks
        )
        assert errors[len(errors) // 2] < 0.03
        client.goal({"x": 0.0})
        assert not client.status()["following"]
        assert {"time", "mode", "mode_id", "state", "control", "parameters", "std", "late_us"} <= tick.keys()
        assert "times" in next(client.telemetry("plan", timeout=60))[1]
        daemon.collect_result()
    with DaemonProcess(config, "--observe"):  # on another port
        assert next(message for message in ticks if message["mode"] == "observing")["time"] >= 0
        assert client.status()["mode"] == "observing"


def test_three_creates_calibrate_under_one_camera_and_stop_together():
    truths = {"ann": 0.24, "bob": 0.26, "cyd": 0.28}
    configs = [
        load_config("create", [f"mocap.body={name}", f"parameters.wheel_base.truth={truth}"])
        for name, truth in truths.items()
    ]
    with start_emulators(configs) as robot_configs, contextlib.ExitStack() as stack:
        daemons = {}
        for name, robot_config in zip(truths, robot_configs, strict=True):
            settings = (
                f"driver.port={robot_config.driver.port}",
                f"mocap.endpoint={robot_config.mocap.endpoint}",
                f"mocap.body={name}",
            )
            relaxed_settings = "driver.watchdog=60", "safety.nudge=0", "parameters.wheel_base.tolerance=1e-5"
            daemons[name] = stack.enter_context(
                DaemonProcess("create", *settings, *relaxed_settings, name=name)
            )
        for daemon in daemons.values():
            daemon.wait_for_status()
        assert "choose with --name from ann, bob, cyd" in run_rejected_command("start")
        for name in truths:
            run_json_command("start", "--name", name)
        for name, daemon in daemons.items():
            status = daemon.wait_for_status(
                lambda status: status["fault"] or status["parameters"]["wheel_base"]["std"] < 0.002, 120
            )
            assert status["mode"] == "running", status["fault"]
            assert status["parameters"]["wheel_base"]["value"] == pytest.approx(truths[name], abs=0.008)
        assert run_json_command("stop", "--all") == {"stopped": list(truths)}
        for robot in map(EmulatorControl, robot_configs):
            wait_until(lambda robot=robot: robot.state()["stopped_at"] < math.inf, 30)
        results = [daemon.collect_result() for daemon in daemons.values()]
    assert len({result["calibration"] for result in results}) == 3
    replayed = replay_recordings(list(map(Path, results[0]["recordings"])))
    assert replayed["reproduced"] and replayed["parameters"] == results[0]["parameters"]


def test_until_calibrated_starts_fresh_and_reports_failure(config, tmp_path):
    (tmp_path / "run.png").write_text("mine")
    arguments = "run", config, "--start", "--until-calibrated", *LOADED_MACHINE_OPTIONS
    first_result = run_json_command(*arguments, "--plot", tmp_path / "run.png")
    assert first_result["calibrated"] and (tmp_path / "run.png").read_text() == "mine"
    assert (
        first_result["plot"] == str(tmp_path / "run-2.png")
        and Path(first_result["plot"]).read_bytes()[1:4] == b"PNG"
    )
    saved_text = Path(first_result["calibration"]).read_text()

    short_run = run_dualctl(*arguments, "--duration", 0, "--json")
    assert short_run.returncode == 1 and "before every tolerance was met" in short_run.stderr
    assert parse_strict_json(short_run.stdout)["parameters"]["wheel_base"]["value"] == pytest.approx(0.3)
    assert Path(first_result["calibration"]).read_text() == saved_text


def test_the_live_view_renders_and_a_closed_terminal_ends_the_run(config):
    master_descriptor, slave_descriptor = os.openpty()
    terminal = {"stderr": slave_descriptor, "env": os.environ | {"TERM": "xterm", "COLUMNS": "100"}}
    with DaemonProcess(config, "--start", **terminal) as daemon:
        os.close(slave_descriptor)
        daemon.wait_for_status()
        output = b""
        while b"woke late" not in output:
            assert select.select([master_descriptor], [], [], 60)[0] and len(output) < 100_000
            output += os.read(master_descriptor, 65536)
        plain_text = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", output.decode(errors="replace"))
        assert re.search(r"wheel_base +0\.\d+ ± 0\.\d+ m +[·━]*●", plain_text)
        with subprocess.Popen([DUALCTL, "monitor"], stdout=subprocess.PIPE, text=True) as monitor:
            assert "running" in monitor.stdout.readline()
            monitor.terminate()
        os.close(master_descriptor)
        daemon.process.send_signal(signal.SIGHUP)  # as the shell would
        assert daemon.collect_result(end=False)["fault"] is None


def test_a_stop_during_the_warm_up_cancels_the_start_and_an_edited_model_needs_a_restart(tmp_path):
    for name in ("pendulum.py", "pendulum.toml"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    model, fifo_path = tmp_path / "pendulum.py", tmp_path / "gate"
    os.mkfifo(fifo_path)
    model.write_text(f"{model.read_text()}\nprint(open({str(fifo_path)!r}).read())\n")
    with DaemonProcess(tmp_path / "pendulum.toml", "--start") as daemon:
        with fifo_path.open("w") as fifo:
            assert "warming up" in run_rejected_command("status", status=1)
            assert run_json_command("stop")["mode"] == "idle"
            fifo.write("a model that prints")
        assert daemon.wait_for_status(lambda status: status["time"] > 0.1)["mode"] == "idle"
        model.write_text(model.read_text().replace("9.81", "1.62"))
        assert "has changed, which needs a restart" in run_rejected_command("reload")
        assert daemon.collect_result()["timing"]["plans"] == 0


def test_sigkill_leaves_the_calibration_and_recording_readable():
    # In a new process, since the trials fork and this one has threads.
    script = "from tests.support.kills import run_kill_trials; print(max(run_kill_trials(2)))"
    process = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert float(process.stdout) <= MAX_LOST_SECONDS


def test_latency_runs_the_loop_and_saves_no_state():
    result = run_json_command("latency", "--period", 0.05, "--period", 0.0001, "--duration", 0.2, "--no-load")
    assert [trial["period"] for trial in result["trials"]] == [0.05, 0.0001]
    assert all(
        trial["timing"]["ticks"] and trial["timing"]["response_us"]["max"] for trial in result["trials"]
    )
    assert not os.listdir(os.environ["STATE_DIRECTORY"])


def test_an_abort_logs_where_the_control_thread_is():
    """The long period keeps the control thread in one frame, like a hung thread."""
    with DaemonProcess("paper-cart", "loop.period=5", "planner.step=5") as daemon:
        wait_until(lambda: "mode: idle" in daemon.log, 600)
        daemon.process.send_signal(signal.SIGABRT)
        daemon.process.wait()
        assert "pacing.py" in daemon.log and "loop.py" in daemon.log

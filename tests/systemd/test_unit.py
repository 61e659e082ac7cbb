import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from dualctl.config import InputError
from dualctl.daemon.runtime.notify import Notifier
from dualctl.drivers.interface import Fault
from dualctl.tools.cli.systemd_unit import render_unit
from tests.support.daemon_process import DUALCTL
from tests.support.daemons import SimulatedRobot, run_dualctl, run_rejected_command

# The loop hangs for as long as the file named by its argument exists.
HANGING_DAEMON = """
import os, sys, time
from dualctl.config.loading import load_config
from dualctl.daemon.runtime.process import RunOptions, run_daemon

class Hang:
    def after_tick(self, tick, slot):
        if os.path.exists(sys.argv[1]):
            print("hung", flush=True)
            while os.path.exists(sys.argv[1]):
                time.sleep(0.01)

run_daemon(load_config("paper-create", ["telemetry.endpoint="]), RunOptions(), [Hang()])
"""


def verify_unit(text, directory):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    (path := directory / "dualctl@.service").write_text(text)
    command = ["systemd-analyze", "verify", "--recursive-errors=no", path]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.returncode, result.stderr


def test_unit_is_valid_and_omits_incompatible_settings(tmp_path):
    text = run_dualctl("service").stdout
    assert verify_unit(text, tmp_path) == (0, "")
    assert verify_unit(text.replace("WatchdogSec", "WatchdgSec"), tmp_path)[0] != 0
    settings = dict(line.split("=", 1) for line in text.splitlines() if "=" in line and line[0] != "#")
    assert settings["ExecStart"] == f"{DUALCTL} run /etc/dualctl/%i.toml"
    incompatible_settings = {
        "MemoryDenyWriteExecute",
        "RestrictRealtime",
        "PrivateDevices",
        "ProtectClock",
        "CPUSchedulingPolicy",
    }
    assert not incompatible_settings & settings.keys() and "~@resources" not in settings["SystemCallFilter"]


def test_special_characters_in_paths_and_names_are_escaped_or_rejected(tmp_path):
    (program := tmp_path / "100% sure %h" / "dualctl").parent.mkdir()
    program.symlink_to(DUALCTL)
    assert verify_unit(render_unit(program, Path("/srv/my robots"), "pi"), tmp_path) == (
        0,
        "",
    )  # it finds the program
    with pytest.raises(InputError, match="control characters"):
        render_unit(program, Path("/srv\nUser=root"), "pi")
    assert "--user" in run_rejected_command("service", "--user", "pi\nUser=root")


def test_ready_watchdog_and_stopping_on_a_real_socket(tmp_path):
    address, hang_path = f"{os.environ['RUNTIME_DIRECTORY']}/notify", tmp_path / "hang"
    environment = os.environ | {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "200000"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address)

        def receive_notification(timeout):
            systemd.settimeout(timeout)
            try:
                return systemd.recv(4096).decode()
            except TimeoutError:
                return None

        with subprocess.Popen(
            [sys.executable, "-c", HANGING_DAEMON, hang_path], env=environment, stdout=subprocess.PIPE
        ) as daemon:
            try:
                first_messages = [receive_notification(600) for _ in range(4)]
                assert first_messages == [
                    "READY=1",
                    "WATCHDOG=1",
                    "STATUS=idle, not calibrated",
                    "WATCHDOG=1",
                ]
                hang_path.touch()
                assert daemon.stdout.readline() == b"hung\n"
                assert None in (receive_notification(0.7) for _ in range(20))  # after those already queued
                hang_path.unlink()
                assert receive_notification(60) == "WATCHDOG=1"
                daemon.terminate()
                assert "STOPPING=1" in iter(lambda: receive_notification(60), None)
                assert daemon.wait(60) == 0 and receive_notification(0.01) is None
            finally:
                daemon.kill()


def test_watchdog_is_notified_until_the_next_deadline():
    tick, sent, now = SimulatedRobot().run(0.06), [], 0.0
    loop = SimpleNamespace(timing=SimpleNamespace(ticks=0), tick=None, next_deadline=10.0)
    notifier = Notifier(loop, sent.append, lambda: now)
    notifier.send_status()
    assert sent == []
    loop.timing.ticks, loop.tick = 1, tick._replace(fault=Fault("bump", "left\nREADY=1"))
    for now in (0.0, 5.0, 9.9, 10.1, 20.0):  # noqa: B007
        notifier.send_status()
    assert sent == ["READY=1", "WATCHDOG=1", "STATUS=fault: bump: left READY=1", "WATCHDOG=1", "WATCHDOG=1"]

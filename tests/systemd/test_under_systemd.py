"""The shipped unit under a real systemd, which runs as process 1 of private namespaces."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from dualctl.config.loading import load_config
from dualctl.drivers.emulators import EmulatorControl, start_emulator
from dualctl.solver.compiler.cache import get_cache_directory
from tests.support.daemon_process import DUALCTL, wait_until
from tests.support.daemons import ROOT, run_dualctl

UNIT = "dualctl@robot.service"
SITE_DIRECTORIES = [path for path in sys.path if path.endswith("site-packages")]
VISIBLE_DIRECTORIES = sorted({str(ROOT), sys.prefix, sys.base_prefix, *SITE_DIRECTORIES} - {"/usr"})
SERVICE, OPERATOR, OTHER_USER, DIALOUT = 901, 902, 903, 20
CONFIG = """model = "create"
mocap.endpoint = "ipc:///emulator/{camera}"
loop.max_missed = 1000000
driver.watchdog = 60.0
safety = {{ sensor_timeout = 30.0, nudge = 0.0, stray = {{ x = 9.0, y = 9.0, heading = 9.0 }} }}
"""


class SystemdContainer:
    def __init__(self, stage, pid):
        self.stage, self.pid = stage, pid

    def run_command(self, *arguments, user=()):
        user_prefix = (
            ["setpriv", f"--reuid={user[0]}", f"--regid={user[0]}", f"--groups={user[1]}"] if user else []
        )
        command = ["nsenter", "-t", str(self.pid), "-a", *user_prefix, *arguments]
        environment = {"PATH": os.defpath + ":/usr/sbin"}
        return subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)

    def get_property(self, key):
        return self.run_command("systemctl", "show", "--value", "-p", key, UNIT).stdout.strip()

    def get_status(self):
        result = self.run_command(DUALCTL, "status", "--json", user=(OPERATOR, SERVICE))
        assert result.returncode == 0, result.stderr + self.log
        return json.loads(result.stdout)

    @property
    def log(self):
        return (self.stage / "var/log").read_text()


def write_container_files(stage, camera):
    accounts = {"root": 0, "dualctl": SERVICE, "operator": OPERATOR, "other": OTHER_USER}
    visible_paths = " ".join(f'"{path}"' for path in VISIBLE_DIRECTORIES)
    files = {
        "etc/passwd": "".join(f"{name}:x:{i}:{i}::/:/bin/sh\n" for name, i in accounts.items()),
        "etc/group": "".join(f"{name}:x:{i}:\n" for name, i in (accounts | {"dialout": DIALOUT}).items()),
        "etc/os-release": "ID=test\n",
        "etc/dualctl/robot.toml": CONFIG.format(camera=camera.name),
        "units/dualctl@.service": run_dualctl("service").stdout,
        "units/dualctl@.service.d/test.conf": "[Service]\nStandardOutput=append:/var/log\nWatchdogSec=3\n",
        # The unit's private /tmp would hide a checkout that lies there.
        "units/dualctl@.service.d/checkout.conf": f"[Service]\nBindReadOnlyPaths={visible_paths}\n",
        **{f"units/{name}.target": "[Unit]\nDefaultDependencies=no\n" for name in ("basic", "sysinit")},
    }
    for name, text in files.items():
        (stage / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).write_text(text)
    (stage / "var/tmp").mkdir(parents=True)
    (stage / "emulator").symlink_to(camera.parent)
    for directory in {get_cache_directory(str(path)) for path in (ROOT / "solver").rglob("*.py")}:
        if directory.exists():  # only to save the time of compiling
            shutil.copytree(directory, stage / "var/cache/dualctl" / directory.name)


@contextlib.contextmanager
def boot_systemd(config):
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    hierarchy = next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)
    has_tools = all(
        map(shutil.which, ("unshare", "nsenter", "setpriv", "pivot_root", "/lib/systemd/systemd"))
    )
    if os.geteuid() or not (has_tools and hierarchy and os.access(hierarchy, os.W_OK)):
        pytest.skip("needs root, systemd, util-linux and a writable cgroup2 hierarchy")
    if subprocess.run(["unshare", "--mount", "--pid", "--net", "--fork", "true"]).returncode:
        pytest.skip("needs the right to make namespaces")
    if not all(Path(path).stat().st_mode & 0o004 for path in (ROOT, DUALCTL, __file__)):
        pytest.skip("the service's account cannot read this checkout")
    camera, port = Path(config.mocap.endpoint.removeprefix("ipc://")), Path(config.driver.port).resolve()
    camera.parent.chmod(0o755)
    camera.chmod(0o666)
    os.chown(port, 0, DIALOUT)
    port.chmod(0o660)
    with tempfile.TemporaryDirectory(prefix="dualctl-") as directory:
        write_container_files(stage := Path(directory), camera)
        group = Path(tempfile.mkdtemp(prefix="dualctl-", dir=hierarchy))
        group.chmod(0o755)
        namespaces = "--mount --pid --net --ipc --uts --cgroup --fork --kill-child"
        script = f'echo $$ > "$0/cgroup.procs" && exec unshare {namespaces} sh "$@"'
        boot_script = Path(__file__).with_name("boot_systemd.sh")
        unshare_process = subprocess.Popen(
            ["sh", "-c", script, group, boot_script, stage, port, *VISIBLE_DIRECTORIES]
        )
        try:
            children = Path(f"/proc/{unshare_process.pid}/task/{unshare_process.pid}/children")
            pid = int(wait_until(children.read_text))
            wait_until(Path(f"/proc/{pid}/root/run/systemd/private").exists, 30)
            yield SystemdContainer(stage, pid)
        finally:
            unshare_process.kill()
            unshare_process.wait()
            wait_until(lambda: "populated 0" in (group / "cgroup.events").read_text())
            for child_group, _, _ in os.walk(group, topdown=False):
                os.rmdir(child_group)


def test_start_reload_watchdog_kill_and_restart():
    with start_emulator(load_config("create")) as config, boot_systemd(config) as container:
        robot, config_path = EmulatorControl(config), container.stage / "etc/dualctl/robot.toml"
        valid_text = config_path.read_text()

        assert container.run_command("systemctl", "start", UNIT).returncode == 0, container.log
        status = container.get_status()
        assert (status["mode"], status["plant"]) == ("idle", "hardware")
        assert robot.state()["right"] == robot.state()["left"] == 0
        if subprocess.run(["chrt", "--fifo", "80", "true"]).returncode == 0:
            assert status["timing"]["fifo_priority"] == 80
        denied_result = container.run_command(DUALCTL, "stop", user=(OTHER_USER, OTHER_USER))
        assert denied_result.returncode == 1 and "join the group" in denied_result.stderr

        assert container.run_command(DUALCTL, "start", user=(OPERATOR, SERVICE)).returncode == 0
        calibration_path = container.stage / "var/lib/dualctl/hardware/robot/calibration.json"
        wait_until(
            lambda: (
                calibration_path.exists()
                and json.loads(calibration_path.read_text())["parameters"]["wheel_base"]["std"] < 0.03
            )
        )

        config_path.write_text(
            valid_text + "parameters.wheel_base.tolerance = 1e-6\n"
        )  # so that it keeps probing
        assert container.run_command("systemctl", "reload", UNIT).returncode == 0
        config_path.write_text(valid_text + "planner.risk = 7\n")
        assert container.run_command("systemctl", "reload", UNIT).returncode != 0
        assert container.get_status()["parameters"]["wheel_base"]["tolerance"] == 1e-6
        assert "planner.risk" in container.log
        config_path.write_text(valid_text)

        wait_until(lambda: container.get_property("StatusText") == "running, not calibrated")
        wait_until(lambda: robot.state()["right"] or robot.state()["left"])
        container.run_command("kill", f"-{signal.SIGSTOP.value}", str(status["pid"]))
        wait_until(
            lambda: (
                container.get_property("NRestarts") == "1"
                and container.get_property("ActiveState") == "active"
            ),
            120,
        )
        assert robot.state()["right"] == robot.state()["left"] == 0
        assert "Fatal Python error: Aborted" in container.log and "loop.py" in container.log
        assert "Stop sent." in container.log

        restarted_status = container.get_status()
        assert restarted_status["mode"] == "idle" and restarted_status["prior"].startswith(
            "the calibration saved"
        )
        assert restarted_status["parameters"]["wheel_base"]["std"] < 0.031
        assert list(calibration_path.parent.glob("recordings/000001-*.fault"))

        config_path.write_text("model = 5\n")
        assert container.run_command("systemctl", "restart", UNIT).returncode != 0
        assert (container.get_property("ActiveState"), container.get_property("ExecMainStatus")) == (
            "failed",
            "2",
        )


@pytest.mark.parametrize("signal_name", ["KILL", "STOP"])
def test_watchdog_process_outlives_a_daemon_that_is_killed_or_aborted(signal_name):
    """SIGSTOP makes systemd's watchdog abort the unit. ExecStopPost is off, so `halt` plays no part."""
    with start_emulator(load_config("create")) as config, boot_systemd(config) as container:
        robot = EmulatorControl(config)
        drop_in = container.stage / "units/dualctl@.service.d/no-halt.conf"
        drop_in.write_text("[Service]\nExecStopPost=\nRestart=no\n")
        with (container.stage / "etc/dualctl/robot.toml").open("a") as config_file:
            config_file.write("parameters.wheel_base.tolerance = 1e-6\nservice.start = true\n")
        container.run_command("systemctl", "daemon-reload")
        assert container.run_command("systemctl", "start", UNIT).returncode == 0, container.log
        daemon_pid = container.get_property("MainPID")
        unit_pids = container.run_command(
            "cat", f"/sys/fs/cgroup{container.get_property('ControlGroup')}/cgroup.procs"
        )
        [watchdog_pid] = set(unit_pids.stdout.split()) - {daemon_pid}
        wait_until(lambda: robot.state()["right"] or robot.state()["left"])

        # Makes the watchdog process lose the race against systemd, which follows its signal with SIGCONT.
        container.run_command("kill", "-STOP", watchdog_pid)
        container.run_command("kill", f"-{signal_name}", daemon_pid)
        wait_until(lambda: container.get_property("ActiveState") == "failed")
        wait_until(lambda: robot.state()["mode"] == "passive", 5)
        assert robot.state()["right"] == robot.state()["left"] == 0

"""The `bridge` command, from a source on this computer to the daemon's tracker."""

import math
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from dualctl.drivers.mocap.tracker import open_tracker
from tests.support.daemon_process import wait_until
from tests.support.driver_rig import create_config
from tests.support.natnet_server import NatNetServer

# Crashes on the first connection, blocks on the second, and works on the third.
FAILING_LIBRARY = """
import os, pathlib, time
from types import SimpleNamespace as Namespace

def connect(system, options):
    log = pathlib.Path(__file__).with_name("connections")
    with log.open("a") as file:
        print(os.getpid(), options["hostname"], file=file)
    connection_count = len(log.read_text().splitlines())
    if connection_count == 1:
        os.abort()
    if connection_count == 2:
        time.sleep(3600)
    body = Namespace(position=[1, 2, 3], rotation=Namespace(x=0, y=0, z=0, w=1))
    return Namespace(waitForNextFrame=lambda: time.sleep(0.01), rigidBodies={"robot": body, "": body})
"""


class Bridge:
    def __init__(self, process, endpoint, log_path):
        self.process, self._endpoint, self._log_path = process, endpoint, log_path

    @property
    def log(self):
        return self._log_path.read_text()

    def wait_for_pose(self, body="robot"):
        with closing(
            open_tracker(create_config(mocap={"endpoint": self._endpoint, "body": body}))
        ) as tracker:
            _, pose = wait_until(lambda: tracker.read(time.monotonic()))[0]
        return (*pose.position, pose.heading)


@contextmanager
def start_bridge(*arguments):
    directory = Path(os.environ["RUNTIME_DIRECTORY"])
    endpoint, log_path = f"ipc://{directory}/camera", directory / "log"
    command = [sys.executable, "-m", "dualctl.tools", "bridge", *arguments, "--endpoint", endpoint]
    with log_path.open("w") as log_file, subprocess.Popen(command, stderr=log_file) as process:
        try:
            yield Bridge(process, endpoint, log_path)
        finally:
            process.kill()
    assert "Traceback" not in log_path.read_text()


def start_optitrack_bridge(server):
    return start_bridge("optitrack", "localhost", "--option", f"port_command={server.command_port}")


@pytest.fixture
def connection_log(tmp_path, monkeypatch):
    (tmp_path / "motioncapture.py").write_text(FAILING_LIBRARY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    (path := tmp_path / "connections").touch()
    return path


@pytest.mark.parametrize("is_multicast", [False, True])
def test_optitrack_by_host_name_including_a_body_that_is_added_later(is_multicast):
    with closing(NatNetServer(is_multicast=is_multicast)) as server, start_optitrack_bridge(server) as bridge:
        assert bridge.wait_for_pose() == pytest.approx((1, -2, 0.125, math.pi / 2))
        server.names = {1: "robot", 8: "rover"}
        assert bridge.wait_for_pose("rover")[0] == 1
        assert "Tracking ''" not in bridge.log


def test_silent_server_is_reported_and_reconnected():
    with closing(NatNetServer()) as server, start_optitrack_bridge(server) as bridge:
        bridge.wait_for_pose()
        server.is_responsive = False
        wait_until(lambda: "optitrack at localhost: no frame for 2 s" in bridge.log)
        server.is_responsive = True
        assert bridge.wait_for_pose()[0] == 1
        assert "Connected to optitrack" in bridge.log


def test_library_that_crashes_and_then_blocks_is_reported_and_restarted(connection_log):
    with start_bridge("qualisys", "localhost") as bridge:
        assert bridge.wait_for_pose() == (1, 2, 3, 0)
        assert "crashed (Aborted)" in bridge.log and "no frame for 5 s" in bridge.log and "6734" in bridge.log
        assert "Tracking ''" not in bridge.log
    assert connection_log.read_text().split()[1] == "127.0.0.1"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_blocked_worker_ends_with_the_bridge(connection_log, signal_number):
    def has_exited(pid):
        try:
            return "zombie" in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return True

    with start_bridge("vicon", "localhost") as bridge:
        worker_pid = wait_until(lambda: connection_log.read_text().split()[2:3])[0]
        bridge.process.send_signal(signal_number)
        assert wait_until(lambda: has_exited(worker_pid))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["optitrak", "localhost"], "did you mean optitrack?"),
        (["optitrack", "a..b"], "cannot resolve HOST"),
        (["optitrack", "localhost", "--option", "port_command=x"], "give a port number"),
        (["optitrack", "localhost", "--option", "port=1"], "no such option"),
    ],
)
def test_invalid_arguments_end_with_status_2(arguments, expected_message):
    with start_bridge(*arguments) as bridge:
        assert bridge.process.wait(60) == 2
        assert expected_message in bridge.log


def test_y_up_mock_is_converted_to_z_up():
    pytest.importorskip("motioncapture")
    body = "rigid_bodies=robot(1,0.1,2,0.7071,0,0.7071,0)"
    with start_bridge("mock", "localhost", "--up", "y", "--option", body) as bridge:
        assert bridge.wait_for_pose() == pytest.approx((1, -2, 0.1, 1.5708), abs=1e-4)

import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import msgpack
import pytest

from dualctl.config import InputError
from dualctl.drivers import remote
from dualctl.drivers.emulators.offline import InMemorySource
from dualctl.drivers.registry import halt, open_driver
from tests.support.driver_rig import TIMEOUT, DriverLoop, create_config, tick_until

PEER_SCRIPT = Path(__file__).parents[2] / "examples" / "remote_peer.py"
PUSH = {"fx": 1.0, "fy": 0.0}


class RecordingSink(list):
    def send(self, data):
        self.append(msgpack.unpackb(data))

    def close(self):
        pass


def create_remote_loop(tmp_path):
    source, sent = InMemorySource(), RecordingSink()
    config = create_config(
        "remote", driver={"controls": f"ipc://{tmp_path}", "watchdog": 0.05, "delay": 0.01}
    )
    return DriverLoop(remote.RemoteDriver(config, source, sent)), source, sent


def queue_peer_message(source):
    source.messages.append(
        msgpack.packb({"version": 1, "outputs": {"x": 2, "y": None}, "controls": {"fx": 0.5}})
    )


def test_observing_sends_nothing_and_reports_the_peers_controls(tmp_path):
    loop, source, sent = create_remote_loop(tmp_path)
    queue_peer_message(source)
    loop.run(0.5).driver.close()
    assert sent == []
    assert ([sample.values for sample in loop.outputs], loop.controls[0].values) == ([{"x": 2}], {"fx": 0.5})


def test_sensors_may_report_separately_for_one_instant(tmp_path):
    loop, source, _ = create_remote_loop(tmp_path)
    source.messages = [msgpack.packb({"version": 1, "time": 7, "outputs": {name: 1}}) for name in "xy"]
    assert loop.run(0.015).outputs == [(pytest.approx(loop.now), {name: 1}) for name in "xy"]


def test_zeros_are_sent_until_the_last_command_expires(tmp_path):
    loop, source, sent = create_remote_loop(tmp_path)
    first = loop.run(0.015, PUSH).now
    queue_peer_message(source)
    assert loop.run(0.015, PUSH).controls == [(first + 0.01, PUSH)]
    assert sent[0] == {"version": 1, "controls": PUSH, "valid_for": 0.05}
    loop.run(1.0)
    assert [message["controls"] for message in sent[2:]] == 4 * [{"fx": 0, "fy": 0}]
    loop.run(0.015, PUSH).driver.close()
    assert sent[-1] == {"version": 1, "controls": {"fx": 0, "fy": 0}, "valid_for": 0}


def test_only_one_daemon_drives_a_peer(tmp_path):
    (first, _, _), (second, _, sent) = create_remote_loop(tmp_path), create_remote_loop(tmp_path)
    assert (first.run(0.05, PUSH).cause, second.run(0.05, PUSH).cause, sent) == (None, "taken", [])
    first.driver.close()
    second.reset()
    assert second.run(0.05, PUSH).cause is None
    second.driver.close()


def test_bad_endpoint_is_named():
    with pytest.raises(InputError, match=r"driver\.outputs.*tcp://"):
        open_driver(create_config("remote", driver={"outputs": "5521"}))


def test_example_peer_applies_commands_halts_and_enforces_expiry(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(remote, "HALT_TIMEOUT_MS", int(1000 * TIMEOUT))
    directory = tmp_path_factory.mktemp("peer")
    endpoints = {"outputs": f"ipc://{directory}/o", "controls": f"ipc://{directory}/c"}
    long_timeout_config, default_config = (
        create_config("remote", driver={**endpoints, "watchdog": 60}),
        create_config("remote", driver=endpoints),
    )

    def wait_until_applied(force):
        tick_until(
            observer, None, lambda reading: reading.controls and reading.controls[-1].values["fx"] == force
        )

    def drive_until_applied(driver):
        def is_force_applied(_):
            return any(sample.values["fx"] for sample in observer.read(time.monotonic()).controls)

        tick_until(driver, PUSH, is_force_applied)

    with subprocess.Popen(
        [sys.executable, PEER_SCRIPT, *(f"--{key}={endpoint}" for key, endpoint in endpoints.items())]
    ) as peer:
        try:
            with closing(open_driver(default_config)) as observer:
                with closing(open_driver(long_timeout_config)) as driver:
                    drive_until_applied(driver)
                    tick_until(
                        driver,
                        PUSH,
                        lambda reading: reading.outputs and reading.outputs[-1].values["x"] > 0.04,
                    )
                    halt(long_timeout_config)
                    wait_until_applied(0)
                with closing(open_driver(default_config)) as driver:
                    drive_until_applied(driver)
                    wait_until_applied(0)
        finally:
            peer.kill()

"""The view's HTTP interface. Every request goes to a server that the test has started on loopback."""

import contextlib
import http.client
import json
import signal
import socket
from urllib.parse import urlsplit

import pytest

from tests.support.daemon_process import DaemonProcess, wait_until
from tests.support.daemons import SAMPLES, run_rejected_command
from tests.support.viewer import ViewProcess

PATHS = ("/", "/snapshot", "/forms", "/assets/main.js", "/assets/bokeh.min.js", "/unknown")


def send_request(view, path, body=None, *, query=None, **headers):
    """Returns the status and the body. `query` defaults to that of the view's URL."""
    url = urlsplit(view.url)
    with contextlib.closing(http.client.HTTPConnection(url.netloc, timeout=120)) as connection:
        target = f"{path}?{url.query if query is None else query}"
        connection.request("POST" if body else "GET", target, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def build_command(view, command):
    """A command as the page sends it, after it has received a snapshot."""

    def get_fresh_snapshot():
        snapshot = json.loads(send_request(view, "/snapshot")[1])
        return not snapshot["stale"] and snapshot

    snapshot = wait_until(get_fresh_snapshot)
    return {"command": command, "pid": snapshot["pid"], "snapshot_time": snapshot["snapshot_time"]}


def start_robot(view):
    wait_until(lambda: send_request(view, "/command", build_command(view, "start"))[0] == 200)


@pytest.fixture
def daemon():
    with DaemonProcess("paper-create") as daemon:
        daemon.wait_for_status()
        yield daemon


def test_a_wrong_token_and_foreign_origins_and_hosts_are_refused(daemon):
    with ViewProcess() as view:
        url = urlsplit(view.url)
        assert url.hostname == "127.0.0.1" and len(url.query) >= len("token=") + 32
        refused_options = [
            *({"query": query} for query in ("", "token=", url.query[:-1], f"{url.query}x", "token=%C3%A9")),
            *({"Origin": origin} for origin in ("http://foreign.example", "null", "http://127.0.0.1:1", "")),
            *({"Host": host} for host in ("foreign.example", "127.0.0.1.foreign.example")),
            {"Host": f"foreign.example:{url.port}", "Origin": f"http://foreign.example:{url.port}"},
        ]
        for options in refused_options:
            assert [send_request(view, path, **options)[0] for path in PATHS] == [403] * len(PATHS), options
            assert send_request(view, "/command", build_command(view, "start"), **options)[0] == 403
        assert [event["kind"] for event in daemon.client.status()["events"]] == ["mode"]

        statuses = [send_request(view, path, Origin=f"http://{url.netloc}")[0] for path in PATHS]
        assert statuses == [200] * 5 + [404]
        assert send_request(view, "/", Host="localhost:8080")[0] == 200  # as through an SSH tunnel
        assert send_request(view, "/assets/..%2Fserver.py")[0] == 404
        assert send_request(view, "/snapshot", query=f"{url.query}&window=nan")[0] == 400
        assert send_request(view, "/command", {"command": "follow"})[0] == 400
        view.process.send_signal(signal.SIGINT)
        assert view.process.wait(60) == 0
    assert url.query not in view.stderr and "Traceback" not in view.stderr


def test_stop_passes_stalled_browsers_and_no_delayed_start_undoes_it(daemon):
    with ViewProcess() as view, contextlib.ExitStack() as stack:
        url = urlsplit(view.url)
        start_robot(view)
        delayed_start = build_command(view, "start")
        request = f"GET /assets/bokeh.min.js?{url.query} HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n".encode()
        for content in [20 * request] * 5 + [request[:20]] * 5:  # none of these reads its response
            stack.enter_context(socket.create_connection((url.hostname, url.port))).sendall(content)

        assert send_request(view, "/command", {"command": "stop"})[0] == 200
        for start in (delayed_start, {"command": "start"}, build_command(view, "start") | {"pid": 1}):
            status, reply = send_request(view, "/command", start)
            assert status == 409 and "not sent" in reply
        assert daemon.client.status()["mode"] == "idle"
        start_robot(view)


def test_bad_arguments_are_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "choose another --port" in run_rejected_command("view", "--port", listener.getsockname()[1])
    (tmp_path / "run.mcap").write_text("text")
    assert "not a dualctl recording" in run_rejected_command("view", tmp_path / "run.mcap")
    assert "either" in run_rejected_command("view", SAMPLES / "recording-v1.mcap", "--name", "robot")


def test_the_host_option_sets_the_address_and_the_accepted_host_header():
    with ViewProcess(SAMPLES / "recording-v1.mcap", "--host", "127.0.0.2") as view:
        assert urlsplit(view.url).hostname == "127.0.0.2"
        assert send_request(view, "/snapshot")[0] == 200
        assert send_request(view, "/snapshot", Host="127.0.0.3")[0] == 403
        assert send_request(view, "/command", {"command": "stop"})[0] == 404

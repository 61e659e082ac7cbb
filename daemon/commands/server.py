"""The Unix command socket. Each request has its own thread, so that none can delay a `stop`."""

import contextlib
import fcntl
import json
import json.scanner
import select
import socket
import socketserver
import time
from collections.abc import Callable, Iterator
from typing import Any

from ...config import InputError
from ...config.directories import get_runtime_directory
from ..runtime.threads import start_thread
from ..text import to_json
from .protocol import MAX_REQUEST_BYTES, SOCKET_SUFFIX, CommandError, open_socket_address

type RequestHandler = Callable[[dict[str, Any]], dict[str, Any]]

_READ_TIMEOUT = 2.0  # s
# Seconds between connections. A thread that is preempted while it holds the GIL makes a tick late, so a flood
# gets only a small share of it.
_ACCEPT_DELAY, _ACCEPT_DELAY_AFTER_ERROR = 0.002, 0.01


class CommandServer(socketserver.ThreadingUnixStreamServer):
    daemon_threads, request_queue_size = True, 128

    def __init__(self, request_handler: RequestHandler) -> None:
        super().__init__("", socketserver.BaseRequestHandler, bind_and_activate=False)
        self.request_handler, self.yield_to_tick = request_handler, lambda: None
        self._accept_delay = _ACCEPT_DELAY
        self._decoder: Any = json.JSONDecoder()
        # The C scanner would hold the GIL for the whole of a long request.
        self._decoder.scan_once = vars(json.scanner)["py_make_scanner"](self._decoder)

    def get_request(self) -> tuple[socket.socket, Any]:
        delay, self._accept_delay = self._accept_delay, _ACCEPT_DELAY
        time.sleep(delay)
        self.yield_to_tick()
        return super().get_request()

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.settimeout(_READ_TIMEOUT)
        with contextlib.suppress(OSError), request.makefile("rb") as stream:
            if line := stream.readline(MAX_REQUEST_BYTES + 1):
                request.sendall(to_json(self._build_reply(line, request), large=True).encode() + b"\n")

    def _build_reply(self, line: bytes, connection: socket.socket) -> dict[str, Any]:
        try:
            self.yield_to_tick()
            request = self._parse_request(line)
            if request.get("command") == "start" and _is_disconnected(connection):
                raise CommandError("start: dropped, because the client has disconnected")
            return self.request_handler(request)
        except Exception as error:
            self._accept_delay, status = _ACCEPT_DELAY_AFTER_ERROR, getattr(error, "exit_status", None)
            return {"error": str(error)[:2000] if status else repr(error)[:2000], "status": status or 1}

    def _parse_request(self, line: bytes) -> dict[str, Any]:
        if len(line) > MAX_REQUEST_BYTES:
            raise CommandError(f"a request may hold {MAX_REQUEST_BYTES:,} bytes", 2)
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(request := self._decoder.decode(line.decode()), dict):
                return request
        raise CommandError('send one line of JSON, such as {"command": "status"}', 2)


def _is_disconnected(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLHUP)
    return bool(poll.poll(0))


@contextlib.contextmanager
def serve_commands(name: str, request_handler: RequestHandler) -> Iterator[CommandServer]:
    """Locks `name` until the context exits or the process dies."""
    path = get_runtime_directory() / f"{name}{SOCKET_SUFFIX}"
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(CommandServer(request_handler))
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            fcntl.flock(
                stack.enter_context(path.with_suffix(".lock").open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB
            )
            path.unlink(missing_ok=True)
            with open_socket_address(path) as address:
                server.socket.bind(address)
            stack.callback(path.unlink, missing_ok=True)
            path.chmod(0o660)  # before anyone can connect
        except BlockingIOError:
            raise InputError(
                f"name: a daemon called {name} is already running; end it, or give this one --set name=OTHER"
            ) from None
        except OSError as error:
            raise InputError(
                f"{path}: {error.strerror}; set RUNTIME_DIRECTORY to a writable directory"
            ) from None
        server.server_activate()
        start_thread("commands", lambda: server.serve_forever(poll_interval=0.1))
        stack.callback(server.shutdown)
        yield server

"""Runs the view's server until a signal ends it."""

import asyncio
import contextlib
import ipaddress
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets

from ...config import InputError
from ..client import Client, CommandError
from ..report.recorded_run import RecordedRun
from .access import AccessPolicy
from .handlers import Backend, create_application
from .live_source import LiveSource

_DAEMON_TIMEOUT, _REQUEST_TIMEOUT = 8.0, 30.0  # s
_MAX_BODY_BYTES = 200_000


def serve_view(recordings: Sequence[Path], name: str | None, host: str, port: int) -> None:
    """Prints the URL as the first line of standard output."""
    if recordings and name:
        raise InputError("--name selects a daemon; give either that or a recording")
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(listener) for listener in _bind_listeners(host, port)]
        if recordings:
            source = RecordedRun(recordings)
        else:
            source = stack.enter_context(contextlib.closing(LiveSource(_create_client(name))))
        address, port = sockets[0].getsockname()[:2]
        if ipaddress.ip_address(address).is_unspecified:
            host = socket.gethostname()
        backend = Backend(source, AccessPolicy(host))
        print(
            f"http://{f'[{host}]' if ':' in host else host}:{port}/?token={backend.access_policy.token}",
            flush=True,
        )
        notes = ["Open this URL in a browser." + " Whoever has it can move the robot." * (not recordings)]
        if not ipaddress.ip_address(address).is_loopback:
            notes.append("The connection is not encrypted, so others on this network may read the token.")
        print(
            *notes,
            "Ctrl-C ends the view" + ", but does not stop the robot" * (not recordings) + ".",
            file=sys.stderr,
        )
        asyncio.run(_serve_until_signal(backend, sockets))


def _bind_listeners(host: str, port: int) -> list[socket.socket]:
    try:
        return bind_sockets(port, host or "127.0.0.1")
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}; "
            "choose another --port, or an address of this computer for --host"
        ) from None


def _create_client(name: str | None) -> Client:
    """An absent daemon may yet start, but an ambiguous one is an error."""
    client = Client(name, _DAEMON_TIMEOUT)
    try:
        client.status()
    except CommandError as error:
        if error.exit_status == 2:
            raise
        print(f"Waiting for a daemon: {error}", file=sys.stderr)
    return client


async def _serve_until_signal(backend: Backend, sockets: list[socket.socket]) -> None:
    server = HTTPServer(
        create_application(backend),
        max_body_size=_MAX_BODY_BYTES,
        idle_connection_timeout=_REQUEST_TIMEOUT,
        body_timeout=_REQUEST_TIMEOUT,
    )
    server.add_sockets(sockets)
    exit_event = asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, exit_event.set)
    await exit_event.wait()
    server.stop()
    await server.close_all_connections()
    backend.executor.shutdown()

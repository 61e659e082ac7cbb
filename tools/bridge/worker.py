"""Runs one connection in a worker process, so that a source that hangs or crashes can be restarted."""

import json
import signal
import socket
import subprocess
import sys
from collections.abc import Generator, Mapping

import msgpack

from ...config import InputError
from ...drivers.interface import DeviceError
from ...drivers.mocap.frames import Pose

CONNECT_TIMEOUT, FRAME_TIMEOUT = 5.0, 2.0  # s
_MAX_MESSAGE_BYTES = 1 << 18


def receive_frames(system: str, options: Mapping[str, str]) -> Generator[tuple[float, dict[str, Pose]]]:
    """Yields each frame's arrival time and poses, and raises `DeviceError` once the connection fails."""
    channel, child_channel = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with child_channel:
        command = [sys.executable, "-P", "-m", f"{__package__}.worker_main", system, json.dumps(options)]
        process = subprocess.Popen(command, stdin=child_channel.fileno(), start_new_session=True)
    try:
        timeout = CONNECT_TIMEOUT
        while True:
            channel.settimeout(timeout)
            try:
                data = channel.recv(_MAX_MESSAGE_BYTES)
            except TimeoutError:
                raise DeviceError(f"no frame for {timeout:g} s") from None
            if not data:
                raise DeviceError(_describe_exit(process.wait()))
            message, timeout = msgpack.unpackb(data, use_list=False), FRAME_TIMEOUT
            if "error" in message:
                raise (InputError if message["is_input_error"] else DeviceError)(message["error"])
            yield message["time"], {name: Pose(*pose) for name, pose in message["poses"].items()}
    finally:
        process.kill()
        process.wait()
        channel.close()


def _describe_exit(status: int) -> str:
    reason = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return f"the client library crashed ({reason})"

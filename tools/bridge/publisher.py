"""Publishes a motion-capture system's frames, and reconnects whenever the connection fails."""

import itertools
import socket
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

import zmq

from ...config import InputError
from ...config.loading import suggest_name
from ...drivers.interface import DeviceError
from ...drivers.mocap.frames import Pose, encode_frame
from ...drivers.sockets import open_socket
from .worker import receive_frames

RECONNECT_INTERVAL = 1.0  # s

# Each system, with what to check when it sends nothing.
_SYSTEM_HINTS = {
    "optitrack": "that Motive streams rigid bodies, and that UDP ports 1510 and 1511 are open",
    "vicon": "that DataStream is enabled, and that TCP port 801 is open",
    "qualisys": "that real-time output is running, and that TCP ports from 22222 and UDP port 6734 are open",
    "vrpn": "that the VRPN server is running and tracks a body, and that port 3883 is open",
    "mock": "each --option",
}
_NUMERIC_ADDRESS_SYSTEMS = ("optitrack", "qualisys")


def run_bridge(system: str, host: str, endpoint: str, up_axis: str | None, options: Sequence[str]) -> None:
    """Publish until the process is terminated."""
    if system not in _SYSTEM_HINTS:
        raise InputError(f"{system}: unknown system; {suggest_name(system, _SYSTEM_HINTS)}")
    if up_axis not in (None, "y", "z"):
        raise InputError(f"--up {up_axis}: write y or z")
    up_axis = up_axis or ("y" if system == "optitrack" else "z")  # Motive's default
    address = _resolve_host(host) if system in _NUMERIC_ADDRESS_SYSTEMS else host
    source_options = {"hostname": address, **dict(map(_parse_option, options))}
    known_names: set[str] = set()
    with open_socket(zmq.PUB, "--endpoint", endpoint, bind=True) as publisher:
        _print_status(f"Publishing on {endpoint}; waiting for {system} at {host}, {up_axis.upper()} up")
        frames = _receive_with_reconnection(system, host, source_options)
        for frame_number, (arrival_time, source_poses) in zip(itertools.count(), frames):
            poses = {name: pose.to_metres_z_up("m", up_axis) for name, pose in source_poses.items()}
            publisher.send(encode_frame(frame_number, arrival_time, poses))
            for name in poses.keys() - known_names:
                known_names.add(name)
                (x, y, z), heading = poses[name].position, poses[name].heading
                _print_status(
                    f"Tracking {name!r}: x {x:.3f}, y {y:.3f}, height {z:.3f} m, heading {heading:.2f} rad"
                )


def _receive_with_reconnection(
    system: str, host: str, options: Mapping[str, str]
) -> Iterator[tuple[float, dict[str, Pose]]]:
    last_error = None
    while True:
        try:
            with closing(receive_frames(system, options)) as frames:
                for frame in frames:
                    if last_error:
                        _print_status(f"Connected to {system} at {host}")
                        last_error = None
                    yield frame
        except DeviceError as error:
            if str(error) != last_error:
                last_error = str(error)
                hint = f"Check the address, {_SYSTEM_HINTS[system]}"
                _print_status(f"dualctl: {system} at {host}: {error}. {hint}. Reconnecting until it answers")
            time.sleep(RECONNECT_INTERVAL)


def _resolve_host(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except (OSError, UnicodeError) as error:
        raise InputError(f"{host}: cannot resolve HOST ({error}); give its IPv4 address") from None


def _parse_option(text: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not (key and separator):
        raise InputError(f"--option {text}: write KEY=VALUE")
    return key, value


def _print_status(message: str) -> None:
    print(message, file=sys.stderr, flush=True)

"""Receives rigid bodies from Vicon, Qualisys or VRPN through the `motioncapture` package."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

from ...config import InputError
from ...drivers.mocap.frames import Pose

_MOCK_OPTIONS = {"rigid_bodies": "robot(0,0,0,1,0,0,0)"}


def receive_frames(system: str, options: Mapping[str, str]) -> Iterator[dict[str, Pose]]:
    """Yields each frame's tracked bodies by name. The package can block for ever, or crash the process."""
    try:
        motioncapture = import_module("motioncapture")
    except ImportError:
        raise InputError(
            f"{system} needs the motioncapture package: run `make install-bridge` in dualctl's source "
            "directory, or pip install 'motioncapture>=1.1'"
        ) from None
    try:
        connection = motioncapture.connect(system, {**(_MOCK_OPTIONS if system == "mock" else {}), **options})
    except (ValueError, IndexError) as error:
        raise InputError(
            f"--option: motioncapture rejected a value ({error}); check each KEY=VALUE"
        ) from None
    while True:
        connection.waitForNextFrame()
        poses = {name: _to_pose(body) for name, body in connection.rigidBodies.items() if name}
        if poses or system != "vrpn":  # VRPN is polled, so a dead server gives empty frames
            yield poses


def _to_pose(body: Any) -> Pose:
    (x, y, z), rotation = map(float, body.position), body.rotation
    return Pose((x, y, z), (rotation.x, rotation.y, rotation.z, rotation.w))

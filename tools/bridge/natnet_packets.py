"""Parses the parts of OptiTrack's NatNet protocol, version 2 and later, that describe rigid bodies.

Parsing stops after the rigid bodies, so sections that later versions append do not affect it. A truncated
packet raises `struct.error` or `ValueError`.
"""

import socket
import struct
from enum import IntEnum
from typing import Any, NamedTuple

from ...drivers.mocap.frames import Pose

DEFAULT_DATA_PORT, DEFAULT_MULTICAST_GROUP = 1511, "239.255.42.99"
_MARKER_SET, _RIGID_BODY, _SKELETON = range(3)  # description types
_POSITION_BYTES = 12

type Version = tuple[int, int]


class MessageId(IntEnum):
    CONNECT = 0
    SERVER_INFO = 1
    REQUEST_DESCRIPTIONS = 4
    DESCRIPTIONS = 5
    FRAME = 7
    KEEP_ALIVE = 10


class ServerInfo(NamedTuple):
    version: Version
    data_port: int
    multicast_group: str | None


class _Reader:
    def __init__(self, packet: bytes) -> None:
        self._packet, self.offset = packet, 4  # after the header

    def read_fields(self, layout: str) -> tuple[Any, ...]:
        fields = struct.unpack_from(f"<{layout}", self._packet, self.offset)
        self.offset += struct.calcsize(f"<{layout}")
        return fields

    def read_count(self) -> int:
        return self.read_fields("I")[0]

    def read_string(self) -> str:
        start, end = self.offset, self._packet.index(0, self.offset)
        self.offset = end + 1
        return self._packet[start:end].decode(errors="replace")

    def skip_array(self, item_size: int) -> int:
        """Returns the item count."""
        count = self.read_count()
        self.offset += count * item_size
        return count


def encode_request(message_id: MessageId) -> bytes:
    payload = b"Ping\0" if message_id is MessageId.CONNECT else b""
    return struct.pack("<HH", message_id, len(payload)) + payload


def get_message_id(packet: bytes) -> int:
    return struct.unpack_from("<H", packet)[0]


def parse_server_info(packet: bytes) -> ServerInfo:
    reader = _Reader(packet)
    version = reader.read_fields("260xBB2x")
    try:
        data_port, is_multicast, group = reader.read_fields("8xH?4s")
    except struct.error:  # versions before 3.0 do not send these fields
        return ServerInfo(version, DEFAULT_DATA_PORT, DEFAULT_MULTICAST_GROUP)
    return ServerInfo(version, data_port, socket.inet_ntoa(group) if is_multicast else None)


def parse_body_names(packet: bytes, version: Version) -> dict[int, str]:
    """Each rigid body's name by its ID."""
    reader, names = _Reader(packet), {}
    for _ in range(reader.read_count()):
        description_type = reader.read_count()
        if version >= (4, 1):
            byte_count = reader.read_count()
            end = reader.offset + byte_count
            if description_type == _RIGID_BODY:
                name = reader.read_string()
                names[reader.read_count()] = name
            reader.offset = end
        elif description_type == _MARKER_SET:
            reader.read_string()
            for _ in range(reader.read_count()):
                reader.read_string()
        elif description_type == _RIGID_BODY:
            body_id, name = _read_body_description(reader, version)
            names[body_id] = name
        elif description_type == _SKELETON:
            reader.read_string()
            for _ in range(reader.read_fields("4xI")[0]):
                _read_body_description(reader, version)
        else:
            break  # force plates, devices and cameras follow the bodies, and have no size field to skip by
    return names


def parse_frame(packet: bytes, version: Version) -> dict[int, Pose | None]:
    """Each rigid body's pose by its ID; None if it is not tracked."""
    reader = _Reader(packet)
    reader.read_count()  # the frame number
    if version >= (4, 1):
        for _ in ("marker sets", "unlabelled markers"):
            reader.read_count()
            reader.skip_array(1)
        body_count, _ = reader.read_fields("II")
    else:
        for _ in range(reader.read_count()):
            reader.read_string()
            reader.skip_array(_POSITION_BYTES)
        reader.skip_array(_POSITION_BYTES)
        body_count = reader.read_count()
    poses: dict[int, Pose | None] = {}
    for _ in range(body_count):
        body_id, position, quaternion = (
            reader.read_count(),
            reader.read_fields("3f"),
            reader.read_fields("4f"),
        )
        if version < (3, 0):
            reader.skip_array(_POSITION_BYTES + 8)  # each marker's position, ID and size
        reader.read_fields("f")  # the mean marker error
        is_tracked = version < (2, 6) or reader.read_fields("H")[0] & 1
        poses[body_id] = Pose(position, quaternion) if is_tracked else None
    return poses


def _read_body_description(reader: _Reader, version: Version) -> tuple[int, str]:
    """For versions before 4.1."""
    name = reader.read_string()
    [body_id] = reader.read_fields("I16x")  # then the parent's ID and the offset from it
    if version >= (3, 0):
        marker_count = reader.skip_array(_POSITION_BYTES + 4)  # each marker's position and label
        for _ in range(marker_count if version >= (4, 0) else 0):
            reader.read_string()
    return body_id, name

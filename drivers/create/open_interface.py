"""Encodes and parses iRobot's Open Interface, for the Create 1 and the Create 2."""

import math
import struct
from collections.abc import Sequence
from enum import IntEnum

MAX_SPEED = 500  # mm/s
STREAM_PERIOD = 0.015
MODE_CHANGE_TIME = 0.02
COUNTS_PER_RADIAN = 508.8 / math.tau
HEADER = 19
FRAMES_TO_LOCK = 3


class Opcode(IntEnum):
    START = 128
    SAFE = 131
    DRIVE_DIRECT = 145
    STREAM = 148
    PAUSE_RESUME = 150
    STOP = 173  # ends the interface on a Create 2; it does not stop the wheels


class Mode(IntEnum):
    OFF = 0
    PASSIVE = 1
    SAFE = 2
    FULL = 3


class Packet(IntEnum):
    BUMPS_AND_DROPS = 7
    CLIFF_LEFT = 9
    CLIFF_FRONT_LEFT = 10
    CLIFF_FRONT_RIGHT = 11
    CLIFF_RIGHT = 12
    OVERCURRENTS = 14
    CHARGE = 25
    CAPACITY = 26
    CHARGERS = 34
    MODE = 35
    REQUESTED_RIGHT = 41
    REQUESTED_LEFT = 42
    ENCODER_LEFT = 43
    ENCODER_RIGHT = 44


BUMP_BITS, DROP_BITS, WHEEL_OVERCURRENT_BITS, CHARGER_BITS = 0b00011, 0b11100, 0b11000, 0b11
CLIFFS = (Packet.CLIFF_LEFT, Packet.CLIFF_FRONT_LEFT, Packet.CLIFF_FRONT_RIGHT, Packet.CLIFF_RIGHT)
STREAM_PACKETS = {1: tuple(packet for packet in Packet if packet <= Packet.MODE), 2: tuple(Packet)}

# struct codes of packets 7 to 44
PACKET_FORMATS = dict(zip(range(7, 45), "BBBBBBBBBBBBhhBHhbHHHHHHHBHBBBBBhhhhHH", strict=True))

START, SAFE = bytes([Opcode.START]), bytes([Opcode.SAFE])
PAUSE_STREAM = bytes([Opcode.PAUSE_RESUME, 0])

SensorFrame = dict[int, int]


def encode_drive_direct(right: int, left: int) -> bytes:
    """Wheel speeds in mm/s."""
    return struct.pack(">Bhh", Opcode.DRIVE_DIRECT, right, left)


def encode_stream_request(packets: Sequence[int]) -> bytes:
    return bytes([Opcode.STREAM, len(packets), *packets])


# Sent twice: after a truncated command, the robot consumes the start of the next as its missing bytes.
STOP_WHEELS = 2 * encode_drive_direct(0, 0)
TO_PASSIVE = STOP_WHEELS + PAUSE_STREAM + START


def get_shutdown_sequence(generation: int) -> list[bytes]:
    """Commands, to be sent `MODE_CHANGE_TIME` apart, that stop the robot and let it sleep and charge."""
    return [TO_PASSIVE, bytes([Opcode.STOP])] if generation == 2 else [TO_PASSIVE]


class StreamParser:
    """Finds the frames in a byte stream that may start anywhere and be damaged anywhere.

    The two specifications disagree on whether the checksum covers the header, so a good frame sums to 0 or
    to 19. Either passes until several frames in a row agree; from then on, only that one does.
    """

    def __init__(self, packets: Sequence[int]) -> None:
        self._packets = tuple(int(packet) for packet in packets)
        self._body_struct = struct.Struct(">" + "".join("B" + PACKET_FORMATS[packet] for packet in packets))
        self._frame_prefix = bytes([HEADER, self._body_struct.size])
        self._buffer = b""
        self._frame_sum, self._matching_frame_count = 0, 0

    @property
    def is_locked(self) -> bool:
        return self._matching_frame_count >= FRAMES_TO_LOCK

    def parse_bytes(self, data: bytes) -> list[SensorFrame]:
        data, frame_size = self._buffer + data, self._body_struct.size + 3
        frames, position = [], 0
        while 0 <= (start := data.find(self._frame_prefix, position)) <= len(data) - frame_size:
            fields = self._body_struct.unpack_from(data, start + 2)
            if fields[::2] == self._packets and self._check_checksum(
                sum(data[start : start + frame_size]) % 256
            ):
                frames.append(dict(zip(self._packets, fields[1::2], strict=True)))
                position = start + frame_size
            else:
                position = start + 1
        self._buffer = data[max(position, len(data) - frame_size + 1) :]
        return frames

    def _check_checksum(self, frame_sum: int) -> bool:
        if self.is_locked or frame_sum not in (0, HEADER):
            return self.is_locked and frame_sum == self._frame_sum
        self._matching_frame_count = self._matching_frame_count + 1 if frame_sum == self._frame_sum else 1
        self._frame_sum = frame_sum
        return True

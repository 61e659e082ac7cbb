"""A NatNet server on loopback, which plays Motive."""

import socket
import struct
import threading
from contextlib import suppress

MULTICAST_GROUP = "239.255.77.77"
POSITION, QUATERNION = (1.0, 0.125, 2.0), (0.0, 0.70710678, 0.0, 0.70710678)


def encode_packet(message_id, payload):
    return struct.pack("<HH", message_id, len(payload)) + payload


def encode_size(version, data):
    return (struct.pack("<I", len(data)) if version >= (4, 1) else b"") + data


def encode_descriptions(version, names):
    """A marker set, a skeleton, each body in `names` (by ID), and a camera."""

    def encode_body(body_id, name):
        data = name.encode() + struct.pack("<xIi3f", body_id, -1, 0, 0, 0)
        data += struct.pack("<4f", 0, 0, 0, 1) if version >= (4, 2) else b""
        data += struct.pack("<I6f2I", 2, *range(6), 0, 0) if version >= (3, 0) else b""
        return data + (b"m1\0m2\0" if version >= (4, 0) else b"")

    descriptions = [
        (0, b"all\0" + struct.pack("<I", 2) + b"m1\0m2\0"),
        (2, b"person\0" + struct.pack("<II", 9, 1) + encode_body(1, "hip")),
        *((1, encode_body(*item)) for item in names.items()),
        (5, b"camera\0" + struct.pack("<7f", *range(7))),
    ]
    items = b"".join(
        struct.pack("<I", type_id) + encode_size(version, data) for type_id, data in descriptions
    )
    return encode_packet(5, struct.pack("<I", len(descriptions)) + items)


def encode_frame(version, is_tracked_by_id):
    def encode_section(*items):
        return struct.pack("<I", len(items)) + encode_size(version, b"".join(items))

    markers = struct.pack("<I3fIf", 1, 0, 0, 0, 1, 0.01) if version < (3, 0) else b""
    bodies = [
        struct.pack("<I7f", body_id, *POSITION, *QUATERNION) + markers + struct.pack("<fH", 1e-4, is_tracked)
        for body_id, is_tracked in is_tracked_by_id.items()
    ]
    payload = struct.pack("<I", 77) + encode_section(b"all\0" + struct.pack("<I6f", 2, *range(6)))
    payload += encode_section(struct.pack("<3f", 1, 2, 3)) + encode_section(*bodies)
    return encode_packet(7, payload + 5 * encode_section() + bytes(54))


class NatNetServer:
    def __init__(self, version=(4, 2), is_multicast=False):
        self._version, self._is_multicast = version, is_multicast
        self.names, self.is_responsive = {1: "robot"}, True
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.settimeout(0.008)
        self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
        self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
        self.command_port = self._socket.getsockname()[1]
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as free_socket:
            free_socket.bind(("127.0.0.1", 0))
            self._data_port = free_socket.getsockname()[1]
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def close(self):
        self._stop_event.set()
        self._thread.join()
        self._socket.close()

    def _serve(self):
        destination = None
        while not self._stop_event.is_set():
            with suppress(TimeoutError):
                request, client = self._socket.recvfrom(4096)
                if self.is_responsive and request[0] == 0:
                    self._socket.sendto(self._encode_server_info(), client)
                    destination = (MULTICAST_GROUP, self._data_port) if self._is_multicast else client
                elif self.is_responsive and request[0] == 4:
                    self._socket.sendto(encode_descriptions(self._version, self.names), client)
            destination = destination if self.is_responsive else None
            if destination:
                frame = encode_frame(self._version, dict.fromkeys(self.names, True))
                for packet in (b"\7", frame[:40], frame):  # truncated packets must be ignored
                    self._socket.sendto(packet, destination)

    def _encode_server_info(self):
        connection = self._data_port, self._is_multicast, socket.inet_aton(MULTICAST_GROUP)
        return encode_packet(
            1, struct.pack("<256s4xBB2xQH?4s", b"Motive", *self._version, 10**7, *connection)
        )

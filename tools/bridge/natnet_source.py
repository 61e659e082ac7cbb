"""Receives rigid bodies from OptiTrack's Motive, by multicast or unicast."""

import select
import socket
import struct
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress

from ...config import InputError
from ...config.loading import suggest_name
from ...drivers.mocap.frames import Pose
from . import natnet_packets as packets
from .natnet_packets import MessageId, ServerInfo

_OPTIONS = ("hostname", "interface_ip", "port_command")
_REQUEST_INTERVAL = 1.0  # s between keep-alive messages, and between requests for the bodies' names
_MIN_REQUEST_INTERVAL = 0.1  # s, while a body has no name
_MAX_PACKET_BYTES = 65_535


def receive_frames(options: Mapping[str, str]) -> Iterator[dict[str, Pose]]:
    """Yields each frame's tracked bodies by name. It has no timeout; the parent process enforces one."""
    server_address, interface = _parse_options(options)
    with ExitStack() as stack:
        command_socket = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        server = _request_server_info(command_socket, server_address)
        # In unicast, Motive sends frames to either port, depending on its version.
        sockets = [command_socket, stack.enter_context(_open_data_socket(server, interface))]
        names: dict[int, str] = {}
        request_time, request_interval = 0.0, _REQUEST_INTERVAL
        while True:
            if time.monotonic() - request_time >= request_interval:
                request_time = time.monotonic()
                for message_id in (MessageId.KEEP_ALIVE, MessageId.REQUEST_DESCRIPTIONS):
                    command_socket.sendto(packets.encode_request(message_id), server_address)
            for ready_socket in select.select(sockets, [], [], _MIN_REQUEST_INTERVAL)[0]:
                packet = ready_socket.recv(_MAX_PACKET_BYTES)
                with suppress(struct.error, ValueError):
                    match packets.get_message_id(packet):
                        case MessageId.DESCRIPTIONS:
                            names = packets.parse_body_names(packet, server.version)
                        case MessageId.FRAME:
                            poses = packets.parse_frame(packet, server.version)
                            has_all_names = poses.keys() <= names.keys()
                            request_interval = _REQUEST_INTERVAL if has_all_names else _MIN_REQUEST_INTERVAL
                            yield {
                                name: pose for body_id, name in names.items() if (pose := poses.get(body_id))
                            }


def _parse_options(options: Mapping[str, str]) -> tuple[tuple[str, int], str]:
    """Returns the server's address, and the local address on which to join its multicast group."""
    for key in options:
        if key not in _OPTIONS:
            raise InputError(f"--option {key}: optitrack has no such option; {suggest_name(key, _OPTIONS)}")
    port = options.get("port_command", "1510")
    if not (port.isdecimal() and 0 < int(port) < 65_536):
        raise InputError(f"--option port_command={port}: give a port number, such as 1510")
    server_address = options["hostname"], int(port)
    interface = options.get("interface_ip", "0.0.0.0")
    try:
        socket.inet_aton(interface)
    except OSError:
        raise InputError(f"--option interface_ip={interface}: give this computer's IPv4 address") from None
    if interface == "0.0.0.0":
        # The kernel would choose the default route's interface, which is often not the camera network.
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as route_socket:
            route_socket.connect(server_address)
            interface = route_socket.getsockname()[0]
    return server_address, interface


def _request_server_info(command_socket: socket.socket, server_address: tuple[str, int]) -> ServerInfo:
    while True:
        command_socket.sendto(packets.encode_request(MessageId.CONNECT), server_address)
        if select.select([command_socket], [], [], _REQUEST_INTERVAL)[0]:
            packet = command_socket.recv(_MAX_PACKET_BYTES)
            with suppress(struct.error):
                if packets.get_message_id(packet) == MessageId.SERVER_INFO:
                    return packets.parse_server_info(packet)


def _open_data_socket(server: ServerInfo, interface: str) -> socket.socket:
    data_socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    data_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if server.multicast_group:
        data_socket.bind(("", server.data_port))
        membership = socket.inet_aton(server.multicast_group) + socket.inet_aton(interface)
        data_socket.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
    else:
        with suppress(OSError):  # a server on this computer may hold the port
            data_socket.bind((interface, server.data_port))
    return data_socket

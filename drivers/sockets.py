"""Opens ZeroMQ sockets, with errors that name the setting."""

import zmq

from ..config import InputError
from .interface import DeviceError


def open_socket(
    socket_type: int, key: str, endpoint: str, *, bind: bool = False, **options: int
) -> zmq.Socket:
    """`key` names the setting that holds `endpoint`. `options` are ZeroMQ socket options."""
    socket = zmq.Context.instance().socket(socket_type)
    for name, value in {"linger": 0, **options}.items():
        setattr(socket, name, value)
    try:
        (socket.bind if bind else socket.connect)(endpoint)
    except zmq.ZMQError as error:
        socket.close()
        if error.errno == zmq.EADDRINUSE:
            raise DeviceError(f"{key}: {endpoint} is in use; stop its owner or choose another") from None
        raise InputError(
            f"{key}: cannot use {endpoint!r} ({zmq.strerror(error.errno or 0)}); "
            "write it like tcp://127.0.0.1:5511"
        ) from None
    return socket

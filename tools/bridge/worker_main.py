"""The worker process: one connection to a motion-capture system.

Its arguments are the system and its options as JSON. Standard input is a socket to the parent, on which it
sends one msgpack map per frame, and one with `error` before it exits.
"""

import ctypes
import json
import resource
import signal
import socket
import sys
import time

import msgpack

from ...config import InputError
from . import motioncapture_source, natnet_source

_PR_SET_PDEATHSIG = 1


def main(system: str, encoded_options: str) -> None:
    # Native code that blocks would otherwise outlive a killed parent.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash that repeats must not fill the disk
    channel, packer, options = socket.socket(fileno=0), msgpack.Packer(), json.loads(encoded_options)
    if system == "optitrack":
        frames = natnet_source.receive_frames(options)
    else:
        frames = motioncapture_source.receive_frames(system, options)
    try:
        for poses in frames:
            # Not every source has a capture time. The arrival time removes all jitter from here on.
            channel.send(packer.pack({"time": time.monotonic(), "poses": poses}))
    except BrokenPipeError:
        pass
    except (InputError, OSError, RuntimeError, ValueError, IndexError) as error:
        channel.send(packer.pack({"error": str(error), "is_input_error": isinstance(error, InputError)}))


if __name__ == "__main__":
    main(*sys.argv[1:])

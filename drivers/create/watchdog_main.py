"""The watchdog process: stops the wheels when the daemon exits or hangs. A Create has no command timeout.

It runs as a script with only the standard library, so that it starts quickly and has few ways to fail.
Standard input is a socket to the daemon.
"""

import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress

RENEW, DISARM, SET_PORT = b"+", b"0", b"P"  # from the daemon
READY, EXPIRED = b"R", b"F"  # to the daemon
REPEAT_INTERVAL = 0.05


def run_watchdog(
    channel: socket.socket,
    timeout: float,
    command_interval: float,
    stop_command: bytes,
    shutdown_commands: list[bytes],
) -> None:
    ports: list[int] = []
    select_timeout: float | None = None  # None while disarmed
    has_expired = False

    def write_command(command: bytes) -> None:
        for port in ports:
            with suppress(OSError):
                os.write(port, command)

    with suppress(OSError):
        channel.send(READY)
        while True:
            if not select.select([channel], [], [], select_timeout)[0]:
                if not has_expired:
                    channel.send(EXPIRED)  # before the stop, so that a resuming daemon does not override it
                has_expired, select_timeout = True, REPEAT_INTERVAL
                write_command(stop_command)
                continue
            message, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
            if message == RENEW:
                select_timeout = REPEAT_INTERVAL if has_expired else timeout
            elif message == DISARM:
                has_expired, select_timeout = False, None
            elif message == SET_PORT:
                for port in ports:
                    os.close(port)
                ports[:] = descriptors
            else:
                break
    for command in shutdown_commands:
        write_command(command)
        time.sleep(command_interval)


def main(
    timeout: str, priority: str, command_interval: str, stop_command: str, *shutdown_commands: str
) -> None:
    # systemd sends SIGTERM or SIGABRT to every process of a unit. This one exits after the daemon has.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if int(priority):
        with suppress(OSError):  # above the control thread, which may be stuck in a busy loop
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(min(int(priority) + 1, 99)))
    commands = [bytes.fromhex(command) for command in shutdown_commands]
    run_watchdog(
        socket.socket(fileno=0),
        float(timeout),
        float(command_interval),
        bytes.fromhex(stop_command),
        commands,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])

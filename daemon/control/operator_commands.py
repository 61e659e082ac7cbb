"""Operator commands to the supervisor. They are recorded as events, so that `replay` can reissue them."""

from typing import Literal

from ..safety.supervisor import Supervisor

OperatorCommand = Literal["start", "stop", "reset", "shut down"]


def execute_command(command: OperatorCommand, supervisor: Supervisor) -> str | None:
    """Returns the reason if the supervisor rejects `command`."""
    handlers = {
        "start": supervisor.start,
        "stop": supervisor.stop,
        "reset": supervisor.reset,
        "shut down": supervisor.shut_down,
    }
    return handlers[command]()

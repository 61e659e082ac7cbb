"""dualctl's directories: those that systemd sets, else the XDG defaults."""

import os
import warnings
from pathlib import Path

import platformdirs

SERVICES_DIRECTORY = Path("/run/dualctl")
SERVICE_STATE_DIRECTORY = Path("/var/lib/dualctl")


def get_state_directory() -> Path:
    return Path(os.environ.get("STATE_DIRECTORY") or platformdirs.user_state_dir("dualctl"))


def list_state_directories() -> list[Path]:
    """This user's state directory and the service's, unless STATE_DIRECTORY is set."""
    return [get_state_directory(), *([] if os.environ.get("STATE_DIRECTORY") else [SERVICE_STATE_DIRECTORY])]


def get_robot_directory(plant: str, name: str) -> Path:
    return get_state_directory() / plant / name


def get_calibration_path(plant: str, name: str) -> Path:
    return get_robot_directory(plant, name) / "calibration.json"


def get_runtime_directory() -> Path:
    with warnings.catch_warnings(action="ignore"):  # platformdirs warns when there is no login session
        return Path(os.environ.get("RUNTIME_DIRECTORY") or platformdirs.user_runtime_dir("dualctl"))


def list_socket_directories() -> list[Path]:
    """This user's runtime directory and each service's, unless RUNTIME_DIRECTORY is set."""
    service_directories = [] if os.environ.get("RUNTIME_DIRECTORY") else sorted(SERVICES_DIRECTORY.glob("*"))
    return [get_runtime_directory(), *service_directories]

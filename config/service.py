"""The config sections for start-up, the saved calibration and recordings."""

from typing import Annotated

from pydantic import Field

from .section import Positive, Section


class ServiceSection(Section):
    """The daemon's start."""

    start: bool = False
    """Move as soon as the daemon is up, as with `--start`: also after a crash or a reboot."""


class CalibrationSection(Section):
    """The saved calibration."""

    save: bool = True
    """Save the estimates as the prior of the next run."""
    forget: list[str] = Field(default_factory=list)
    """Parameters that start from their guess each time, such as the zero of an incremental encoder."""
    stale_days: Positive = 30.0
    """Days on disk that double a saved variance, on top of each parameter's `drift`."""


class RecordingSection(Section):
    """Recordings of each run."""

    enabled: bool = True
    """Record every tick."""
    file_megabytes: Annotated[float, Field(ge=0.01, le=250)] = 20.0
    """A new file begins at this size, or after an hour."""
    total_megabytes: Annotated[float, Field(ge=0.01)] = 500.0
    """The oldest files are deleted beyond this. Files with a fault have a separate budget of this size."""

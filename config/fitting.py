"""The config section for reading and fitting logs."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from .section import Positive, Section


def _format_index(header: object) -> object:
    return str(header) if type(header) is int else header


class FitSection(Section):
    """`dualctl fit`."""

    columns: dict[str, Annotated[str, BeforeValidator(_format_index)]] = Field(default_factory=dict)
    """Where `time`, a control or an output is: a header, an index from 1, or a bag's "/TOPIC.FIELD"."""
    scales: dict[str, float | str] = Field(default_factory=dict)
    """By the same names: a factor from the log's unit to the model's, or a unit such as "deg"."""
    delay: Annotated[float, Field(ge=-1e7, le=1e7)] | None = None
    """Seconds from a control's time stamp until it acts. Default: `driver.delay` if set, else estimated."""
    align: bool = False
    """Estimate each file's clock offset and rate against the file that holds the controls."""
    period: Positive | None = None
    """Seconds between the rows of a log with no time column."""
    sheet: str | None = None
    """The sheet of a spreadsheet, if several have the columns."""
    topics: list[str] = Field(default_factory=list)
    """Topics of a bag to prefer, where several could give a variable."""
    nominal: dict[Literal["wheel_separation", "wheel_radius"], Positive] = Field(default_factory=dict)
    """`diff_drive`: the controller's present `wheel_separation` and `wheel_radius`, to get multipliers."""
    trust_pose: bool = False
    """Mobile bases: accept a pose that follows the wheels exactly, as a simulator's ground truth does."""
    jumps: bool = False
    """The outputs may jump and drift, as a pose from SLAM does."""

"""Sections that override the model's variables by name. A key left out keeps the model's value."""

from typing import Annotated

from pydantic import Field

from .section import Limits, NonNegative, Positive, Section

_Budget = Annotated[float, Field(gt=0, allow_inf_nan=True)]


class StateSection(Section):
    """`[states.NAME]`"""

    noise: NonNegative | None = None
    """Process noise: standard deviation per square root of a second."""
    initial: float | None = None
    """Value at start-up. Without it, the first measurements decide."""
    std: Positive | None = None
    """Standard deviation of the initial value."""
    limits: Limits | None = None
    """The planner keeps inside these, and crossing them is a fault. One side may be `inf`."""
    weight: NonNegative | None = None
    """Cost per planner step on the squared distance from the goal (Q). Default 1."""
    max_deviation: _Budget | None = None
    """Probing stays this close to the task's trajectory. Default: from the limits or unit. `inf` lifts it."""


class ControlSection(Section):
    """`[controls.NAME]`"""

    limits: Limits | None = None
    """No command lies outside these."""
    weight: Positive | None = None
    """Cost per planner step on the squared control (R). By default, full effort costs 0.1."""
    change_weight: NonNegative = 0.0
    """Cost on the squared change from one planner step to the next. Raise it to reduce gearbox wear."""
    max_excitation: _Budget | None = None
    """Probing stays this close to the task's control. Default: a fifth of the range. `inf` lifts it."""


class ParameterSection(Section):
    """`[parameters.NAME]`"""

    guess: float | None = None
    """First guess, in the parameter's own units."""
    std: Positive | None = None
    """Standard deviation of the guess."""
    limits: Limits | None = None
    """The estimate stays inside these."""
    tolerance: Positive | None = None
    """Probe until the standard deviation is below this. With no `weight` either: 2 % of `std`."""
    weight: NonNegative | None = None
    """A fixed cost per planner step on the variance in the parameter's coordinate (T). 0 never probes."""
    drift: NonNegative | None = None
    """How fast the true value drifts: standard deviation per square root of a second."""
    may_jump: bool | None = None
    """Whether a detected change in the robot reopens this parameter. Default true."""
    truth: float | None = None
    """The value in simulation and emulation."""


class ExpressionSection(Section):
    """`[expressions.NAME]`"""

    limits: Limits | None = None
    """The planner keeps inside these, and crossing them is a fault. One side may be `inf`."""
    weight: NonNegative | None = None
    """Cost per planner step on the squared distance from the goal. Default: 1 with a goal, else 0."""
    tolerance: Positive | None = None
    """Probe until the standard deviation that the parameters cause is below this."""


class OutputSection(Section):
    """`[outputs.NAME]`"""

    noise: Positive | None = None
    """Standard deviation of one sample."""
    period: Positive | None = None
    """Seconds between the samples that the planner should expect. Default: `loop.period`."""
    optional: bool = False
    """Keep running when this sensor stops sending."""

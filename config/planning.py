"""The sections that say what the robot should do."""

from typing import Annotated, Literal, Self

from pydantic import Field, Strict, model_validator

from .section import NonNegative, Positive, Section

Matrix = list[list[float]]
_Coordinates = Annotated[tuple[float, ...], Strict(False), Field(min_length=2, max_length=3)]


class PlannerSection(Section):
    """The belief-space planner. Matrices follow the model's order and replace the weights given by name."""

    policy: str | None = None
    """A file from `dualctl train`, relative to this one, to run in place of the planner."""
    horizon: Annotated[int, Field(ge=1, le=2000)] = 30
    """Planner steps to look ahead."""
    step: Positive | None = None
    """Seconds per planner step. Default: `loop.period`, but at least 0.05; a discrete model's own step."""
    mode: Literal["receding", "episodic", "basic"] = "receding"
    """Replan indefinitely, replan until the horizon is used up, or plan once."""
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 12
    """Maximum iterations per replan. The deadline may cut them shorter."""
    interval: NonNegative = 0.0
    """Minimum seconds between replans; the policy's feedback acts in between. 0 replans on every tick."""
    probing: bool = True
    """Move in order to learn. When false, learning goes on from whatever the task does."""
    curiosity: Positive = 100.0
    """Cost per step of a parameter that is about to meet its tolerance. Raise it to probe harder."""
    risk: Annotated[float, Field(gt=0, lt=0.5)] = 0.01
    """Accepted probability that one plan breaks a limit, the fence or an obstacle."""
    first_controls: Literal["zero", "random"] | Matrix = "zero"
    """Where the first plan starts from. Rows of controls, one per step, hold at their end."""
    Q: Matrix | None = None
    """Weight on the state's distance from the goal."""
    R: Matrix | None = None
    """Weight on the controls."""
    S: Matrix | None = None
    """Weight on the state's covariance. Default: Q, which makes the cost the true expected one."""
    T: Matrix | None = None
    """Weight on the parameters' covariance, in their coordinates."""
    final_Q: Matrix | None = None
    """Q at the end of the horizon. Default: Q."""
    final_S: Matrix | None = None
    """S at the end of the horizon. Default: `final_Q` if given, else S."""
    final_T: Matrix | None = None
    """T at the end of the horizon. Default: T."""


class ObstacleSection(Section):
    """`[[task.obstacles]]`: a disc, a sphere or an axis-aligned box. Include the robot's own radius."""

    center: _Coordinates
    """Its center, in the coordinates of `task.position`. With two of three, it has no end along the third."""
    radius: Positive | None = None
    """A disc's or sphere's radius."""
    size: _Coordinates | None = None
    """A box's length along each coordinate."""

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        if (self.radius is None) == (self.size is None) or min(self.size or [1]) <= 0:
            raise ValueError("give either a radius or a positive size = [width, height]")
        if len(self.size or self.center) != len(self.center):
            raise ValueError("give size as many numbers as center")
        return self


class TaskSection(Section):
    """The control task, which runs alongside the calibration."""

    goal: dict[str, float] = Field(default_factory=dict)
    """Target values by state or expression. A state left out should stay as it was at `start`."""
    reference: Annotated[list[dict[str, float]], Field(max_length=100_000)] = Field(default_factory=list)
    """Rows of `time` (s from `start`), states, expressions and feed-forward controls. The last holds."""
    position: Annotated[list[str], Field(min_length=2, max_length=3)] = Field(default=["x", "y"])
    """The two or three states or expressions that the fence and obstacles refer to."""
    fence: Positive | None = None
    """Radius around the position at `start`. The planner keeps inside, and leaving is a fault."""
    obstacles: Annotated[list[ObstacleSection], Field(max_length=64)] = Field(default_factory=list)
    """Regions that the planner keeps out of. Entering one is a fault."""


class PriorSection(Section):
    """One parameter's starting belief in a study."""

    guess: float
    """First guess."""
    std: Positive | None = None
    """Its standard deviation. Default: the parameter's."""


class StudySection(Section):
    """`dualctl study`."""

    steps: Annotated[int, Field(ge=1, le=100_000)] = 100
    """Planner steps in one run."""
    priors: list[dict[str, PriorSection]] = Field(default_factory=list)
    """Starting beliefs to try, each by parameter name. Default: the configured one."""
    gaussian_std: NonNegative | None = None
    """Standard deviation of the `gaussian` method's controls. Default: a tenth of their range."""

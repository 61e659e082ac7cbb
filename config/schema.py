"""The root configuration schema."""

from typing import Annotated, Literal

from pydantic import Field

from .devices import DriverSection, EmulatorSection, MocapSection
from .fitting import FitSection
from .planning import PlannerSection, StudySection, TaskSection
from .rigid_body import DESCRIPTION_SUFFIXES, RigidBodySection
from .section import NonNegative, Positive, Section
from .service import CalibrationSection, RecordingSection, ServiceSection
from .training import TrainSection
from .variables import ControlSection, ExpressionSection, OutputSection, ParameterSection, StateSection


class LoopSection(Section):
    """The control period."""

    period: Annotated[float, Field(ge=1e-4, le=10)] = 0.02
    """Seconds between ticks."""
    max_missed: Annotated[int, Field(ge=1)] | None = None
    """Consecutive missed ticks that latch a fault. Default: the tick count of 0.1 s, and at least 3."""
    priority: Annotated[int, Field(ge=0, le=99)] = 80
    """SCHED_FIFO priority of the control thread. 0 disables real-time scheduling."""
    spin: Annotated[float, Field(ge=0, le=1e-3)] = 5e-5
    """Seconds before each deadline at which the thread wakes and busy-waits, to hide wake-up latency."""


class EstimatorSection(Section):
    """Estimation. For `delay` to `correlation_time`: true estimates, false omits, a table fixes values."""

    learning: bool = True
    """Update the parameters. When false they keep their values, and probing is disabled."""
    robust: bool = True
    """Validate by fitting, gate outliers and detect changes. False gives the paper's plain EKF."""
    gate: Annotated[float, Field(ge=3)] = 6.0
    """Samples further than this many standard deviations from the prediction are outliers."""
    average: Annotated[int, Field(ge=1, le=100_000)] = 1
    """Report the mean of the estimates of this many ticks (the paper's Eq. 25)."""
    delay: bool | dict[str, NonNegative] = True
    """Seconds beyond `driver.delay` until a command acts, by control."""
    lag: bool | dict[str, NonNegative] = True
    """The actuator's time constant in seconds, by control."""
    latency: bool | dict[str, float] = True
    """Seconds by which an output lags the model's first output, by output."""
    bias: bool | dict[str, float] = True
    """A sensor's constant error, by output."""
    correlation_time: bool | dict[str, NonNegative] = True
    """Time constant in seconds of a sensor's colored noise, by output."""
    noise: bool = True
    """Estimate the noise levels. False keeps the configured ones."""


class JointSection(Section):
    """`[safety.joints.CONTROL]`: how one control brakes or holds without the planner."""

    position: str
    """The state that this control moves."""
    speed: str
    """That state's rate."""
    stiffness: NonNegative = 0.0
    """Control per unit of position error, for `hold`."""
    damping: NonNegative = 0.0
    """Control per unit of speed, for `damp` and `hold`."""


class SafetySection(Section):
    """The supervisor."""

    stop: Literal["zero", "damp", "hold"] = "zero"
    """The stop behavior. `damp` and `hold` need `joints`."""
    joints: dict[str, JointSection] = Field(default_factory=dict)
    """By control name."""
    sensor_timeout: Positive = 0.3
    """Seconds without a sample from a sensor before a fault. Shorter gaps are bridged by prediction."""
    nudge: NonNegative = 0.0
    """Control amplitude of the wiring test at each start, on `joints` or else the wheels. 0 skips it."""
    stray: dict[str, Positive] = Field(default_factory=dict)
    """By output: the deviation from the commanded trajectory, within about a second, that is a fault."""
    rest_below: NonNegative = 0.0
    """Controls that are all smaller than this are sent as zero, until one is twice as large."""


class TelemetrySection(Section):
    """The telemetry publisher."""

    endpoint: str = "tcp://127.0.0.1:9872"
    """The PUB socket that dualctl binds. Empty disables telemetry."""


class Config(Section):
    """A configuration file."""

    model: str
    """A built-in model, whose preset gives defaults, or a .py, URDF or MJCF file relative to this one."""
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,39}$")]
    """Keys the socket, saved state and recordings. Default: the file's stem."""
    seed: Annotated[int, Field(ge=0)] = 1
    """For simulation and emulation."""
    constants: dict[str, float] = Field(default_factory=dict)
    """Values for the model's named constants."""
    rigid_body: RigidBodySection = Field(default_factory=RigidBodySection)
    loop: LoopSection = Field(default_factory=LoopSection)
    states: dict[str, StateSection] = Field(default_factory=dict)
    controls: dict[str, ControlSection] = Field(default_factory=dict)
    parameters: dict[str, ParameterSection] = Field(default_factory=dict)
    outputs: dict[str, OutputSection] = Field(default_factory=dict)
    expressions: dict[str, ExpressionSection] = Field(default_factory=dict)
    estimator: EstimatorSection = Field(default_factory=EstimatorSection)
    planner: PlannerSection = Field(default_factory=PlannerSection)
    task: TaskSection = Field(default_factory=TaskSection)
    safety: SafetySection = Field(default_factory=SafetySection)
    driver: DriverSection = Field(default_factory=DriverSection)
    mocap: MocapSection = Field(default_factory=MocapSection)
    emulator: EmulatorSection = Field(default_factory=EmulatorSection)
    telemetry: TelemetrySection = Field(default_factory=TelemetrySection)
    service: ServiceSection = Field(default_factory=ServiceSection)
    calibration: CalibrationSection = Field(default_factory=CalibrationSection)
    recording: RecordingSection = Field(default_factory=RecordingSection)
    fit: FitSection = Field(default_factory=FitSection)
    study: StudySection = Field(default_factory=StudySection)
    train: TrainSection = Field(default_factory=TrainSection)

    @property
    def has_description(self) -> bool:
        """Whether the model is a URDF or MJCF file."""
        return self.model.lower().endswith(DESCRIPTION_SUFFIXES)

    @property
    def has_model_file(self) -> bool:
        return self.has_description or self.model.endswith(".py")

"""The sections that describe hardware."""

from pathlib import Path
from typing import Annotated, Any, Literal
lazy from importlib.metadata import EntryPoint, entry_points

from pydantic import AfterValidator, Field, Strict

from . import InputError
from .section import NonNegative, Point, Positive, Section


def _validate_distinct(channels: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(channels)) < len(channels):
        raise ValueError("name each channel once")
    return channels


_Fraction = Annotated[float, Field(ge=0, le=1)]
_Channel = Annotated[int, Field(ge=0, le=7)]
_ChannelPair = Annotated[tuple[_Channel, _Channel], Strict(False), AfterValidator(_validate_distinct)]
_Signs = Annotated[tuple[Literal[1, -1], Literal[1, -1]], Strict(False)]

BUILT_IN_DEVICES = {
    "create": "dualctl.drivers.create.driver",
    "quanser": "dualctl.drivers.quanser.driver",
    "remote": "dualctl.drivers.remote",
}
"""Each `driver.kind` with its driver module."""
SIMULATED_KINDS = ("simulated", "mujoco")
DRIVER_ENTRY_POINT_GROUP = "dualctl.drivers"


def find_driver_entry_point(kind: str) -> EntryPoint:
    """Reads package metadata only; no plug-in code runs."""
    installed = entry_points(group=DRIVER_ENTRY_POINT_GROUP)
    if kind not in installed.names:
        kinds = ", ".join([*BUILT_IN_DEVICES, *SIMULATED_KINDS, *sorted(installed.names)])
        raise InputError(
            f"driver.kind: no driver is named {kind[:60]!r}; choose from {kinds}, give a .py file, "
            "or install the package that provides it"
        )
    return installed[kind]


def resolve_driver_kind(kind: str, config_directory: Path) -> str:
    """Makes a plug-in's path absolute, and checks that a named driver is installed."""
    if kind.endswith(".py"):
        return str((config_directory / kind).absolute())
    if kind not in (*BUILT_IN_DEVICES, *SIMULATED_KINDS):
        find_driver_entry_point(kind)
    return kind


EmulatedFault = Literal[
    "bump",
    "cliff",
    "wheel_drop",
    "charger",
    "low_battery",
    "overcurrent",
    "passive",
    "unplug",
    "power_off",
    "corrupt_bytes",
    "swapped_motors",
    "camera_silent",
    "camera_frozen",
    "camera_lost",
    "camera_flipped",
    "camera_mirrored",
    "camera_reordered",
    "camera_malformed",
    "camera_oversized",
    "camera_restart",
    "swapped_bodies",
]


class DriverSection(Section):
    """The device that takes the controls."""

    kind: str = "simulated"
    """`create`, `quanser`, `remote`, `simulated`, `mujoco`, an installed plug-in, or a plug-in's .py file."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Plug-in: the keys that its `Options` class declares."""
    delay: NonNegative = 0.0
    """Seconds from sending a command until it acts."""
    watchdog: Annotated[float, Field(ge=0.03, le=60)] | None = None
    """Seconds without a command after which the motors stop. Default: 0.15, or 3 periods if longer."""

    payload_changes: list[Annotated[tuple[NonNegative, NonNegative], Strict(False)]] = Field(
        default_factory=list
    )
    """MuJoCo: pairs of seconds of driving and the payload's mass from then on."""

    port: str = "/dev/ttyUSB0"
    """Create: the serial port. A name under /dev/serial/by-id survives replugging."""
    generation: Literal[1, 2] = 1
    """Create: 1 or 2."""
    baud: Literal[38400, 57600, 115200] | None = None
    """Create: the rate that the robot is set to. Default: 57600 on a Create 1, 115200 on a Create 2."""
    speed_step: Annotated[float, Field(ge=0.001, le=0.1)] | None = None
    """Create: speeds are truncated to multiples of this, in m/s. Default: 0.001, or 0.0285 on a Create 2."""
    low_battery: _Fraction = 0.1
    """Create: the fraction of the battery's capacity below which the robot stops. 0 never does."""

    board: str = "q8_usb"
    """Quanser: the board type, such as q2_usb, q8_usb or qpid_e."""
    board_id: str = "0"
    """Quanser: which board of that type."""
    amplifier: Literal["current", "voltage"] = "current"
    """Quanser: what the amplifier regulates. An AMPAQ is `current`, a VoltPAQ `voltage`."""
    amplifier_gain: Positive | None = None
    """Quanser: amperes or volts out per volt in. Hardware does not open without it."""
    motor_channels: _ChannelPair = (0, 1)
    """Quanser: each joint's analog output."""
    encoder_channels: _ChannelPair = (0, 1)
    """Quanser: each joint's encoder input."""
    enable_channels: Annotated[tuple[_Channel, ...], Strict(False), AfterValidator(_validate_distinct)] = ()
    """Quanser: the digital outputs that enable the amplifier, if it has any."""
    enable_level: Literal[0, 1] = 1
    """Quanser: the level that enables the amplifier."""
    motor_signs: _Signs = (1, 1)
    """Quanser: -1 for a joint that a positive voltage turns clockwise."""
    encoder_signs: _Signs = (1, 1)
    """Quanser: -1 for a joint whose count rises clockwise."""
    counts_per_turn: Annotated[int, Field(ge=1)] = 4096
    """Quanser: encoder counts in one turn of a joint."""
    home: Point = (-1.5707963267948966, -1.5707963267948966)
    """Quanser: the links' angles from the horizontal when the daemon starts, in rad. Default: hanging."""
    max_current: Positive = 1.0
    """Quanser: no motor is given more amperes than this."""
    max_voltage: Positive = 6.0
    """Quanser: no motor on a voltage amplifier is given more volts than this."""
    max_speed: Positive = 9.0
    """Quanser: a joint faster than this, in rad/s, is a fault and is not driven any faster."""
    gear_ratio: Positive = 70.0
    """Quanser: motor turns per joint turn, for the back-EMF on a voltage amplifier."""
    motor_constant: Positive = 0.00768
    """Quanser: back-EMF in V s/rad at the motor, for a voltage amplifier."""
    motor_resistance: Positive = 2.6
    """Quanser: armature resistance in ohms, for a voltage amplifier."""

    outputs: str = "tcp://127.0.0.1:5521"
    """Remote: the peer's PUB socket; dualctl connects to it."""
    controls: str = "tcp://127.0.0.1:5522"
    """Remote: the peer's SUB socket; dualctl connects to it."""

    @property
    def baud_rate(self) -> int:
        return self.baud or {1: 57600, 2: 115200}[self.generation]


class MocapSection(Section):
    """Motion capture."""

    endpoint: str = "tcp://127.0.0.1:5511"
    """The bridge's PUB socket; dualctl connects to it. Empty runs without a camera."""
    body: str = "robot"
    """The rigid body to follow."""
    position: Annotated[list[str], Field(max_length=3)] = Field(default_factory=list)
    """For the remote driver or a plug-in: the outputs that take the body's X, Y and Z, in that order."""
    orientation: str = ""
    """For the remote driver or a plug-in: the quaternion output that takes the body's orientation."""
    latency: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Seconds from exposure until the fastest frames arrive. Time stamps cannot reveal this part."""
    up: Literal["z", "y"] = "z"
    """The stream's vertical axis."""
    unit: Literal["m", "mm"] = "m"
    """The stream's unit of length."""
    origin: Annotated[tuple[float, float, float], Strict(False)] = (0.0, 0.0, 0.0)
    """Arm: where the first joint is in the camera's frame, in metres with Z up."""
    plane_heading: float = 0.0
    """Arm: the direction in which a link at angle 0 points, in rad from the camera's X axis."""


class EmulatorSection(Section):
    """The hardware that `--emulate` emulates."""

    physics: str = ""
    """`FILE.py:NAME` or `MODULE:NAME`: a function of (config, random) that replaces the built-in physics."""
    noise: NonNegative = 1.0
    """Scales the process noise: 1 mm and 0.005 rad (Create), 0.35 rad/s (arm) per square root of a second."""
    command_delay: NonNegative | None = None
    """Create: seconds until a command acts. Default: `driver.delay`."""
    gain_right: float = 1.0
    """Create: the right wheel's speed over its command."""
    gain_left: float = 1.0
    """Create: the left wheel's speed over its command."""
    lag: NonNegative = 0.0
    """Create: the wheels' time constant in seconds."""
    wheel_diameter: Positive = 0.072
    """Create: in metres, for the encoders."""
    quantisation: Literal["none", "round", "truncate", "dead_band"] = "none"
    """Create: speeds are rounded or truncated to `speed_step`, or lose one `speed_step` (dead band)."""
    speed_step: Positive = 0.0285
    """Create: the size of that step in m/s."""
    start: Annotated[tuple[float, float, float], Strict(False)] = (0.0, 0.0, 0.0)
    """Create: the axle's initial x, y and heading."""
    marker_x: float = 0.0
    """Create: metres that the marker lies ahead of the axle's centre."""
    marker_y: float = 0.0
    """Create: metres that the marker lies to its left."""
    marker_heading: float = 0.0
    """Create: the marker's heading minus the robot's, in rad."""
    checksum_header: bool = True
    """Create: whether the stream's checksum covers the header byte."""
    mode_offset: Literal[0, 1] = 0
    """Create: 1 reports the mode one too high, as some robots do."""
    camera_rate: Annotated[float, Field(ge=1, le=2000)] = 120.0
    """Frames per second."""
    camera_delay: NonNegative = 0.0
    """Seconds from exposure until a frame is sent."""
    camera_stamps: bool = True
    """Whether frames carry their capture time."""
    position_noise: NonNegative = 0.0005
    """The camera's standard deviation in metres."""
    heading_noise: NonNegative = 0.005
    """The camera's standard deviation in rad."""
    frame_loss: _Fraction = 0.0
    """The fraction of frames in which the body is lost."""
    flips: _Fraction = 0.0
    """The fraction of frames in which the heading is off by half a turn."""
    faults: dict[EmulatedFault, NonNegative] = Field(default_factory=dict)
    """Faults to inject, each with its time in seconds after the motors first move."""
    control: str = ""
    """The socket on which the emulator process reports its state and takes faults. Default: a private one."""

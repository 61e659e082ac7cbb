"""A controller connected to the real drivers and the emulators."""

import math
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dualctl.config.loading import load_config
from dualctl.config.schema import Config
from dualctl.daemon.control.controller import Controller, Tick
from dualctl.daemon.control.simulated_clock import run_offline
from dualctl.daemon.recording.format import serialize_config
from dualctl.drivers.emulators import EmulatorControl, OfflineDriver, emulated_offline, start_emulator

from .daemon_process import DaemonProcess

MUJOCO = f"emulator.physics={Path(__file__).with_name('mujoco_robots.py')}"
NONIDEAL_WHEEL_BASE = 0.275
UNRELIABLE_CAMERA = ("emulator.camera_delay=0.015", "emulator.frame_loss=0.125", "emulator.flips=0.01")
NONIDEAL = (
    f"parameters.wheel_base.truth={NONIDEAL_WHEEL_BASE}",
    *(f"emulator.{setting}" for setting in ("gain_right=0.93", "gain_left=0.96", "lag=0.08")),
    *(f"emulator.{setting}" for setting in ("marker_x=0.032", "marker_y=-0.024")),
    *UNRELIABLE_CAMERA,
)


class EmulatedRun:
    """A controller, the real drivers and the emulators on a simulated clock."""

    def __init__(self, config: Config, driver: OfflineDriver | None = None, **options: Any) -> None:
        self.controller, self.driver = Controller(config, **options), driver or emulated_offline(config)
        self.supervisor, self.physics = self.controller.supervisor, self.driver.device.physics
        self._clock = run_offline(self.controller, self.driver)
        self.ticks: list[Tick] = []
        self.true_states: list[Mapping[str, float]] = []

    @classmethod
    def create_started(cls, preset: str, *settings: str, **options: Any) -> EmulatedRun:
        run = cls(load_config(preset, settings), **options)
        run.supervisor.start()
        return run

    @property
    def tick(self) -> Tick:
        return self.ticks[-1]

    def run(self, seconds: float, until: Callable[[Tick], object] | None = None) -> Tick:
        for _ in range(max(1, round(seconds / self.controller.tuning.config.loop.period))):
            next(self._clock)
            self.ticks.append(self.controller.build_tick())
            self.true_states.append(self.physics.state())
            if until and until(self.tick):
                break
        return self.tick

    def get_relative_error(self, name: str, truth: float) -> float:
        return abs(self.tick.parameters[name].value / truth - 1)

    def get_max_distance(self) -> float:
        return max(math.hypot(state["x"], state["y"]) for state in self.true_states)

    def is_within_limits(self) -> bool:
        limits = self.supervisor.limits.state_limits.items()
        return all(low <= state[name] <= high for state in self.true_states for name, (low, high) in limits)


def start_nonideal_create(preset: str, seed: int, *settings: str) -> EmulatedRun:
    heading_setting = f"emulator.marker_heading={seed % 3 * math.pi / 2}"
    return EmulatedRun.create_started(preset, f"seed={seed}", heading_setting, *NONIDEAL, *settings)


@contextmanager
def start_driving_daemon(preset: str, *settings: str) -> Iterator[tuple[DaemonProcess, EmulatorControl]]:
    """A daemon in its own process with its motors on, and an emulator that outlives it."""
    with start_emulator(load_config(preset, settings)) as config, tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "robot.toml")
        path.write_text(serialize_config(config))
        with DaemonProcess(path, "--start", "--fresh", "telemetry.endpoint=", *settings) as daemon:
            daemon.wait_for_status(lambda status: status["fault"] or status["timing"]["plans"])
            yield daemon, EmulatorControl(config)

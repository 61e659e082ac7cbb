"""Which kind of plant a run controls. Each kind has its own saved state."""

from typing import Literal

from ...config.devices import SIMULATED_KINDS
from ...config.schema import Config


def get_plant_kind(config: Config, *, emulate: bool) -> Literal["simulated", "emulated", "hardware"]:
    return "simulated" if config.driver.kind in SIMULATED_KINDS else "emulated" if emulate else "hardware"

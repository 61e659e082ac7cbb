"""Healthy runs of the presets and examples with the plausibility monitor on, on a simulated clock."""

import dataclasses
import math
from pathlib import Path

from dualctl.config.loading import load_config
from dualctl.daemon.control.builders import get_planner_step
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.control.simulated_clock import run_offline
from dualctl.drivers.emulators import emulated_offline
from dualctl.drivers.simulated import SimulatedDriver

EXAMPLES = Path(__file__).parents[2] / "examples"
HARDWARE_PRESETS = "create", "create2", "arm"
UPRIGHT = (
    f"states.angle.initial={math.pi - 0.05}",
    f"task.goal.angle={math.pi}",
    "states.angle.weight=10",
    "states.position.initial=0",
    *(f"states.{name}.initial=0" for name in ("speed", "rate")),
    "parameters.cart_mass.guess=1.2",
    "parameters.length.guess=0.5",
)
CASES = {
    **{name: (name,) for name in (*HARDWARE_PRESETS, "paper-cart", "paper-create", "paper-arm", "holonomic")},
    **{
        name: (EXAMPLES / f"{name}.toml",)
        for name in (
            *("pendulum", "cartpole", "quadrotor", "boat", "flexible_joint"),
            *("rotary_pendulum", "omni_base", "payload_arm", "obstacles"),
        )
    },
    "upright cartpole": (EXAMPLES / "cartpole.toml", *UPRIGHT),
}


def run_healthy(name, seed, noise_factor, duration, *settings):
    """Returns the last tick, with sensors `noise_factor` times as noisy as the model declares."""
    source, *case_settings = CASES[name]
    settings = [f"seed={seed}", *case_settings, *settings]
    if name in HARDWARE_PRESETS:
        settings += [
            f"emulator.position_noise={0.001 * noise_factor}",
            f"emulator.heading_noise={0.007 * noise_factor}",
        ]
        controller = Controller(config := load_config(source, settings))
        driver = emulated_offline(config)
    else:
        controller = Controller(config := load_config(source, [*settings, "driver.kind=remote"]))
        model = controller.tuning.model
        outputs = [dataclasses.replace(output, noise=noise_factor * output.noise) for output in model.outputs]
        driver = SimulatedDriver(
            config, model.with_variables(outputs=outputs), get_planner_step(config, model)
        )
    controller.supervisor.start()
    for _ in run_offline(controller, driver, duration):
        if (tick := controller.build_tick()).fault:
            break
    return tick

"""Closed-loop trials of `EmbeddedController` on the plants of `plants.py`, on a simulated clock."""

import json
import math
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from dualctl.daemon.embedded import EmbeddedController
from tests.support.plants import Plant


@dataclass
class Trial:
    plant: Plant
    result: object = None
    """Of the last tick."""
    first_calibrated: dict | None = None
    calibration_time: float = math.inf
    fault_time: float = math.inf
    events: list = field(default_factory=list)
    peak_limit_ratio: float = 0.0
    final_effort_ratio: float = 0.0
    """The largest standard deviation of a control in the last 5 s, over its limit."""

    def get_messages(self, kind):
        return [event.message for event in self.events if event.kind == kind]

    def get_z_scores(self):
        truth = self.plant.get_parameters()
        return [
            (self.result.parameters[name].value - value) / self.result.parameters[name].std
            for name, value in truth.items()
        ]

    def is_wrong(self):
        """Whether a calibrated estimate was off by both 4 standard deviations and 2 tolerances."""
        system, final = self.plant.system, self.result.calibrated and self.result.parameters
        return any(
            abs(estimates[name].value - value) > max(4 * estimates[name].std, 2 * system.tolerances[name])
            for estimates, truth in (
                (self.first_calibrated, system.true_parameters),
                (final, self.plant.get_parameters()),
            )
            for name, value in truth.items()
            if estimates
        )


def run_trial(system, defects, seed, duration, state_directory=None):
    trial, efforts = Trial(Plant(system, defects, seed)), []
    with EmbeddedController(
        system.config_path, [f"seed={seed}", *defects.settings], state_directory
    ) as controller:
        controller.start()
        for index in range(round(duration / system.period)):
            time = index * system.period
            result = trial.result = controller.update(time, trial.plant.measure())
            if result.calibrated and not trial.first_calibrated:
                trial.first_calibrated, trial.calibration_time = result.parameters, time
            trial.fault_time = min(trial.fault_time, time) if result.fault else math.inf
            trial.events += result.events
            trial.plant.advance(result.controls)
            efforts.append([(result.controls or {}).get(name, 0.0) for name in system.control_names])
            trial.peak_limit_ratio = max(trial.peak_limit_ratio, trial.plant.get_limit_ratio())
    columns = zip(*efforts[-round(5 / system.period) :], strict=True)
    pairs = zip(columns, system.effort_limits, strict=True)
    trial.final_effort_ratio = max(statistics.pstdev(column) / limit for column, limit in pairs)
    return trial


def read_saved_values(state_directory):
    path = Path(state_directory, "calibration.json")
    return path.exists() and {
        name: entry["value"] for name, entry in json.loads(path.read_text())["parameters"].items()
    }

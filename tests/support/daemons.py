"""Helpers that run `dualctl` as a process, and a controller on a simulated clock."""

import json
import subprocess
from pathlib import Path

from dualctl.config.loading import load_config
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.control.simulated_clock import create_simulated_driver
from dualctl.daemon.runtime.pacing import Slot
from dualctl.solver.estimation.estimator import Event
from tests.support.daemon_process import DUALCTL

ROOT = Path(__file__).parents[2]
SAMPLES = Path(__file__).parent / "samples"


def run_dualctl(*arguments, **options):
    return subprocess.run(
        [DUALCTL, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )


def parse_strict_json(text):
    def reject_constant(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=reject_constant)


def run_json_command(*arguments):
    process = run_dualctl(*arguments, "--json")
    assert process.returncode == 0, process.stderr
    return parse_strict_json(process.stdout)


def run_rejected_command(*arguments, status=2):
    process = run_dualctl(*arguments)
    assert (process.returncode, process.stdout) == (status, ""), process.stderr
    assert "Traceback" not in process.stderr
    return process.stderr


class SimulatedRobot:
    """Steps a controller on a simulated clock. `pending_events` are added to the next tick."""

    def __init__(self, *settings, config="paper-create", prior=None):
        self.controller = Controller(load_config(config, settings), prior=prior)
        self.driver, self.tick_count, self.pending_events = create_simulated_driver(self.controller), 0, []

    def post_event(self, kind, message):
        self.pending_events.append((kind, message))

    def start(self):
        self.controller.supervisor.start()
        self.post_event("order", "start")

    def run(self, seconds, *tasks, then=lambda: None):
        period = self.controller.tuning.config.loop.period
        for _ in range(round(seconds / period)):
            now, self.tick_count = self.tick_count * period, self.tick_count + 1
            self.driver.write(now, self.controller.step(now, self.driver.read(now)))
            self.tick = self.controller.build_tick()
            self.tick.events[:0] = [Event(now, *event) for event in self.pending_events]
            self.pending_events = []
            for task in tasks:
                task.after_tick(self.tick, Slot(now, 0.0, 0))
            then()
        return self.tick

"""`dualctl replay`: runs a recording's inputs through the controller again."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...config import InputError
from ...config.loading import amend_config, parse_override
from ...config.schema import Config
from ...daemon.control.builders import build_model, load_declared_model
from ...daemon.control.control_laws import ControlOutput
from ...daemon.control.controller import Controller, Tick
from ...daemon.control.model_source import load_model_source
from ...daemon.control.operator_commands import execute_command
from ...daemon.recording import format
from ...daemon.recording.reader import Recording, open_run, parse_recorded_config, translate_format_errors
from ...drivers.interface import Fault
from ...solver import Belief, Model
from ...solver.identification.nuisance import decode_nuisance
from ...solver.planning.problem import Problem

REPRODUCTION_TOLERANCE = 1e-3
"""In standard deviations. Allows for rounding differences between processors."""


class _RecordedControlLaw:
    """Returns the recorded controls, since plans depend on the time that the planner was given."""

    output = ControlOutput(None)

    def restart(self, home: Mapping[str, float]) -> None:
        """This control law has no state."""

    def apply_tuning(self, problem: Problem) -> None:
        """The recorded controls already follow the tuning."""

    def compute_controls(self, belief: Belief) -> ControlOutput:
        return self.output


class _Replayer:
    def __init__(self, first_recording: Recording, overrides: Sequence[str], trust: bool) -> None:
        header, self._path, self._overrides = first_recording.header, first_recording.path, overrides
        self._follows = header["follows"]
        self.is_estimator_changed = header.get("estimator_revision", 1) != format.ESTIMATOR_REVISION
        self.exact = not (self._follows or overrides or self.is_estimator_changed)
        """Whether the replay has the same inputs and settings as the recorded run."""
        config = self._parse_config(header["config"])
        declared_model = _load_recorded_model(config, first_recording, trust)
        model = build_model(config, declared_model)
        variables = format.describe_model(model)
        if any(list(names) != list(header["model"][group]) for group, names in variables.items()):
            raise InputError(f"{first_recording.path}: recorded with other variables than {config.model} has")
        mean, covariance = (np.array(header["belief"][key], dtype=float) for key in ("mean", "covariance"))
        has_new_prior = any(text.partition("=")[0].strip().endswith((".guess", ".std")) for text in overrides)
        prior = None if has_new_prior else Belief.from_moments(model, 0.0, mean, covariance)
        self._control_law = _RecordedControlLaw()
        self.controller = Controller(
            config,
            declared_model=declared_model,
            prior=prior,
            saved_nuisance=decode_nuisance(header.get("nuisance", {})),
            control_law=self._control_law,
            threaded=self.exact,
            observing=header["observing"],
        )
        if self._follows:
            self.controller.estimator.apply(self._follows["time"], header["controls"])
            if self._follows["mode"] in ("starting", "running"):
                execute_command("start", self.controller.supervisor)
        self._fault: Fault | None = None
        self.tick_count, self.max_difference = 0, 0.0
        self.last_tick: tuple[Tick, format.Message] | None = None

    def process_message(self, topic: str, message: format.Message) -> None:
        controller = self.controller
        if topic == format.TUNING:
            config = self._parse_config(message["config"]) if "config" in message else None
            controller.apply_tuning(controller.build_tuning(config) if config else controller.tuning)
        elif topic == format.EVENT and message["kind"] == "order":
            execute_command(message["message"], controller.supervisor)
        elif topic == format.EVENT and message["kind"] == "reopen":
            controller.estimator.reopen(message["message"].split(", "))
        elif topic == format.EVENT and message["kind"] == "fault":
            self._fault = Fault(*message["message"].split(": ", 1))
        elif topic == format.TICK:
            self._replay_tick(message)

    def _replay_tick(self, recorded: format.Message) -> None:
        controller, fault, self._fault = self.controller, self._fault, None
        if fault and fault.cause == "solver":
            controller.supervisor.latch_fault(fault)
        controller.supervisor.check_missed_ticks(recorded["missed"])
        if self.exact and recorded["refit_landed"]:
            controller.identification.run_job()
        self._control_law.output = ControlOutput(
            recorded["control"], finished=recorded["mode"] == "stopping", fault=fault
        )
        controller.step(recorded["time"], format.decode_reading(recorded))
        tick = controller.build_tick()
        for name, (value, std, _) in tick.parameters.items():
            old_value, old_std = recorded["parameters"][name], recorded["std"][name]
            if old_value is not None and old_std:
                difference = max(abs(value - old_value), abs(std - old_std)) / old_std
                self.max_difference = max(
                    self.max_difference, math.inf if math.isnan(difference) else difference
                )
        self.tick_count, self.last_tick = self.tick_count + 1, (tick, recorded)

    def _parse_config(self, text: str) -> Config:
        config = parse_recorded_config(text, self._path)
        if self._follows and self._follows["mode"] == "running":
            config = amend_config(
                config, {"safety": {"nudge": 0.0}}
            )  # the wiring test ran in an earlier file
        for override in self._overrides:
            config = amend_config(config, parse_override(override))
        return config


def replay_recordings(
    paths: Sequence[Path], overrides: Sequence[str] = (), *, trust: bool = False
) -> dict[str, Any]:
    recordings = open_run(paths)
    with translate_format_errors(recordings[0].path):
        replayer = _Replayer(recordings[0], overrides, trust)
    for recording in recordings:
        with translate_format_errors(recording.path):
            if (
                recording is not recordings[0]
                and replayer.last_tick
                and recording.header["follows"]["time"] != replayer.last_tick[0].time
            ):
                raise InputError(f"{recording.path}: the ticks just before it are missing; replay it alone")
            for topic, message in recording.messages():
                replayer.process_message(topic, message)
    if replayer.last_tick is None:
        raise InputError(f"{recordings[0].path}: the file holds no tick; give the run's previous file")
    tick, recorded = replayer.last_tick
    return {
        "parameters": {name: estimate._asdict() for name, estimate in tick.parameters.items()},
        "recorded": {
            name: {"value": recorded["parameters"][name], "std": recorded["std"][name], "unit": estimate.unit}
            for name, estimate in tick.parameters.items()
        },
        "ticks": replayer.tick_count,
        "largest_difference": replayer.max_difference,
        "reproduced": replayer.max_difference <= REPRODUCTION_TOLERANCE,
        "exact": replayer.exact,
        "estimator_changed": replayer.is_estimator_changed,
        "finished": all(recording.finished for recording in recordings),
    }


def _load_recorded_model(config: Config, recording: Recording, trust: bool) -> Model:
    """A model file is executable code, so the copy in `recording` runs only with `trust`."""
    source, recorded_path = (
        recording.header["model_source"],
        parse_recorded_config(recording.header["config"], recording.path).model,
    )
    if (
        not config.model.endswith(".py")
        or config.model != recorded_path
        or (source and load_model_source(config) == source)
    ):
        return load_declared_model(config)
    if not trust:
        raise InputError(
            f"{recording.path}: its model {config.model!r} is missing or has changed. Give --trust to run "
            "the copy in the recording, which is Python code, or --set model=FILE.py"
        )
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory, "recorded_model.py")
        model_path.write_text(source, encoding="utf-8")
        return load_declared_model(config.model_copy(update={"model": str(model_path)}))

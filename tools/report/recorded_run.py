"""Reads the files of one run into a `RunHistory`. Nothing in them is executed."""

import json
import math
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...config import InputError
from ...config.loading import parse_toml
from ...daemon.recording import format
from ...daemon.recording.reader import open_run, translate_format_errors
from .description import Description, derive_description
from .history import RunHistory

_MAX_RESIDUAL_COUNT = 50_000  # per output; the newest are kept


class RecordedRun:
    def __init__(self, paths: Sequence[Path]) -> None:
        recordings = open_run(paths)
        self.paths, header = [recording.path for recording in recordings], recordings[0].header
        self.covariance: np.ndarray | None = None
        """The last recorded one of the parameters."""
        self.nuisance: dict[str, dict[str, Any]] = {}
        with translate_format_errors(self.paths[0]):
            self.name, self.plant, self.config_text = (
                str(header[key]) for key in ("name", "plant", "config")
            )
            self.unix_start_time, self.is_observing = float(header["began"]), bool(header["observing"])
            self._units, config = header["model"], parse_toml(self.config_text, str(self.paths[0]))
            self._start_history(derive_description(self._units, config))
            self._is_described, self._previous_mode = False, (header["follows"] or {}).get("mode", "idle")
            self._applied_controls: dict[str, float] = dict(header["controls"])
            self._residuals = {
                name: deque[Any](maxlen=_MAX_RESIDUAL_COUNT) for name in self._units["outputs"]
            }
            sections = config.get("parameters", {}).items() if self.plant != "hardware" else ()
            truths = {name: float(section["truth"]) for name, section in sections if "truth" in section}
        for recording in recordings:
            with translate_format_errors(recording.path):
                for topic, message in recording.messages():
                    self._process_message(topic, message)
                self.history.flush_ticks()
        if not self.history.has_ticks:
            raise InputError(f"{self.paths[0]}: the file holds no tick; give the run's previous file")
        self.history.truths = truths
        with translate_format_errors(self.paths[-1]):
            self.nuisance = {
                kind: {name: math.nan if value is None else float(value) for name, value in terms.items()}
                for kind, terms in self.nuisance.items()
            }
        self.is_finished = all(recording.finished for recording in recordings)

    @property
    def residuals(self) -> dict[str, np.ndarray]:
        """By output: consecutive innovations while running or observing, in standard deviations."""
        return {name: np.array(values, dtype=float) for name, values in self._residuals.items()}

    def _start_history(self, description: Description) -> None:
        self.history = RunHistory(description, is_live=False)

    def _process_message(self, topic: str, message: format.Message) -> None:
        history = self.history
        if topic == format.TICK:
            self._process_tick(message)
        elif topic == format.EVENT:
            history.add_event(message)
        elif topic == format.PLAN:
            history.add_plan(message)
        elif topic == format.COVARIANCE:
            size = len(self._units["parameters"])
            self.covariance = np.array(message["matrix"], dtype=float).reshape(size, size)
        elif topic == format.DESCRIPTION:
            description = Description.model_validate(json.loads(message["json"]))
            if history.has_ticks:
                history.add_description(float(message["time"]), description)
            else:  # the header has no expressions
                self._start_history(description)
                self.history.events, self._is_described = history.events, True
        elif topic == format.TUNING and "config" in message and not self._is_described:
            description = derive_description(self._units, parse_toml(message["config"], str(self.paths[0])))
            description.fence_center = history.get_description(math.inf).fence_center
            history.add_description(float(message["time"]), description)

    def _process_tick(self, tick: format.Message) -> None:
        mode, history = tick["mode"], self.history
        if (
            not self._is_described
            and mode in ("starting", "running")
            and self._previous_mode in ("idle", "stopping")
        ):
            description = history.get_description(math.inf).model_copy(update={"fence_center": tick["state"]})
            history.add_description(float(tick["time"]), description)
        if self.is_observing:
            for sample in tick["applied"]:
                self._applied_controls.update(sample)
            tick["control"] = self._applied_controls
        measurements = {
            name: value
            for sample in tick["measured"]
            for name, value in sample.items()
            if value is not None and name in self._residuals
        }
        innovations = tick.get("innovation", {})
        tick["measurement"], tick["surprise"] = (
            measurements,
            {name: tick["surprise"][name] for name in measurements},
        )
        tick["prediction"] = {
            name: value - innovations[name]
            for name, value in measurements.items()
            if innovations.get(name) is not None
        }
        if mode in ("running", "observing"):
            for name, surprise in tick["surprise"].items():
                self._residuals[name].append(surprise)
        history.add_tick(tick)
        self.nuisance, self._previous_mode = tick.get("nuisance", {}), mode

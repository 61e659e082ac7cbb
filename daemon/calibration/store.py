"""Loads the saved calibration as a run's prior, and saves the estimates as they improve."""

import contextlib
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from ...config.schema import Config
from ...config.service import CalibrationSection
from ...solver import Belief, Model
from ...solver.identification.nuisance import NuisanceEstimates, decode_nuisance
from ..atomic_files import write_atomically
from ..control.builders import require_known_names
from ..control.controller import Tick
from .file_format import (
    Calibration,
    UnusableCalibrationError,
    build_calibration,
    compute_probes,
    quarantine_file,
    read_calibration,
    serialize_calibration,
)
from .history import CalibrationHistory, CalibrationLock
from .prior import SECONDS_PER_DAY, build_prior, find_edited_parameters, get_configured_values

log = logging.getLogger("dualctl")

_ALARM_FREE_SECONDS = 2.0  # required before and after a saved belief, since detecting a bad sensor takes time
_ALARM_EVENT_KINDS = {"lost", "diverged", "change"}
_UNCALIBRATED_SAVE_DELAY = 60.0  # s
_MAX_SAVE_INTERVAL = 60.0  # s, reached after ten minutes; limits wear on an SD card
# Changes, as `_measure_change` returns them.
_MIN_PERIODIC_CHANGE, _MIN_FINAL_CHANGE = 0.1, 1e-6


class CalibrationStore:
    """Starts no thread. Call `after_tick` on every tick, `save_if_due` periodically, then `finish`."""

    def __init__(
        self,
        path: Path,
        config: Config,
        model: Model,
        *,
        fresh: str = "",
        hardware: bool = True,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`fresh` names the option that makes this run ignore the saved calibration, if any."""
        require_known_names(
            "calibration.forget", "parameter", config.calibration.forget, model.parameter_names
        )
        self.path, self._name, self._clock = path, config.name, clock
        self._save_enabled, self._probes = config.calibration.save, compute_probes(model)
        self._configured = get_configured_values(config, model, hardware=hardware)
        self._lock: CalibrationLock | None = None
        if self._save_enabled:
            with contextlib.suppress(OSError):  # the first save reports an unwritable directory
                self._lock = CalibrationLock(path, exclusive=False)
        self.prior, self.origin = Belief.prior(model), "the config's guesses"
        """The run's initial belief, and a description of its source."""
        self.saved_nuisance: NuisanceEstimates = {}
        self.write_error = ""
        """Why the last write failed, or empty."""
        self._discards_saved = self.has_file = False
        if saved := self._load_calibration(model):
            self.has_file = True
            if fresh:
                self._discards_saved, self.origin = True, f"the config's guesses, because of {fresh}"
            else:
                self._initialize_prior(saved, model, config.calibration)
        self._latest_tick: Tick | None = None
        self._candidate_tick: Tick | None = None
        self._saved_tick: Tick | None = None
        self._start_time, self._last_alarm_time = math.nan, -math.inf

    def is_trustworthy(self, tick: Tick) -> bool:
        """Whether the belief of `tick` may be saved, given every tick seen so far."""
        is_plausible = tick.is_plausible and (self._latest_tick or tick).is_plausible and not tick.mismatch
        # An estimate that is less certain than the guesses has drifted toward a robot that does not respond.
        pairs = zip(tick.parameters.values(), self.prior.model.parameters, strict=True)
        is_plausible &= tick.calibrated or all(
            estimate.std <= 2 * declared.std for estimate, declared in pairs
        )
        return is_plausible and tick.time - self._last_alarm_time >= _ALARM_FREE_SECONDS

    def after_tick(self, tick: Tick, slot: object = None) -> None:
        """Does no I/O, so it may run on the control thread."""
        if tick.fault or (tick.events and any(event.kind in _ALARM_EVENT_KINDS for event in tick.events)):
            self._last_alarm_time = tick.time
        if self._latest_tick is None:
            self._start_time = tick.time
        self._latest_tick = tick

    def save_if_due(self) -> None:
        """Call at least once a second, from one thread."""
        tick, candidate = self._latest_tick, self._candidate_tick
        if tick is None:
            return
        if candidate is None or tick.time - candidate.time >= _ALARM_FREE_SECONDS:
            self._candidate_tick = tick
            interval = min((tick.time - self._start_time) / 10, _MAX_SAVE_INTERVAL)
            is_due = self._saved_tick is None or tick.time - self._saved_tick.time >= interval
            # Early estimates are too rough to be worth a write, but a long run must not be lost in a crash.
            is_due &= (
                bool(candidate and candidate.calibrated)
                or tick.time - self._start_time >= _UNCALIBRATED_SAVE_DELAY
            )
            if candidate and is_due and self._is_new(candidate, _MIN_PERIODIC_CHANGE):
                self._save_tick(candidate)

    def finish(self, *, force: bool = False) -> None:
        """Saves the last tick if it is trustworthy, and closes. With `force`, even if it changes little."""
        tick = self._latest_tick
        if tick and (force or self._is_new(tick, _MIN_FINAL_CHANGE)):
            self._save_tick(tick)
        self.close()

    def close(self) -> None:
        """Ends saving, and releases the lock that blocks a restore."""
        self._save_enabled = False
        if self._lock:
            self._lock.close()

    def has_saved_last_tick(self) -> bool:
        return self._saved_tick is not None and self._saved_tick is self._latest_tick

    def _load_calibration(self, model: Model) -> Calibration | None:
        try:
            if saved := read_calibration(self.path):
                saved.require_match(self._name, model)
            return saved
        except UnusableCalibrationError as error:
            try:
                outcome = f"set aside as {quarantine_file(self.path).name}"
            except OSError as rename_error:
                self._save_enabled, outcome = False, "left as it is, so nothing will be saved"
                self.write_error = str(rename_error.strerror)
            log.warning("%s cannot be used: %s. It is %s", self.path, error, outcome)
            self.origin = f"the config's guesses; the saved calibration is {outcome}"
            return None

    def _initialize_prior(self, saved: Calibration, model: Model, section: CalibrationSection) -> None:
        age = max(self._clock() - saved.saved_at, 0.0)
        edited_names = find_edited_parameters(saved, model, self._configured)
        self.prior = build_prior(saved, model, section, age, edited_names)
        self._discards_saved = bool(edited_names)
        if not edited_names:
            self.saved_nuisance = decode_nuisance(saved.model_dump()["nuisance"])
        self.origin = f"the calibration saved {_format_duration(age)} ago in {self.path}"
        if len(edited_names) == len(model.parameters):
            self.origin = "the config's guesses, which have changed since the calibration was saved"
        elif edited_names:
            self.origin += f", except the edited {', '.join(edited_names)}"

    def _is_new(self, tick: Tick, min_change: float) -> bool:
        """A run that discarded the saved calibration must learn something before it replaces the file."""
        if self._saved_tick:
            return _measure_change(self._saved_tick.belief, tick.belief) > min_change
        threshold = _MIN_PERIODIC_CHANGE if self._discards_saved else min_change
        return _measure_change(self.prior, tick.belief) > threshold

    def _save_tick(self, tick: Tick) -> None:
        if not (self._save_enabled and self.is_trustworthy(tick)):
            return
        try:
            content = serialize_calibration(
                build_calibration(
                    tick.belief, self._name, self._clock(), self._configured, self._probes, tick.nuisance
                )
            )
            if self._saved_tick:
                write_atomically(self.path, content)
            else:
                CalibrationHistory(self.path).replace_current(content, keep_as_previous=self._discards_saved)
        except ValidationError:
            return
        except OSError as error:
            if not self.write_error:
                log.warning("%s: %s; the calibration is not being saved", self.path, error.strerror)
            self.write_error = str(error.strerror)
            return
        self._saved_tick, self.has_file, self.write_error = tick, True, ""


def _measure_change(old: Belief, new: Belief) -> float:
    """The largest change in a parameter's value or std, in units of its old std."""
    return max(
        max(abs(before.value - after.value), abs(before.std - after.std)) / max(before.std, 1e-300)
        for before, after in zip(old.parameters.values(), new.parameters.values(), strict=True)
    )


def _format_duration(seconds: float) -> str:
    for unit, unit_seconds in (("days", SECONDS_PER_DAY), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{seconds:.0f} s"

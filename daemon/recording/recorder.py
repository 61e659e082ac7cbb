"""Records a run. The control thread only queues ticks; another thread encodes and writes them."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from ...solver import Belief
from ...solver.identification.nuisance import encode_nuisance
from ..control.controller import Controller, Tick, Tuning
from ..control.model_source import load_model_source
from ..description import describe_tuning
from ..plan_sampler import PlanSampler
from ..runtime.pacing import Slot
from ..text import to_json
from . import format
from .directory import RecordingDirectory
from .writer import RecordingFile

_FLUSH_SECONDS = 0.5
_MAX_FILE_SECONDS = 3600.0  # the writer keeps an index entry in memory for each flush
_PLAN_SECONDS, _COVARIANCE_SECONDS = 0.5, 5.0  # between messages, which are far larger than ticks
_RETRY_SECONDS = 10.0
_MAX_QUEUE_LENGTH = 10_000


class _Entry(NamedTuple):
    tick_index: int
    tick: Tick
    slot: Slot
    tuning: Tuning
    home: Mapping[str, float]
    innovations: list[float]
    plan: format.Message | None


class Recorder:
    def __init__(
        self,
        controller: Controller,
        directory: Path,
        run_info: format.Message,
        post_event: Callable[[str, str], None],
        yield_to_tick: Callable[[], None] = lambda: None,
        plan_sampler: PlanSampler | None = None,
    ) -> None:
        """Construct before the first step. `run_info` is added to each file's header."""
        self._controller, self._post_event, self._yield_to_tick = controller, post_event, yield_to_tick
        self._plan_sampler = plan_sampler
        self._last_entry: _Entry | None = None
        """The last one written to the open file."""
        self._plan_time = self._covariance_time = -math.inf
        self._tuning, self._prior = controller.tuning, controller.belief
        config = self._tuning.config
        self._max_file_bytes = config.recording.file_megabytes * 1e6
        self._directory_path, self._directory = (
            directory,
            RecordingDirectory(directory, config.recording.total_megabytes * 1e6),
        )
        self._run_info = run_info | {"name": config.name, "model_source": load_model_source(config)}
        self._queue: deque[_Entry] = deque()
        self._tick_count = self._expected_index = self._part = 0
        self._file: RecordingFile | None = None
        self._run_start_time, self._open_time, self._flush_time, self._retry_time = (
            math.nan,
            0.0,
            0.0,
            -math.inf,
        )
        self.paths: list[Path] = []
        """This run's files that have not been deleted."""
        with contextlib.suppress(OSError):
            if self._directory.protect_if_truncated():
                post_event(
                    "recording",
                    f"the previous run's recording is truncated; its last minute is kept in {directory}",
                )

    def after_tick(self, tick: Tick, slot: Slot) -> None:
        if not self._tick_count:
            self._run_start_time = time.time() - tick.time
        if len(self._queue) < _MAX_QUEUE_LENGTH:
            controller, plan = self._controller, self._plan_sampler and self._plan_sampler.message
            home, innovations = (
                controller.supervisor.home,
                controller.estimator.filter.last_innovations.tolist(),
            )
            self._queue.append(
                _Entry(self._tick_count, tick, slot, controller.tuning, home, innovations, plan)
            )
        self._tick_count += 1

    def write_pending(self) -> None:
        """Call periodically, from one thread."""
        while self._queue:
            self._yield_to_tick()
            entry = self._queue.popleft()
            try:
                self._write_entry(entry)
            except OSError as error:
                self._pause_recording(entry.tick.time, error)

    def finish(self, crash: BaseException | None = None) -> None:
        with contextlib.suppress(OSError):
            self._close_file()
            if crash:
                self._directory.protect_last_minute(f"the daemon crashed: {crash!r}")

    def _write_entry(self, entry: _Entry) -> None:
        tick_index, tick, slot, tuning, *_ = entry
        if tick_index != self._expected_index:
            self._post_event(
                "recording", f"the disk fell behind, and {tick_index - self._expected_index} ticks were lost"
            )
            self._close_file()
        self._expected_index = tick_index + 1
        if tick_index == 0:
            self._open_file(entry, self._prior)
        if self._file is None:
            if tick.time >= self._retry_time:
                self._open_file(entry, tick.belief)
            return
        if tuning is not self._tuning:
            self._add_tuning(self._file, tick.time, tuning)
        for event in tick.events:
            self._file.add_message(format.EVENT, event._asdict())
        self._add_display_messages(self._file, entry)
        self._file.add_message(format.TICK, format.encode_tick(tick, slot, entry.innovations))
        fault = next((event.message for event in tick.events if event.kind == "fault"), None)
        if fault or tick.time - self._flush_time >= _FLUSH_SECONDS:
            self._flush_time = tick.time
            self._file.flush(to_disk=bool(fault))
        if fault:
            self._directory.protect_last_minute(fault)
        if self._file.size >= self._max_file_bytes or tick.time - self._open_time >= _MAX_FILE_SECONDS:
            self._close_file()
            self._open_file(entry, tick.belief)

    def _add_tuning(self, file: RecordingFile, now: float, tuning: Tuning) -> None:
        """Recorded even if only the reference changed, since any retuning affects the filter."""
        previous, task, self._tuning = self._tuning, tuning.problem.task, tuning
        config = (
            {} if tuning.config == previous.config else {"config": format.serialize_config(tuning.config)}
        )
        file.add_message(format.TUNING, {"time": now, **config})
        if task.reference and task.reference_start is not None:
            message = format.encode_reference(now, tuning.model, task.reference, task.reference_start)
            file.add_message(format.REFERENCE, message)

    def _add_display_messages(self, file: RecordingFile, entry: _Entry) -> None:
        """What `view` and `report` need, and `replay` does not."""
        now, previous, self._last_entry = entry.tick.time, self._last_entry, entry
        if not (previous and previous.tuning.config is entry.tuning.config and previous.home is entry.home):
            description = to_json(describe_tuning(entry.tuning, entry.home), large=True)
            file.add_message(format.DESCRIPTION, {"time": now, "json": description})
        if entry.plan and entry.plan["time"] >= self._plan_time + _PLAN_SECONDS:
            self._plan_time = entry.plan["time"]
            file.add_message(format.PLAN, entry.plan)
        if now >= self._covariance_time + _COVARIANCE_SECONDS:
            self._covariance_time = now
            file.add_message(format.COVARIANCE, format.encode_covariance(entry.tick))

    def _open_file(self, entry: _Entry, belief: Belief) -> None:
        """`belief` is the prior, or else that of the entry's tick, which the file then follows."""
        tick, self._tuning, is_first = entry.tick, entry.tuning, belief is self._prior
        part = 1 if is_first else max(self._part, 1) + 1
        header = self._run_info | {
            "began": self._run_start_time,
            "part": part,
            "follows": None if is_first else {"time": tick.time, "mode": tick.mode.name.lower()},
            "config": format.serialize_config(self._tuning.config),
            "model": format.describe_model(self._tuning.model),
            "belief": format.encode_belief(belief),
            "estimator_revision": format.ESTIMATOR_REVISION,
            "nuisance": encode_nuisance(self._controller.saved_nuisance if is_first else tick.nuisance),
            "controls": {} if is_first else dict(tick.controls or {}),
        }
        self._directory.prune_files()
        self._file = RecordingFile(self._directory.allocate_path(), header, self._tuning.model)
        self._part, self._open_time, self._last_entry = part, tick.time, None
        self.paths = [*filter(Path.exists, self.paths), self._file.path]
        if self._retry_time > -math.inf:
            self._retry_time = -math.inf
            self._post_event("recording", f"resumed in {self._file.path}")

    def _close_file(self) -> None:
        if self._file:
            if self._last_entry:
                self._file.add_message(format.COVARIANCE, format.encode_covariance(self._last_entry.tick))
            self._file.finish()
            self._file = None

    def _pause_recording(self, now: float, error: OSError) -> None:
        if self._file:
            self._file.abort()
        if self._retry_time == -math.inf:
            self._post_event(
                "recording", f"paused, and control continues: {self._directory_path}: {error.strerror}"
            )
        self._file, self._retry_time = None, now + _RETRY_SECONDS

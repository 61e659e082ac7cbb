"""A run's ticks, plans and events in bounded memory, from telemetry or from a recording."""

import bisect
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .description import Description
from .timeline import Column, Timeline, Window

type Message = Mapping[str, Any]

MODES = ("idle", "starting", "running", "stopping", "fault", "observing")
"""By `mode_id`."""

_BATCH_SIZE = 500
_OVERVIEW_CAPACITY = 4000
_LIVE_CAPACITY, _LIVE_BUCKET_SECONDS = 4200, 0.02  # keeps at least a minute
_MAX_RECORDED_CELLS, _MIN_BUCKET_SECONDS = 3_000_000, 2**-12
_MAX_PLAN_COUNT, _MAX_DESCRIPTION_COUNT, _MAX_EVENT_COUNT = 4000, 1000, 10_000
_LOOP_FIELDS = ("mode_id", "calibrated", "mismatch", "late_us")
_LOOP_TOTALS = ("ticks", "missed", "fallbacks")
_IMPORTANT_EVENT_KINDS = ("fault", "mismatch", "change", "calibrated")


class Event(NamedTuple):
    time: float
    kind: str
    message: str


class Plan(NamedTuple):
    """Arrays are indexed by variable, in the model's order, and then by knot."""

    time: float
    times: np.ndarray
    states: np.ndarray
    stds: np.ndarray
    targets: np.ndarray
    controls: np.ndarray
    """Each holds from its knot to the next."""
    probing_share: float
    probing_for: dict[str, float]


class RunHistory:
    def __init__(self, description: Description, *, is_live: bool) -> None:
        """If `is_live`, only the last minute keeps its detail, and only the newest plan is kept."""
        self.events: list[Event] = []
        self.start_time = self.end_time = math.nan
        self.first_active_time = math.inf
        """Of the first tick that is not idle."""
        self.truths: dict[str, float] = {}
        """Of the parameters of a simulated robot."""
        self._is_live, self._descriptions = is_live, [(-math.inf, description)]
        self._plans: list[Plan] = []
        self._newest_plan: Plan | None = None
        self._plan_interval, self._totals = 0.0, [0, 0, 0]
        self._rows: list[list[Any]] = []
        self._goal_names = [*description.states, *description.expressions]
        self._names_by_field = {
            "state": description.states,
            "control": description.controls,
            **dict.fromkeys(("parameters", "std"), description.parameters),
            **dict.fromkeys(("expressions", "expression_std"), description.expressions),
            **dict.fromkeys(("surprise", "measurement", "prediction"), description.outputs),
        }
        columns: list[Column] = [(key, name) for key, names in self._names_by_field.items() for name in names]
        columns += [("goal", name) for name in self._goal_names]
        columns += [("loop", name) for name in (*_LOOP_FIELDS, *_LOOP_TOTALS, "new_missed", "probing_share")]
        self._overview = Timeline(columns, _OVERVIEW_CAPACITY, _MIN_BUCKET_SECONDS, is_rolling=False)
        self._detail = (
            Timeline(columns, _LIVE_CAPACITY, _LIVE_BUCKET_SECONDS, is_rolling=True)
            if is_live
            else Timeline(columns, _MAX_RECORDED_CELLS // len(columns), _MIN_BUCKET_SECONDS, is_rolling=False)
        )

    @property
    def has_ticks(self) -> bool:
        return not math.isnan(self.end_time)

    def add_tick(self, tick: Message) -> None:
        """Call `flush_ticks` before reading."""
        time, totals = float(tick["time"]), self._totals
        if not math.isfinite(time) or time <= self.end_time:
            raise ValueError(f"a tick at {time} s follows one at {self.end_time} s")
        row: list[Any] = [time]
        for key, names in self._names_by_field.items():
            row += map(tick.get(key, {}).get, names)
        goals, plan = list(map(self._descriptions[-1][1].task.goal.get, self._goal_names)), self._newest_plan
        probing_share = None
        if plan and tick["mode"] == "running" and time < plan.times[-1]:
            knot_index, probing_share = max(plan.times.searchsorted(time, "right") - 1, 0), plan.probing_share
            goals[: len(plan.targets)] = plan.targets[:, knot_index].tolist()
        totals[:] = totals[0] + 1, totals[1] + tick["missed"], totals[2] + tick["fallback"]
        self._rows.append(
            [*row, *goals, *map(tick.get, _LOOP_FIELDS), *totals, tick["missed"], probing_share]
        )
        if tick["mode"] != "idle":
            self.first_active_time = min(self.first_active_time, time)
        self.start_time, self.end_time = self.start_time if self.has_ticks else time, time
        if len(self._rows) >= _BATCH_SIZE:
            self.flush_ticks()

    def flush_ticks(self) -> None:
        if self._rows:
            rows, self._rows = np.array(self._rows, dtype=float), []
            self._overview.add_rows(rows)
            self._detail.add_rows(rows)

    def add_plan(self, message: Message) -> None:
        description, times = self._descriptions[-1][1], np.array(message["times"], dtype=float)

        def extract_table(key: str, names: Mapping[str, Any], knot_count: int) -> np.ndarray:
            return np.array([message[key][name] for name in names], dtype=float).reshape(
                len(names), knot_count
            )

        states, stds, targets = (
            extract_table(key, description.states, len(times)) for key in ("state", "std", "target")
        )
        controls = extract_table("control", description.controls, len(times) - 1)
        shares = {name: float(message["probing_for"][name] or 0) for name in description.parameters}
        share = float(message["probing_share"] or 0)
        plan = self._newest_plan = Plan(
            float(message["time"]), times, states, stds, targets, controls, share, shares
        )
        if self._is_live:
            self._plans = [plan]
        elif not self._plans or plan.time >= self._plans[-1].time + self._plan_interval:
            self._plans.append(plan)
        if len(self._plans) > _MAX_PLAN_COUNT:
            self._plans, self._plan_interval = self._plans[::2], max(2 * self._plan_interval, 0.95)

    def add_event(self, message: Message) -> None:
        """When full, it drops the older half, except for the important kinds."""
        event = Event(float(message["time"]), str(message["kind"]), str(message["message"]))
        bisect.insort(self.events, event, key=lambda other: other.time)
        if len(self.events) > _MAX_EVENT_COUNT:
            half = _MAX_EVENT_COUNT // 2
            important_events = [old for old in self.events[:half] if old.kind in _IMPORTANT_EVENT_KINDS]
            self.events[:half] = important_events[-half // 2 :]

    def add_description(self, time: float, description: Description) -> None:
        first = self._descriptions[0][1]
        groups = "states", "controls", "parameters", "outputs", "expressions"
        if any(list(getattr(description, group)) != list(getattr(first, group)) for group in groups):
            raise ValueError("the model's variables change within one run")
        if self._is_live or not self.has_ticks:
            self._descriptions = [(-math.inf, description)]
        else:
            self._descriptions.append((time, description))
        if len(self._descriptions) > _MAX_DESCRIPTION_COUNT:
            self._descriptions = self._descriptions[::2]

    def get_description(self, time: float) -> Description:
        return self._descriptions[bisect.bisect(self._descriptions, time, key=lambda item: item[0]) - 1][1]

    def get_values(self, time: float) -> dict[Column, float]:
        return self._detail.get_values(time)

    def get_mode(self, time: float) -> str:
        mode_id = self.get_values(time)["loop", "mode_id"]
        return MODES[int(mode_id)] if 0 <= mode_id < len(MODES) else "unknown"

    def get_plan(self, time: float) -> Plan | None:
        """The plan that the robot follows at `time`."""
        index = (
            len(self._plans)
            if self._is_live
            else bisect.bisect(self._plans, time, key=lambda plan: plan.time)
        )
        if index and time < self._plans[index - 1].times[-1] and self.get_mode(time) == "running":
            return self._plans[index - 1]
        return None

    def list_events(self, end_time: float) -> list[Event]:
        return self.events[: bisect.bisect(self.events, end_time, key=lambda event: event.time)]

    def select_events(self, max_count: int) -> list[Event]:
        """In time order. Prefers faults, then the other important kinds, then the newest."""
        ranked_events = sorted(
            self.events, key=lambda event: (event.kind == "fault", event.kind in _IMPORTANT_EVENT_KINDS)
        )
        return sorted(ranked_events[-max_count:], key=lambda event: event.time)

    def find_last_event(self, kind: str, end_time: float) -> Event | None:
        return next((event for event in reversed(self.list_events(end_time)) if event.kind == kind), None)

    def select_window(self, start_time: float, end_time: float, point_count: int) -> Window:
        is_detailed = (
            self._detail.times[0] <= max(start_time, self.start_time + _LIVE_BUCKET_SECONDS)
            or not self._is_live
        ) and self._detail.count_buckets(start_time, end_time) <= max(_LIVE_CAPACITY, 10 * point_count)
        is_coarse = self._overview.count_buckets(start_time, end_time) < point_count
        timeline = self._detail if is_detailed or (is_coarse and not self._is_live) else self._overview
        return timeline.select_window(start_time, end_time, point_count)

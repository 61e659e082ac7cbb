"""Tuning and its reports, without a process or a clock."""

import math

import numpy as np
import pytest

from dualctl.config import InputError
from dualctl.daemon.runtime.call_queue import CallQueue
from dualctl.daemon.telemetry import TelemetryPublisher
from dualctl.daemon.text import sanitize_text, to_json
from dualctl.solver import Reference
from dualctl.tools.intervals import format_interval
from dualctl.tools.latency import find_shortest_period, meets_deadlines
from tests.support.daemons import SimulatedRobot, parse_strict_json


def test_streaming_a_reference_matches_sending_it_once():
    def simulate_controls(*, streamed):
        robot, sent_controls = (
            SimulatedRobot("loop.period=0.02", "planner.probing=false", "states.x.weight=20"),
            [],
        )
        controller = robot.controller
        robot.start()
        for segment_index in range(30):
            if streamed or not segment_index:
                times = 0.1 * np.arange(segment_index, segment_index + 25 if streamed else 60)
                rows = [{"time": time, "x": 0.2 * math.sin(time)} for time in times]
                reference = Reference.from_rows(controller.tuning.model, rows)
                controller.apply_tuning(
                    controller.build_tuning(
                        controller.tuning.config, reference=reference, reference_start=0.0
                    )
                )
            robot.run(0.1, then=lambda: sent_controls.append(list(robot.tick.controls.values())))
        return np.array(sent_controls)

    expected_controls = simulate_controls(streamed=False)
    assert np.ptp(expected_controls[:, 0]) > 0.3
    np.testing.assert_allclose(simulate_controls(streamed=True), expected_controls, atol=0.005)


def test_a_call_that_times_out_is_cancelled_unless_it_is_a_stop():
    queue, executed = CallQueue(), []
    for command in ("start", "stop"):
        with pytest.raises(TimeoutError):
            queue.call(
                lambda command=command: executed.append(command), 0.0, keep_on_timeout=command == "stop"
            )
    queue.run_pending()
    assert executed == ["stop"]


def test_telemetry_binds_only_to_local_endpoints():
    with pytest.raises(InputError, match="SSH"):
        TelemetryPublisher("tcp://*:*", controller=None)


def test_a_period_passes_only_if_its_worst_case_and_all_longer_periods_do():
    timing = {"missed": 0, "late_us": {"max": 700}, "response_us": {"max": 400}}
    assert (
        meets_deadlines(0.002, timing)
        and not meets_deadlines(0.001, timing)
        and not meets_deadlines(0.002, timing | {"missed": 1})
    )
    trials = [{"period": period, "holds": period != 0.005} for period in (0.02, 0.01, 0.005, 0.002)]
    assert find_shortest_period(trials) == 0.01


@pytest.mark.parametrize(
    ("value", "std", "text"),
    [
        (0.25834, 0.0007, "0.2583 ± 0.0014 m"),
        (3.123e-6, 9e-8, "(3.12 ± 0.18)e-6 m"),
        (52345.0, 600.0, "(5.23 ± 0.12)e4 m"),
        (None, 1.0, "not finite"),
    ],
)
def test_intervals_show_significant_digits(value, std, text):
    assert format_interval({"value": value, "std": std, "unit": "m"}) == text


def test_json_is_strict_and_text_is_sanitized():
    assert parse_strict_json(to_json({"a": [math.nan, (math.inf, 1.5)]})) == {"a": [None, [None, 1.5]]}
    assert sanitize_text("\x1b[2Jµm") == "?[2Jµm"

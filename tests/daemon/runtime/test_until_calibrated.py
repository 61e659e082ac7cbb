"""`--until-calibrated` succeeds only with its result on disk."""

import json
from pathlib import Path

import pytest

from dualctl.config.directories import get_calibration_path
from dualctl.config.loading import load_config
from dualctl.daemon.calibration.store import CalibrationStore
from dualctl.daemon.runtime.process import RunOptions, run_daemon
from dualctl.solver.estimation.estimator import Event
from tests.support.daemon_process import LOADED_MACHINE_SETTINGS, DaemonProcess

SETTINGS = ("loop.period=0.01", "loop.priority=0", "parameters.wheel_base.tolerance=0.01")


def run_with_alarm(monkeypatch, *, repeat, duration):
    """The store sees an alarm on the first calibrated tick or, with `repeat`, on every one."""
    alarm_times, after_tick = [], CalibrationStore.after_tick

    def inject_alarm(store, tick, slot):
        if tick.calibrated and (repeat or not alarm_times):
            alarm_times.append(tick.time)
            tick = tick._replace(events=[Event(tick.time, "change", "injected")])
        after_tick(store, tick, slot)

    monkeypatch.setattr(CalibrationStore, "after_tick", inject_alarm)
    options = RunOptions(start=True, until_calibrated=True, duration=duration)
    return run_daemon(
        load_config("paper-create", [*LOADED_MACHINE_SETTINGS, *SETTINGS]), options
    ), alarm_times


def test_after_an_alarm_the_run_continues_until_its_result_is_saved(monkeypatch):
    result, (alarm_time,) = run_with_alarm(monkeypatch, repeat=False, duration=60)
    assert "error" not in result
    assert (result["timing"]["ticks"] + result["timing"]["missed"]) * 0.01 >= alarm_time + 2
    saved = json.loads(Path(result["calibration"]).read_text())["parameters"]["wheel_base"]
    assert saved["value"] == pytest.approx(result["parameters"]["wheel_base"]["value"], rel=1e-12)


def test_a_run_that_ends_just_after_an_alarm_fails(monkeypatch):
    result, _ = run_with_alarm(monkeypatch, repeat=True, duration=3)
    assert result["calibrated"] and "just after an alarm" in result["error"]


@pytest.mark.parametrize(("save", "expected_status"), [("true", 1), ("false", 0)])
def test_a_failed_write_fails_the_run_unless_saving_is_off(save, expected_status):
    path = get_calibration_path("simulated", "robot")
    path.with_suffix(".draft").mkdir(parents=True)  # makes every write fail, also for root
    options = "--start", "--until-calibrated", f"calibration.save={save}", *SETTINGS
    with DaemonProcess("paper-create", *options) as daemon:
        result = daemon.collect_result(end=False)
        assert (daemon.process.returncode, result["calibrated"], path.exists()) == (
            expected_status,
            True,
            False,
        )
        assert ("was not saved" in result.get("error", "")) == bool(expected_status)

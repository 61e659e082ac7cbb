"""What `dualctl check` forecasts of a run."""

import json
from pathlib import Path

import pytest

PENDULUM = str(Path(__file__).parents[3] / "examples" / "pendulum.toml")


def get_forecast(run_main, *arguments):
    status, output, _ = run_main("check", PENDULUM, "--json", *arguments)
    assert status == 0
    return json.loads(output)["forecast"]


def test_the_peaks_follow_the_budget(run_main):
    settings = "--set", "states.angle.max_deviation=0.15", "--set", "states.rate.max_deviation=inf"
    forecast = get_forecast(run_main, "--duration", "4", *settings)
    angle, torque = forecast["states"]["angle"], forecast["controls"]["torque"]
    assert angle == {"peak_motion": pytest.approx(0.15, rel=0.25), "max_deviation": 0.15, "unit": "rad"}
    assert forecast["states"]["rate"]["max_deviation"] is None
    assert torque["max_excitation"] == pytest.approx(0.8)
    assert 0.2 < torque["peak_effort"] < 1.2


def test_the_extrapolated_time_to_calibrate_is_near_the_simulated_one(run_main):
    simulated = get_forecast(run_main, "--duration", "20")["time_to_calibrate"]
    extrapolated = get_forecast(run_main, "--duration", f"{0.6 * simulated}")["time_to_calibrate"]
    assert 0.6 * simulated < extrapolated < 1.7 * simulated


def test_the_text_lists_each_state_and_control(run_main):
    rows = [line.split() for line in run_main("check", PENDULUM, "--duration", "2")[1].splitlines()]
    assert ["state", "peak", "motion", "max_deviation", "unit"] in rows
    assert next(row for row in rows if row[:1] == ["torque"])[2:] == ["0.8", "N", "m"]

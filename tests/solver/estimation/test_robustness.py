"""Estimator robustness to outliers, state jumps and parameter changes, on the ideal Create."""

import dataclasses

import numpy as np
import pytest

from dualctl.solver import Estimator, ModelError, Simulation
from dualctl.solver.models import get_built_in_model

CREATE = get_built_in_model("paper-create")
STEP = 0.06


def build_model_with_wheel_base(**changes):
    return CREATE.with_variables(parameters=[dataclasses.replace(CREATE.parameters[0], **changes)])


def run_estimator(estimator, step_count, inject_fault=lambda step, plant, outputs: None, speed=0.4, seed=0):
    """Returns the last estimate and the kinds of the events."""
    random = np.random.default_rng(seed)
    plant = Simulation(CREATE, {"wheel_base": 0.26}, STEP, random)
    for step in range(step_count):
        outputs = plant.measure()
        inject_fault(step, plant, outputs)
        estimator.observe(step * STEP, outputs)
        estimator.belief()
        estimator.apply(step * STEP, {"right": speed, "left": -speed / 2})
        plant.advance(np.array([speed, -speed / 2]), STEP)
    return estimator.belief().parameters["wheel_base"], [event.kind for event in estimator.events]


def is_accurate(estimate, truth=0.26):
    return abs(estimate.value - truth) < 3.5 * estimate.std < 0.03 * truth


def test_estimator_recovers_from_a_guess_that_predicts_several_turns_per_step():
    model = build_model_with_wheel_base(guess=0.005, std=0.005)
    assert is_accurate(run_estimator(Estimator(model, STEP), 200)[0])
    plain, _ = run_estimator(Estimator(model, STEP, robust=False), 200)
    assert plain.value < 0.02


@pytest.mark.parametrize("outlier", [3.0, 1e6, 1e300, np.inf, np.nan])
def test_outliers_are_ignored(outlier):
    def add_outliers(step, plant, outputs):
        if step % 17 in (7, 8) and step > 10:
            outputs["x"] += outlier
            outputs["heading"] += np.pi

    estimate, events = run_estimator(Estimator(CREATE, STEP), 400, add_outliers)
    assert is_accurate(estimate)
    assert events == []


def test_displacement_resets_the_state_and_keeps_the_calibration():
    def displace_robot(step, plant, outputs):
        if step == 300:
            plant.y[:3] += 2.0, -1.0, 2.5
        displace_robot.position = plant.y[:2].copy()

    estimator = Estimator(CREATE, STEP)
    estimate, events = run_estimator(estimator, 320, displace_robot)
    assert is_accurate(estimate)
    assert events == ["lost"]
    assert estimator.belief().mean[:2] == pytest.approx(displace_robot.position, abs=0.02)


@pytest.mark.parametrize("factor", [0.5, 0.9, 1.1, 3.0])
def test_changed_parameter_is_reestimated(factor):
    def change_wheel_base(step, plant, outputs):
        if step == 300:
            plant.set_parameter("wheel_base", 0.26 * factor)

    estimate, events = run_estimator(Estimator(CREATE, STEP), 1000, change_wheel_base)
    assert is_accurate(estimate, 0.26 * factor)
    assert "change" in events


def test_increased_sensor_noise_is_estimated_without_a_change_event():
    random = np.random.default_rng(1)

    def add_heading_noise(step, plant, outputs):
        if step >= 300:
            outputs["heading"] += random.normal(0, 0.15)

    estimator = Estimator(CREATE, STEP)
    estimate, events = run_estimator(estimator, 900, add_heading_noise)
    noise = estimator.nuisance["noise"]
    assert 0.08 < noise["heading"].value < 0.2
    assert noise["x"].value == pytest.approx(CREATE.outputs[0].noise, rel=0.3)
    assert "change" not in events
    assert is_accurate(estimate)


def test_drift_increases_the_variance_up_to_the_prior():
    model = build_model_with_wheel_base(guess=0.26, std=0.02, drift=0.005)
    assert run_estimator(Estimator(model, STEP), 2000, speed=0.0)[0].std == pytest.approx(0.02)
    assert 0.003 < run_estimator(Estimator(model, STEP), 2000)[0].std < 0.01


def test_learning_can_be_off_and_a_change_declared():
    assert run_estimator(Estimator(CREATE, STEP, learning=False), 50)[0] == pytest.approx((0.3, 0.3, "m"))
    estimator = Estimator(CREATE, STEP)
    learned, _ = run_estimator(estimator, 100)
    estimator.reopen(["wheel_base"])
    reopened = estimator.belief().parameters["wheel_base"]
    assert reopened.value == pytest.approx(learned.value)
    assert reopened.std > 0.2
    with pytest.raises(ModelError, match="did you mean wheel_base"):
        estimator.reopen(["wheelbase"])


def test_first_measurements_initialize_the_state():
    model = CREATE.with_variables(
        states=[dataclasses.replace(state, initial=None) for state in CREATE.states]
    )
    estimator = Estimator(model, STEP)
    estimator.observe(1.8e9, {"x": 250.0, "y": -3.0, "heading": 3.0})
    assert estimator.belief().mean[:3] == pytest.approx([250, -3, 3], abs=1e-4)
    assert estimator.events == []


def test_true_value_beyond_the_limits_is_reported_with_its_key():
    estimator = Estimator(build_model_with_wheel_base(limits=(0.29, 1.0)), STEP)
    run_estimator(estimator, 200)
    assert "parameters.wheel_base.limits" in estimator.events[0].message

"""The library's `Estimator` on a pendulum with effects that its model omits."""

import dataclasses
import random

import pytest

from dualctl.solver import Estimator, load_model
from tests.support.plants import MODEL_DIRECTORY, PENDULUM, Defects, Plant


def run_estimator(defects, seed, duration):
    """Applies a random open-loop torque. Returns the estimator, and whether it was ever calibrated."""
    model = load_model(MODEL_DIRECTORY / "pendulum.py")
    parameters = [
        dataclasses.replace(parameter, tolerance=PENDULUM.tolerances[parameter.name])
        for parameter in model.parameters
    ]
    estimator = Estimator(model.with_variables(parameters=parameters))
    plant, generator, was_calibrated = Plant(PENDULUM, defects, seed), random.Random(seed), False
    for index in range(round(duration / PENDULUM.period)):
        if index % 15 == 0:
            controls = {"effort": generator.uniform(-0.7, 0.7)}
        estimator.observe(plant.time, plant.measure())
        estimator.apply(plant.time, controls)
        was_calibrated |= estimator.calibrated
        plant.advance(controls)
    return estimator, was_calibrated


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("delay", "bias"), [(0.02, 0.0), (0.0, 0.036), (0.02, 0.036)])
def test_delay_and_bias_are_estimated(delay, bias, seed):
    estimator, _ = run_estimator(Defects(command_delay=delay, bias=bias / PENDULUM.sensor_std), seed, 10)
    assert estimator.calibrated and estimator.mismatch is None
    # A short lag acts like a delay, so only their sum is well determined.
    total_delay = sum(estimator.nuisance[kind]["effort"].value for kind in ("delay", "lag"))
    assert total_delay == pytest.approx(delay, abs=0.003)
    assert estimator.nuisance["bias"]["position"].value == pytest.approx(bias, abs=0.005)
    for name, estimate in estimator.belief().parameters.items():
        assert estimate.value == pytest.approx(PENDULUM.true_parameters[name], abs=3 * estimate.std)


@pytest.mark.parametrize("seed", range(3))
def test_dry_friction_gives_a_mismatch_and_no_calibration(seed):
    estimator, was_calibrated = run_estimator(Defects(dry_friction=0.05), seed, 8)
    assert not was_calibrated
    assert "position" in estimator.mismatch and "sign of velocity: dry friction" in estimator.mismatch
    assert any(event.kind == "mismatch" and "dry friction" in event.message for event in estimator.events)

"""The predictor's sensitivities against central finite differences of its predictions."""

import numpy as np
import pytest

from dualctl.solver import Belief, load_model
from dualctl.solver.identification.layout import Setting, create_layout
from dualctl.solver.identification.nuisance import get_declared_noise
from dualctl.solver.identification.prediction_errors import PREDICTION, VARIANCE
from dualctl.solver.identification.predictor import Predictor, Segment
from tests.support.plants import CARRIAGE, MODEL_DIRECTORY, PENDULUM, Defects, Plant

SAMPLE_COUNT = 80
DIFFERENCE_STEP = 1e-6


def create_predictor(system):
    model = load_model(MODEL_DIRECTORY / f"{system.name}.py")
    plant, random, samples, commands = Plant(system, Defects(), 1), np.random.default_rng(1), [], []
    for index in range(SAMPLE_COUNT):
        if index % 8 == 0:
            commands.append([plant.time, system.effort_limits[0] * random.uniform(-0.5, 0.5)])
        samples.append([plant.time, plant.measure()["position"]])
        plant.advance({"effort": commands[-1][1]})
    layout = create_layout(model)
    coordinates = [
        parameter.to_coordinate(system.true_parameters[parameter.name]) for parameter in model.parameters
    ]
    values = np.zeros(layout.value_count)
    values[: layout.delay] = coordinates
    values[[layout.delay, layout.lag]] = 0.0033, 0.008
    prior = Belief.from_moments(model, 0.0, np.array([0, 0, *coordinates]), 1e-4 * np.eye(model.size))
    predictor = Predictor([Segment(np.array(samples), np.array(commands), prior)], system.period / 4)
    return predictor, Setting(values, get_declared_noise(model))


def assert_matches_differences(system, field, *, is_withheld, tolerance):
    predictor, setting = create_predictor(system)
    layout, withheld_mask = predictor.layout, np.full(SAMPLE_COUNT, is_withheld)
    indices = range(layout.delay) if field == "parameters" else [getattr(layout, field)]
    columns = np.full(layout.size, -1)
    columns[list(indices)] = range(len(indices))
    residuals = predictor.compute_residuals(setting, columns, withheld_mask)
    for column, index in enumerate(indices):
        offset = DIFFERENCE_STEP * np.eye(layout.value_count)[index]
        upper, lower = (
            predictor.compute_residuals(setting._replace(values=values), None, withheld_mask).values[:, 0]
            for values in (setting.values + offset, setting.values - offset)
        )
        expected = (upper - lower)[:, PREDICTION] / (2 * DIFFERENCE_STEP)
        actual = residuals.sensitivities[:, 0, column] * np.sqrt(residuals.values[:, 0, VARIANCE])
        assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("field", "tolerance"),
    [("parameters", 1e-5), ("bias", 1e-5), ("delay", 0.01), ("lag", 0.01)],
)
@pytest.mark.parametrize("system", [PENDULUM, CARRIAGE], ids=lambda system: system.name)
def test_open_loop_sensitivities(system, field, tolerance):
    assert_matches_differences(system, field, is_withheld=True, tolerance=tolerance)


@pytest.mark.parametrize(("field", "tolerance"), [("bias", 1e-5), ("delay", 0.02), ("lag", 0.02)])
def test_filtered_sensitivities_to_terms_that_do_not_affect_the_gain(field, tolerance):
    assert_matches_differences(CARRIAGE, field, is_withheld=False, tolerance=tolerance)


def test_sensitivity_to_clock_stretch():
    """The predictor uses the response's time for the command's: an error of delay + lag in about 0.3 s."""
    assert_matches_differences(PENDULUM, "stretch", is_withheld=True, tolerance=0.05)


def test_filtered_sensitivities_to_parameters():
    """The tolerance allows for the gain's dependence on the parameters, which the predictor neglects."""
    assert_matches_differences(PENDULUM, "parameters", is_withheld=False, tolerance=0.1)

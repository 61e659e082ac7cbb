import dataclasses
import math

import numpy as np
import pytest

from dualctl.solver import (
    Belief,
    Control,
    Expression,
    Model,
    ModelError,
    Obstacle,
    Output,
    Parameter,
    Reference,
    Simulation,
    State,
    Task,
    evaluate_expressions,
)
from dualctl.solver.modeling.expressions import compute_tolerance_ratios, get_calibration_expression_names
from dualctl.solver.modeling.geometry import compute_box_distance

PENDULUM = Model(
    states=[State("angle", "rad"), State("rate", "rad/s")],
    controls=[Control("torque", "N m", limits=(-2, 2))],
    parameters=[
        Parameter("mass", "kg", guess=2.0, std=0.1, coordinate="inverse"),
        Parameter("moment", "kg m", guess=0.5, std=0.02),
    ],
    outputs=[Output("angle", "rad")],
    dynamics=lambda x, u, k: {"angle": x.rate, "rate": u.torque / k.mass - k.moment * np.sin(x.angle)},
    measure=lambda x, k: {"angle": x.angle},
    expressions=[
        Expression("center", "m", lambda x, u, k: k.moment / k.mass, tolerance=0.01),
        Expression("height", "m", lambda x, u, k: -k.moment / k.mass * np.cos(x.angle)),
        Expression("power", "W", lambda x, u, k: u.torque * x.rate),
    ],
)


def test_standard_deviations_match_sampling():
    random = np.random.default_rng(0)
    factor, mean = 0.004 * random.standard_normal((4, 4)), np.array([1.0, -0.7, 0.5, 0.5])
    belief = Belief.from_moments(PENDULUM, 0.0, mean, factor @ factor.T)
    angle, rate, inverse_mass, moment = random.multivariate_normal(mean, belief.covariance, 100_000).T
    center = moment * inverse_mass
    samples = {"center": center, "height": -center * np.cos(angle), "power": 1.5 * rate}
    for name, estimate in evaluate_expressions(belief, [1.5]).items():
        assert estimate.value == pytest.approx(samples[name].mean(), rel=1e-3)
        assert estimate.std == pytest.approx(samples[name].std(), rel=0.01)
    height = evaluate_expressions(belief, parameters_only=True)["height"]
    assert height.std == pytest.approx(center.std() * math.cos(1.0), rel=0.01)
    assert compute_tolerance_ratios(belief) == pytest.approx({"center": center.std() / 0.01}, rel=0.01)
    assert get_calibration_expression_names(PENDULUM) == ["center"]


def test_an_expression_is_traced_only_when_used():
    broken = Expression("broken", "m", lambda x, u, k: x.angel)
    model = dataclasses.replace(PENDULUM, expressions=[*PENDULUM.expressions, broken])
    assert model.fingerprint == PENDULUM.fingerprint
    assert model.trace_expressions(["height"]) == PENDULUM.trace_expressions(["height"])
    with pytest.raises(ModelError, match=r"test_expressions.py, line \d+: .*did you mean angle"):
        model.trace_expressions(["broken"])


def test_an_edited_expression_is_compiled_again():
    for factor in (1, 2):
        expression = Expression("scaled", "kg", lambda x, u, k, factor=factor: factor * k.mass)
        belief = Belief.prior(PENDULUM.with_variables(expressions=[expression]))
        assert evaluate_expressions(belief)["scaled"] == pytest.approx((2.0 * factor, 0.1 * factor, "kg"))


def test_a_target_on_an_expression_frees_its_states():
    task = Task(goal={"height": 0.1})
    assert task.get_expression_weights(PENDULUM) == {"height": 1.0}
    assert task.get_state_weights(PENDULUM) == {"angle": 0.0}
    assert Task(goal={"height": 0.1, "angle": 1.0}).get_state_weights(PENDULUM) == {}
    rows = [{"time": 0, "power": 1.0}, {"time": 2, "power": 3.0}]
    targets = dataclasses.replace(task, reference=Reference.from_rows(PENDULUM, rows)).build_targets(PENDULUM)
    np.testing.assert_array_equal(targets.values[1], [np.nan, np.nan, 0, np.nan, 0.1, 3])


def test_a_model_without_controls_can_be_simulated():
    model = dataclasses.replace(
        PENDULUM, controls=[], expressions=[], dynamics=lambda x, u, k: {"angle": x.rate, "rate": k.moment}
    )
    plant = Simulation(model, {}, 0.1, np.random.default_rng(0))
    plant.advance(model.neutral_controls, 2.0)
    assert plant.state == pytest.approx({"angle": 1.0, "rate": 1.0})


@pytest.mark.parametrize(
    "obstacle",
    [
        Obstacle((0, 0, 0), 1.0),
        Obstacle((0, 0), 1.0),
        Obstacle((0, 0, 0), size=(1, 2, 3)),
        Obstacle((0, 0), size=(1, 2)),
    ],
)
def test_box_distance_matches_projection_and_finite_differences(obstacle):
    _, half_size = obstacle.get_box()
    for point in np.random.default_rng(0).uniform(-2, 2, (200, 3)):
        distance, *gradient = compute_box_distance(*point, *half_size)
        outside = np.linalg.norm(point - np.clip(point, -half_size, half_size))
        assert distance == pytest.approx(outside or -(half_size - np.abs(point)).min())
        shifted = [compute_box_distance(*(point + step), *half_size)[0] for step in 1e-7 * np.eye(3)]
        assert gradient == pytest.approx((np.array(shifted) - distance) / 1e-7, abs=1e-5)

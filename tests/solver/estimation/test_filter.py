import numpy as np
import pytest
from filterpy.kalman import ExtendedKalmanFilter

from dualctl.solver import Belief, Estimator, Nuisance, Simulation
from dualctl.solver.models import get_built_in_model

CART = get_built_in_model("paper-cart")


def simulate_cart(step_count, seed=0, step=0.1):
    random = np.random.default_rng(seed)
    plant = Simulation(CART, {"mass": 1.0}, step, random)
    for i in range(step_count):
        u = random.uniform(-3, 3, 2)
        yield i * step, plant.measure(), dict(zip(CART.control_names, u, strict=True))
        plant.advance(u, step)


def test_plain_filter_matches_filterpy_with_missing_outputs():
    estimator, peer_filter = Estimator(CART, 0.1, robust=False), ExtendedKalmanFilter(5, 2)
    peer_filter.x, peer_filter.P = CART.initial_mean, Belief.prior(CART).covariance
    peer_filter.Q = np.diag([1e-4, 1e-4, 1e-3, 1e-3, 0])
    for i, (time, outputs, controls) in enumerate(simulate_cart(40)):
        if i % 3 == 0:
            del outputs["y"]
        H = np.eye(5)[: len(outputs)]
        z = np.array(list(outputs.values()))
        peer_filter.update(z, lambda _, H=H: H, lambda x, H=H: H @ x, R=0.01 * np.eye(len(z)))
        estimator.observe(time, outputs)
        assert estimator.belief().mean == pytest.approx(peer_filter.x, abs=1e-10)
        assert estimator.belief().covariance == pytest.approx(peer_filter.P, abs=1e-10)
        estimator.apply(time, controls)
        force = np.array(list(controls.values()))
        peer_filter.F = np.eye(5) + 0.1 * np.diag([1, 1, 0], 2)
        peer_filter.F[:4, 4] = [*(0.005 * force), *(0.1 * force)]
        peer_filter.predict()


def test_fit_agrees_with_the_filter_where_the_model_is_linear():
    no_nuisance = Nuisance(delay=False, lag=False, latency=False, bias=False, noise=False)
    plain_ekf, robust = Estimator(CART, 0.1, robust=False), Estimator(CART, 0.1, nuisance=no_nuisance)
    for time, outputs, controls in simulate_cart(60):
        for estimator in (plain_ekf, robust):
            estimator.observe(time, outputs)
            estimator.apply(time, controls)
            estimator.belief()
    # The fit's robust weights and sandwich variance differ from least squares by sampling error.
    stds = np.sqrt(plain_ekf.belief().covariance.diagonal())
    assert (np.abs(robust.belief().mean - plain_ekf.belief().mean) < 0.3 * stds).all()
    assert np.sqrt(robust.belief().covariance.diagonal()) == pytest.approx(stds, rel=0.06)


def test_late_samples_give_the_same_belief_as_timely_ones():
    run = list(simulate_cart(50))
    timely, late = Estimator(CART, 0.1, robust=False), Estimator(CART, 0.1, robust=False)
    for i, (time, outputs, controls) in enumerate(run):
        timely.observe(time, outputs)
        for estimator in (timely, late):
            estimator.apply(time, controls)
            estimator.belief()
        if i % 5 == 4:
            for sample_time, sample, _ in reversed(run[i - 4 : i + 1]):
                late.observe(sample_time, sample)
                late.belief()
    assert late.belief().packed == pytest.approx(timely.belief().packed, abs=1e-12)


def test_incremental_and_batch_filtering_agree_beyond_the_history_length():
    incremental, batch = Estimator(CART, 0.1, robust=False), Estimator(CART, 0.1, robust=False)
    for time, outputs, controls in simulate_cart(9000):
        for estimator in (incremental, batch):
            estimator.observe(time, outputs)
            estimator.apply(time, controls)
        incremental.belief()
    assert batch.belief().packed == pytest.approx(incremental.belief().packed)
    mass = incremental.belief().parameters["mass"]
    assert abs(mass.value - 1) < 3 * mass.std

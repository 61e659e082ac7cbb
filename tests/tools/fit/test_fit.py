"""Fits of simulated logs, whose truth is known."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dualctl.config import InputError
from dualctl.config.loading import load_config
from dualctl.solver import ModelError
from dualctl.solver.identification.intervals import estimate_uncertainty, measure_autocorrelation
from dualctl.solver.identification.objective import Scores
from dualctl.tools.fit.pipeline import fit_logs
from dualctl.tools.logs.cleaning import repair_signal
from dualctl.tools.logs.streams import Signal
from tests.support.pendulum_logs import EXAMPLES, TRUTH, sample_log, simulate_pendulum, write_log


@pytest.fixture
def run_fit(tmp_path):
    def run_fit(*logs, overrides=(), validation=None, **options):
        paths = [write_log(tmp_path / f"log{i}.csv", log) for i, log in enumerate(logs)]
        held_out = [write_log(tmp_path / "held_out.csv", validation)] if validation else []
        config = load_config(EXAMPLES / "pendulum.toml", overrides)
        return fit_logs(config, paths, validation=held_out, **options)

    return run_fit


def assert_recovers(result):
    assert result.misfits == []
    for name, truth in TRUTH.items():
        value, std, _ = result.parameters[name]
        assert abs(value - truth) < 3.5 * std < 0.07 * truth


def test_intervals_cover_the_true_values_and_are_not_too_wide(run_fit):
    results = [run_fit(sample_log(seed, seconds=8)).parameters for seed in range(20)]
    scores = np.array(
        [
            [(estimates[name].value - truth) / estimates[name].std for name, truth in TRUTH.items()]
            for estimates in results
        ]
    )
    assert np.mean(np.abs(scores) < 1.96) >= 0.88
    assert np.sqrt(np.mean(scores**2)) > 0.6


def test_noise_is_estimated_unless_the_config_gives_it(run_fit):
    log = sample_log(1, noise=0.01, process_noise=0.3)
    result = run_fit(log)
    assert result.output_noise["angle"] == pytest.approx(0.01, rel=0.06)
    assert result.state_noise["rate"] == pytest.approx(0.3, rel=0.2)
    assert run_fit(log, overrides=["outputs.angle.noise=0.02"]).output_noise["angle"] == 0.02


@pytest.mark.parametrize("delay", [0.037, 0.25])
def test_command_delay_is_estimated(run_fit, delay):
    result = run_fit(sample_log(2, delay=delay))
    assert_recovers(result)
    assert result.delay.value == pytest.approx(delay, abs=0.002)


def test_configured_delay_is_used_even_when_wrong(run_fit):
    log = sample_log(2, delay=0.06)
    assert_recovers(run_fit(log, overrides=["driver.delay=0.06"]))
    ignored = run_fit(log, overrides=["fit.delay=0.0"])
    assert ignored.delay is None
    assert ignored.parameters["inertia"].value != pytest.approx(TRUTH["inertia"], rel=0.03)


def test_a_spinning_start_with_wrapped_angles_spikes_and_gaps(run_fit):
    log, random = sample_log(3, max_torque=2, rate=12), np.random.default_rng(0)
    log["angle"][50::97] += random.choice([-1, 1], 21) * 10 ** random.uniform(-1.3, 0.4, 21)
    log["angle"][500:504] += 3.1
    log["angle"] = (log["angle"] + math.pi) % math.tau - math.pi
    log["t"] += 1.7e9
    result = run_fit({name: np.delete(column, np.s_[700:900]) for name, column in log.items()})
    assert_recovers(result)
    assert result.outlier_count == 19 + 4  # two of the spikes fell into the gap


def test_streams_with_independent_irregular_timestamps(run_fit):
    t, torque, angle = simulate_pendulum(4)
    random = np.random.default_rng(0)
    change_indices, sample_indices = (
        np.flatnonzero(np.diff(torque, prepend=9)),
        np.cumsum(random.integers(3, 15, 2000)),
    )
    measured = {
        "time": t[sample_indices],
        "angle": angle[sample_indices] + random.normal(0, 0.003, len(sample_indices)),
    }
    assert_recovers(run_fit(measured, {"t": t[change_indices], "torque": torque[change_indices]}))


def test_a_slow_sensor_repeated_by_a_fast_logger(run_fit):
    log = sample_log(5)
    assert_recovers(run_fit(log | {"angle": log["angle"][::5].repeat(5)}))


def test_out_of_range_control_is_removed(run_fit):
    log = sample_log(5)
    log["torque"][333::400] = 50
    assert_recovers(run_fit(log))


def test_clocks_with_an_offset_and_a_rate_error_are_aligned(run_fit):
    log = sample_log(6)
    commands = {"t": log["t"] + 400, "torque": log["torque"]}
    camera = {"t": log["t"][150:] / 0.98 - 7, "angle": log["angle"][150:]}
    with pytest.raises(InputError, match="give --align"):
        run_fit(commands, camera)
    result = run_fit(commands, camera, overrides=["fit.align=true"])
    assert_recovers(result)
    (clock,) = result.clocks.values()
    assert clock.start == pytest.approx(401.5, abs=0.003)
    assert clock.rate == pytest.approx(0.98, abs=3e-4)


def test_overlapping_files_require_the_runs_option(run_fit):
    logs = [sample_log(seed, seconds=8) for seed in (1, 2, 3)]
    with pytest.raises(InputError, match="give --runs"):
        run_fit(*logs)
    joint_result = run_fit(*logs, separate_runs=True)
    assert_recovers(joint_result)
    assert joint_result.parameters["inertia"].std < 0.8 * run_fit(logs[0]).parameters["inertia"].std


def test_consecutive_files_are_one_run(run_fit):
    log = sample_log(1, seconds=8)
    early, late = (
        {name: column[part] for name, column in log.items()} for part in (np.s_[:300], np.s_[300:])
    )
    assert run_fit(late, early).parameters == run_fit(log).parameters


def test_parameter_change_within_a_log_is_a_misfit(run_fit):
    assert "halves of the log disagree on inertia" in " ".join(
        run_fit(sample_log(1, inertia_jump_time=10)).misfits
    )


def test_a_wrong_unit_or_column_does_not_fit(run_fit):
    log = sample_log(1, seconds=8)
    assert run_fit(log | {"angle": np.degrees(log["angle"])}).misfits
    shuffled = np.random.default_rng(0).permutation(log["torque"])
    assert "controls explain none" in " ".join(run_fit(log | {"torque": shuffled}).misfits)


def test_validation_detects_a_log_with_different_parameters(run_fit):
    log = sample_log(1, seconds=8)
    same = run_fit(log, validation=sample_log(2, seconds=8))
    assert same.misfits == []
    assert same.validation.scores["angle"].rms < 0.01
    assert (
        "on the validation log"
        in run_fit(log, validation=sample_log(2, seconds=8, inertia_jump_time=0)).misfits[0]
    )


def test_unforced_motion_identifies_only_ratios_and_warns(run_fit):
    result = run_fit(sample_log(1, seconds=8, max_torque=0, rate=3))
    inertia, moment = result.parameters["inertia"], result.parameters["moment"]
    assert moment.value / inertia.value == pytest.approx(2.5, rel=0.02)
    assert abs(inertia.value - TRUTH["inertia"]) < 1.96 * inertia.std
    assert "says little about inertia" in " ".join(result.notes)


def test_a_discrete_model_agrees_with_least_squares(tmp_path):
    (tmp_path / "tank.py").write_text(
        "from dualctl.solver import *\n"
        "model = Model(states=[State('level')], controls=[Control('flow')], outputs=[Output('level')],\n"
        "    parameters=[Parameter(name, guess=0.5, std=1.0) for name in 'ab'], step=0.1,\n"
        "    dynamics=lambda x, u, k: {'level': k.a * x.level + k.b * u.flow},\n"
        "    measure=lambda x, k: {'level': x.level})\n"
    )
    (tmp_path / "tank.toml").write_text('model = "tank.py"\nfit.delay = 0.0\noutputs.level.noise = 1e-6\n')
    random, level = np.random.default_rng(0), np.zeros(1000)
    flow = random.normal(size=1000)
    for i in range(999):
        level[i + 1] = 0.9 * level[i] + 0.3 * flow[i] + random.normal(0, 0.02)
    log = write_log(tmp_path / "tank.csv", {"t": np.arange(1000) * 0.1, "flow": flow, "level": level})
    a, b = fit_logs(load_config(tmp_path / "tank.toml"), [log]).parameters.values()
    regressors = np.column_stack([level[:-1], flow[:-1]])
    std = 0.02 * np.sqrt(np.linalg.inv(regressors.T @ regressors).diagonal())
    assert (np.abs([a.value, b.value] - np.linalg.lstsq(regressors, level[1:])[0]) < std / 2).all()
    assert [a.std, b.std] == pytest.approx(std, rel=0.5)


def test_unusable_logs_are_rejected(run_fit):
    log = sample_log(1, seconds=2)
    with pytest.raises(InputError, match="fewer than 8"):
        run_fit({name: column[:5] for name, column in log.items()})
    with pytest.raises(InputError, match="--column torque=HEADER"):
        run_fit({"t": log["t"], "angle": log["angle"]})
    with pytest.raises(ModelError, match="time is in seconds"):
        run_fit(log | {"t": log["t"] * 1e6})


def test_block_intervals_match_the_long_run_variance_of_correlated_errors():
    """The mean of n moving sums of m unit normals has a standard deviation of m / sqrt(n)."""
    random, stds = np.random.default_rng(0), []
    for _ in range(50):
        errors = np.convolve(random.normal(size=6019), np.ones(20), "valid")
        stds.append(
            estimate_uncertainty(
                Scores(errors[:, None], np.ones((6000, 1, 1)), 0.0), np.array([[1e-12]])
            ).std[0]
        )
    assert np.mean(stds) == pytest.approx(20 / 6000**0.5, rel=0.2)
    assert measure_autocorrelation(errors / 20**0.5) == pytest.approx(0.95, abs=0.02)
    assert measure_autocorrelation(random.normal(size=6000)) == 0


@given(st.integers(0, 1000), st.floats(-2.5, 2.5))
def test_a_smooth_angle_is_unwrapped_and_keeps_every_sample(seed, speed):
    times = np.arange(200.0)
    angle = speed * times + 2 * np.sin(0.1 * times) + np.random.default_rng(seed).normal(0, 0.02, 200)
    signal, spike_count = repair_signal(Signal(times, (angle + math.pi) % math.tau - math.pi), angle=True)
    assert spike_count == 0
    assert signal.values == pytest.approx(angle)

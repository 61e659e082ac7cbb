"""Logs with long or unequal delays, late sensors or no controls, and models that explain nothing."""

import numpy as np
import pytest
from scipy.signal import lfilter, lsim

from dualctl.config.loading import load_config
from dualctl.tools.fit.files import write_files
from dualctl.tools.fit.pipeline import fit_logs
from tests.support.bags import integrate_poses
from tests.support.pendulum_logs import EXAMPLES, TRUTH, sample_log, write_log


@pytest.fixture
def run_fit(tmp_path):
    def run_fit(config, columns, *overrides):
        return fit_logs(load_config(config, overrides), [write_log(tmp_path / "log.csv", columns)])

    return run_fit


def get_values(estimates):
    return {name: estimate.value for name, estimate in estimates.items()}


def delay_signal(values, count):
    return np.concatenate([np.full(count, values[0]), values[: len(values) - count]])


def simulate_lag(inputs, time_constant):
    """`time_constant` is in samples."""
    decay = np.exp(-1 / time_constant)
    return inputs[0] + lfilter([0, 1 - decay], [1, -decay], inputs - inputs[0])


@pytest.mark.parametrize(
    ("period", "hold_count", "lag_count", "delay_count"),
    [(1.0, 400, 150, 200), (60.0, 4, 3, 170), (0.001, 200, 40, 15)],
)
def test_dead_time_at_any_time_scale(run_fit, period, hold_count, lag_count, delay_count):
    random = np.random.default_rng(0)
    inputs = np.repeat(random.uniform(0, 100, 1600 // hold_count), hold_count)
    outputs = 300 - 0.7 * simulate_lag(delay_signal(inputs, delay_count), lag_count)
    log = {"t": period * np.arange(1600), "input": inputs, "output": random.normal(outputs, 0.1)}
    result = run_fit("fopdt", log)
    assert result.misfits == []
    expected = {"gain": -0.7, "time_constant": period * lag_count, "offset": 300}
    assert get_values(result.parameters) == pytest.approx(expected, rel=0.01)
    assert result.delay.value == pytest.approx(period * delay_count, abs=period / 2)
    assert result.delay.std < period / 2
    if period * delay_count > 1000:
        given = run_fit("fopdt", log, f"fit.delay={period * delay_count}")
        assert get_values(given.parameters) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("overrides", [("states.output.noise=0",), ("outputs.output.noise=2",)])
def test_a_first_order_model_does_not_fit_a_resonance_at_any_noise_level(run_fit, overrides):
    random, times = np.random.default_rng(0), 0.02 * np.arange(1500)
    inputs = np.repeat(random.uniform(-1, 1, 30), 50)
    outputs = lsim(([16.0], [1, 0.8, 16]), inputs, times, interp=False)[1]
    assert run_fit(
        "fopdt", {"t": times, "input": inputs, "output": random.normal(outputs, 0.005)}, *overrides
    ).misfits


def test_no_model_explains_white_noise(run_fit):
    inputs, outputs = np.random.default_rng(0).normal(size=(2, 500))
    assert run_fit("fopdt", {"t": np.arange(500), "input": inputs, "output": outputs}).misfits


def test_each_control_gets_its_own_delay_also_in_the_written_config(run_fit, tmp_path):
    random = np.random.default_rng(0)
    speed, steering = (
        np.repeat(random.uniform(0.3, 2.5, 50), 600),
        np.repeat(random.uniform(-0.4, 0.4, 60), 500),
    )
    steps = 0.001 * 0.9 * delay_signal(speed, 20)
    poses = integrate_poses(steps, 0, steps * np.tan(delay_signal(steering, 150) + 0.02) / 0.33)
    x, y, heading = random.normal(poses[::20], [0.001, 0.001, 0.005]).T
    log = {"t": 0.02 * np.arange(1500), "speed": speed[::20], "steering_angle": steering[::20]}
    result = run_fit("ackermann", log | {"x": x, "y": y, "heading": heading})
    assert result.misfits == []
    assert get_values(result.nuisance["delay"]) == pytest.approx(
        {"speed": 0.02, "steering_angle": 0.15}, abs=0.003
    )
    values = get_values(result.parameters)
    assert [values[name] for name in ("wheel_base", "speed_gain", "steering_offset")] == pytest.approx(
        [0.33, 0.9, 0.02], rel=0.01
    )
    config = load_config(write_files(result, load_config("ackermann"), tmp_path)["config"])
    assert config.driver.delay == pytest.approx(0.02, abs=0.003)
    assert config.estimator.delay == pytest.approx({"speed": 0, "steering_angle": 0.13}, abs=0.003)


def test_a_weak_control_with_a_much_longer_delay(run_fit, tmp_path):
    (tmp_path / "mixer.py").write_text(
        "from dualctl.solver import *\n"
        "model = Model(states=[State('y')], controls=[Control('a'), Control('b')], outputs=[Output('y')],\n"
        "    parameters=[Parameter(name, guess=1, std=2) for name in ('gain_a', 'gain_b')],\n"
        "    dynamics=lambda x, u, k: {'y': (k.gain_a * u.a + k.gain_b * u.b - x.y) / 50},\n"
        "    measure=lambda x, k: {'y': x.y})\n"
    )
    (tmp_path / "mixer.toml").write_text('model = "mixer.py"')
    random = np.random.default_rng(0)
    a, b = np.repeat(random.uniform(-1, 1, (2, 50)), 20, axis=1)
    y = random.normal(simulate_lag(2 * delay_signal(a, 5) - 0.5 * delay_signal(b, 70), 50), 0.01)
    result = run_fit(tmp_path / "mixer.toml", {"t": np.arange(1000), "a": a, "b": b, "y": y})
    assert get_values(result.parameters) == pytest.approx({"gain_a": 2, "gain_b": -0.5}, rel=0.02)
    assert get_values(result.nuisance["delay"]) == pytest.approx({"a": 5, "b": 70}, abs=0.5)


def simulate_motor(kS, kV, kA):
    """Two ramps and two steps, every 0.5 ms, with sticking. Returns time, voltage, position, velocity."""
    times, velocities = 0.0005 * np.arange(48_000), [0.0]
    knots = [0, 1, 6, 6.01, 8, 13, 13.01, 15, 15.01, 17, 17.01, 19, 19.01, 21, 21.01]
    voltages = np.interp(times[::40], knots, [0, 0, 6, 0, 0, -6, 0, 0, 7, 7, 0, 0, -7, -7, 0]).repeat(40)
    for voltage in voltages[:-1].tolist():
        free = velocities[-1] + 0.0005 * (voltage - kV * velocities[-1]) / kA
        velocities.append(np.copysign(max(abs(free) - 0.0005 * kS / kA, 0), free))
    return times, voltages, 0.0005 * np.cumsum(velocities), np.array(velocities)


@pytest.mark.parametrize("is_low_pass", [False, True])
def test_a_filtered_velocity_is_late_and_does_not_bias_the_inertia(run_fit, is_low_pass):
    expected, random = {"kS": 0.6, "kV": 2.4, "kA": 0.3}, np.random.default_rng(0)
    t, voltage, position, true_velocity = simulate_motor(**expected)
    # A 100 ms difference, then a 64 ms moving average: 82 ms of group delay.
    velocity = lfilter(np.ones(128) / 128, 1, (position - delay_signal(position, 200)) / 0.1)
    velocity = simulate_lag(true_velocity, 164) if is_low_pass else velocity
    log = {
        "t": t,
        "voltage": voltage,
        "position": random.normal(position, 2e-4),
        "velocity": random.normal(velocity, 0.005),
    }
    result = run_fit("dc_motor", {name: column[::40] for name, column in log.items()})
    assert result.misfits == []
    assert get_values(result.parameters) == pytest.approx(expected, rel=0.05)
    assert result.nuisance["latency"]["velocity"].value == pytest.approx(0.082, abs=0.01)


@pytest.mark.parametrize("output", ["position", "velocity"])
def test_a_fast_motor_with_one_sensor_needs_no_guesses(run_fit, output):
    expected = {"kS": 0.25, "kV": 0.02, "kA": 0.0015}
    log = dict(zip(("t", "voltage", "position", "velocity"), simulate_motor(**expected), strict=True))
    log[output] = np.random.default_rng(0).normal(log[output], 0.01 if output == "position" else 0.5)
    result = run_fit("dc_motor", {name: log[name][::20] for name in ("t", "voltage", output)})
    assert result.misfits == []
    assert get_values(result.parameters) == pytest.approx(expected, rel=0.05)


def test_a_bias_is_estimated_only_where_there_is_one(run_fit):
    log = sample_log(1)
    assert run_fit(EXAMPLES / "pendulum.toml", log).nuisance.keys() == {"delay"}
    result = run_fit(EXAMPLES / "pendulum.toml", log | {"angle": log["angle"] + 0.1})
    assert result.nuisance["bias"]["angle"].value == pytest.approx(0.1, abs=0.003)
    assert get_values(result.parameters) == pytest.approx(TRUTH, rel=0.03)


def test_an_actuator_lag_is_told_from_a_delay(run_fit):
    log = sample_log(1, seconds=12, process_noise=0.0)
    # The command that the inverse of a 50 ms lag gives, so that the torque is the lag's mean in each sample.
    decay, torque = np.exp(-0.01 / 0.05), log["torque"]
    mean_gain = 5 * (1 - decay)
    command = torque[0] + lfilter([1, -decay], [1 - mean_gain, mean_gain - decay], torque - torque[0])
    result = run_fit(EXAMPLES / "pendulum.toml", log | {"torque": command}, "controls.torque.limits=[-99,99]")
    assert result.nuisance["lag"]["torque"].value == pytest.approx(0.05, rel=0.15)
    assert get_values(result.parameters) == pytest.approx(TRUTH, rel=0.03)


def test_a_model_without_controls_and_its_expression(run_fit, tmp_path):
    (tmp_path / "swing.py").write_text(
        "from dualctl.solver import *\n"
        "model = Model(states=[State('y'), State('rate')], controls=[], outputs=[Output('y')],\n"
        "    parameters=[Parameter('stiffness', guess=9, std=20), Parameter('damping', guess=0, std=1)],\n"
        "    dynamics=lambda x, u, k: {'y': x.rate, 'rate': -k.stiffness * x.y - k.damping * x.rate},\n"
        "    measure=lambda x, k: {'y': x.y},\n"
        "    expressions=[Expression('frequency', 'rad/s', lambda x, u, k: k.stiffness**0.5)])\n"
    )
    (tmp_path / "swing.toml").write_text('model = "swing.py"')
    t = np.arange(600) / 30
    y = np.random.default_rng(0).normal(np.exp(-0.05 * t) * np.cos((25 - 0.05**2) ** 0.5 * t), 0.01)
    result = run_fit(tmp_path / "swing.toml", {"t": t, "y": y})
    assert (result.misfits, result.delay) == ([], None)
    assert get_values(result.parameters) == pytest.approx({"stiffness": 25, "damping": 0.1}, rel=0.01)
    assert result.expressions["frequency"][:2] == pytest.approx(
        (5, result.parameters["stiffness"].std / 10), rel=0.01
    )

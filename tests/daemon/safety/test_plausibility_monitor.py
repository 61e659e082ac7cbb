"""Sensor, motor and model failures with default settings, checked against the simulated plant's state."""

import shutil

import pytest

from dualctl.daemon.embedded import EmbeddedController
from tests.support.plants import CARRIAGE, MODEL_DIRECTORY, PENDULUM, Defects, Plant
from tests.support.trials import read_saved_values, run_trial

EXPECTED_CAUSES = {
    "frozen": "frozen",
    "disconnected": "disconnected",
    "reversed_sensor": "reversed",
    "disabled": "disabled",
    "reversed_motor": "reversed",
}


@pytest.fixture(scope="module", params=[PENDULUM, CARRIAGE], ids=lambda system: system.name)
def system(request):
    return request.param


@pytest.fixture(scope="module")
def calibration_path(system, tmp_path_factory):
    state_directory = tmp_path_factory.mktemp(system.name)
    trial = run_trial(system, Defects(), 99, 8, state_directory)
    assert trial.result.calibrated and not trial.result.fault
    assert read_saved_values(state_directory) == pytest.approx(system.true_parameters, rel=0.15)
    return state_directory / "calibration.json"


def run_failure(system, failure, failure_time, state_directory):
    defects = Defects(failure=failure, failure_time=failure_time, settings=system.goal)
    trial = run_trial(system, defects, 1, failure_time + 2, state_directory)
    assert trial.result.fault and trial.fault_time >= failure_time
    assert "position" in trial.result.fault.message
    assert EXPECTED_CAUSES[failure] in trial.result.fault.message
    assert trial.result.controls is None
    assert trial.peak_limit_ratio < 1


@pytest.mark.parametrize(
    ("failure", "failure_time"),
    [
        *((failure, 0.0) for failure in EXPECTED_CAUSES),
        *((failure, 0.5) for failure in EXPECTED_CAUSES),
    ],
)
def test_a_failure_faults_and_keeps_the_calibration(
    system, calibration_path, failure, failure_time, tmp_path
):
    shutil.copy(calibration_path, tmp_path)
    run_failure(system, failure, failure_time, tmp_path)
    assert (tmp_path / "calibration.json").read_bytes() == calibration_path.read_bytes()


@pytest.mark.parametrize("failure", EXPECTED_CAUSES)
def test_a_failure_in_the_first_run_faults_and_saves_nothing(system, failure, tmp_path):
    run_failure(system, failure, 0.0, tmp_path)
    assert not (tmp_path / "calibration.json").exists()


@pytest.mark.parametrize("seed", range(3))
def test_three_times_the_declared_noise_does_not_fault(system, seed):
    trial = run_trial(system, Defects(noise_factor=3, settings=system.goal if seed % 2 else ()), seed, 4)
    assert trial.result.mode == "running" and not trial.result.fault
    assert trial.peak_limit_ratio < 1


def test_a_model_that_returns_nan_gives_a_model_fault(tmp_path):
    source = (MODEL_DIRECTORY / "pendulum.py").read_text()
    # NaN above a position of 0.3 rad, which the velocity step below reaches.
    source = source.replace("torque / k.inertia", "torque / k.inertia + 1e-6 * np.sqrt(0.3 - x.position)")
    (tmp_path / "pendulum.py").write_text(source)
    plant = Plant(PENDULUM, Defects(), 1)
    with EmbeddedController(shutil.copy(PENDULUM.config_path, tmp_path), ["seed=1"]) as controller:
        controller.start()
        for index in range(300):
            if index == 50:
                plant.velocities[0] = 3.0
            result = controller.update(index * PENDULUM.period, plant.measure())
            plant.advance(result.controls)
    assert result.fault.cause == "model" and "NaN" in result.fault.message
    assert result.controls is None


def test_an_exit_before_a_failure_is_detected_saves_nothing(tmp_path):
    run_trial(PENDULUM, Defects(failure="disabled", failure_time=0.3, settings=PENDULUM.goal), 7, 3, tmp_path)
    assert not (tmp_path / "calibration.json").exists()


def test_a_fault_after_a_real_change_does_not_restore_calibrated():
    """A knock then drives the pendulum past its rate limit, so the fault rolls back past the change."""
    changes = {"parameter_steps": ((6.0, "moment", 1.6),), "settings": PENDULUM.goal}
    trial = run_trial(PENDULUM, Defects(**changes, impacts=((6.35, 1.5),)), 1, 7)
    assert trial.first_calibrated and trial.get_messages("change")
    assert trial.result.fault.cause == "limit"
    assert not trial.result.calibrated

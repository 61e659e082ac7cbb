import json
import shutil

import numpy as np
import pytest

from dualctl.config.loading import load_config
from dualctl.daemon.calibration.store import CalibrationStore
from dualctl.daemon.control.builders import build_model
from dualctl.drivers.interface import Fault
from tests.support.daemons import ROOT, SAMPLES, SimulatedRobot

SECONDS_PER_DAY = 86400
SAMPLE = json.loads((SAMPLES / "calibration-v1.json").read_text())
SAVED_ESTIMATE = SAMPLE["parameters"]["wheel_base"]


@pytest.fixture
def path(tmp_path):
    return shutil.copy(SAMPLES / "calibration-v1.json", tmp_path / "calibration.json")


def open_store(path, *settings, config="paper-create", days=0.0, **options):
    loaded_config = load_config(config, settings)
    return CalibrationStore(
        path,
        loaded_config,
        build_model(loaded_config),
        clock=lambda: SAMPLE["saved_at"] + days * SECONDS_PER_DAY,
        hardware=False,
        **options,
    )


def get_wheel_base_prior(store):
    return store.prior.parameters["wheel_base"][:2]


def run_robot(store, seconds, *settings, config="paper-create"):
    robot = SimulatedRobot(*settings, config=config, prior=store.prior)
    robot.start()
    robot.run(seconds, store, then=store.save_if_due)
    return robot


def test_version_1_opens(path):
    store = open_store(path)
    assert get_wheel_base_prior(store) == pytest.approx((SAVED_ESTIMATE["value"], SAVED_ESTIMATE["std"]))
    assert store.origin == f"the calibration saved 0 s ago in {path}"


def test_values_and_correlations_round_trip(tmp_path):
    store = open_store(tmp_path / "calibration.json", config="paper-arm")
    last_belief = run_robot(store, 1.0, config="paper-arm").tick.belief
    store.finish()
    reloaded = open_store(store.path, config="paper-arm").prior
    np.testing.assert_allclose(reloaded.mean[-4:], last_belief.mean[-4:], rtol=1e-12)
    np.testing.assert_allclose(reloaded.parameter_covariance, last_belief.parameter_covariance, rtol=1e-9)

    with_forget = open_store(store.path, 'calibration.forget=["m2"]', config="paper-arm").prior.parameters
    defaults = open_store(tmp_path / "none.json", config="paper-arm").prior.parameters
    assert with_forget["m2"][:2] == pytest.approx(defaults["m2"][:2])
    assert with_forget["m1"][:2] == pytest.approx(last_belief.parameters["m1"][:2])

    edited = open_store(store.path, "parameters.m1.guess=0.11", config="paper-arm")
    assert edited.origin.endswith("except the edited m1")
    assert edited.prior.parameters["m1"].value == pytest.approx(0.11)
    assert edited.prior.parameters["m2"][:2] == pytest.approx(last_belief.parameters["m2"][:2])


@pytest.mark.parametrize(
    ("days", "settings", "variance"),
    [
        (30, [], 2 * SAVED_ESTIMATE["std"] ** 2),
        (
            1,
            ["parameters.wheel_base.drift=1e-4", "calibration.stale_days=1e9"],
            SAVED_ESTIMATE["std"] ** 2 + 1e-8 * SECONDS_PER_DAY,
        ),
        (1e9, [], 0.3**2),
        (-400, [], SAVED_ESTIMATE["std"] ** 2),
    ],
)
def test_age_inflates_the_variance_up_to_the_prior(path, days, settings, variance):
    assert get_wheel_base_prior(open_store(path, *settings, days=days)) == pytest.approx(
        (SAVED_ESTIMATE["value"], variance**0.5)
    )


@pytest.mark.parametrize(
    ("setting", "expected_prior"),
    [("guess=0.4", (0.4, 0.3)), ("std=0.1", (0.3, 0.1)), ("limits=[0.29, 1.0]", (0.3, 0.3))],
)
def test_a_config_edit_overrides_the_saved_value(path, setting, expected_prior):
    assert get_wheel_base_prior(open_store(path, f"parameters.wheel_base.{setting}")) == pytest.approx(
        expected_prior
    )


def test_a_fresh_run_replaces_the_file_only_after_learning_and_keeps_a_copy(path):
    original_text, store = path.read_text(), open_store(path, fresh="--fresh")
    assert get_wheel_base_prior(store) == pytest.approx((0.3, 0.3)) and "--fresh" in store.origin
    SimulatedRobot(prior=store.prior).run(6.0, store, then=store.save_if_due)
    store.finish()
    assert path.read_text() == original_text
    run_robot(store := open_store(path, fresh="--fresh"), 10.0)
    assert path.read_text() != original_text == path.with_name("calibration-previous.json").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "",
        json.dumps(SAMPLE)[:200],
        json.dumps(SAMPLE | {"version": 2}),
        json.dumps(SAMPLE | {"name": "another"}),
        json.dumps(SAMPLE | {"covariance": [[-1.0]]}),
        json.dumps(SAMPLE | {"covariance": [[float("nan")]]}),
        json.dumps(SAMPLE | {"covariance": [[1.0, 2.0], [3.0]]}),
        json.dumps(SAMPLE | {"probes": [SAMPLE["probes"][0] | {"y": [1.0]}]}),
    ],
    ids=range(8),
)
def test_a_damaged_or_mismatched_file_is_quarantined(path, text, caplog):
    (earlier_path := path.with_name("calibration-set-aside-1.json")).write_text("earlier")
    path.write_text(text)
    store = open_store(path)
    assert get_wheel_base_prior(store) == pytest.approx((0.3, 0.3))
    assert (earlier_path.read_text(), path.with_name("calibration-set-aside-2.json").read_text()) == (
        "earlier",
        text,
    )
    assert str(path) in caplog.text and "set aside" in store.origin and not path.exists()


def test_a_calibration_matches_the_equations_and_not_their_source_text(tmp_path):
    for name in ("pendulum.py", "pendulum.toml"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    config, model, path = tmp_path / "pendulum.toml", tmp_path / "pendulum.py", tmp_path / "calibration.json"
    store = open_store(path, config=config)
    run_robot(store, 0.5, config=config)
    store.finish()
    model.write_text("# A comment\n" + model.read_text())
    assert open_store(path, config=config).origin.startswith("the calibration saved")
    model.write_text(model.read_text().replace("9.81", "1.62"))
    assert "set aside" in open_store(path, config=config).origin


def test_nothing_from_just_before_a_fault_is_saved(tmp_path):
    store = open_store(tmp_path / "calibration.json")
    robot, stds = run_robot(store, 3.0), []
    robot.run(
        7.0, store, then=lambda: (store.save_if_due(), stds.append(robot.tick.parameters["wheel_base"].std))
    )
    robot.controller.supervisor.latch_fault(Fault("bump", "the bumper is pressed"))
    robot.run(10.0, store, then=store.save_if_due)
    store.finish()
    saved = json.loads(store.path.read_text())["parameters"]["wheel_base"]["std"]
    assert saved in stds[: -round(2.0 / 0.06)]


def test_an_unwritable_directory_is_reported_once(tmp_path, caplog):
    (tmp_path / "file").touch()
    run_robot(store := open_store(tmp_path / "file" / "calibration.json"), 10.0)
    assert caplog.text.count("not being saved") == 1 and not store.has_file

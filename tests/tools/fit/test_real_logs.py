"""The examples on logs of real robots, from guesses with 50 % error, against the published values."""

import math

import pytest

from dualctl.config.loading import load_config
from dualctl.tools.fit.pipeline import fit_logs
from tests.support import cascaded_tanks
from tests.support.pendulum_logs import EXAMPLES

EMPS = {"mass": 95.1089, "viscous": 203.5034, "coulomb": 20.3935}
FREE_A = {"wheel_base": 0.201041, "right_diameter": 0.083475, "left_diameter": 0.083531}
FREE_B = {"wheel_base": 0.201006, "right_diameter": 0.083491, "left_diameter": 0.083477}
ARM = {"J": 0.1079, "G": 0.3491, "h": 0.1111}
LOGS = [
    ("emps", "emps/emps.csv"),
    ("diffdrive", "optiodom_diffdrive/free_a.csv"),
    ("diffdrive", "optiodom_diffdrive/free_b.csv"),
    ("two_link_arm", "dfki_two_link_arm/designA_run01.csv"),
]


def fit_parameters(example, paths, published, factors, overrides=()):
    guesses = [
        f"parameters.{name}.guess={value * factor}"
        for (name, value), factor in zip(published.items(), factors, strict=True)
    ]
    result = fit_logs(load_config(EXAMPLES / f"{example}.toml", [*guesses, *overrides]), paths)
    assert result.misfits == []
    return {name: result.parameters[name].value for name in published}


@pytest.mark.parametrize("factors", [(0.5, 1.5, 0.5), (1.5, 0.5, 1.5)])
def test_emps(datasets, factors):
    estimates = fit_parameters("emps", [datasets / "emps/emps.csv"], EMPS, factors)
    assert estimates["mass"] == pytest.approx(EMPS["mass"], rel=0.03)
    assert estimates == pytest.approx(EMPS, rel=0.1)


@pytest.mark.parametrize("factors", [(0.5, 1.5, 1.5), (1.5, 0.5, 1.5), (0.8, 1.2, 0.8)])
@pytest.mark.parametrize(("name", "published"), [("free_a", FREE_A), ("free_b", FREE_B)])
def test_optiodom(datasets, name, published, factors):
    estimates = fit_parameters("diffdrive", [datasets / f"optiodom_diffdrive/{name}.csv"], published, factors)
    assert estimates == pytest.approx(published, rel=0.01)


def test_optiodom_from_the_raw_motive_export_and_wheel_log(datasets):
    options = ["fit.align=true"]
    for side in ("right", "left"):
        options += [f"fit.columns.omega_{side}=ticks_{side}"]
        options += [f"fit.scales.omega_{side}={math.tau / (43.7 * 64) / 0.05}"]
    paths = [datasets / f"optiodom_diffdrive/free_b_{kind}_raw.csv" for kind in ("motive", "wheels")]
    assert fit_parameters("diffdrive", paths, FREE_B, (1.5, 0.5, 0.5), options) == pytest.approx(
        FREE_B, rel=0.01
    )


def test_the_arm_from_guesses_that_make_its_mass_matrix_indefinite(datasets):
    log = datasets / "dfki_two_link_arm/designA_run01.csv"
    estimates = fit_parameters("two_link_arm", [log], ARM, (0.5, 1.5, 1.5), ["parameters.I2.guess=0.012"])
    assert estimates == pytest.approx(ARM, rel=0.1)


def test_cascaded_tanks_free_run_matches_an_output_error_fit(datasets):
    """SciPy's fit scores 0.651 V."""
    path = datasets / "cascaded_tanks/dataBenchmark.csv"
    assert cascaded_tanks.score_free_run(path, cascaded_tanks.fit_with_dualctl(path)) < 0.655


@pytest.mark.parametrize(("example", "log"), LOGS)
def test_the_halves_of_a_log_give_overlapping_intervals(datasets, tmp_path, example, log):
    header, *rows = (datasets / log).read_text().splitlines()
    halves = []
    for part in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
        (tmp_path / "half.csv").write_text("\n".join([header, *part]))
        halves.append(fit_logs(load_config(EXAMPLES / f"{example}.toml"), [tmp_path / "half.csv"]).parameters)
    for name, early in halves[0].items():
        assert abs(early.value - halves[1][name].value) < 1.96 * (early.std + halves[1][name].std), name

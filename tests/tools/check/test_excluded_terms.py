"""`dualctl check` lists the nuisance terms that the estimator excludes."""

import json

import pytest

from tests.support.plants import CARRIAGE, MODEL_DIRECTORY, PENDULUM

CONFOUNDED_BIAS = "the bias of position is confounded with offset"


@pytest.fixture
def offset_config_path(tmp_path):
    """A pendulum whose parameter `offset` has exactly the effect of an output bias."""
    source = (MODEL_DIRECTORY / "pendulum.py").read_text()
    source = source.replace('{"position": x.position}', '{"position": x.position + k.offset}')
    source = source.replace("parameters=[", 'parameters=[Parameter("offset", "rad", guess=0.0, std=0.1),')
    (tmp_path / "offset.py").write_text(source)
    (tmp_path / "offset.toml").write_text('model = "offset.py"')
    return tmp_path / "offset.toml"


def run_check(run_main, config_path, *arguments):
    status, output, _ = run_main("check", str(config_path), "--duration", "0", *arguments)
    assert status == 0
    return output


def get_excluded_terms(run_main, config_path, *arguments):
    return json.loads(run_check(run_main, config_path, "--json", *arguments))["excluded_terms"]


def test_a_confounded_bias_is_listed_in_json_and_text(run_main, offset_config_path):
    assert get_excluded_terms(run_main, offset_config_path) == [CONFOUNDED_BIAS]
    assert f"Not estimated: {CONFOUNDED_BIAS}." in run_check(run_main, offset_config_path).splitlines()


def test_a_disabled_term_is_not_listed(run_main, offset_config_path):
    assert get_excluded_terms(run_main, offset_config_path, "--set", "estimator.bias=false") == []


def test_a_bias_is_excluded_only_if_the_dynamics_do_not_depend_on_position(run_main):
    assert get_excluded_terms(run_main, PENDULUM.config_path) == []
    (reason,) = get_excluded_terms(run_main, CARRIAGE.config_path)
    assert "the bias of position" in reason and "state" in reason

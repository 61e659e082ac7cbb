"""The examples in embedded.md and estimation.md."""

import re

import pytest

from dualctl.daemon.embedded import EmbeddedController
from tests.support.daemons import ROOT


def extract_code_block(page, language):
    (block,) = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return block


def test_the_embedded_example_calibrates(monkeypatch):
    monkeypatch.chdir(ROOT)
    namespace = {}
    exec(extract_code_block("embedded.md", "python"), namespace)
    result = namespace["result"]
    assert result.calibrated and result.fault is None
    for name, expected in {"inertia": 0.06, "moment": 0.15, "damping": 0.03}.items():
        estimate = result.parameters[name]
        assert estimate.value == pytest.approx(expected, abs=4 * estimate.std)


def test_the_estimation_example_fixes_and_omits_terms(tmp_path):
    path = tmp_path / "robot.toml"
    path.write_text(extract_code_block("estimation.md", "toml"))
    with EmbeddedController(path) as controller:
        nuisance = controller.update(0.0, {}).nuisance
    assert nuisance["delay"]["fx"] == (0.02, 0.0, "s")
    assert nuisance["delay"]["fy"].std > 0
    assert "lag" not in nuisance

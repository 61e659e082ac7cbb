import re
import shutil
from pathlib import Path

import pytest

from dualctl.config.loading import load_config
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.control.simulated_clock import create_simulated_driver, run_offline

PAGE = (Path(__file__).parents[2] / "docs" / "tasks.md").read_text()


@pytest.mark.parametrize(
    "sample",
    re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL),
    ids=["goal", "timed", "expressions", "obstacles", "budget"],
)
def test_each_sample_ends_where_it_should(sample, tmp_path):
    (tmp_path / "robot.toml").write_text(sample)
    shutil.copy(Path(__file__).parents[2] / "examples" / "table_arm.py", tmp_path)
    config = load_config(tmp_path / "robot.toml")
    controller = Controller(config)
    driver = create_simulated_driver(controller)
    controller.supervisor.start()
    list(run_offline(controller, driver, 20))
    assert controller.supervisor.fault is None
    if config.expressions:
        values = {name: estimate.value for name, estimate in controller.build_tick().expressions.items()}
        assert values == pytest.approx(config.task.goal, abs=0.02)
    else:
        assert driver.plant.state["x"] == pytest.approx(config.task.goal.get("x", 4.0), abs=0.3)

"""Tasks on expressions and quaternions, in closed loop."""

import math

import numpy as np
import pytest

from dualctl.daemon.control.control_laws import inflate_expression_variances
from dualctl.solver import Belief, evaluate_expressions
from tests.solver.modeling.test_expressions import PENDULUM
from tests.support.daemon_process import DaemonProcess
from tests.support.daemons import SimulatedRobot, run_dualctl, run_json_command, run_rejected_command
from tests.support.expression_tolerances import run_probing
from tests.support.table_arm import CONFIG_PATH, MIN_HEIGHT, run_reach


@pytest.mark.parametrize("goal_height", [0.07, 0.03])
def test_the_tip_reaches_its_goal_or_stops_at_its_limit(goal_height):
    result, payload, tips = run_reach(5, 4.0, f"task.goal.tip_height={goal_height}")
    assert result.fault is None and tips[:, 1].min() > MIN_HEIGHT
    assert tips[-1] == pytest.approx((0.65, max(goal_height, MIN_HEIGHT)), abs=0.012)
    assert result.expressions["tip_height"].value == pytest.approx(tips[-1, 1], abs=0.002)
    assert result.parameters["payload"].value == pytest.approx(payload, abs=0.03)


def test_a_tolerance_on_an_expression_needs_less_probing_than_on_its_parameters():
    probing = run_probing("pendulum", 0, on_expression=True, max_duration=10)
    assert probing.duration < 10 and probing.std <= 1 and abs(probing.error) < 3
    assert (
        run_probing("pendulum", 0, on_expression=False, max_duration=2 * probing.duration).duration
        == math.inf
    )


def test_an_unvalidated_expression_stays_above_its_tolerance_for_the_planner():
    belief = Belief.prior(PENDULUM).with_parameters(np.array([2.0, 0.5]), 1e-6 * np.eye(2))
    inflated = inflate_expression_variances(belief, ["center"])
    assert evaluate_expressions(inflated)["center"].std == pytest.approx(1.25 * 0.01)
    assert np.linalg.matrix_rank(inflated.covariance - belief.covariance) == 1


def test_expressions_are_reported_and_retuned_in_a_running_daemon():
    with DaemonProcess(CONFIG_PATH) as daemon:
        daemon.wait_for_status()
        assert run_json_command("goal", "tip_reach=0.5")["goal"] == {"tip_reach": 0.5, "tip_height": 0.07}
        assert "did you mean tip_reach" in run_rejected_command("goal", "tip_rech=0.5")
        assert daemon.client.set("expressions.tip_reach.tolerance=0.01") == {
            "expressions.tip_reach.tolerance": 0.01
        }
        estimate = daemon.client.status()["expressions"]["tip_reach"]
        assert (estimate["unit"], estimate["tolerance"]) == ("m", 0.01) and 0 < estimate["std"] < 0.01
        assert daemon.client.export()["expressions"].keys() == {"tip_reach", "tip_height"}
        assert "tip_height" in run_dualctl("status").stdout

        daemon.client.set("expressions.tip_height.limits=[2.0, inf]")
        assert "limit: tip_height is" in run_rejected_command("start", status=1)
        assert daemon.client.reload()["expressions.tip_height.limits"] == [MIN_HEIGHT, None]


def test_the_planner_runs_once_per_interval_and_after_a_new_goal():
    robot = SimulatedRobot("planner.interval=0.1", config=CONFIG_PATH)
    robot.start()
    assert not robot.run(1.02).fallback and robot.controller.control_law.plan_count == 11
    robot.controller.apply_tuning(robot.controller.build_tuning(robot.controller.tuning.config, goal={}))
    robot.run(0.01)
    assert robot.controller.control_law.plan_count == 12

"""The wiring test of a differential drive avoids obstacles and the fence, by the emulator's true pose."""

import math

import pytest

from dualctl.daemon.safety.supervisor import Mode
from tests.support.emulated_run import EmulatedRun

OBSTACLE_RADIUS = 0.1  # m


def run_wiring_test(*settings):
    run = EmulatedRun.create_started("create", "seed=1", *settings)
    run.run(4, until=lambda tick: tick.mode is not Mode.STARTING)
    return run


def format_obstacle(clearance):
    """A circle straight ahead of the robot, whose edge is `clearance` (m) from it."""
    return f"task.obstacles=[{{center = [{clearance + OBSTACLE_RADIUS}, 0.0], radius = {OBSTACLE_RADIUS}}}]"


def test_the_unconstrained_path_is_longer_than_the_clearances_below():
    assert max(state["x"] for state in run_wiring_test().true_states) > 0.06


@pytest.mark.parametrize("clearance", [0.035, 0.06])
@pytest.mark.parametrize("marker_heading", [0.0, math.pi])
def test_it_passes_without_reaching_an_obstacle(clearance, marker_heading):
    run = run_wiring_test(format_obstacle(clearance), f"emulator.marker_heading={marker_heading}")
    assert run.tick.mode is Mode.RUNNING
    assert 0.01 < run.get_max_distance() < clearance


@pytest.mark.parametrize("clearance", [0.01, -0.05])
def test_it_faults_without_moving_if_the_clearance_is_too_small(clearance):
    run = run_wiring_test(format_obstacle(clearance))
    assert run.tick.fault.cause == "nudge" and "from an obstacle" in run.tick.fault.message
    assert all(tick.controls is None for tick in run.ticks)
    assert run.get_max_distance() < 0.002


def test_it_stays_inside_a_position_limit():
    run = run_wiring_test("states.x.limits=[-1.0, 0.05]")
    assert run.tick.mode is Mode.RUNNING and run.get_max_distance() < 0.05


@pytest.mark.parametrize("lag", [0.0, 0.3])
def test_it_stays_inside_the_smallest_allowed_fence(lag):
    run = run_wiring_test("task.fence=0.2", f"emulator.lag={lag}")
    assert run.tick.mode is Mode.RUNNING and run.get_max_distance() < 0.2

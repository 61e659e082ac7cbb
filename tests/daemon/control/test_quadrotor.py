import numpy as np
import pytest

from tests.support.mujoco_quadrotor import fly_quadrotor


def test_the_quadrotor_learns_along_its_path_whatever_the_quaternions_signs():
    flight, flipped = (fly_quadrotor(0, 6.0, flip_signs=flip_signs) for flip_signs in (False, True))
    assert flight.result.fault is None and flight.result.calibrated
    assert max(map(abs, flight.get_z_scores().values())) < 3.5
    assert flight.compute_path_error() < 0.05
    np.testing.assert_array_equal(flight.poses, flipped.poses)
    assert flight.result.parameters == flipped.result.parameters


def test_a_goal_of_the_opposite_sign_is_reached_by_the_shorter_turn():
    goal = "task.goal={attitude_w=-0.924, attitude_z=-0.383}"  # 45 degrees, or else 315
    flight = fly_quadrotor(0, 2.0, "task.reference=[]", goal, "planner.probing=false")
    assert flight.result.fault is None and flight.poses[:, 3].min() > 0.85
    assert flight.poses[-1, 3:] == pytest.approx([0.924, 0, 0, 0.383], abs=0.03)

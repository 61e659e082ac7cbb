"""The change detector's decisions, on given statistics."""

import numpy as np

from dualctl.solver import Belief
from dualctl.solver.identification.change_detection import ChangeDetector
from dualctl.solver.identification.validation import Finding
from dualctl.solver.models import paper_cart

PRIOR = Belief.prior(paper_cart.model)


def create_detector(peak):
    detector = ChangeDetector()
    detector.record_fit(np.full(4, peak), Finding(1.0, "friction", "vx", "x"))
    return detector


def test_an_abrupt_change_replaces_a_pending_slow_alarm():
    detector = create_detector(10.0)
    assert detector.find_alarm_level([0, 0, 0, 40], is_learning=False) == 3
    detector.raise_alarm(600, PRIOR, 3)
    assert detector.find_alarm_level([0, 0, 40, 40], is_learning=False) is None
    assert detector.find_alarm_level([40, 0, 0, 40], is_learning=False) == 0
    detector.raise_alarm(700, PRIOR, 0)
    assert detector.find_alarm_level([40, 40, 40, 40], is_learning=False) is None


def test_a_step_must_exceed_earlier_model_error_and_the_last_step():
    step = Finding(6.0, "time", "mass", "x")
    assert not create_detector(30.0).confirm_step(PRIOR, step, 1.0)
    detector = create_detector(10.0)
    assert detector.confirm_step(PRIOR, step, 1.0)
    assert not detector.confirm_step(PRIOR, step, 1.0)
    detector.record_stable_period()
    assert detector.confirm_step(PRIOR, step, 1.0)

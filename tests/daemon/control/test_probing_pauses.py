from dualctl.daemon.control.probing_pauses import ProbingPauses


def test_pauses_are_short_and_start_over_with_each_period_of_probing():
    pauses = ProbingPauses(1.0)
    paused_steps = [step for step in range(1000) if pauses.is_paused(step, is_probing=True)]
    assert paused_steps[0] == 150 and len(paused_steps) < 100
    assert not any(pauses.is_paused(step, is_probing=False) for step in range(1000, 1500))
    assert not any(pauses.is_paused(step, is_probing=True) for step in range(1500, 1640))

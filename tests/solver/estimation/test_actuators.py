"""Delayed commands against a closed form."""

import pytest

from dualctl.solver import Control, Estimator, Model, Nuisance, Output, Parameter, State

MODEL = Model(
    states=[State("x", initial=0.0)],
    controls=[Control(name, limits=(-1, 1)) for name in ("a", "b")],
    parameters=[Parameter("gain", guess=1.0, std=0.1)],
    outputs=[Output("x")],
    dynamics=lambda x, u, k: {"x": k.gain * u.a * u.b},
    measure=lambda x, k: {"x": x.x},
)


@pytest.mark.parametrize(("first_delay", "second_delay"), [(0.02, 0.15), (0.13, 0.01), (0.07, 0.07)])
def test_each_control_switches_at_its_own_delay(first_delay, second_delay):
    """x is the time for which two pulses of 0.2 s overlap."""
    estimator = Estimator(MODEL, 0.2, nuisance=Nuisance(delay={"a": first_delay, "b": second_delay}))
    for time, value in ((0.0, 0.0), (0.1, 1.0), (0.3, 0.0)):
        estimator.apply(time, {"a": value, "b": value})
    assert estimator.belief(1.0).state["x"] == pytest.approx(0.2 - abs(first_delay - second_delay))

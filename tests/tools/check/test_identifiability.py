"""Each expected result follows from the algebra of its model."""

import dataclasses
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from dualctl.solver import Control, Model, ModelError, Output, Parameter, State, load_model
from dualctl.solver.models import get_built_in_model
from dualctl.tools.check.identifiability import find_unidentifiable_sets

EXAMPLES = Path(__file__).parents[3] / "examples"


def build_second_order_model(acceleration, reading=lambda x, k: x.q, initial=None, **guesses):
    return Model(
        states=[State("q", initial=initial), State("v")],
        controls=[Control("f", limits=(-1, 1))],
        parameters=[Parameter(name, guess=guess, std=abs(guess) or 1) for name, guess in guesses.items()],
        outputs=[Output("q")],
        dynamics=lambda x, u, k: {"q": x.v, "v": acceleration(x, u, k)},
        measure=lambda x, k: {"q": reading(x, k)},
    )


def find_sets(model):
    return [tuple(group) for group in find_unidentifiable_sets(model, 0.05 / model.count_substeps(0.05))]


@pytest.mark.parametrize("name", ["pendulum", "cartpole", "quadrotor", "emps", "diffdrive", "two_link_arm"])
def test_every_example_is_identifiable(name):
    assert find_sets(load_model(EXAMPLES / f"{name}.py")) == []


@pytest.mark.parametrize("name", ["paper-cart", "paper-create", "paper-arm"])
def test_the_papers_models_are_identifiable(name):
    assert find_sets(get_built_in_model(name)) == []


def test_only_mass_times_centre_of_mass():
    model = build_second_order_model(
        lambda x, u, k: (u.f - 9.81 * k.mass * k.centre * np.sin(x.q)) / k.inertia,
        mass=1,
        centre=0.2,
        inertia=0.1,
    )
    assert find_sets(model) == [(["mass", "centre"], 1, ["mass * centre"])]


def test_a_ratio_a_power_and_a_sum_are_named():
    model = build_second_order_model(
        lambda x, u, k: u.f * k.gain / k.r**2 - (k.b + 2 * k.c) * x.v, gain=2, r=0.5, b=0.0, c=0.3
    )
    assert find_sets(model) == [(["gain", "r"], 1, ["gain / r^2"]), (["b", "c"], 1, ["b + 2 c"])]


def test_a_parameter_that_cancels_or_is_unused():
    model = build_second_order_model(
        lambda x, u, k: u.f - k.m * 9.81 * np.sin(x.q) / (k.m * k.l), m=3, l=1, spare=1
    )
    assert find_sets(model) == [(["m"], 0, []), (["spare"], 0, [])]


def test_a_sensor_offset_needs_a_known_start_or_a_spring():
    def offset(x, k):
        return x.q + k.offset

    assert find_sets(build_second_order_model(lambda x, u, k: u.f, offset, offset=0)) == [(["offset"], 0, [])]
    assert find_sets(build_second_order_model(lambda x, u, k: u.f, offset, initial=0.0, offset=0)) == []
    assert find_sets(build_second_order_model(lambda x, u, k: u.f - x.q, offset, offset=0)) == []


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_units_and_a_zero_guess_do_not_affect_the_result(size):
    model = build_second_order_model(
        lambda x, u, k: (size * u.f - k.drag * np.tanh(x.v / k.width)) / k.mass + 30 * x.q,
        mass=size,
        drag=0.1 * size,
        width=0.5,
    )
    assert find_sets(model) == []
    assert (
        find_sets(build_second_order_model(lambda x, u, k: k.a * np.sin(k.b * u.f + 1), a=0.0, b=1.0)) == []
    )


def test_the_arms_masses_and_centres_cannot_be_told_apart():
    arm = load_model(EXAMPLES / "two_link_arm.py")

    def dynamics(x, u, k):
        lumped = {"J": k.I1 + k.m2 * k.l1**2, "G": k.m1 * k.r1 + k.m2 * k.l1, "h": k.m2 * k.r2}
        return arm.dynamics(x, u, SimpleNamespace(**vars(k), **lumped))

    physical_guesses = {"m1": 0.56, "m2": 0.6, "r1": 0.3, "r2": 0.18, "I1": 0.053}
    parameters = [Parameter(name, guess=guess, std=guess) for name, guess in physical_guesses.items()]
    parameters += [parameter for parameter in arm.parameters if parameter.name not in ("J", "G", "h")]
    (group,) = find_unidentifiable_sets(
        dataclasses.replace(arm, parameters=parameters, dynamics=dynamics), 0.004
    )
    assert "m1, m2, r1, r2, I1 cannot be told apart: only 3 combinations" in str(group)


def test_equations_that_are_never_finite_are_rejected():
    with pytest.raises(ModelError, match="NaN or infinity"):
        find_sets(build_second_order_model(lambda x, u, k: np.sqrt(-k.a - x.q**2), a=1))

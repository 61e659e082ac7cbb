import dataclasses

import numpy as np
import pytest

from dualctl.solver import Parameter
from dualctl.solver.modeling.signature import draw_sample_points, evaluate_signature, matches_signature
from dualctl.solver.models import get_built_in_model

CART = get_built_in_model("paper-cart")


def with_measurement(function):
    return dataclasses.replace(CART, measure=lambda x, k: {"x": function(x.x), "y": x.y})


def test_a_signature_matches_only_equivalent_equations():
    point = draw_sample_points(CART)[0]
    stored = evaluate_signature(CART, point)
    assert matches_signature(with_measurement(lambda x: np.exp(np.log(x))), point, stored)
    assert not matches_signature(with_measurement(lambda x: 1.0001 * x), point, stored)
    assert not matches_signature(get_built_in_model("paper-arm"), point, stored)
    undefined = with_measurement(lambda x: np.sqrt(x - 2))
    assert not matches_signature(undefined, point, stored)
    assert matches_signature(undefined, point, evaluate_signature(undefined, point))


@pytest.mark.parametrize(
    ("coordinate", "value", "expected"),
    [("linear", 0.05, 0.0), ("linear", 1.0, None), ("inverse", 3.95, 4.0), ("inverse", 0.001, 0.001)],
)
def test_find_active_limit(coordinate, value, expected):
    parameter = Parameter("mass", guess=1.0, std=1.0, limits=(0, 4), coordinate=coordinate)
    assert parameter.find_active_limit(value, 0.1) == pytest.approx(expected)

"""The built-in arm, calibrated, carrying an unknown mass at its tip."""

import dataclasses
from types import SimpleNamespace

from dualctl.solver import Parameter
from dualctl.solver.models import paper_arm


def dynamics(x, u, k):
    loaded = SimpleNamespace(**vars(k))
    loaded.m2 = k.m2 + k.payload
    loaded.center2 = (k.m2 * k.center2 + k.payload * k.a2) / loaded.m2
    loaded.inertia2 = k.inertia2 + k.payload * k.a2**2
    return paper_arm.dynamics(x, u, loaded)


model = dataclasses.replace(
    paper_arm.model,
    parameters=[Parameter("payload", "kg", guess=0.0, std=0.05, limits=(-0.005, 0.2))],
    constants={**paper_arm.CONSTANTS, "a1": 0.15, "a2": 0.15, "m1": 0.092, "m2": 0.077},
    dynamics=dynamics,
)

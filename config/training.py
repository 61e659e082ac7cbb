"""The section that says how policies are trained."""

from typing import Annotated

from pydantic import Field, Strict

from .section import NonNegative, Positive, Section

Range = Annotated[tuple[float, float], Strict(False)]
Schedule = Annotated[tuple[Positive, Positive], Strict(False)]
NamePair = Annotated[list[str], Field(min_length=2, max_length=2)]


class TrainSection(Section):
    """`dualctl train`. A step's reward is minus the distance from `task.goal`, under the states' weights."""

    steps: Annotated[int, Field(ge=1, le=10_000)] = 40
    """Steps in one episode, each of `planner.step` seconds."""
    start: dict[str, Range] = Field(default_factory=dict)
    """[low, high] by state name; other states start at rest. If empty, all start within 1 of the goal."""
    parameters: dict[str, Range] = Field(default_factory=dict)
    """[low, high] by parameter name, drawn uniformly. Others come from their prior, inside their limits."""
    circles: list[NamePair] = Field(default_factory=list)
    """Pairs of parameters that are the cosine and sine of one angle, which is drawn uniformly."""
    effort: NonNegative = 0.0
    """Cost of one step with every control at its limit. Raise it to reduce control effort."""
    tolerance: Positive = 0.05
    """An episode succeeds if it ends within this distance of the goal."""
    history: Annotated[int, Field(ge=1, le=100)] = 1
    """How many past states and actions the `history` policy sees."""
    hidden: Annotated[list[Annotated[int, Field(ge=1)]], Field(max_length=4)] = Field(default=[16, 16])
    """Units in each hidden layer."""
    generations: Annotated[int, Field(ge=1, le=1_000_000)] = 1000
    """Updates of the weights. Training time is proportional to this, `population` and `episodes`."""
    population: Annotated[int, Field(ge=2, le=4096, multiple_of=2)] = 128
    """Perturbations of the policy that each generation tries."""
    episodes: Annotated[int, Field(ge=1, le=4096)] = 16
    """Episodes that each perturbation runs. They run in blocks of 16."""
    exploration: Schedule = (0.1, 0.01)
    """Size of the perturbations in the first generation and in the last."""
    rate: Schedule = (0.03, 0.003)
    """Size of the updates in the first generation and in the last."""
    cases: Annotated[int, Field(ge=1, le=10_000)] = 36
    """Sets of parameters on which a trained policy is evaluated."""
    starts: Annotated[int, Field(ge=1, le=10_000)] = 100
    """Episodes with each of those sets."""

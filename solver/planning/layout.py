"""Which entries of a model's belief the planner carries."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..compiler.matrices import get_triangle_size, pack_triangle, unpack_triangle
from ..modeling.model import Model


@dataclass(frozen=True)
class Layout:
    """The planner's y is the states, then the tracked parameters. The others are constants within a solve.

    Its repr identifies it for `compile_kernels`.
    """

    model: Model = field(repr=False)
    tracked_parameters: tuple[int, ...]
    """Indices into the model's parameters, ascending."""
    angle_states: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        indices = tuple(i for i, state in enumerate(self.model.states) if state.angle)
        object.__setattr__(self, "angle_states", indices)

    @property
    def state_count(self) -> int:
        return len(self.model.states)

    @property
    def control_count(self) -> int:
        return len(self.model.controls)

    @property
    def size(self) -> int:
        return self.state_count + len(self.tracked_parameters)

    @cached_property
    def indices(self) -> list[int]:
        """Of the planner's y, in the model's y."""
        return [*range(self.state_count), *(self.state_count + i for i in self.tracked_parameters)]

    @property
    def controllable_indices(self) -> list[int]:
        """The entries of z = (y, u) that a plan moves: all but the parameters."""
        return [*range(self.state_count), *range(self.size, self.size + self.control_count)]

    @cached_property
    def packed_indices(self) -> np.ndarray:
        """Of the marginal belief over the planner's y, in `Belief.packed`."""
        size = self.model.size
        entries = unpack_triangle(size + np.arange(get_triangle_size(size)), size)
        return np.append(self.indices, pack_triangle(entries[np.ix_(self.indices, self.indices)])).astype(int)

"""The unknowns of an offline fit: the model's parameters, then the nuisance terms that are estimated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...solver import Model
from ...solver.identification.layout import Setting, create_layout
from ...solver.identification.nuisance import TERM_KINDS, Nuisance, get_term_names, iterate_fixed_values
from ...solver.identification.objective import Objective, Prior
from .log_predictor import LogPredictor

_BOUND_STDS = 10.0


class Term(NamedTuple):
    """One unknown, with a prior of mean zero."""

    kind: str
    """A field of `Layout`."""
    indices: tuple[int, ...]
    """The controls or outputs that share its value."""
    std: float

    def get_layout_indices(self, model: Model) -> list[int]:
        offset = getattr(create_layout(model), self.kind)
        return [offset + index for index in self.indices]


STRETCH = Term("stretch", (0,), 0.01)


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    nuisance: Nuisance
    delay: float | None = None
    """s, common to all controls. None estimates it."""
    is_clock_free: bool = False
    """Estimate the rate of the controls' clock too, and allow any negative delay."""
    fixed_noise: Mapping[int, float] = field(default_factory=dict)
    """Levels by their index in `Setting.noise`."""
    gate: float = 6.0
    """Standard deviations beyond which an error is an outlier or a jump."""
    allows_jumps: bool = False
    shares_delay: bool = False
    """The controls are read together, so one delay serves them all."""

    def find_free_indices(self, model: Model, kind: str) -> tuple[int, ...]:
        """The controls or outputs whose term of this kind may be estimated."""
        if getattr(self.nuisance, kind) is False or (kind in ("delay", "lag") and self.delay is not None):
            return ()
        fixed_values = dict(iterate_fixed_values(model, self.nuisance, kind))
        return tuple(i for i in range(len(get_term_names(model, kind))) if i not in fixed_values)

    def create_values(self, model: Model) -> np.ndarray:
        """The guesses and the fixed terms, in the order of `Layout`."""
        layout = create_layout(model)
        values = np.zeros(layout.value_count)
        values[: layout.delay] = model.initial_mean[len(model.states) :]
        values[layout.get_slice("delay")] = self.delay or 0.0
        for kind in TERM_KINDS:
            for index, value in iterate_fixed_values(model, self.nuisance, kind):
                values[getattr(layout, kind) + index] += value
        return values


def create_objective(
    predictor: LogPredictor, terms: Sequence[Term] = (), fixed: Setting | None = None
) -> Objective:
    """The parameters of `fixed` are held constant."""
    layout, model = predictor.layout, predictor.model
    columns = np.full(layout.size, -1)
    columns[: layout.delay] = range(layout.delay)
    rows = [
        (parameter.to_coordinate(parameter.guess), parameter.coordinate_std, *parameter.coordinate_limits)
        for parameter in model.parameters
    ]
    for term in terms:
        columns[term.get_layout_indices(model)] = len(rows)
        bound = _BOUND_STDS * term.std
        rows.append((0, term.std, 0 if term.kind in ("lag", "latency") else -bound, bound))
    mean, std, low, high = np.array(rows, dtype=float).T
    if fixed:
        low[: layout.delay] = high[: layout.delay] = fixed.values[: layout.delay]
    return Objective(predictor, Prior(columns, mean, np.diag(std**2), low, high))


def get_coordinates(model: Model, setting: Setting) -> np.ndarray:
    return setting.values[: len(model.parameters)]


def get_term_value(model: Model, setting: Setting, term: Term) -> float:
    return setting.values.item(term.get_layout_indices(model)[0])


def set_term_value(model: Model, setting: Setting, term: Term, value: float | np.ndarray) -> Setting:
    values = setting.values.copy()
    values[term.get_layout_indices(model)] = value
    return setting._replace(values=values)


def split_clock_error(model: Model, setting: Setting) -> tuple[float, float, Setting]:
    """The shortest delay (s), the stretch, and the setting that remains once a clock absorbs both."""
    layout, values = create_layout(model), setting.values.copy()
    delay, stretch = float(values[layout.get_slice("delay")].min()), values.item(layout.stretch)
    values[layout.get_slice("delay")] -= delay
    values[layout.stretch] = 0
    return delay, stretch, setting._replace(values=values)

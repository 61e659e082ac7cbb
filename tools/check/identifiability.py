"""Structural identifiability: the parameters that no experiment can determine, at any noise level.

A parameter is identifiable if no change to it, to the others and to the unknown initial states leaves every
output as it was. The test is the rank of d outputs / d parameters, differentiated exactly along simulated
runs with random controls. It is local: it does not see a second, distant solution such as a flipped sign.
"""

from fractions import Fraction
from typing import NamedTuple

import casadi as ca
import numpy as np

from ...solver import Model, ModelError
from ...solver.modeling.discretization import advance

# Each run's steps, their fraction of the longest stable one, and the size of its initial states. Some effects
# are fast and some slow; friction shows only at speeds of both signs, or near rest.
_RUNS = ((80, 0.05, 1), (80, 0.3, -1), (80, 1, 1), (80, 1, -1), (200, 1, 0), (300, 1, -0.1), (1000, 1, 1))
_MAX_GROWTH = 1e4  # of a sensitivity; an unstable run is truncated there, before it dominates the rest
_ROUNDING_TOLERANCE = 1e-11
_NULL_TOLERANCE = 1e-7  # singular values below this, with columns of unit length, are zero
_COUPLING_TOLERANCE = 1e-6


class UnidentifiableSet(NamedTuple):
    """Parameters that cannot be distinguished, or one that has no effect of its own."""

    names: list[str]
    rank: int
    """How many combinations of them can be learned."""
    combinations: list[str]
    """Those combinations, if they are products or sums."""

    def __str__(self) -> str:
        if not self.rank:
            return (
                f"{', '.join(self.names)} cannot be learned: no output depends on it, or the unknown initial "
                "state has the same effect. Make it a constant, or add a sensor"
            )
        identifiable = (
            " and ".join(self.combinations) or f"{self.rank} combination{'s' * (self.rank > 1)} of them"
        )
        return (
            f"{', '.join(self.names)} cannot be told apart: only {identifiable} can be learned. Measure "
            f"{len(self.names) - self.rank} of them and make those constants, or fit the combinations"
        )


def find_unidentifiable_sets(model: Model, step: float) -> list[UnidentifiableSet]:
    """`step`, in seconds, is a stable RK4 step, or a discrete model's own."""
    random = np.random.default_rng(0)
    step_function = _build_step_function(model)
    # Two points, since a guess such as zero can be special, and a formula must hold at both.
    points = [_draw_generic_values(model, random) for _ in range(2)]
    projectors = [_find_null_space(model, step_function, step, values, random) for values in points]
    unidentifiable_sets = []
    for group in find_coupled_groups(projectors[0][0]):
        spaces = [(null_space[np.ix_(group, group)], scale[group]) for null_space, scale in projectors]
        rank = len(group) - round(np.trace(spaces[0][0]))
        names = [model.parameter_names[i] for i in group]
        rows = [np.linalg.eigh(null_space)[1][:, :rank].T * scale for null_space, scale in spaces]
        products = _find_common_rows(
            [basis * values[group] for basis, values in zip(rows, points, strict=True)]
        )
        combinations = [_format_product(names, row) for row in products if _are_simple_powers(products)]
        unidentifiable_sets.append(
            UnidentifiableSet(
                names, rank, combinations or [format_sum(names, row) for row in _find_common_rows(rows)]
            )
        )
    return unidentifiable_sets


def _draw_generic_values(model: Model, random: np.random.Generator) -> np.ndarray:
    values = []
    for parameter in model.parameters:
        half_range = 0.2 * (min(parameter.std, abs(parameter.guess)) or parameter.std)
        values.append(
            random.uniform(
                max(parameter.guess - half_range, parameter.limits[0]),
                min(parameter.guess + half_range, parameter.limits[1]),
            )
        )
    return np.array(values)


def _build_step_function(model: Model) -> ca.Function:
    """(y beside dy/dy0, u, dt) -> the same one step later, and d outputs / dy0."""
    y, sensitivity = ca.SX.sym("y", model.size), ca.SX.sym("s", model.size, model.size)
    u, dt = ca.SX.sym("u", len(model.controls)), ca.SX.sym("dt")
    next_y, outputs = advance(model, y, u, dt), model.traced(y, u)[1]
    next_augmented = ca.horzcat(next_y, ca.jacobian(next_y, y) @ sensitivity)
    sensitivities = ca.densify(ca.jacobian(outputs, y) @ sensitivity)
    return ca.Function(
        "step", [ca.horzcat(y, sensitivity), u, dt], [ca.densify(next_augmented), sensitivities]
    )


def _find_null_space(
    model: Model, step_function: ca.Function, max_step: float, values: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The projector onto changes that no output shows, and what multiplies each value in that space."""
    slopes = np.array(
        [parameter.slope(value) for parameter, value in zip(model.parameters, values, strict=True)]
    )
    sizes = np.array([abs(parameter.guess) or parameter.std for parameter in model.parameters])
    unknown = np.flatnonzero(~model.has_initial_value)
    blocks = []
    for count, step_fraction, size in _RUNS:
        sensitivities = _simulate_sensitivities(
            model, step_function, values, count, model.step or max_step * step_fraction, size, random
        )
        sensitivities[:, :, len(model.states) :] *= slopes * sizes
        sensitivities /= np.abs(sensitivities).max(
            axis=(0, 2), keepdims=True, initial=1e-300
        )  # normalize each output
        rows = sensitivities.reshape(-1, model.size)
        by_start, by_parameter = rows[:, unknown], rows[:, len(model.states) :]
        if len(sensitivities) > 2:
            blocks.append(
                by_parameter - by_start @ np.linalg.lstsq(by_start, by_parameter, _ROUNDING_TOLERANCE)[0]
            )
    if not blocks:
        raise ModelError(
            "the equations give NaN or infinity near the guesses; look for a division by zero or the root of "
            "a negative number, or give the states `initial` values or `limits`"
        )
    stacked = np.vstack([*blocks, np.zeros((len(values), len(values)))])
    lengths = np.linalg.norm(stacked, axis=0)
    lengths[lengths < _ROUNDING_TOLERANCE * len(stacked) ** 0.5] = np.inf
    _, singular, directions = np.linalg.svd(stacked / lengths, full_matrices=False)
    null_space = directions[singular < _NULL_TOLERANCE]
    return null_space.T @ null_space, np.nan_to_num(lengths, posinf=1) / sizes


def _simulate_sensitivities(
    model: Model,
    step_function: ca.Function,
    values: np.ndarray,
    count: int,
    dt: float,
    size: float,
    random: np.random.Generator,
) -> np.ndarray:
    """d outputs / dy0 at each step of one run, indexed [step, output, unknown]."""
    start = [
        np.clip(size * random.uniform(0.1, 1), *state.limits) if state.initial is None else state.initial
        for state in model.states
    ] + [parameter.to_coordinate(value) for parameter, value in zip(model.parameters, values, strict=True)]
    low, high = model.finite_control_limits
    controls = random.uniform(low, high, (20, len(low))).repeat(count // 20, axis=0)
    results = step_function.mapaccum(count).call(
        [np.column_stack([start, np.eye(model.size)]), controls.T, dt]
    )
    sensitivities = results[1].full().reshape(len(model.outputs), count, model.size).transpose(1, 0, 2)
    by_state = results[0].full().reshape(model.size, count, -1)[:, :, 1 : 1 + len(model.states)]
    growth = np.abs(by_state).max(axis=(0, 2))
    is_valid = (growth < _MAX_GROWTH * max(1, growth[0])) & np.isfinite(sensitivities).all(axis=(1, 2))
    return sensitivities[np.logical_and.accumulate(is_valid)]


def find_coupled_groups(null_space: np.ndarray) -> list[list[int]]:
    coupled = np.abs(null_space) > _COUPLING_TOLERANCE
    coupled |= np.diag(coupled.any(axis=0))
    for _ in range(len(coupled).bit_length()):
        coupled = coupled @ coupled
    return [list(group) for group in sorted({tuple(np.flatnonzero(row).tolist()) for row in coupled} - {()})]


def _find_common_rows(spaces: list[np.ndarray]) -> np.ndarray:
    """The rows in reduced echelon form, if that is the same at every point; else no rows."""
    first, second = map(_reduce_to_echelon_form, spaces)
    return first if np.allclose(first, second, rtol=1e-4, atol=1e-6) else first[:0]


def _reduce_to_echelon_form(rows: np.ndarray) -> np.ndarray:
    pivots: list[int] = []
    unit_columns = rows / np.linalg.norm(rows, axis=0).clip(1e-300)
    for column in range(rows.shape[1] if len(rows) else 0):
        if np.linalg.matrix_rank(unit_columns[:, [*pivots, column]], 1e-6) > len(pivots):
            pivots.append(column)
    return np.linalg.lstsq(rows[:, pivots], rows)[0].round(7)


def _are_simple_powers(powers: np.ndarray) -> bool:
    return bool(np.allclose(powers * 6, np.round(powers * 6), atol=1e-3))


def _format_product(names: list[str], powers: np.ndarray) -> str:
    text = ""
    for name, power in zip(names, powers, strict=True):
        if size := abs(Fraction(power).limit_denominator(6)):
            text += f" {'*' if power > 0 else '/'} {name}" + (f"^{float(size):.3g}" if size != 1 else "")
    return text[3:]


def format_sum(names: list[str], weights: np.ndarray) -> str:
    terms = (
        f" {'+' if weight > 0 else '-'} {f'{abs(weight):.4g} '.removeprefix('1 ')}{name}"
        for name, weight in zip(names, weights, strict=True)
        if weight
    )
    return "".join(terms)[3:]

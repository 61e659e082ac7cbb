"""The charts and page sections that judge a calibration, for `report` and `fit` alike."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from ...solver import Estimate
from ...solver.identification.intervals import measure_autocorrelation
from ..intervals import STDS_FOR_95, format_interval
from .chart import Chart, compute_range, format_label
from .page import Cell, PageSection, Table

_STRONG_CORRELATION, _NOTABLE_CORRELATION = 0.95, 0.7
_MAX_MATRIX_SIZE, _MAX_PAIR_COUNT = 12, 20
_LAG_COUNT = 40


def build_estimate_table(estimates: Mapping[str, Estimate], tolerances: Mapping[str, float | None]) -> Table:
    rows = []
    for name, estimate in estimates.items():
        tolerance, cells = tolerances.get(name), ["", ""]
        if tolerance and math.isfinite(tolerance):
            is_met = estimate.std <= tolerance
            text = f"{'met' if is_met else 'not met'}: {estimate.std / tolerance:.3g} times the tolerance"
            cells = [f"{tolerance:.3g}", Cell(text, "good" if is_met else "warning")]
        rows.append([name, format_interval(estimate._asdict()), f"{estimate.std:.3g}", *cells])
    return Table(["parameter", "value, with 95 % interval", "standard deviation", "tolerance", ""], rows)


def build_correlation_section(names: Sequence[str], covariance: np.ndarray | None) -> PageSection:
    if covariance is None or len(names) < 2:
        text = "There is only one parameter." if len(names) < 2 else "The covariance was not recorded."
        return PageSection("Correlations", [text])
    stds = np.sqrt(np.abs(covariance.diagonal()))
    with np.errstate(all="ignore"):
        matrix = np.nan_to_num(covariance / np.outer(stds, stds))
    pairs = sorted(itertools.combinations(range(len(names)), 2), key=lambda pair: -abs(matrix[pair]))
    pairs = pairs[:_MAX_PAIR_COUNT]
    strong_pairs = [
        f"{names[i]} and {names[j]}" for i, j in pairs if abs(matrix[i, j]) >= _STRONG_CORRELATION
    ]
    text = f"No two parameters are correlated by {_STRONG_CORRELATION} or more."
    if strong_pairs:
        text = (
            f"The data hardly separate {'; '.join(strong_pairs)}. Use each pair's values together, "
            "or collect other motion."
        )
    if len(names) > _MAX_MATRIX_SIZE:
        rows = [[names[i], names[j], _format_correlation(matrix[i, j])] for i, j in pairs]
        return PageSection("Correlations", [text], Table(["strongest pairs", "", "correlation"], rows))
    rows = [[name, *map(_format_correlation, matrix[i, :i])] for i, name in enumerate(names) if i]
    return PageSection("Correlations", [text], Table(["", *names[:-1]], rows))


def build_prediction_charts(
    name: str, unit: str, times: np.ndarray, measured: np.ndarray, predicted: np.ndarray
) -> list[Chart]:
    """The two signals, then their difference. NaN in `times` breaks the lines."""
    x_range = compute_range(times)
    comparison = Chart(format_label(name, unit), x_range=x_range, y_range=compute_range(measured))
    comparison.add_line("measured", times, measured)
    comparison.add_line("predicted", times, predicted)
    error = Chart(format_label(f"{name}: measured minus predicted", unit), x_range=x_range)
    error.add_line("error", times, measured - predicted)
    error.fit_y_range("error")
    return [comparison, error]


def build_residual_section(residuals: Mapping[str, np.ndarray], cause: str | None) -> PageSection:
    """`residuals` are each output's consecutive one-step errors, in predicted standard deviations."""
    rows, charts, correlated_names = [], [], []
    for name, errors in residuals.items():
        errors = errors[np.isfinite(errors)]
        if len(errors) <= 2 * _LAG_COUNT or not errors.any():
            rows.append([name, f"{len(errors):,}", "", "", "too few samples"])
            continue
        correlation = measure_autocorrelation(errors)
        correlated_names += [name] * bool(correlation)
        verdict = (
            Cell(f"correlated, up to {correlation:.2f}", "warning") if correlation else Cell("white", "good")
        )
        rms = np.sqrt(np.mean(errors**2))
        rows.append([name, f"{len(errors):,}", f"{errors.mean():+z.2f}", f"{rms:.2f}", verdict])
        charts.append(_build_autocorrelation_chart(name, errors))
    if cause:
        finding = f"Likely missing effect: {cause}."
    elif correlated_names:
        finding = (
            f"The residuals of {', '.join(correlated_names)} are correlated, but no check has named a "
            "missing effect. Look for colored sensor noise, a delay or a disturbance."
        )
    else:
        finding = (
            "No check has found a missing effect." if charts else "There are too few residuals to judge."
        )
    explanation = (
        "Residuals are one-step prediction errors, in predicted standard deviations. "
        "Those of a right model are white, with a mean of 0; the RMS is 1 if the noise levels are right."
    )
    table = Table(["output", "samples", "mean", "RMS", "autocorrelation"], rows)
    return PageSection("Residuals", [finding, explanation], table, charts)


def compute_autocorrelation(errors: np.ndarray, lags: Sequence[int]) -> np.ndarray:
    return np.array([errors[lag:] @ errors[:-lag] for lag in lags]) / (errors @ errors)


def _build_autocorrelation_chart(name: str, errors: np.ndarray) -> Chart:
    lags, bound = range(1, _LAG_COUNT + 1), np.full(2, STDS_FOR_95 / math.sqrt(len(errors)))
    chart = Chart(f"{name}: autocorrelation", x_range=(1, _LAG_COUNT), x_label="lag (samples)")
    chart.add_band("chance", np.array(chart.x_range), -bound, bound)
    chart.add_line("value", lags, compute_autocorrelation(errors.clip(-5, 5), lags))
    chart.y_range = compute_range(chart.layers["value"][1], (-0.3, 0.3))
    return chart


def _format_correlation(value: float) -> Cell:
    level = (
        "bad"
        if abs(value) >= _STRONG_CORRELATION
        else "warning"
        if abs(value) >= _NOTABLE_CORRELATION
        else ""
    )
    return Cell(f"{value:+.2f}", level)

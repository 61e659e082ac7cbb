"""A fit's plot and its HTML page."""

import contextlib
from typing import BinaryIO

import numpy as np
import tomli_w

from ...config.schema import Config
from ...daemon.control.builders import build_task, get_planner_step
from ...solver import Model, ModelError, Output
from ...solver.planning.information_weights import get_tolerances
from ...solver.planning.problem import Problem
from ..plotting.assessment import (
    build_correlation_section,
    build_estimate_table,
    build_prediction_charts,
    build_residual_section,
)
from ..plotting.chart import Chart
from ..plotting.drawing import draw_sheet
from ..plotting.page import Cell, PageSection, Table, render_page
from .pipeline import Fit
from .prediction import Prediction
from .summary import describe_verdict, list_estimates

_MAX_OUTPUT_COUNT = 8
_MAX_POINT_COUNT = 6000


def draw_fit(fit: Fit, file: BinaryIO) -> None:
    """For the `_MAX_OUTPUT_COUNT` outputs with the largest errors."""
    scores = fit.prediction.scores
    worst_names = sorted(scores, key=lambda name: -scores[name].relative_error)[:_MAX_OUTPUT_COUNT]
    outputs = [output for output in fit.model.outputs if output.name in worst_names]
    sections = {
        f"{title}, predicted up to {prediction.horizon:.2g} s ahead": _build_charts(fit, prediction, outputs)
        for title, prediction in _get_predictions(fit).items()
    }
    draw_sheet(file, "png", describe_verdict(fit), sections, 2)


def render_fit_page(fit: Fit, config: Config) -> str:
    model, estimates, tolerances = fit.model, dict(list_estimates(fit)), _get_tolerances(fit.model, config)
    table = config.model_dump(exclude_unset=True, exclude_none=True)
    sections = [
        PageSection("Parameters", fit.notes, build_estimate_table(estimates, tolerances)),
        build_correlation_section(model.parameter_names, fit.correlations),
        *(_build_prediction_section(fit, *item) for item in _get_predictions(fit).items()),
        build_residual_section(fit.residuals, fit.likely_cause),
        *(
            [PageSection("For diff_drive_controller", code=fit.controller_yaml)]
            if fit.controller_yaml
            else []
        ),
        PageSection("Config", code=tomli_w.dumps(table)),
    ]
    subtitle = f"{len(fit.prediction.times):,} samples; {fit.outlier_count:,} outliers were left out."
    verdict = Cell(describe_verdict(fit), "bad" if fit.misfits else "good")
    unmet_count = sum(estimates[name].std > limit for name, limit in tolerances.items() if name in estimates)
    if unmet_count and not fit.misfits:
        verdict = Cell(f"{verdict.text} It leaves {unmet_count} of the tolerances unmet.", "warning")
    return render_page(f"{config.name}: fit report", subtitle, verdict, sections)


def _get_tolerances(model: Model, config: Config) -> dict[str, float]:
    """Those that `run` would apply. A model without controls has only those that it declares."""
    tolerances = {
        variable.name: variable.tolerance
        for variable in (*model.parameters, *model.expressions)
        if variable.tolerance
    }
    with contextlib.suppress(ModelError):  # a fit does not need a valid task
        problem = Problem(model, build_task(config, model), get_planner_step(config, model))
        tolerances |= zip(model.parameter_names, get_tolerances(problem), strict=True)
    return tolerances


def _get_predictions(fit: Fit) -> dict[str, Prediction]:
    return {"Fitted log": fit.prediction} | ({"Validation log": fit.validation} if fit.validation else {})


def _build_prediction_section(fit: Fit, title: str, prediction: Prediction) -> PageSection:
    outputs = [output for output in fit.model.outputs if output.name in prediction.scores]
    rows = [
        [
            output.name,
            f"{prediction.scores[output.name].rms:.2g} {output.unit}",
            f"{min(prediction.scores[output.name].relative_error, 9.99):.0%}",
            f"{fit.output_noise[output.name]:.2g} {output.unit}" if output.name in fit.output_noise else "",
        ]
        for output in outputs
    ]
    return PageSection(
        f"{title}: prediction against measurement",
        [f"Each prediction runs open loop, from the logged controls, for up to {prediction.horizon:.2g} s."],
        Table(["output", "RMS error", "of the motion", "sensor noise"], rows),
        _build_charts(fit, prediction, outputs),
        has_wide_charts=True,
    )


def _build_charts(fit: Fit, prediction: Prediction, outputs: list[Output]) -> list[Chart]:
    charts = []
    for output in outputs:
        column = fit.model.output_names.index(output.name)
        indices = np.flatnonzero(np.isfinite(prediction.measured[:, column]))
        indices = indices[:: 1 + len(indices) // _MAX_POINT_COUNT]
        signals = (
            prediction.times[indices],
            prediction.measured[indices, column],
            prediction.predicted[indices, column],
        )
        restarts = np.flatnonzero(np.diff(prediction.windows[indices])) + 1
        # Breaks would hide the lines if decimation leaves few points in each window.
        restarts = restarts if 4 * len(restarts) < len(indices) else restarts[:0]
        charts += build_prediction_charts(
            output.name, output.unit, *np.insert(signals, restarts, np.nan, axis=1)
        )
    return charts

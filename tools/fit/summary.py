"""A fit's result for the terminal, and as JSON."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from ...solver import Estimate
from ...solver.identification.nuisance import encode_nuisance
from ..cli.terminal.tables import create_table
from ..intervals import format_interval_parts
from .pipeline import Fit
from .prediction import Prediction


def describe_verdict(fit: Fit) -> str:
    if fit.misfits:
        return f"The model does not fit the data: {'; '.join(fit.misfits)}."
    error_fraction = max(fit.prediction.relative_error, 0.01)
    return f"The model explains the data, to within {error_fraction:.0%} of the motion."


def list_nuisance_estimates(fit: Fit) -> list[tuple[str, Estimate]]:
    """The estimated terms with their labels. A delay that all controls share is listed once."""
    rows = []
    for kind, estimates in fit.nuisance.items():
        if kind == "delay" and fit.delay and len(set(estimates.values())) == 1:
            rows.append(("(command delay)", fit.delay))
        else:
            rows += [
                (f"({kind} of {name})", estimate) for name, estimate in estimates.items() if estimate.std
            ]
    return rows


def list_estimates(fit: Fit) -> list[tuple[str, Estimate]]:
    return [*fit.parameters.items(), *fit.expressions.items(), *list_nuisance_estimates(fit)]


def encode_fit(fit: Fit, files: Mapping[str, Path]) -> dict[str, Any]:
    def encode_scores(prediction: Prediction) -> dict[str, Any]:
        outputs = {
            name: {"rms": score.rms, "unexplained": score.relative_error, "correlation": score.correlation}
            for name, score in prediction.scores.items()
        }
        return {"horizon": prediction.horizon, "outputs": outputs}

    return {
        "parameters": {name: estimate._asdict() for name, estimate in fit.parameters.items()},
        "expressions": {name: estimate._asdict() for name, estimate in fit.expressions.items()},
        "model_fits": not fit.misfits,
        "verdict": describe_verdict(fit),
        "likely_cause": fit.likely_cause,
        "notes": fit.notes,
        "delay": fit.delay and fit.delay._asdict(),
        "nuisance": encode_nuisance(fit.nuisance),
        "noise": {"states": fit.state_noise, "outputs": fit.output_noise},
        "clocks": {str(path): clock._asdict() for path, clock in fit.clocks.items()},
        "samples": len(fit.prediction.times),
        "outliers": fit.outlier_count,
        "dropped_rows": fit.dropout_count,
        "prediction": encode_scores(fit.prediction),
        "validation": fit.validation and encode_scores(fit.validation),
        "controller_yaml": fit.controller_yaml,
        "files": {kind: str(path) for kind, path in files.items()},
    }


def print_fit(fit: Fit, files: Mapping[str, Path]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    table = create_table("parameter", "value", "95 % interval", "unit")
    for name, estimate in list_estimates(fit):
        value, half_width, exponent = format_interval_parts(estimate.value, estimate.std)
        table.add_row(name, value + exponent, f"± {half_width}{exponent}", estimate.unit)
    console.print(table, "")

    predictions = {"error": fit.prediction} | ({"on validation": fit.validation} if fit.validation else {})
    table = create_table(
        "output",
        "noise",
        *(f"{title}, {prediction.horizon:.3g} s ahead" for title, prediction in predictions.items()),
        "unit",
    )
    for output in fit.model.outputs:
        if output.name in fit.output_noise:
            scores = [prediction.scores.get(output.name) for prediction in predictions.values()]
            cells = [
                f"{score.rms:.2g} ({min(score.relative_error, 9.99):.0%} of motion)" if score else ""
                for score in scores
            ]
            table.add_row(output.name, f"{fit.output_noise[output.name]:.2g}", *cells, output.unit)
    console.print(table, "")

    console.print(describe_verdict(fit), style="bold red" if fit.misfits else "bold green", soft_wrap=True)
    lines = [
        f"Used {len(fit.prediction.times):,} samples; outliers left out: {fit.outlier_count:,}.",
        *fit.notes,
    ]
    lines += [f"Likely cause: {fit.likely_cause}."] if fit.misfits and fit.likely_cause else []
    lines += [
        f"{path.name} starts at {clock.start:.3f} s on the controls' clock, "
        f"where its second lasts {clock.rate:.5f} s."
        for path, clock in fit.clocks.items()
    ]
    lines += [f"Wrote the {kind} to {path}" for kind, path in files.items()]
    console.print("\n".join(lines), soft_wrap=True)
    if fit.controller_yaml:
        console.print(f"\n{fit.controller_yaml}", soft_wrap=True)

"""A fit's output files: a plot, an HTML report, and a config that `run` starts from."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from ...config import InputError
from ...config.loading import amend_config
from ...config.schema import Config
from ...solver import Estimate
from ...solver.modeling.expressions import get_expression_tolerances
from ...solver.planning.information_weights import DEFAULT_TOLERANCE
from ..new_files import find_unused_path
from .pipeline import Fit
lazy from .plot import draw_fit, render_fit_page


def write_files(fit: Fit, config: Config, output_directory: Path) -> dict[str, Path]:
    """Uses the first unused stem of NAME-fit, NAME-fit-2, ..."""
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        # A config's name is its stem cut to 40 characters, and the fitted one needs a name of its own.
        plot_path = find_unused_path(output_directory / f"{config.name[:30]}-fit.png", ".toml", ".html")
        files = {
            "plot": plot_path,
            "config": plot_path.with_suffix(".toml"),
            "report": plot_path.with_suffix(".html"),
        }
        with files["config"].open("x", encoding="utf-8") as file:
            file.write(_render_fitted_config(fit, config, output_directory))
        with files["plot"].open("xb") as file:
            draw_fit(fit, file)
        with files["report"].open("x", encoding="utf-8") as file:
            file.write(render_fit_page(fit, config))
    except OSError as error:
        raise InputError(
            f"{error.filename or output_directory}: {error.strerror}; choose a directory with --output"
        ) from None
    return files


def _render_fitted_config(fit: Fit, config: Config, output_directory: Path) -> str:
    parameters, has_defaults = {}, not (config.has_description or get_expression_tolerances(fit.model))
    for parameter in fit.model.parameters:
        value, std, _ = fit.parameters[parameter.name]
        parameters[parameter.name] = {
            "guess": float(np.clip(_round_significant(value, 8), *parameter.limits)),
            "std": _round_significant(std),
        }
        section = config.parameters.get(parameter.name)
        if has_defaults and parameter.tolerance is None and not (section and section.weight is not None):
            # The default follows `std`, so it would shrink with it and the probing would never end.
            parameters[parameter.name]["tolerance"] = _round_significant(DEFAULT_TOLERANCE * parameter.std)
    changes = {
        "parameters": parameters,
        "states": {name: {"noise": _round_significant(level)} for name, level in fit.state_noise.items()},
        "outputs": {name: {"noise": _round_significant(level)} for name, level in fit.output_noise.items()},
    }
    changes |= _describe_timing(fit)
    # Without the old name, `run` does not prefer a calibration saved under it.
    table = amend_config(config, changes).model_dump(exclude_unset=True, exclude_none=True, exclude={"name"})
    table["fit"] = config.fit.model_dump(exclude_defaults=True)
    if config.model.endswith(".py") or config.has_description:
        table["model"] = os.path.relpath(Path(config.model).resolve(), output_directory.resolve())
    nonempty_table = {key: value for key, value in table.items() if value != {}}
    warning = "# The model did not fit the log: do not trust these values.\n" * bool(fit.misfits)
    return f"# Written by dualctl fit.\n{warning}{tomli_w.dumps(nonempty_table)}"


def _describe_timing(fit: Fit) -> dict[str, Any]:
    """Config sections with the delays, lags and latencies. A bias may differ at the next start."""
    delays, lags, latencies = (fit.nuisance.get(kind, {}) for kind in ("delay", "lag", "latency"))
    shortest = (
        min(delays.values()) if delays and len(delays) == len(fit.model.controls) else Estimate(0, 0, "s")
    )
    first_latency = latencies.get(fit.model.output_names[0], Estimate(0, 0, "s")).value
    tables = {
        "delay": {name: max(delay.value - shortest.value, 0) for name, delay in delays.items()},
        "lag": {name: lag.value for name, lag in lags.items()},
        "latency": {
            name: (latencies[name].value if name in latencies else 0) - first_latency
            for name in fit.model.output_names[1:]
        },
    }
    # The live estimator counts latencies from the first output's, which therefore adds to the delay.
    delay = shortest.value + first_latency
    estimator = {
        kind: {name: _round_significant(value) for name, value in table.items()}
        for kind, table in tables.items()
        if any(table.values())
    }
    return ({"estimator": estimator} if estimator else {}) | (
        {"driver": {"delay": _round_significant(delay)}} if delay > 2 * shortest.std else {}
    )


def _round_significant(number: float, digits: int = 3) -> float:
    return float(f"{number:.{digits}g}")

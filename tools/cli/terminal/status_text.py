"""A daemon's status and a run's result as plain text."""

import math
from collections.abc import Mapping
from typing import Any

from ....daemon.text import sanitize_text
from ...intervals import format_interval

Report = Mapping[str, Any]


def format_values(values: Report) -> str:
    return "  ".join(f"{name} {math.nan if value is None else value:.4g}" for name, value in values.items())


def format_mode(status: Report) -> str:
    calibration_text = "calibrated" if status["calibrated"] else "not calibrated"
    return f"{status['mode']}, {calibration_text}{'' if status['learning'] else ', learning is off'}"


def format_goal(status: Report) -> str:
    return "a reference" if status["following"] else format_values(status["goal"]) or "stay near the start"


def format_timing_rows(timing: Report) -> list[tuple[str, str]]:
    counts = "{ticks} ticks, {missed} missed, {plans} plans, {fallbacks} fallbacks".format(**timing)
    scheduler = f"SCHED_FIFO {timing['fifo_priority']}" if timing["fifo_priority"] else "no SCHED_FIFO"
    keys_by_label = {"woke late": "late_us", "response": "response_us", "iteration": "iteration_us"}
    return [
        ("loop", f"{counts}; {scheduler}"),
        *(
            (label, "median {p50:.0f} us, p99 {p99:.0f} us, worst {max:.0f} us".format(**timing[key]))
            for label, key in keys_by_label.items()
            if timing[key]["max"]
        ),
    ]


def format_progress_line(status: Report) -> str:
    """Shows the first parameter, and the two estimates that are furthest from their tolerance."""
    first, *others = status["parameters"].items()
    others += [item for item in status.get("expressions", {}).items() if item[1]["tolerance"]]
    displayed = [first, *sorted(others, key=lambda item: -compute_tolerance_ratio(item[1]))[:2]]
    estimates = ", ".join(f"{name} {format_interval(estimate)}" for name, estimate in displayed)
    return sanitize_text(f"{status['time']:7.2f} s  {format_mode(status)}: {estimates}")


def compute_tolerance_ratio(estimate: Report) -> float:
    """The standard deviation over its tolerance."""
    return (estimate["std"] or 0) / (estimate.get("tolerance") or math.inf)


def format_status(status: Report) -> str:
    heading = f"{status['name']} ({status['plant']}), up {status['time']:.0f} s: {format_mode(status)}"
    rows = [
        ("state", format_values(status["state"])),
        ("control", format_values(status["control"]) or "off"),
        ("goal", format_goal(status)),
        ("prior", status["prior"]),
        ("telemetry", status["telemetry"] or "off"),
    ]
    return _format_table(heading, status, rows)


def format_result(result: Report) -> str:
    heading = "Calibrated" if result["calibrated"] else "Not calibrated: a tolerance is not met"
    files = [(key, result[key]) for key in ("calibration", "plot") if result.get(key)]
    return _format_table(f"{heading}. Intervals hold 95 %.", result, files)


def _format_terms(terms: Report) -> str:
    return ", ".join(
        f"{name} {format_interval(term) if term['std'] else f'{term["value"]:.2g} {term["unit"]}'}".rstrip()
        for name, term in terms.items()
    )


def _format_table(heading: str, report: Report, extra_rows: list[tuple[str, str]]) -> str:
    rows = [("fault", report["fault"])] if report["fault"] else []
    rows += [("mismatch", report["mismatch"])] if report["mismatch"] else []
    estimates = *report["parameters"].items(), *report.get("expressions", {}).items()
    rows += [(name, format_interval(estimate)) for name, estimate in estimates]
    rows += [
        (f"({kind.replace('_', ' ')})", _format_terms(terms)) for kind, terms in report["nuisance"].items()
    ]
    rows += format_timing_rows(report["timing"]) + extra_rows
    rows += [("recording", path) for path in report["recordings"][-1:]]
    width = max(len(label) for label, _ in rows)
    return sanitize_text("\n".join([heading, *(f"  {label:{width}}  {text}" for label, text in rows)]))

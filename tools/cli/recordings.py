"""The browser view, and the commands that read recordings."""

from pathlib import Path
from typing import Annotated

import typer

from ...daemon.text import sanitize_text, to_json
from ..intervals import format_interval
from .options import JsonOption, SetOption
lazy from ..report.replay import replay_recordings
lazy from ..report.report import write_report
lazy from ..viewer.server import serve_view

RecordingsArgument = Annotated[
    list[Path], typer.Argument(metavar="RECORDING...", help="One or more files of a run.")
]

_MAX_EVENTS_SHOWN = 20
_TRUNCATION_NOTE = "The recording is unfinished, as after a kill; it was read up to its last complete chunk."


def run_report(
    recordings: RecordingsArgument,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="An .html, .png, .svg or .pdf; by default, a .png and an .html. No file is replaced.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Plot a recorded run, and assess its calibration."""
    summary = write_report(recordings, output or Path(f"{recordings[0].stem}.png"), with_page=output is None)
    lines = ["{name}: {ticks} ticks from {from:.2f} to {to:.2f} s, {missed} missed".format(**summary)]
    lines += [] if summary["finished"] else [_TRUNCATION_NOTE]
    lines += [
        "{time:9.2f} s  {kind}: {message}".format(**event) for event in summary["events"][-_MAX_EVENTS_SHOWN:]
    ]
    lines += [f"{name}: {format_interval(estimate)}" for name, estimate in summary["parameters"].items()]
    lines += [f"Wrote {path}" for path in dict.fromkeys([summary["plot"], summary["page"]]) if path]
    print(to_json(summary) if as_json else sanitize_text("\n".join(lines)))


def run_replay(
    recordings: RecordingsArgument,
    trust: Annotated[
        bool, typer.Option("--trust", help="Run the recording's own copy of a model file, which is code.")
    ] = False,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a recording through the controller again, and compare the estimates."""
    result = replay_recordings(recordings, overrides or (), trust=trust)
    lines = [
        f"{name}: {format_interval(estimate)} (recorded: {format_interval(result['recorded'][name])})"
        for name, estimate in result["parameters"].items()
    ]
    outcome = "Reproduced" if result["reproduced"] else "Not the same"
    difference = f"at most {result['largest_difference']:.2g} standard deviations from the recording"
    lines.append(f"{outcome}: over {result['ticks']} ticks, the estimates are {difference}.")
    if not result["finished"]:
        lines.append(_TRUNCATION_NOTE)
    if result["estimator_changed"]:
        lines.append("This recording is from a release with another estimator, so the estimates may differ.")
    elif not (result["exact"] or overrides):
        lines.append("This file begins in mid-run. For identical estimates, add the run's earlier files.")
    print(to_json(result) if as_json else sanitize_text("\n".join(lines)))
    raise typer.Exit(1 if result["exact"] and not result["reproduced"] else 0)


def run_view(
    recordings: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[RECORDING...]", help="The files of a run. Default: the running daemon."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="Which daemon, if several are running.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="Default: a free one.")] = 0,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="This computer's address on a network that you trust.")
    ] = "127.0.0.1",
) -> None:
    """Watch and operate a daemon in the browser, or scrub through a recording."""
    serve_view(recordings or [], name, host, port)


COMMANDS = {"view": run_view, "report": run_report, "replay": run_replay}

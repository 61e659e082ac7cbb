"""Finds the rows in which a tracker had lost its target, and wrote zeros or repeated its last pose."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

import numpy as np

_JUMP_STEPS = 8.0  # typical steps between samples

type _RunFinder = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
"""values -> each run's start, its end (exclusive), and the size of the jump that delimits it."""


def blank_dropouts(outputs: Mapping[str, np.ndarray]) -> int:
    """Sets those rows to NaN in place, and returns their count.

    A dropout is a run that at least two outputs share, and leave by a jump. A robot that really rests, at
    zero or elsewhere, moves off continuously.
    """
    count = 0
    for find_runs, min_jump_count in ((_find_zero_runs, 2), (_find_repeated_runs, 1)):
        names_by_run, abrupt_runs = _collect_runs(outputs, find_runs, min_jump_count)
        # Near the origin zeros make no jump, but the same outputs fail together.
        sensors = {frozenset(names_by_run[run]) for run in abrupt_runs if find_runs is _find_zero_runs}
        for (first, last), names in names_by_run.items():
            if (first, last) in abrupt_runs or any(sensor.issubset(names) for sensor in sensors):
                count += int(np.isfinite(outputs[names[0]][first : last + 1]).sum())
                for name in names:
                    outputs[name][first : last + 1] = np.nan
    return count


def _collect_runs(
    outputs: Mapping[str, np.ndarray], find_runs: _RunFinder, min_jump_count: int
) -> tuple[dict[tuple[int, int], list[str]], set[tuple[int, int]]]:
    """The outputs that have each run, by its first and last row; and the shared runs with enough jumps."""
    names_by_run: dict[tuple[int, int], list[str]] = defaultdict(list)
    jump_counts: Counter[tuple[int, int]] = Counter()
    for name, column in outputs.items() if len(outputs) > 1 else ():
        rows = np.flatnonzero(~np.isnan(column))
        values = column[rows]
        steps = np.abs(np.diff(values[values != 0]))
        if not steps.any():
            continue
        starts, ends, jumps = find_runs(values)
        is_abrupt = jumps > _JUMP_STEPS * np.quantile(steps[steps > 0], 0.75)
        runs = zip(rows[starts].tolist(), rows[ends - 1].tolist(), strict=True)
        for run, flag in zip(runs, is_abrupt.tolist(), strict=True):
            names_by_run[run].append(name)
            jump_counts[run] += flag
    return names_by_run, {
        run for run, count in jump_counts.items() if count >= min_jump_count and len(names_by_run[run]) > 1
    }


def _find_zero_runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, ends = _find_run_bounds(values == 0)
    # A run at the start or the end of the log has only one neighbor.
    padded = np.concatenate([[np.inf], np.abs(values), [np.inf]])
    return starts, ends, np.minimum(padded[starts], padded[ends + 1])


def _find_repeated_runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Only those that end in a step larger than the two after it together."""
    steps = np.abs(np.diff(values, prepend=np.nan, append=[values[-1]] * 3))
    starts, ends = _find_run_bounds(steps[: len(values)] == 0)
    is_jump = (ends - starts > 2) & (steps[ends] > steps[ends + 1] + steps[ends + 2])
    return starts[is_jump], ends[is_jump], steps[ends[is_jump]]


def _find_run_bounds(flags: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).T

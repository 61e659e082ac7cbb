"""The Cascaded Tanks benchmark's score, from a simulator that shares no code with the product."""

import numpy as np
from scipy.optimize import least_squares

from dualctl.config.loading import load_config
from dualctl.tools.fit.pipeline import fit_logs

from .pendulum_logs import EXAMPLES


def read_record(path, name):
    """The pump's voltage and the level, of the record "Est" or "Val"."""
    offset = ("Est", "Val").index(name)
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=(offset, offset + 2)).T


def simulate_level(coefficients, initial_levels, pump):
    """By Euler's method, in steps of 1 s."""
    (upper_outflow, lower_outflow, pump_gain), (upper, lower) = (
        map(float, coefficients),
        map(float, initial_levels),
    )
    levels = []
    for voltage in pump.tolist():
        levels.append(min(lower, 10))
        for _ in range(4):
            flow = upper_outflow * max(upper, 1e-3) ** 0.5
            upper, lower = (
                upper + pump_gain * voltage - flow,
                lower + flow - lower_outflow * max(lower, 1e-3) ** 0.5,
            )
    return np.array(levels)


def score_free_run(path, coefficients):
    """RMS error (V) on the validation record, from the initial levels that suit the estimation record."""
    pump, level = read_record(path, "Est")
    initial_levels = least_squares(lambda start: simulate_level(coefficients, start, pump) - level, [5, 5]).x
    pump, level = read_record(path, "Val")
    return float(np.sqrt(np.mean((simulate_level(coefficients, initial_levels, pump) - level) ** 2)))


def fit_with_dualctl(path):
    fit = fit_logs(load_config(EXAMPLES / "cascaded_tanks.toml"), [path])
    return [estimate.value for estimate in fit.parameters.values()]

"""The plausibility monitor's thresholds. All are relative to the model's noise, limits and prior."""

from typing import Final, NamedTuple


class Thresholds(NamedTuple):
    prior_range: float = 4.0
    """Prior standard deviations that bound a parameter, so that no failure passes for a heavy robot."""
    parameter_memory: float = 3.0
    """Seconds in which a parameter's variance returns to the prior's: the monitor does not learn."""
    initial_authority: float = 0.1
    """Of each control's half range: enough to see a response, and little harm if the sign is wrong."""
    max_initial_authority: float = 0.3
    """The same for a control whose holding value is uncertain by that much, as under an unknown payload."""
    response_bands: float = 16.0
    """The response time is that in which full effort moves an output this many noise bands."""
    verified_doubling: float = 0.25
    """Response times in which the authority doubles once the sign is verified: unstable robots need it."""
    unverified_doubling: float = 2.0
    """The same with no evidence either way, since static friction gives no response until breakaway."""
    initial_disturbance: float = 0.03
    """Of full effort: the unmodelled force allowed for when starting from rest."""
    disturbance: float = 0.1
    """The same in motion, where friction can look like a reversed or dead motor."""
    rejection_cost: float = 12.0
    """Excess squared surprise that rejects a failure hypothesis: a likelihood ratio of 400."""
    failure_cost: float = 30.0
    """Excess squared surprise of the healthy hypothesis that confirms a failure: a ratio of 3 million."""
    failure_cost_ratio: float = 2.0
    """The failure must also explain most of the error, or it would win by chance on a poor model."""
    suspicious_severity: float = 0.3
    """Of a fault's threshold. From here the authority is cut, and a dither tests the suspicion."""
    verified_severity: float = 0.7
    """The same for the reversal of a control that has responded correctly, since wiring rarely changes."""
    trigger_surprise: float = 4.0
    """Standard deviations of one innovation that start the hypothesis tests."""
    min_gain_fraction: float = 0.25
    """Of a control's established gain. Less than this is a failure until a dither shows otherwise."""
    noise_band: float = 5.0
    """Standard deviations of sensor noise within which an output counts as stationary."""
    unseen_limit_fraction: float = 0.5
    """Of the distance to a state limit that unseen motion may cover, leaving the rest for coasting."""
    unseen_effort_fraction: float = 0.25
    """Of an output's motion under full effort for ten steps: the same bound for a state without limits."""
    dither_onset: float = 0.1
    """Of either bound. From here a growing dither tells static friction from a failure."""
    breakaway_effort: float = 0.6
    """Of full effort. No working drive has this much static friction."""
    repeat_count: int = 4
    """Identical samples that a sensor whose noise exceeds its resolution does not produce."""
    lost_count: int = 8
    """State reinitializations in two seconds, beyond which the estimate is of no use for control."""


THRESHOLDS: Final = Thresholds()

"""Control patterns that seed the candidates.

At zero control the information cost has no gradient, so descent alone never starts to probe from rest.
"""

import numpy as np

_PATTERN_COUNT = 48

PATTERN_OPEN_LOOP, PATTERN_ABOUT_BEST, PATTERN_ABOUT_TARGET = range(3)
"""A pattern runs open loop, or under the best plan's feedback: about that plan, or about the target.

Only the last two are useful for an unstable robot.
"""
_FEEDBACK_AMPLITUDE = 0.5  # of a pattern's amplitude; the rest is reserved for the feedback


def generate_probing_patterns(
    horizon: int, control_count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Steps, square waves and sinusoids, by (pattern, step, control) in full efforts; and their modes."""
    steps = np.arange(horizon)[:, np.newaxis] + 0.5
    alternating = (-1.0) ** np.arange(control_count)
    patterns = np.empty((_PATTERN_COUNT, horizon, control_count))
    for i, pattern in enumerate(patterns):
        half_period = np.exp(random.uniform(0, np.log(horizon + 1)))
        wave = np.cos(np.pi * steps / half_period + random.uniform(0, 2 * np.pi, control_count))
        pattern[:] = random.choice([1.0, 0.5, 0.2]) * (np.sign(wave) if i % 2 else wave)
    pattern_modes = np.resize([PATTERN_OPEN_LOOP, PATTERN_OPEN_LOOP, PATTERN_ABOUT_BEST], _PATTERN_COUNT)
    # A cold start has no feedback for its first three. More about the target would displace larger motions.
    pattern_modes[2], pattern_modes[[3, 6, 9]] = PATTERN_OPEN_LOOP, PATTERN_ABOUT_TARGET
    swing = np.sign(np.cos(np.pi * steps / max(horizon / 3, 1)))
    burst = np.sign(np.sin(np.pi * (steps / max(horizon / 5, 1) - np.arange(control_count) / 2)))
    # Early information lowers the cost for longest, so the first three decay from an onset in the horizon.
    initial_patterns = [
        waveform * np.minimum(np.exp(6 * (onset - steps / horizon)), 1)
        for waveform, onset in ((alternating, 0.43), (swing, 0.67), (burst, 0.33))
    ]
    patterns[np.flatnonzero(pattern_modes == PATTERN_OPEN_LOOP)[:7]] = [
        np.broadcast_to(waveform, (horizon, control_count))
        for waveform in (*initial_patterns, -alternating, 1, swing * alternating, -1)
    ]
    patterns[pattern_modes != PATTERN_OPEN_LOOP] *= _FEEDBACK_AMPLITUDE
    return patterns, pattern_modes

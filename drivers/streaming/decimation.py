"""Bounds the number of samples that one read passes to the estimator."""

import itertools
import math
from collections.abc import Sequence

from ..interface import Sample

MAX_SAMPLE_RATE = 1000  # per second and stream
_MIN_SAMPLES_PER_READ, _MAX_SAMPLES_PER_READ = 4, 250


def _get_sample_limit(duration: float) -> int:
    sample_count = math.ceil(MAX_SAMPLE_RATE * duration - 1e-3)
    return max(_MIN_SAMPLES_PER_READ, min(sample_count, _MAX_SAMPLES_PER_READ))


def decimate[Item](items: Sequence[tuple[float, Item]]) -> Sequence[tuple[float, Item]]:
    """An evenly spaced subset of (time, item) pairs that are sorted by time. It includes the newest."""
    limit = _get_sample_limit(items[-1][0] - items[0][0]) if items else 0
    if len(items) <= limit:
        return items
    return [items[(index + 1) * len(items) // limit - 1] for index in range(limit)]


def average_controls(samples: Sequence[Sample]) -> Sequence[Sample]:
    """Fewer samples with the same time integral and final values. `samples` is sorted by time."""
    limit = _get_sample_limit(samples[-1].time - samples[0].time) if samples else 0
    if len(samples) <= limit:
        return samples
    boundaries = [index * (len(samples) - 1) // (limit - 1) for index in range(limit)]
    held_values: dict[str, float] = {}
    averages = []
    for start, end in itertools.pairwise(boundaries):
        integrals: dict[str, float] = {}
        durations: dict[str, float] = {}
        for sample, next_sample in itertools.pairwise(samples[start : end + 1]):
            held_values.update(sample.values)
            duration = next_sample.time - sample.time
            for name, value in held_values.items():
                integrals[name] = integrals.get(name, 0.0) + value * duration
                durations[name] = durations.get(name, 0.0) + duration
        means = {name: integrals[name] / duration for name, duration in durations.items() if duration > 0}
        averages.append(Sample(samples[start].time, held_values | means))
    return [*averages, Sample(samples[-1].time, {**held_values, **samples[-1].values})]

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dualctl.daemon.runtime.pacing import Histogram, Pacer


class FakeClock:
    now, oversleep = 100.0, 0.0

    def read(self):
        self.now += 1e-6
        return self.now

    def sleep(self, seconds):
        self.now += seconds + self.oversleep


@given(st.lists(st.tuples(st.floats(0, 0.05), st.sampled_from([0, 0, 2e-5, 0.004, 0.033])), max_size=30))
def test_ticks_stay_on_the_grid_and_missed_slots_are_dropped(disturbances):
    clock = FakeClock()
    pacer = Pacer(0.01, 5e-5, clock.read, clock.sleep)
    index = pacer.wait().missed
    for work_seconds, clock.oversleep in disturbances:
        clock.now += work_seconds
        slot = pacer.wait()
        index += 1 + slot.missed
        assert -1e-9 <= slot.time - index * 0.01 < 0.01
        assert slot.late <= max(clock.oversleep - 5e-5, 0) + 5e-6


def test_histogram_percentiles_match_numpy():
    durations = np.random.default_rng(0).lognormal(-9, 1, 5000)
    histogram = Histogram()
    for duration in durations:
        histogram.add(duration)
    assert list(histogram.summarize_microseconds().values()) == pytest.approx(
        1e6 * np.percentile(durations, [50, 99, 100]), rel=0.02
    )

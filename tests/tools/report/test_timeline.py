import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dualctl.tools.report.timeline import Timeline

COLUMN = ("state", "x")


def create_rows(seed, count):
    random = np.random.default_rng(seed)
    values = np.where(random.random(count) < 0.3, np.nan, random.normal(size=count))
    return np.column_stack([np.cumsum(random.uniform(1e-3, 0.1, count)), values])


@given(st.integers(0, 100), st.integers(1, 600), st.integers(1, 20), st.integers(4, 50))
def test_each_bucket_has_the_last_value_and_the_extremes_of_its_samples(seed, count, batch_count, capacity):
    rows, timeline = create_rows(seed, count), Timeline([COLUMN], capacity, 2**-12, is_rolling=False)
    for batch in np.array_split(rows, min(batch_count, count)):
        timeline.add_rows(batch)
    window = timeline.select_window(0.0, rows[-1, 0], 10)
    assert len(timeline.times) <= capacity and len(window.times) <= 12 and window.times[-1] == rows[-1, 0]
    groups = np.split(rows[:, 1], np.searchsorted(rows[:, 0], window.times[:-1], side="right"))
    for group, bucket in zip(groups, np.transpose(window[COLUMN]), strict=True):
        samples = group[np.isfinite(group)]
        expected = [samples[-1], samples.min(), samples.max()] if len(samples) else [np.nan] * 3
        np.testing.assert_array_equal(bucket, expected)


def test_a_rolling_timeline_keeps_the_newest_samples_whole():
    rows, timeline = create_rows(1, 1000), Timeline([COLUMN], 100, 2**-12, is_rolling=True)
    for batch in np.array_split(rows, 70):
        timeline.add_rows(batch)
    window = timeline.select_window(0.0, rows[-1, 0], 100)
    assert 75 <= len(window.times) <= 100
    np.testing.assert_array_equal(window[COLUMN].last, rows[-len(window.times) :, 1])

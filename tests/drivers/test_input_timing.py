"""Sample times and clock faults of both message receivers, on a simulated clock."""

import itertools
import math
import random
import statistics
from typing import NamedTuple

import msgpack
import pytest

from dualctl.drivers.emulators.offline import InMemorySource
from dualctl.drivers.mocap.tracker import Tracker
from dualctl.drivers.remote import RemoteDriver
from dualctl.drivers.streaming.sender_clock import SenderClock
from tests.support.driver_rig import create_config
from tests.support.simulated_peer import EPOCH, FAULTY_CLOCKS, HANDLED_CLOCKS, ONSET, SimulatedPeer

PERIOD = 0.01
CONFIG = create_config("remote", loop={"period": PERIOD})
for_both_receivers = pytest.mark.parametrize("receiver", ["remote", "mocap"])


class Read(NamedTuple):
    now: float
    samples: list
    """(reported time, true capture time)."""
    fault: object


def receive(receiver, rate, clock, duration=5.0, **peer_options):
    peer = SimulatedPeer(rate, clock, lambda time: {"x": time}, **peer_options)
    driver, tracker, reads = RemoteDriver(CONFIG, peer, None), Tracker(CONFIG, peer), []
    for tick in range(1, round(duration / PERIOD)):
        now = tick * PERIOD
        if receiver == "remote":
            outputs, _, fault = driver.read(now)
            reads.append(Read(now, [(time, values["x"]) for time, values in outputs], fault))
        else:
            samples = [(time, pose.position[0]) for time, pose in tracker.read(now)]
            reads.append(Read(now, samples, tracker.fault))
    return reads


def get_max_time_error(reads):
    return max(abs(time - true_time) for read in reads for time, true_time in read.samples)


def get_max_age(reads):
    """The greatest age that the newest sample had at any read, from the first sample on."""
    newest_times = itertools.accumulate(
        (max((true_time for _, true_time in read.samples), default=-math.inf) for read in reads), max
    )
    return max(read.now - time for read, time in zip(reads, newest_times, strict=True) if time > -math.inf)


@for_both_receivers
@pytest.mark.parametrize("rate", [6000, 18_000])
@pytest.mark.parametrize("clock", ["correct", "absent"])
def test_high_rate_is_decimated_and_includes_the_newest_sample(receiver, rate, clock):
    reads = receive(receiver, rate, HANDLED_CLOCKS[clock], duration=1.0)[1:]
    assert get_max_age(reads) <= 1 / rate
    assert get_max_time_error(reads) <= 1 / rate
    assert {len(read.samples) for read in reads} <= {10, 11}


@for_both_receivers
@pytest.mark.parametrize("rate", [10, 100, 120, 2000])
@pytest.mark.parametrize("clock", HANDLED_CLOCKS)
def test_clock_step_causes_no_fault_and_no_wrong_sample_time(receiver, rate, clock):
    reads = receive(receiver, rate, HANDLED_CLOCKS[clock])
    assert not any(read.fault for read in reads)
    assert get_max_time_error(reads) <= PERIOD + 1e-6
    assert get_max_age(reads) <= 2 / rate + 3 * PERIOD


@for_both_receivers
@pytest.mark.parametrize("rate", [100, 120, 2000])
@pytest.mark.parametrize("name", FAULTY_CLOCKS)
def test_unusable_clock_is_a_fault_that_describes_it(receiver, rate, name):
    clock, description = FAULTY_CLOCKS[name]
    first_read = next(read for read in receive(receiver, rate, clock) if read.fault)
    assert first_read.fault.cause == "clock"
    assert description in first_read.fault.message
    assert ("driver.outputs" if receiver == "remote" else "mocap.endpoint") in first_read.fault.message
    onset = 0.0 if name.endswith("seconds") else ONSET
    assert 0 < first_read.now - onset < (CONFIG.safety.sensor_timeout if name == "stopped" else 1.0)


@pytest.mark.parametrize("name", ["half_speed", "stopped"])
def test_fault_clears_once_the_clock_is_correct_again(name):
    def clock(time):
        return FAULTY_CLOCKS[name][0](min(time, 3.5)) + max(time - 3.5, 0)

    reads = receive("remote", 100, clock, duration=7.0)
    assert reads[345].fault and not any(read.fault for read in reads[500:])
    assert get_max_time_error(reads[500:]) <= PERIOD


LATENCIES = {
    "wireless": lambda rng, time: rng.expovariate(1 / 0.01) + 0.1 * (rng.random() < 0.01),
    "variable_processing": lambda rng, time: rng.uniform(0, 0.09),
    "periodic_stall": lambda rng, time: max(0.2 - time % 1.5, 0) * (time > 1),
}


@pytest.mark.parametrize("rate", [10, 100, 99.7])
@pytest.mark.parametrize("name", LATENCIES)
def test_latency_jitter_is_no_clock_fault_and_loses_few_samples(rate, name):
    rng = random.Random(1)
    reads = receive(
        "remote", rate, HANDLED_CLOCKS["correct"], 120.0, get_latency=lambda time: LATENCIES[name](rng, time)
    )
    errors = [abs(time - true_time) for read in reads for time, true_time in read.samples]
    assert not any(read.fault for read in reads)
    assert len(errors) > 0.97 * rate * 120
    ages = [read.now - true_time for read in reads for _, true_time in read.samples]
    assert (
        statistics.mean(errors) < statistics.mean(ages) / 2 + PERIOD / 2
    )  # the minimum latency is unobservable


@pytest.mark.parametrize("drift", [-2e-4, 2e-4])
def test_offset_follows_drift_through_jitter(drift):
    clock = SenderClock(CONFIG, "the peer")
    for tick in range(10_000):
        capture_time = tick * 0.02
        times = clock.map_stamps(
            capture_time + tick % 7 * 0.002, {("x",): [EPOCH + capture_time * (1 + drift)]}
        )
        assert times == {("x",): [pytest.approx(capture_time, abs=1e-3)]}


def test_coarse_clock_is_not_a_stopped_clock():
    reads = receive("remote", 1000, lambda time: EPOCH + time // 0.0156 * 0.0156)
    assert not any(read.fault for read in reads)
    assert get_max_time_error(reads) <= PERIOD


def encode(time, **fields):
    return msgpack.packb({"version": 1, "time": EPOCH + time, **fields})


def test_slow_delayed_sensor_keeps_its_samples_and_latency_beside_a_fast_one():
    source = InMemorySource()
    driver, camera_ages = RemoteDriver(CONFIG, source, None), []
    for tick in range(300):
        now = tick * PERIOD
        source.messages = [encode(now - index / 6000, outputs={"angle": 0}) for index in range(59, -1, -1)]
        if tick % 3 == 0:
            source.messages.insert(7, encode(now - 0.08, outputs={"x": 0}))
        reading = driver.read(now)
        assert reading.fault is None
        camera_ages += [now - time for time, values in reading.outputs if "x" in values]
    assert camera_ages == pytest.approx(100 * [0.08], abs=1e-5)


def read_two_sensors(get_camera_stamp_error, config=CONFIG):
    """An encoder reports in every tick, and a camera in every tenth."""
    source = InMemorySource()
    driver = RemoteDriver(config, source, None)
    for tick in range(100):
        now = tick * PERIOD
        source.messages = [encode(now, outputs={"angle": 0})]
        if tick % 10 == 5:
            source.messages.append(encode(now + get_camera_stamp_error(tick), outputs={"x": 0}))
        yield now, driver.read(now)


@pytest.mark.parametrize("stamp_error", [0.2, 1e9])
def test_one_future_stamp_does_not_affect_another_sensor(stamp_error):
    for now, reading in read_two_sensors(lambda tick: stamp_error * (tick == 35)):
        assert reading.fault is None
        assert [time for time, values in reading.outputs if "angle" in values] == [
            pytest.approx(now, abs=1e-5)
        ]


def test_sensors_on_different_clocks_are_a_fault_unless_the_stale_one_is_optional():
    _, reading = list(read_two_sensors(lambda tick: 1.0))[-1]
    assert (reading.fault.cause, "stamps angle 1 s behind" in reading.fault.message) == ("clock", True)
    config = create_config("remote", loop={"period": PERIOD}, outputs={"x": {"optional": True}})
    assert not any(reading.fault for _, reading in read_two_sensors(lambda tick: -1.0, config))


def test_decimated_peer_controls_keep_their_integral_and_final_value():
    source = InMemorySource()
    driver = RemoteDriver(CONFIG, source, None)
    driver.read(0.0)
    forces = [float(index % 6 == 0) for index in range(60)] + [7.0]
    source.messages = [encode(index / 6000, controls={"force": force}) for index, force in enumerate(forces)]
    controls = driver.read(PERIOD).controls
    integral = sum(
        first.values["force"] * (second.time - first.time) for first, second in itertools.pairwise(controls)
    )
    assert (len(controls), controls[-1].values) == (10, {"force": 7.0})
    assert integral == pytest.approx(10 / 6000, rel=1e-2)

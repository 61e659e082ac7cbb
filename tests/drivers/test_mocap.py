import itertools
import math

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dualctl.drivers.create.heading_flips import FlipDetector
from dualctl.drivers.emulators import emulated_offline
from dualctl.drivers.emulators.offline import InMemorySource
from dualctl.drivers.mocap.tracker import Tracker
from dualctl.drivers.remote import RemoteDriver
from tests.support.driver_rig import SPIN, DriverLoop, create_config

SPIN_RATE = 0.6 / 0.258


def encode_test_frame(number=1, position=(1, 2, 3), quaternion=(0, 0, 0, 1), valid=True, **extra_fields):
    body = {"position": position, "quaternion_xyzw": quaternion, "valid": valid}
    return msgpack.packb({"version": 1, "frame": number, "bodies": {"robot": body}, **extra_fields})


def read_poses(*messages, **section):
    source = InMemorySource()
    source.messages = list(messages)
    return Tracker(create_config(mocap=section), source).read(10.0)


def create_spinning_loop(**sections):
    loop = DriverLoop(
        emulated_offline(create_config("create", {"emulator": {"noise": 0.1}}, **sections))
    ).run(0.3)
    loop.spin_start_time = loop.now + loop.period
    return loop.run(0.3, SPIN)


def get_max_heading_error(loop, latency=0.0):
    """Relative to the commanded spin, so that it includes errors in the sample times."""
    headings = loop.get_samples("heading", since=loop.spin_start_time + 0.05)
    return max(
        abs(math.remainder(value - SPIN_RATE * (time - latency - loop.spin_start_time), math.tau))
        for time, value in headings
    )


def test_y_up_millimetres():
    [(_, pose)] = read_poses(
        encode_test_frame(position=(1000, 100, 2000), quaternion=(0, 0.7071, 0, 0.7071)), up="y", unit="mm"
    )
    assert (*pose.position, pose.heading) == pytest.approx((1, -2, 0.1, math.pi / 2))


@pytest.mark.parametrize(
    "message",
    [
        encode_test_frame(valid=False),
        encode_test_frame(position=(0, 0, 0), quaternion=(0, 0, 0, 0)),
        encode_test_frame(position=(math.nan, 0, 0)),
        encode_test_frame(position=(1, 2)),
        encode_test_frame(position=("1", 2, 3)),
        encode_test_frame(time=math.inf),
        encode_test_frame(version=2),
        encode_test_frame(bodies={}),
        encode_test_frame(bodies=[]),
        encode_test_frame(padding=bytes(100_000)),
        b"\x91" * 5000,
        b"\xdd\xff\xff\xff\xff",
    ],
    ids=itertools.count(),
)
def test_unusable_frames_are_dropped(message):
    assert len(read_poses(encode_test_frame())) == 1
    assert read_poses(message) == []


def test_misnamed_body_is_a_fault_that_lists_the_bodies_until_it_appears():
    source = InMemorySource()
    tracker = Tracker(create_config(mocap={"body": "rover"}), source)
    source.messages = [encode_test_frame(index, time=index / 100) for index in range(12)]
    tracker.read(1.0)
    assert "mocap.body" in tracker.fault.message
    assert "'robot'" in tracker.fault.message
    source.messages = [encode_test_frame(12, time=0.12).replace(b"robot", b"rover")]
    assert (len(tracker.read(1.01)), tracker.fault) == (1, None)


def test_batch_keeps_its_spacing_and_the_configured_latency():
    poses = read_poses(
        *(encode_test_frame(index, time=500 + index / 100) for index in range(3)), latency=0.005
    )
    assert [time for time, _ in poses] == pytest.approx([9.975, 9.985, 9.995])


@pytest.mark.parametrize("stamps", [True, False])
def test_every_frame_is_used_at_its_capture_time(stamps):
    loop = create_spinning_loop(emulator={"camera_stamps": stamps}, mocap={"up": "y", "unit": "mm"}).run(
        3, SPIN
    )
    assert len(loop.get_samples("heading", since=loop.now - 3)) == pytest.approx(360, abs=1)
    assert get_max_heading_error(loop) < (0.022 if stamps else 0.03)


def test_camera_delay_shows_unless_it_is_configured():
    delayed = {"camera_delay": 0.03}
    assert get_max_heading_error(create_spinning_loop(emulator=delayed).run(1, SPIN)) > 0.06
    assert (
        get_max_heading_error(create_spinning_loop(emulator=delayed, mocap={"latency": 0.03}).run(1, SPIN))
        < 0.022
    )


def test_losses_and_flips_never_give_a_wrong_heading():
    loop = create_spinning_loop(emulator={"frame_loss": 0.125, "flips": 0.05}).run(10, SPIN)
    assert get_max_heading_error(loop) < 0.025
    assert len(loop.get_samples("x", since=loop.now - 10)) == pytest.approx(1200 * 0.875, rel=0.03)
    assert len(loop.get_samples("heading", since=loop.now - 10)) == pytest.approx(
        1200 * 0.875 * 0.95, rel=0.03
    )


@pytest.mark.parametrize("fault", ["camera_silent", "camera_frozen", "camera_lost", "camera_flipped"])
def test_camera_failure_gives_no_heading_until_recovery(fault):
    loop = create_spinning_loop()
    loop.driver.inject(fault)
    assert loop.run(3, SPIN).get_samples("heading", since=loop.now - 2.99) == []
    loop.driver.inject(fault, False)
    assert len(loop.run(0.5, SPIN).get_samples("heading", since=loop.now - 0.5)) > 50
    assert get_max_heading_error(loop) < 0.025


@pytest.mark.parametrize(
    "fault", ["camera_reordered", "camera_malformed", "camera_oversized", "camera_restart"]
)
def test_damaged_stream_leaves_no_long_gap_and_no_wrong_sample(fault):
    loop = create_spinning_loop()
    loop.driver.inject(fault)
    times = [time for time, _ in loop.run(1, SPIN).get_samples("heading")]
    assert all(0 < later - earlier < 0.2 for earlier, later in itertools.pairwise([*times, loop.now + 1e-9]))
    assert get_max_heading_error(loop) < 0.03


def test_flipped_initial_frames_are_rejected():
    detector = FlipDetector()
    headings = [math.pi, math.pi, *[0.0] * 8]
    assert [
        heading for index, heading in enumerate(headings) if detector.accept_heading(index / 120, heading)
    ] == [0.0] * 4


scalars = st.none() | st.booleans() | st.floats() | st.integers(-(2**63), 2**64 - 1) | st.text(max_size=3)
any_value = (
    scalars | st.lists(scalars, max_size=5) | st.dictionaries(st.text(max_size=2), scalars, max_size=2)
)
bodies = st.fixed_dictionaries(
    {
        "position": st.lists(st.floats(), min_size=3, max_size=3) | any_value,
        "quaternion_xyzw": st.just([0, 0, 0, 1]) | any_value,
    },
    optional={"valid": any_value},
)
maps = st.fixed_dictionaries(
    {"version": st.just(1), "frame": st.integers(0, 9) | any_value},
    optional={
        "time": any_value,
        "bodies": st.fixed_dictionaries({"robot": bodies}) | any_value,
        "outputs": any_value,
        "controls": any_value,
    },
)


@given(st.lists(st.lists(st.binary() | (maps | any_value).map(msgpack.packb), max_size=4), max_size=4))
def test_no_message_crashes_a_parser_gives_a_bad_sample_or_stalls_it(batches):
    camera, peer = InMemorySource(), InMemorySource()
    tracker, remote = Tracker(create_config(), camera), RemoteDriver(create_config("remote"), peer, None)
    recovery = [[encode_test_frame(index, time=index / 100, outputs={"x": 1})] for index in range(30)]
    for tick, batch in enumerate(batches + recovery):
        now, camera.messages, peer.messages = tick / 100, list(batch), list(batch)
        poses, reading = tracker.read(now), remote.read(now)
        samples = [(time, [*pose.position, pose.heading]) for time, pose in poses]
        samples += [(time, values.values()) for time, values in (*reading.outputs, *reading.controls)]
        assert all(time <= now and all(map(math.isfinite, values)) for time, values in samples)
    assert len(poses) == len(reading.outputs) == 1

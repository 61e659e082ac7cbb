import pytest
from hypothesis import given
from hypothesis import strategies as st

from dualctl.drivers.counters import WrappingCounter
from dualctl.drivers.create import open_interface as oi

WITHOUT_HEADER = bytes([19, 5, 29, 2, 25, 13, 0, 182])  # the Create 1 specification's example
WITH_HEADER = bytes([19, 5, 29, 2, 25, 13, 0, 163])  # the Create 2 specification's
EXPECTED_FRAME = {29: 537, 13: 0}


def test_commands_are_the_specified_bytes():
    assert list(oi.encode_drive_direct(200, -200)) == [145, 0, 200, 255, 56]
    assert list(oi.encode_stream_request([29, 13])) == [148, 2, 29, 13]
    assert list(b"".join(oi.get_shutdown_sequence(1)))[-8:] == [145, 0, 0, 0, 0, 150, 0, 128]
    assert list(b"".join(oi.get_shutdown_sequence(2)))[-9:] == [145, 0, 0, 0, 0, 150, 0, 128, 173]


def test_packet_sizes_add_up_to_the_specified_group():
    assert sum(2 if oi.PACKET_FORMATS[packet] in "hH" else 1 for packet in range(7, 43)) == 52


@pytest.mark.parametrize(
    ("frame", "other_frame"), [(WITH_HEADER, WITHOUT_HEADER), (WITHOUT_HEADER, WITH_HEADER)]
)
def test_either_checksum_rule_passes_and_then_excludes_the_other(frame, other_frame):
    parser = oi.StreamParser([29, 13])
    assert parser.parse_bytes(3 * frame) == 3 * [EXPECTED_FRAME]
    assert parser.parse_bytes(other_frame + frame) == [EXPECTED_FRAME]


def test_signed_packets():
    frame = bytes([19, 10, 7, 0, 35, 2, 41, 0, 200, 42, 255, 56, 101])
    assert oi.StreamParser([7, 35, 41, 42]).parse_bytes(frame) == [{7: 0, 35: 2, 41: 200, 42: -200}]


@given(
    st.lists(st.binary(max_size=40) | st.sampled_from([WITH_HEADER[:length] for length in range(1, 7)])),
    st.integers(1, 20),
)
def test_frames_are_parsed_despite_garbage_and_chunking(garbage, chunk_size):
    parser = oi.StreamParser([29, 13])
    stream = 3 * WITH_HEADER + b"".join(data + WITH_HEADER for data in garbage)
    frames = [
        frame
        for offset in range(0, len(stream), chunk_size)
        for frame in parser.parse_bytes(stream[offset : offset + chunk_size])
    ]
    assert frames == (3 + len(garbage)) * [EXPECTED_FRAME]


@given(st.integers(0, 7), st.integers(1, 255))
def test_changed_byte_never_passes(index, change):
    parser, damaged = oi.StreamParser([29, 13]), bytearray(WITH_HEADER)
    parser.parse_bytes(3 * WITH_HEADER)
    damaged[index] ^= change
    assert parser.parse_bytes(bytes(damaged)) == []


@given(st.integers(0, 2**24), st.lists(st.integers(-32768, 32767)), st.sampled_from([16, 24]))
def test_counters_unwrap(start, increments, bits):
    counter, count = WrappingCounter(), start
    counter.update(count % 2**bits)
    for increment in increments:
        count += increment
        counter.update(count % 2**bits)
    assert counter.total == sum(increments)

import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dualctl.tools.bridge import natnet_packets as packets
from tests.support.natnet_server import POSITION, QUATERNION, encode_descriptions, encode_frame, encode_packet

VERSIONS = [(2, 10), (3, 1), (4, 0), (4, 1), (4, 2), (4, 4)]
NAMES = {3: "robot", 12: "arm tip"}


@pytest.mark.parametrize("version", VERSIONS, ids=str)
def test_names_and_poses_are_parsed(version):
    assert packets.parse_body_names(encode_descriptions(version, NAMES), version) == NAMES
    poses = packets.parse_frame(encode_frame(version, {3: False, 12: True}), version)
    assert poses == {3: None, 12: (POSITION, pytest.approx(QUATERNION))}


@pytest.mark.parametrize("version", VERSIONS, ids=str)
def test_independent_parser_reads_the_same_test_packets(version):
    natnet = pytest.importorskip("natnet")
    packet_buffer = pytest.importorskip("natnet.packet_buffer")

    def parse(packet_type, packet):
        return packet_type.read_from_buffer(packet_buffer.PacketBuffer(packet[4:]), natnet.Version(*version))

    descriptions = parse(natnet.DataDescriptions, encode_descriptions(version, NAMES))
    assert {body.id_num: body.name for body in descriptions.rigid_bodies} == NAMES
    bodies = parse(natnet.DataFrame, encode_frame(version, {3: False, 12: True})).rigid_bodies
    assert [(body.id_num, body.tracking_valid, body.pos) for body in bodies] == [
        (3, False, POSITION),
        (12, True, POSITION),
    ]


def test_server_info_without_connection_fields_gives_the_defaults():
    packet = encode_packet(1, struct.pack("<256s4xBB2x", b"Motive", 2, 10))
    assert packets.parse_server_info(packet) == ((2, 10), 1511, "239.255.42.99")


@given(st.sampled_from(VERSIONS), st.integers(4, 200), st.binary(min_size=1, max_size=8))
def test_corrupt_packet_raises_only_the_documented_errors(version, index, noise):
    for parse, packet in (
        (packets.parse_frame, encode_frame(version, {3: True})),
        (packets.parse_body_names, encode_descriptions(version, NAMES)),
    ):
        with suppress(struct.error, ValueError):
            assert isinstance(parse(packet[:index] + noise + packet[index + len(noise) :], version), dict)

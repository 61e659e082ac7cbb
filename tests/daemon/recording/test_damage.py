"""Damaged and malformed recordings are rejected; truncated ones are read."""

import json
import re

import pytest
from mcap.reader import make_reader
from mcap.writer import Writer

from dualctl.config import InputError
from dualctl.daemon.recording.reader import Recording
from tests.support.daemons import SAMPLES

SAMPLE = SAMPLES / "recording-v1.mcap"
CONTENT = SAMPLE.read_bytes()
with SAMPLE.open("rb") as sample_file:
    CHUNKS = make_reader(sample_file).get_summary().chunk_indexes
LAST_CHUNK_OFFSET = CHUNKS[-1].chunk_start_offset
COMMANDS = [("replay",), ("report",), ("fit", "paper-create")]


def read_messages(path, content):
    path.write_bytes(content)
    return list(Recording(path).messages())


def write_recording(path, header_text, tick_text="{}"):
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start()
        writer.add_metadata("dualctl", {"version": "1", "header": header_text})
        writer.add_message(writer.register_channel("/tick", "json", 0), 0, tick_text.encode(), 0)
        writer.finish()
    return str(path)


@pytest.mark.parametrize("size", [len(CONTENT), LAST_CHUNK_OFFSET], ids=["finished", "killed"])
def test_a_corrupt_byte_is_detected_or_changes_no_message(tmp_path, size):
    path, detected_count = tmp_path / "run.mcap", 0
    expected = read_messages(path, CONTENT[:size])
    start, end = CHUNKS[1].chunk_start_offset, CHUNKS[2].chunk_start_offset
    header_changes = [(offset, mask) for offset in range(start, start + 60) for mask in (0x01, 0x08, 0xFF)]
    changes = header_changes + [(offset, 0x04) for offset in range(start + 60, end, 13)]
    for offset, mask in changes:
        content = bytearray(CONTENT[:size])
        content[offset] ^= mask
        try:
            assert read_messages(path, content) == expected, (offset, mask)
        except InputError as error:
            assert "damaged at byte" in str(error)
            detected_count += 1
    assert detected_count > len(changes) / 2


def test_a_missing_chunk_is_detected(tmp_path):
    content = CONTENT[: CHUNKS[1].chunk_start_offset] + CONTENT[CHUNKS[2].chunk_start_offset :]
    with pytest.raises(InputError, match="messages are missing"):
        read_messages(tmp_path / "run.mcap", content)


def test_a_zero_filled_tail_is_a_truncation(tmp_path):
    path = tmp_path / "run.mcap"
    expected = read_messages(path, CONTENT[:LAST_CHUNK_OFFSET])
    assert expected and read_messages(path, CONTENT[: LAST_CHUNK_OFFSET + 100] + bytes(8192)) == expected


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_reject_damage_and_read_the_part_that_the_error_suggests(run_main, tmp_path, command):
    path, offset = tmp_path / "run.mcap", CHUNKS[-2].chunk_start_offset + 100
    path.write_bytes(CONTENT[:offset] + bytes(64) + CONTENT[offset + 64 :])
    status, output, errors = run_main(*command, str(path))
    assert (status, output) == (2, "") and f"{path}: damaged at byte" in errors
    path.write_bytes(CONTENT[: int(re.search(r"head -c (\d+)", errors)[1])])
    result = json.loads(run_main(*command, str(path), "--json")[1])
    assert "wheel_base" in result["parameters"] and not result.get("finished")


def test_replay_rejects_an_unknown_config_key(run_main, tmp_path):
    header = Recording(SAMPLE).header
    header["config"] = header["config"].replace("[estimator]", "[estimator]\nforgetting = 0.9")
    status, _, errors = run_main("replay", write_recording(tmp_path / "run.mcap", json.dumps(header)))
    assert status == 2 and "estimator.forgetting: unknown key" in errors


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("depth", [5000, 200_000])
@pytest.mark.parametrize("location", ["header", "config", "tick"])
def test_deep_nesting_is_an_input_error(run_main, tmp_path, command, depth, location):
    nested, header = "[" * depth + "]" * depth, Recording(SAMPLE).header
    if location == "config":
        header["config"] = f"a = {nested}"
    header_text = nested if location == "header" else json.dumps(header)
    path = write_recording(tmp_path / "run.mcap", header_text, nested if location == "tick" else "{}")
    status, _, errors = run_main(*command, path)
    assert status == 2 and path in errors

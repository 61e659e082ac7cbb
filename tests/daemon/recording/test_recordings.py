import json
import os
import resource
import shutil
import signal
import tomllib

import pytest
from mcap.reader import make_reader

from dualctl.config import InputError
from dualctl.config.loading import load_config
from dualctl.daemon.recording import recorder as recorder_module
from dualctl.daemon.recording.directory import MAGIC, RecordingDirectory
from dualctl.daemon.recording.reader import Recording
from dualctl.daemon.recording.recorder import Recorder
from dualctl.drivers.interface import Fault
from dualctl.tools.fit.pipeline import fit_logs
from dualctl.tools.report.replay import replay_recordings
from tests.support.daemons import ROOT, SAMPLES, SimulatedRobot, run_json_command, run_rejected_command

SAMPLE = SAMPLES / "recording-v1.mcap"
SMALL_FILES = "recording.file_megabytes=0.02"


def start_recording(directory, *settings, config="paper-create"):
    robot = SimulatedRobot(*settings, config=config)
    recorder = Recorder(
        robot.controller, directory, {"plant": "simulated", "observing": False}, robot.post_event
    )
    robot.start()
    return robot, recorder


def record_run(directory, seconds, *settings, config="paper-create"):
    robot, recorder = start_recording(directory, *settings, config=config)
    final = robot.run(seconds, recorder, then=recorder.write_pending)
    recorder.finish()
    return recorder.paths, {name: tick._asdict() for name, tick in final.parameters.items()}


def read_ticks(path):
    return [message for topic, message in Recording(path).messages() if topic == "/tick"]


def test_version_1_opens(tmp_path):
    summary = run_json_command("report", SAMPLE, "--output", tmp_path / "run.svg")
    with SAMPLE.open("rb") as file:
        ticks = [json.loads(message.data) for _, _, message in make_reader(file).iter_messages("/tick")]
    assert (summary["ticks"], summary["finished"]) == (len(ticks), True)
    value, std, _ = summary["parameters"]["wheel_base"].values()
    assert value == ticks[-1]["parameters"]["wheel_base"]
    assert {"order", "goal", "set", "reopen"} <= {event["kind"] for event in summary["events"]}
    assert "Innovations" in (tmp_path / "run.svg").read_text()
    # A later estimator may differ, but not by much.
    assert replay_recordings([SAMPLE])["parameters"]["wheel_base"]["value"] == pytest.approx(value, abs=std)


def test_the_mcap_reader_finds_every_tick_and_the_schema_covers_every_field(tmp_path):
    def matches_schema(value, schema):
        if isinstance(value, dict):
            return all(matches_schema(item, schema["properties"][key]) for key, item in value.items())
        if isinstance(value, list):
            return all(matches_schema(item, schema["items"]) for item in value)
        return schema["type"] == {str: "string", bool: "boolean"}.get(type(value), "number")

    (path,), _ = record_run(tmp_path, 3.0)
    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        messages = list(reader.iter_messages())
        header = json.loads(next(reader.iter_metadata()).metadata["header"])
    assert sum(channel.topic == "/tick" for _, channel, _ in messages) == 50
    for schema, channel, message in messages:
        assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
        assert matches_schema(json.loads(message.data), json.loads(schema.data))
    assert tomllib.loads(header["config"])["loop"]["period"] == 0.06
    assert header["belief"]["mean"] == [0, 0, 0, 1 / 0.3]


def test_rotated_files_replay_separately_and_together(tmp_path):
    paths, final = record_run(tmp_path, 20.0, SMALL_FILES)
    assert len(paths) > 2 and all(path.stat().st_size < 30_000 for path in paths)
    joined_result = replay_recordings(paths[::-1])
    assert (joined_result["ticks"], joined_result["largest_difference"], joined_result["parameters"]) == (
        333,
        0,
        final,
    )
    single_result = replay_recordings([paths[1]])
    assert not single_result["exact"] and single_result["largest_difference"] < 1
    with pytest.raises(InputError, match="missing"):
        replay_recordings([paths[0], paths[2]])
    with pytest.raises(InputError, match="different runs"):
        replay_recordings([paths[0], SAMPLE])
    assert replay_recordings(paths[:1], ["outputs.heading.noise=0.1"])["largest_difference"] > 1


def test_fit_reads_a_recording(tmp_path):
    paths, _ = record_run(tmp_path, 10.0)
    value, std, _ = fit_logs(load_config("paper-create"), paths).parameters["wheel_base"]
    assert abs(value - 0.26) < 4 * std < 0.01


def test_a_truncated_file_yields_its_complete_chunks(tmp_path):
    content, ticks, path, counts = SAMPLE.read_bytes(), read_ticks(SAMPLE), tmp_path / "cut.mcap", []
    for size in range(0, len(content), 211):
        path.write_bytes(content[:size])
        try:
            partial_ticks = read_ticks(path)
        except InputError:
            assert not any(counts)
            continue
        assert partial_ticks == ticks[: len(partial_ticks)]
        counts.append(len(partial_ticks))
    assert counts == sorted(counts) and len(set(counts)) > 4 and counts[-1] == len(ticks)


def test_files_that_are_not_recordings_are_rejected(tmp_path):
    (path := tmp_path / "notes.mcap").write_text("time,x\n0,1\n")
    assert f"{path}: not a dualctl recording" in run_rejected_command("report", path)
    path.write_bytes(SAMPLE.read_bytes().replace(b"version\x01\x00\x00\x001", b"version\x01\x00\x00\x002"))
    for invalid_path, reason in (
        (path, "upgrade"),
        (tmp_path / "none.mcap", "No such file"),
        (tmp_path, "directory"),
    ):
        with pytest.raises(InputError, match=reason):
            replay_recordings([invalid_path])


def test_the_model_in_a_recording_runs_only_when_trusted(tmp_path):
    for name in ("pendulum.py", "pendulum.toml"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    paths, final = record_run(tmp_path / "recordings", 0.5, config=tmp_path / "pendulum.toml")
    assert replay_recordings(paths)["parameters"] == final
    (tmp_path / "pendulum.py").unlink()
    with pytest.raises(InputError, match="--trust"):
        replay_recordings(paths)
    assert replay_recordings(paths, trust=True)["parameters"] == final


def test_a_fault_is_flushed_immediately(tmp_path):
    robot, recorder = start_recording(tmp_path)
    robot.run(0.12, recorder, then=recorder.write_pending)
    robot.controller.supervisor.latch_fault(Fault("solver", "it broke"))
    robot.run(0.06, recorder, then=recorder.write_pending)
    assert [tick["mode"] for tick in read_ticks(recorder.paths[0])] == ["running", "running", "fault"]
    assert recorder.paths[0].with_suffix(".fault").read_text() == "solver: it broke\n"
    recorder.finish()


def test_pruning_keeps_the_minute_before_a_fault_or_a_kill(tmp_path):
    (user_file := tmp_path / "good-run.mcap").write_bytes(bytes(5000))
    for number in range(1, 41):
        directory = RecordingDirectory(tmp_path, total_bytes=6500)  # as after a restart
        assert directory.protect_if_truncated() == (number == 21)
        directory.prune_files()
        path = directory.allocate_path()
        path.write_bytes(bytes(992) + (bytes(8) if number == 20 else MAGIC))
        os.utime(path, (25 * number, 25 * number))
        if number in (5, 10):
            directory.protect_last_minute("bump")
    kept_numbers = sorted(int(path.name[:6]) for path in tmp_path.glob("0*.mcap"))
    assert kept_numbers == [8, 9, 10, 18, 19, 20, *range(34, 41)]
    assert len(list(tmp_path.glob("*.fault"))) == 6 and user_file.exists()


def test_a_full_disk_pauses_the_recording_and_nothing_else(tmp_path):
    robot, recorder = start_recording(tmp_path)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    robot.run(2.0, recorder, then=recorder.write_pending)
    events = []
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        robot.run(
            25.0, recorder, then=lambda: (recorder.write_pending(), events.extend(robot.pending_events))
        )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    final = robot.run(10.0, recorder, then=recorder.write_pending)
    recorder.finish()
    assert [message.split(",")[0] for _, message in events] == ["paused"]
    before, after = sorted(tmp_path.iterdir())
    assert len(read_ticks(before)) > 20 and read_ticks(after)[-1]["time"] == final.time


def test_a_stalled_disk_drops_ticks_and_bounds_the_queue(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder_module, "_MAX_QUEUE_LENGTH", 10)
    robot, recorder = start_recording(tmp_path)
    robot.run(3.0, recorder)
    recorder.write_pending()
    robot.run(0.6, recorder, then=recorder.write_pending)
    recorder.finish()
    assert [len(read_ticks(path)) for path in recorder.paths] == [10, 9]
    assert "40 ticks were lost" in str(list(Recording(recorder.paths[1]).messages()))

"""Archiving, listing and restoring calibrations."""

import errno
import json
import os
from pathlib import Path

import pytest

from dualctl.config.directories import get_calibration_path
from dualctl.config.loading import load_config
from dualctl.daemon.calibration.history import MAX_ARCHIVE_COUNT, CalibrationHistory
from dualctl.daemon.calibration.store import CalibrationStore
from dualctl.daemon.control.builders import build_model
from tests.support.daemons import SAMPLES, SimulatedRobot

SAMPLE_BYTES = (SAMPLES / "calibration-v1.json").read_bytes()


@pytest.fixture
def path():
    path = get_calibration_path("simulated", "paper-create")
    path.parent.mkdir(parents=True)
    path.write_bytes(SAMPLE_BYTES)
    return path


def open_store(path, **options):
    config = load_config("paper-create")
    return CalibrationStore(path, config, build_model(config), hardware=False, **options)


def read_history(path):
    return {key: file.read_bytes() for key, file in CalibrationHistory(path).list_files().items()}


def run_robot(store, seconds):
    """Returns the distinct contents that the calibration file had."""
    robot, contents = SimulatedRobot(prior=store.prior), set()
    robot.start()
    robot.run(seconds, store, then=lambda: (store.save_if_due(), contents.add(store.path.read_bytes())))
    store.finish()
    return contents


def test_each_run_archives_one_file_however_often_it_saves(path):
    assert len(run_robot(open_store(path, fresh="--fresh"), 12.0)) > 2
    first_result = path.read_bytes()
    run_robot(open_store(path), 3.0)
    history = read_history(path)
    assert history.pop("current") not in (first_result, SAMPLE_BYTES)
    assert history == {"2": first_result, "1": SAMPLE_BYTES, "previous": SAMPLE_BYTES}


def test_only_the_oldest_numbered_files_are_pruned(path):
    path.with_stem("calibration-mine").write_text("mine")
    for index in range(MAX_ARCHIVE_COUNT + 5):
        CalibrationHistory(path).replace_current(b"%d" % index)
    expected_ids = ["current", *map(str, range(MAX_ARCHIVE_COUNT + 5, 5, -1)), "mine"]
    assert list(read_history(path)) == expected_ids


@pytest.mark.parametrize("failing_call", range(6))
def test_a_failure_at_any_sync_loses_nothing_and_a_retry_archives_it_once(path, monkeypatch, failing_call):
    calls = iter(range(100))

    def sync_or_fail(descriptor):
        if next(calls) == failing_call:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync_or_fail)
    with pytest.raises(OSError, match="No space"):
        CalibrationHistory(path).replace_current(b"new", keep_as_previous=True)
    contents = set(read_history(path).values())
    assert SAMPLE_BYTES in contents and contents <= {SAMPLE_BYTES, b"new"}
    assert not list(path.parent.glob("*.draft"))
    CalibrationHistory(path).replace_current(b"new")
    history = read_history(path)
    assert (history["current"], history["1"]) == (b"new", SAMPLE_BYTES) and history.get("2") != SAMPLE_BYTES


def test_a_restore_is_listed_and_can_be_undone(path, run_main):
    run_robot(open_store(path), 3.0)
    newer_content = path.read_bytes()
    entries = json.loads(run_main("calibrations", "paper-create", "--json")[1])["calibrations"]
    assert [entry["id"] for entry in entries] == ["current", "1"]
    expected = json.loads(SAMPLE_BYTES)["parameters"]["wheel_base"]
    assert entries[1]["parameters"]["wheel_base"] == {key: expected[key] for key in ("value", "std", "unit")}
    assert Path(entries[1]["path"]).read_bytes() == SAMPLE_BYTES

    assert run_main("calibrations", "paper-create", "--restore", "1")[0] == 0
    assert read_history(path) == {"current": SAMPLE_BYTES, "2": newer_content, "1": SAMPLE_BYTES}
    edit = "--set", "parameters.wheel_base.guess=0.4"
    status, output, _ = run_main("calibrations", "paper-create", "--restore", "2", *edit)
    assert (status, path.read_bytes()) == (0, newer_content) and "changed for wheel_base" in output


def test_a_restore_is_refused_while_a_store_could_overwrite_it(path, run_main):
    CalibrationHistory(path).replace_current(SAMPLE_BYTES + b" ")
    store = open_store(path)
    status, _, errors = run_main("calibrations", "paper-create", "--restore", "1")
    assert (status, path.read_bytes()) == (1, SAMPLE_BYTES + b" ") and "end its daemon" in errors
    store.finish()
    assert run_main("calibrations", "paper-create", "--restore", "1")[0] == 0


@pytest.mark.parametrize(
    ("file_id", "reason"), [("1", "damaged"), ("2", "belongs to 'other'"), ("3", "choose from 2, 1")]
)
def test_an_unusable_file_is_not_restored(path, run_main, file_id, reason):
    path.with_stem("calibration-1").write_text("[" * 5000)
    path.with_stem("calibration-2").write_text(json.dumps(json.loads(SAMPLE_BYTES) | {"name": "other"}))
    status, _, errors = run_main("calibrations", "paper-create", "--restore", file_id)
    assert (status, path.read_bytes()) == (2, SAMPLE_BYTES) and reason in errors
    assert "unusable: it is damaged" in run_main("calibrations", "paper-create")[1]

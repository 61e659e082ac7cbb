"""`replay` of a recording that an earlier estimator made."""

import json

from tests.support.daemons import SAMPLES

RECORDING_PATH = str(SAMPLES / "recording-v1.mcap")


def test_replay_reports_that_the_estimator_changed(run_main):
    status, output, _ = run_main("replay", RECORDING_PATH)
    assert status == 0 and "another estimator" in output
    result = json.loads(run_main("replay", RECORDING_PATH, "--json")[1])
    assert result["estimator_changed"] and not result["exact"]

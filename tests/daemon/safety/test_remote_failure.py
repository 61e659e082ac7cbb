"""A failure through the real daemon process, the `remote` driver and its sockets."""

from dualctl.config.directories import get_calibration_path
from tests.support.daemon_process import DaemonProcess, wait_until
from tests.support.plant_peer import PlantPeer
from tests.support.plants import CARRIAGE, Defects, Plant
from tests.support.trials import run_trial


def test_a_disabled_motor_faults_and_keeps_the_calibration():
    """This plant never moves, so the result does not depend on scheduling delays."""
    calibration_path = get_calibration_path("hardware", CARRIAGE.name)
    assert run_trial(CARRIAGE, Defects(), 99, 4, calibration_path.parent).result.calibrated
    saved_content = calibration_path.read_bytes()
    with (
        PlantPeer(Plant(CARRIAGE, Defects(failure="disabled"), 1)) as peer,
        DaemonProcess(
            CARRIAGE.config_path, "--start", "seed=1", *CARRIAGE.goal, *peer.settings, name=CARRIAGE.name
        ) as daemon,
    ):
        daemon.wait_for_status()
        daemon.wait_for_status(lambda status: status["fault"], timeout=60)
        wait_until(lambda: peer.controls is None)
        result = daemon.collect_result()
    assert "position" in result["fault"] and "motor is disabled" in result["fault"]
    assert daemon.process.returncode == 1
    assert result["calibration"] == str(calibration_path)
    assert any(command["effort"] for command in peer.commands) and peer.commands[-1] == {"effort": 0.0}
    assert calibration_path.read_bytes() == saved_content

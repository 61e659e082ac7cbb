import msgpack
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dualctl.drivers.emulators.offline import InMemorySource
from dualctl.drivers.mocap.frames import Pose, encode_frame
from dualctl.drivers.mocap.pose_outputs import PoseOutputDriver
from dualctl.drivers.mocap.tracker import Tracker
from dualctl.drivers.remote import RemoteDriver
from tests.support.driver_rig import create_config


class PoseRig:
    def __init__(self, **mocap):
        config = create_config("remote", mocap={"position": ["x", "y", "z"], "orientation": "q", **mocap})
        self.camera, self.peer, self.frame_count = InMemorySource(), InMemorySource(), 0
        self.driver = PoseOutputDriver(
            config, RemoteDriver(config, self.peer, None), Tracker(config, self.camera)
        )

    def read_outputs(self, position, quaternion_xyzw):
        self.frame_count += 1
        self.camera.messages.append(
            encode_frame(self.frame_count, None, {"robot": Pose(position, quaternion_xyzw)})
        )
        samples = self.driver.read(0.01 * self.frame_count).outputs
        return {name: value for sample in samples for name, value in sample.values.items()}


def test_a_y_up_pose_joins_the_peers_outputs():
    rig, rotation = PoseRig(up="y", unit="mm"), Rotation.from_rotvec([0.3, -1.1, 2.0])
    rig.peer.messages.append(msgpack.packb({"version": 1, "outputs": {"voltage": 12.0}}))
    outputs = rig.read_outputs((1000, 2000, 3000), tuple(rotation.as_quat().tolist()))
    to_z_up = Rotation.from_euler("x", 90, degrees=True)
    assert [outputs[name] for name in ("x", "y", "z", "voltage")] == pytest.approx(
        [*to_z_up.apply([1, 2, 3]), 12]
    )
    measured = Rotation.from_quat([outputs[f"q_{axis}"] for axis in "xyzw"])
    np.testing.assert_allclose(
        measured.as_matrix(), (to_z_up * rotation * to_z_up.inv()).as_matrix(), atol=1e-12
    )


@pytest.mark.parametrize("w", [1, -1])
def test_the_identity_pose_is_a_lost_body_once_another_has_been_seen(w):
    rig, identity = PoseRig(), ((0, 0, 0), (0, 0, 0, w))
    assert rig.read_outputs(*identity) and rig.read_outputs((0.1, 0, 0), (0, 0, 0, 1))
    assert not rig.read_outputs(*identity) and not rig.read_outputs(*identity)
    assert rig.read_outputs((0.11, 0, 0), (0, 0, 0, 1))["x"] == 0.11

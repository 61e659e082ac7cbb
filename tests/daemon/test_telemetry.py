import os
from contextlib import closing

import msgpack
import numpy as np
import pytest
import zmq

from dualctl.config import InputError
from dualctl.config.loading import load_config
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.plan_sampler import PlanSampler, compute_probing_share
from dualctl.daemon.runtime.pacing import Slot
from dualctl.daemon.telemetry import TelemetryPublisher
from dualctl.drivers.interface import Reading, Sample
from dualctl.drivers.sockets import open_socket
from dualctl.solver.estimation.estimator import Event
from tests.support.daemons import SimulatedRobot


def receive_message(controller, tick, topic):
    with (
        closing(TelemetryPublisher("tcp://127.0.0.1:*", controller)) as telemetry,
        open_socket(zmq.SUB, "key", telemetry.endpoint) as subscriber,
    ):
        subscriber.subscribe(topic)
        for _ in range(3000):  # until the subscription has arrived
            telemetry.after_tick(tick, Slot(0.0, 0.0, 0))
            if subscriber.poll(10):
                break
        return msgpack.unpackb(subscriber.recv_multipart(zmq.NOBLOCK)[1])


def test_an_event_may_name_a_path_that_is_not_utf8():
    controller = Controller(load_config("paper-create"))
    tick = controller.build_tick()._replace(events=[Event(0.0, "recording", "resumed in caf\udce9")])
    assert receive_message(controller, tick, b"event")["message"] == "resumed in caf?"


def test_an_observer_publishes_the_reported_controls():
    controller, controls = (
        Controller(load_config("paper-create"), observing=True),
        {"right": 0.2, "left": 0.1},
    )
    controller.step(0.0, Reading(controls=[Sample(0.0, controls)]))
    message = receive_message(controller, controller.build_tick(), b"tick")
    assert (message["observed_control"], message["control"]) == (controls, {"right": 0, "left": 0})


def test_the_probing_share_is_high_until_the_tolerance_is_met_and_sampling_changes_no_control():
    robots = [SimulatedRobot("parameters.wheel_base.tolerance=0.004") for _ in range(2)]
    sampler = PlanSampler(robots[0].controller)
    for robot in robots:
        robot.start()
    robots[0].run(0.3, then=sampler.sample_if_due)
    assert sampler.message["probing_share"] > 0.9 and sampler.message["probing_for"] == {"wheel_base": 1}
    tick = robots[0].run(8.1, then=sampler.sample_if_due)
    assert tick.calibrated
    assert (sampler.message["probing_share"], sampler.message["probing_for"]) == (0, {"wheel_base": 0})
    assert robots[1].run(8.4).controls == tick.controls
    assert compute_probing_share(np.array([[3.0, 4.0]]), np.array([[3.0, 0.0]])) == 16 / 25


def test_a_second_daemon_cannot_take_over_an_ipc_endpoint():
    controller = Controller(load_config("paper-create"))
    endpoint = f"ipc://{os.environ['RUNTIME_DIRECTORY']}/telemetry"
    with closing(TelemetryPublisher(endpoint, controller)), pytest.raises(InputError, match="is taken"):
        TelemetryPublisher(endpoint, controller)

"""The public interface of `EmbeddedController`, in closed loop with a simulated pendulum."""

import math
import threading
import time

import pytest

from dualctl.config import InputError
from dualctl.daemon.embedded import EmbeddedController
from dualctl.solver import ModelError
from tests.support.plants import PENDULUM, Defects, Plant
from tests.support.trials import read_saved_values, run_trial


class ClosedLoop:
    def __init__(self, controller, epoch=0.0):
        self.controller, self.plant, self.epoch = controller, Plant(PENDULUM, Defects(), 1), epoch

    def run_tick(self, outputs=None):
        outputs = self.plant.measure() if outputs is None else outputs
        result = self.controller.update(self.epoch + self.plant.time, outputs)
        self.plant.advance(result.controls)
        return result

    def run_ticks(self, duration, outputs=None):
        return [self.run_tick(outputs) for _ in range(round(duration / PENDULUM.period))]


def create_controller(*settings, **options):
    return EmbeddedController(PENDULUM.config_path, ["seed=1", *settings], **options)


@pytest.fixture
def controller():
    with create_controller() as controller:
        yield controller


@pytest.fixture
def loop(controller):
    return ClosedLoop(controller)


def test_the_motors_are_off_before_start(loop):
    loop.controller.set_goal({"position": 0.5})
    for result in loop.run_ticks(0.5):
        assert (result.controls, result.mode, result.fault, result.calibrated) == (None, "idle", None, False)
    loop.controller.start()
    result = loop.run_ticks(0.5)[-1]
    assert result.mode == "running" and result.controls.keys() == {"effort"}


def test_stop_turns_the_motors_off_until_the_next_start(loop):
    loop.controller.start()
    assert loop.run_ticks(1)[-1].controls
    loop.controller.stop()
    results = loop.run_ticks(0.5)
    assert not any(result.controls and result.controls["effort"] for result in results)
    assert (results[-1].controls, results[-1].mode, results[-1].fault) == (None, "idle", None)
    loop.controller.start()
    assert loop.run_ticks(0.5)[-1].mode == "running"


@pytest.mark.parametrize("outputs", [{}, {"position": math.nan}, {"position": math.inf}], ids=str)
def test_a_sensor_timeout_is_latched_until_reset(loop, outputs):
    loop.controller.start()
    loop.run_ticks(0.5)
    results = loop.run_ticks(1, outputs)
    assert results[-1].fault.cause == "sensor" and "position" in results[-1].fault.message
    assert [event.kind for result in results for event in result.events].count("fault") == 1
    assert loop.run_ticks(0.2)[-1].mode == "fault"
    with pytest.raises(InputError, match=r"reset\(\)"):
        loop.controller.start()
    loop.controller.reset()
    for result in loop.run_ticks(0.2):
        assert (result.controls, result.mode, result.fault) == (None, "idle", None)
    loop.controller.start()
    assert loop.run_ticks(0.5)[-1].mode == "running"


def test_a_gap_in_time_gives_an_overrun_fault(loop):
    loop.controller.start()
    loop.run_ticks(0.2)
    loop.epoch += 1
    result = loop.run_tick()
    assert result.fault.cause == "overrun" and result.controls is None


def test_set_goal_moves_the_plant(loop):
    loop.controller.start()
    assert loop.run_ticks(8)[-1].calibrated
    for goal in (0.5, -0.3):
        loop.controller.set_goal({"position": goal})
        result = loop.run_ticks(2)[-1]
        assert loop.plant.positions[0] == pytest.approx(goal, abs=0.1)
        assert result.state["position"] == pytest.approx(loop.plant.positions[0], abs=0.01)


def test_a_seed_fixes_the_run():
    runs = []
    for _ in range(2):
        with create_controller() as controller:
            controller.start()
            runs.append([result.controls for result in ClosedLoop(controller).run_ticks(1)])
    assert runs[0] == runs[1] and runs[0][-1]


def test_event_times_use_the_epoch_of_the_caller(controller):
    controller.start()
    results = ClosedLoop(controller, epoch=1.8e9).run_ticks(1)
    event_times = [event.time for result in results for event in result.events]
    assert event_times and all(0 <= event_time - 1.8e9 < 1 for event_time in event_times)
    assert results[-1].mode == "running"


def test_the_calibration_is_saved_and_reloaded(tmp_path):
    state_directory = tmp_path / "new" / "state"
    final = run_trial(PENDULUM, Defects(), 1, 8, state_directory).result
    assert final.calibrated
    saved_values = read_saved_values(state_directory)
    with create_controller(state_directory=state_directory) as controller:
        reloaded = ClosedLoop(controller).run_tick()
    assert reloaded.controls is None
    for name, true_value in PENDULUM.true_parameters.items():
        assert saved_values[name] == pytest.approx(true_value, abs=4 * final.parameters[name].std)
        assert reloaded.parameters[name].value == pytest.approx(saved_values[name])
    assert read_saved_values(state_directory) == saved_values


def test_threaded_mode_plans_on_threads_that_close_ends():
    initial_threads = set(threading.enumerate())
    with create_controller(*PENDULUM.goal, threaded=True) as controller:
        solver_threads = set(threading.enumerate()) - initial_threads
        assert solver_threads
        loop, deadline = ClosedLoop(controller), time.monotonic() + 120
        controller.start()
        while loop.plant.positions[0] < 0.5:
            assert loop.run_tick().fault is None and time.monotonic() < deadline
            time.sleep(PENDULUM.period)
    for thread in solver_threads:
        thread.join(timeout=60)
        assert not thread.is_alive()


@pytest.mark.parametrize("invalid_time", [1.0, 0.5, math.nan, math.inf, None, "2"])
def test_an_invalid_time_is_rejected(controller, invalid_time):
    controller.update(1.0, {"position": 0.0})
    with pytest.raises(ModelError, match="time must be"):
        controller.update(invalid_time, {"position": 0.0})
    assert controller.update(1.01, {"position": 0.0}).fault is None


@pytest.mark.parametrize(
    ("outputs", "expected_message"),
    [
        ({"positon": 0.0}, "positon.*position"),
        ({"position": None}, "position.*None"),
        ({"position": "left"}, "position.*left"),
        ({"position": [0.0, 1.0]}, "position.*number"),
        ([0.0], "outputs must be a mapping"),
    ],
)
def test_invalid_outputs_are_rejected_without_consuming_the_tick(controller, outputs, expected_message):
    with pytest.raises(ModelError, match=expected_message):
        controller.update(0.0, outputs)
    assert controller.update(0.0, {"position": 0.0}).fault is None


@pytest.mark.parametrize(
    ("goal", "expected_message"),
    [({"positon": 0.5}, "positon.*position"), ({"position": math.nan}, "goal.position")],
)
def test_an_invalid_goal_is_rejected(controller, goal, expected_message):
    with pytest.raises((InputError, ModelError), match=expected_message):
        controller.set_goal(goal)


def test_invalid_constructor_arguments_are_rejected(tmp_path):
    with pytest.raises(InputError, match=r"missing\.toml"):
        EmbeddedController(tmp_path / "missing.toml")
    with pytest.raises(InputError, match="perod"):
        create_controller("loop.perod=0.01")
    with pytest.raises(InputError, match="settings must be a sequence"):
        EmbeddedController(PENDULUM.config_path, "seed=1")


def test_a_closed_controller_rejects_update_and_start(controller):
    controller.close()
    with pytest.raises(InputError, match="closed"):
        controller.update(0.0, {"position": 0.0})
    with pytest.raises(InputError, match="closed"):
        controller.start()

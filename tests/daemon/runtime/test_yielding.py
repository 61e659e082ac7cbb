"""Other threads and the garbage collector do not hold the GIL around a tick."""

import gc
import threading
from unittest.mock import Mock

import pytest

from dualctl.config.loading import load_config
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.control.simulated_clock import create_simulated_driver
from dualctl.daemon.runtime import loop as loop_module
from dualctl.daemon.runtime.loop import Loop
from dualctl.daemon.runtime.realtime import collect_garbage_in_slack


def test_a_yielding_thread_blocks_until_the_end_of_the_tick(monkeypatch):
    monkeypatch.setattr(loop_module, "_YIELD_AFTER", 60.0)
    config = load_config("paper-cart", ["loop.priority=0", "loop.max_missed=1000"])
    controller = Controller(config, threaded=True)
    controller.warm_up()
    loop, was_blocked = Loop(controller, create_simulated_driver(controller)), []
    thread = threading.Thread(target=loop.yield_to_tick, daemon=True)

    def after_tick(_tick, _slot):
        if loop.timing.ticks == 2:
            thread.start()
            thread.join(0.1)
            was_blocked.append(thread.is_alive())
        elif loop.timing.ticks > 2 and not thread.is_alive():
            loop.request_exit()

    loop.run([Mock(after_tick=after_tick)], duration=20.0)
    assert was_blocked == [True] and not thread.is_alive()


@pytest.mark.parametrize(
    ("young_count", "slack", "expected_collection"),
    [(100, 1.0, False), (400, 1.0, True), (400, 0.0, False), (4000, 0.0, True)],
)
def test_garbage_collection_waits_for_slack_up_to_a_limit(
    monkeypatch, young_count, slack, expected_collection
):
    monkeypatch.setattr(gc, "get_count", lambda: (young_count, 0, 0))
    monkeypatch.setattr(gc, "collect", collect := Mock())
    collect_garbage_in_slack(slack)
    assert collect.called == expected_collection

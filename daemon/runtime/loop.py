"""Runs the controller periodically on the monotonic clock."""

import contextlib
import logging
import math
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, Protocol

from ...drivers.interface import Driver
from ...solver.estimation.estimator import Event
from ...solver.identification.nuisance import encode_nuisance
from ..control.control_laws import PlanningControlLaw
from ..control.controller import Controller, Tick
from ..control.operator_commands import OperatorCommand, execute_command
from .call_queue import CallQueue
from .pacing import Pacer, Slot, TimingStatistics
from .realtime import RealTimeStatus, collect_garbage_in_slack, enable_real_time
from .solver_threads import SolverThreads

log = logging.getLogger("dualctl")

_YIELD_BEFORE, _YIELD_AFTER = 2e-4, 2e-3  # s around a deadline, unless its tick is done sooner


class PostTickTask(Protocol):
    """Runs on the control thread just after the controls are written. It must never block."""

    def after_tick(self, tick: Tick, slot: Slot) -> None: ...


class Loop:
    def __init__(self, controller: Controller, driver: Driver) -> None:
        """`controller` must be `threaded` and warmed up."""
        self.controller, self.driver = controller, driver
        self.timing, self.real_time_status = TimingStatistics(), RealTimeStatus(0, False)
        self.tick: Tick | None = None
        self.before_step, self.between_ticks = CallQueue(), CallQueue()
        """For other threads. Non-urgent calls use `between_ticks`, where they do not delay the controls."""
        self.first_tick_time, self.next_deadline = math.nan, math.inf
        """The `time.monotonic()` of the first tick and of the next."""
        self._pending_events: deque[tuple[str, str]] = deque(maxlen=100)
        self._yielding_threads, self._exit_requested = CallQueue(), False

    def post_event(self, kind: str, message: str) -> None:
        """Add an event to the next tick, from any thread."""
        self._pending_events.append((kind, message))

    def handle_command(self, command: OperatorCommand) -> str | None:
        """Call on the control thread, before a step. Returns the reason if `command` is rejected."""
        supervisor = self.controller.supervisor
        if command == "reset" and supervisor.fault and self.tick:
            self.driver.reset(self.tick.time)
        refusal = execute_command(command, supervisor)
        if not refusal:
            self.post_event("order", command)
        return refusal

    def yield_to_tick(self) -> None:
        """Blocks the calling thread while a tick is imminent or running, so that it does not hold the GIL."""
        remaining = self.next_deadline - monotonic()
        if -_YIELD_AFTER < remaining < _YIELD_BEFORE:
            with contextlib.suppress(TimeoutError):
                self._yielding_threads.call(lambda: None, remaining + _YIELD_AFTER)

    def request_exit(self) -> None:
        """Stop the robot, then end `run`. Safe in a signal handler and from any thread."""
        self._exit_requested = True

    def run(
        self,
        tasks: Sequence[PostTickTask] = (),
        duration: float = math.inf,
        before_plan: Callable[[], None] | None = None,
    ) -> None:
        """Closes the driver, which stops the motors, on every exit path."""
        controller, driver, supervisor = self.controller, self.driver, self.controller.supervisor
        settings = controller.tuning.config.loop
        with contextlib.ExitStack() as stack:
            stack.callback(driver.close)
            solver_threads = stack.enter_context(
                contextlib.closing(SolverThreads(controller, self._count_plan, before_plan))
            )
            self.real_time_status = stack.enter_context(enable_real_time(settings.priority))
            stack.callback(driver.close)  # runs first, while this thread still has its priority
            log.info("ticking every %g s: %s", settings.period, self.real_time_status.describe())
            pacer, is_exiting = Pacer(settings.period, settings.spin), False
            while True:
                slot = pacer.wait()
                wake_time = monotonic()
                self.before_step.run_pending()
                if not is_exiting and (is_exiting := self._exit_requested or slot.time >= duration):
                    self.handle_command("shut down")
                supervisor.check_missed_ticks(slot.missed)
                solver_threads.report_errors()
                driver.write(slot.time, controller.step(slot.time, driver.read(slot.time)))
                self.timing.response.add(monotonic() - wake_time)

                if self.tick is None:
                    self.first_tick_time = pacer.next_deadline - settings.period
                tick = self._record_tick(slot)
                for task in tasks:
                    task.after_tick(tick, slot)
                if is_exiting and not supervisor.is_stopping:
                    return
                self.between_ticks.run_pending()
                collect_garbage_in_slack(pacer.next_deadline - monotonic())
                self.next_deadline = pacer.next_deadline
                solver_threads.wake(self.next_deadline)
                self._yielding_threads.run_pending()

    def get_result(self) -> dict[str, Any]:
        """The result as of the last tick. Thread-safe after the first tick."""
        tick = self.tick or self.controller.build_tick()
        return {
            "parameters": {name: estimate._asdict() for name, estimate in tick.parameters.items()},
            "expressions": {name: estimate._asdict() for name, estimate in tick.expressions.items()},
            "calibrated": tick.calibrated,
            "mismatch": tick.mismatch,
            "nuisance": encode_nuisance(tick.nuisance),
            "fault": tick.fault and f"{tick.fault.cause}: {tick.fault.message}",
            "timing": self.timing.summarize() | self.real_time_status._asdict(),
        }

    def _record_tick(self, slot: Slot) -> Tick:
        timing, tick = self.timing, self.controller.build_tick()
        if self._pending_events:
            tick.events[:0] = [
                Event(tick.time, *self._pending_events.popleft()) for _ in range(len(self._pending_events))
            ]
        self.tick = tick
        timing.ticks += 1
        timing.missed += slot.missed
        timing.fallbacks += tick.fallback
        timing.late.add(slot.late)
        return tick

    def _count_plan(self, control_law: PlanningControlLaw) -> None:
        if control_law.plan_count > self.timing.plans:
            self.timing.plans = control_law.plan_count
            self.timing.iteration.add(control_law.planner.iteration_seconds)

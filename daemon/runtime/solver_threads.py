"""The planner's and the identification's threads for a `threaded` controller."""

from collections.abc import Callable

from ...drivers.interface import Fault
from ..control.control_laws import PlanningControlLaw
from ..control.controller import Controller
from .worker_thread import WorkerThread

_POLICY_PUBLISH_TIME = 1.5e-4  # s before a tick: the planner needs the GIL to publish its policy


class SolverThreads:
    def __init__(
        self,
        controller: Controller,
        after_plan: Callable[[PlanningControlLaw], None] | None = None,
        before_plan: Callable[[], None] | None = None,
    ) -> None:
        """The callbacks run on the planner's thread. `before_plan` runs furthest from the next tick."""
        self._controller, self._after_plan, self._before_plan = controller, after_plan, before_plan
        self._planner = WorkerThread("planner", self._run_planner)
        self._identification = WorkerThread("identification", controller.identification.run_job)

    def wake(self, next_tick_time: float) -> None:
        """Start the pending work. `next_tick_time` is a `time.monotonic()`."""
        controller, deadline = self._controller, next_tick_time - _POLICY_PUBLISH_TIME
        if isinstance(controller.control_law, PlanningControlLaw) and controller.control_law.has_request:
            self._planner.wake(deadline)
        if controller.identification.has_job:
            self._identification.wake(deadline)

    def report_errors(self) -> None:
        """Latch a fault for an exception in either thread. Call it on the control thread."""
        for worker in (self._planner, self._identification):
            if error := worker.error:
                worker.error = None
                self._controller.supervisor.latch_fault(Fault("solver", f"a solver thread raised {error!r}"))

    def close(self) -> None:
        self._planner.close()
        self._identification.close()

    def _run_planner(self, deadline: float) -> None:
        if isinstance(control_law := self._controller.control_law, PlanningControlLaw):
            if self._before_plan:
                self._before_plan()
            control_law.run_planner(deadline)
            if self._after_plan:
                self._after_plan(control_law)

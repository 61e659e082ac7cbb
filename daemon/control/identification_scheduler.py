"""Passes the estimator's fit jobs to a solver thread, and their results back."""

from ...solver import Estimator
from ...solver.identification.window_fit import FitJob, WindowFit


class IdentificationScheduler:
    """One job at a time. An `inline` job runs on the next tick; otherwise another thread calls `run_job`."""

    def __init__(self, *, inline: bool) -> None:
        self._inline = inline
        self._job: FitJob | None = None
        self._result: tuple[FitJob, WindowFit | None] | None = None

    @property
    def has_job(self) -> bool:
        return self._job is not None and self._result is None

    def install_result(self, estimator: Estimator) -> bool:
        """Whether there was a finished job."""
        if self._inline:
            self.run_job()
        if self._result is None:
            return False
        estimator.install(*self._result)
        self._job = None
        self._result = None
        return True

    def request_job(self, estimator: Estimator) -> None:
        if self._job is None:
            self._job = estimator.request_job()

    def run_job(self, _deadline: float = 0.0) -> None:
        if self._result is None and (job := self._job):
            fit = None
            try:
                fit = job.run()
            finally:  # a job that raises is finished too, or its fault would return after every reset
                self._result = job, fit

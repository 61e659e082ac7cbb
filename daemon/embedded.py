"""The whole controller, for a caller's own loop. It opens no socket or device."""

import contextlib
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple, Self, cast

from ..config import InputError
from ..config.loading import amend_config, load_config
from ..drivers.interface import Fault, Reading, Sample
from ..solver import Estimate, ModelError
from ..solver.estimation.estimator import Event
from ..solver.identification.nuisance import NuisanceEstimates
from .calibration.store import CalibrationStore
from .control.builders import (
    apply_constants,
    build_model,
    complete_goal,
    load_declared_model,
    require_known_names,
)
from .control.controller import Controller
from .runtime.periodic import run_periodically
from .runtime.solver_threads import SolverThreads

_SAVE_INTERVAL = 0.5  # s


class UpdateResult(NamedTuple):
    controls: dict[str, float] | None
    """None while the motors are off."""
    fault: Fault | None
    calibrated: bool
    parameters: Mapping[str, Estimate]
    events: list[Event]
    mode: str
    state: dict[str, float]
    mismatch: str | None
    nuisance: NuisanceEstimates
    expressions: Mapping[str, Estimate]


class EmbeddedController:
    """Call its methods from one thread. Leaving its `with` block saves the calibration."""

    def __init__(
        self,
        config: str | os.PathLike[str],
        settings: Sequence[str] = (),
        state_directory: str | os.PathLike[str] | None = None,
        *,
        threaded: bool = False,
    ) -> None:
        """`config` is a TOML file or a preset's name, and `settings` are `dotted.key=value` overrides."""
        if isinstance(settings, str):
            raise InputError(f"settings must be a sequence of strings, such as [{settings!r}]")
        self._config = amend_config(load_config(os.fspath(config), settings), {"driver": {"kind": "remote"}})
        declared_model = apply_constants(self._config, load_declared_model(self._config))
        with contextlib.ExitStack() as stack:
            self._store = store = None
            if state_directory is not None:
                path = Path(state_directory, "calibration.json")
                self._store = store = CalibrationStore(
                    path, self._config, build_model(self._config, declared_model)
                )
                stack.callback(store.finish)
            self._controller = controller = Controller(
                self._config,
                declared_model=declared_model,
                prior=store and store.prior,
                saved_nuisance=store.saved_nuisance if store else None,
                threaded=threaded,
            )
            controller.warm_up()
            self._threads = (
                stack.enter_context(contextlib.closing(SolverThreads(controller))) if threaded else None
            )
            if store and threaded:
                stack.enter_context(run_periodically("calibration", _SAVE_INTERVAL, store.save_if_due))
            self._resources = stack.pop_all()
        self._applied_controls: list[Sample] = []
        self._origin = self._time = self._save_time = -math.inf
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """The caller must stop the motors itself."""
        self._is_closed = True
        self._resources.close()

    def start(self) -> None:
        """Let the robot move. Raises `InputError` while a fault is latched."""
        self._require_open()
        if refusal := self._controller.supervisor.start():
            raise InputError(refusal.replace("`dualctl reset`", "call `reset()`"))

    def stop(self) -> None:
        """Keep calling `update` and applying its controls, as `safety.stop` may brake or hold the robot."""
        self._controller.supervisor.stop()

    def reset(self) -> None:
        """Clear a fault. The robot stays still until `start`."""
        self._controller.supervisor.reset()

    def set_goal(self, goal: Mapping[str, float]) -> None:
        """Change the goal of these states or expressions."""
        goal = complete_goal(self._controller.tuning.model, goal)
        config = amend_config(self._controller.tuning.config, {"task": {"goal": dict(goal), "reference": []}})
        self._controller.apply_tuning(self._controller.build_tuning(config))

    def update(self, time: float, outputs: Mapping[str, float]) -> UpdateResult:
        """One tick, with the `outputs` measured at `time` (s). Leave out, or give NaN for, missing ones."""
        start_time, controller, period = monotonic(), self._controller, self._config.loop.period
        self._require_open()
        values = _parse_outputs(outputs, controller.tuning.model.output_names)
        if not hasattr(time, "__float__"):
            raise ModelError(f"time must be a number of seconds, not {time!r}")
        if not self._time < time < math.inf:
            raise ModelError(
                f"time must be finite and increase with every update, but {time} follows {self._time}"
            )
        if self._time == -math.inf:
            self._origin = time
        else:
            controller.supervisor.check_missed_ticks(round((time - self._time) / period) - 1)
        # A large epoch would cost the integration steps their precision.
        now, self._time = float(time - self._origin), time
        if self._threads:
            self._threads.report_errors()
        controls = controller.step(now, Reading([Sample(now, values)], self._applied_controls))
        applied = controls or dict.fromkeys(controller.tuning.model.control_names, 0.0)
        self._applied_controls = [Sample(now + self._config.driver.delay, applied)]
        tick = controller.build_tick()
        if self._store:
            self._store.after_tick(tick)
        if self._threads:
            self._threads.wake(start_time + period)
        elif self._store and now - self._save_time >= _SAVE_INTERVAL:
            self._save_time = now
            self._store.save_if_due()
        return UpdateResult(
            controls=None if controls is None else dict(controls),
            fault=tick.fault,
            calibrated=tick.calibrated,
            parameters=tick.parameters,
            events=[event._replace(time=event.time + self._origin) for event in tick.events],
            mode=tick.mode.name.lower(),
            state=tick.belief.state,
            mismatch=tick.mismatch,
            nuisance=tick.nuisance,
            expressions=tick.expressions,
        )

    def _require_open(self) -> None:
        if self._is_closed:
            raise InputError("this EmbeddedController is closed; create another")


def _parse_outputs(outputs: object, output_names: Sequence[str]) -> dict[str, float]:
    if not isinstance(outputs, Mapping):
        raise ModelError(f"outputs must be a mapping from output name to value, not {outputs!r}")
    table, values = cast(Mapping[str, Any], outputs), dict[str, float]()
    require_known_names("outputs", "output", table, output_names)
    for name, value in table.items():
        try:
            values[name] = float(value)
        except TypeError, ValueError:
            raise ModelError(
                f"outputs[{name!r}] must be a number, or NaN if missing, not {value!r}"
            ) from None
    return values

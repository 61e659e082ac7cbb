"""Assembles and runs the daemon process."""

import contextlib
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...config import InputError
from ...config.directories import get_calibration_path, get_robot_directory, get_runtime_directory
from ...config.schema import Config
from ...drivers.emulators import start_emulator
from ...drivers.interface import Driver
from ...drivers.registry import open_driver
from ...solver.planning.information_weights import get_tolerances
from ..calibration.store import CalibrationStore
from ..commands.handlers import CommandGate, CommandHandlers
from ..commands.server import serve_commands
from ..control.builders import apply_constants, build_model, load_declared_model
from ..control.controller import Controller, Tick
from ..control.simulated_clock import create_simulated_driver
from ..plan_sampler import PlanSampler
from ..recording.format import serialize_config
from ..recording.recorder import Recorder
from ..telemetry import TelemetryPublisher
from .event_logger import EventLogger
from .last_run import save_last_run_config
from .loop import Loop, PostTickTask
from .notify import HALT_CONFIG_NAME, Notifier, is_under_systemd
from .pacing import Slot
from .periodic import run_periodically
from .plant import get_plant_kind
from .signals import handle_signals

log = logging.getLogger("dualctl")

Report = dict[str, Any]
Viewer = Callable[[Callable[[], Report]], contextlib.AbstractContextManager[Any]]
"""Takes a function that returns the status, and displays the status while its context is entered."""


@dataclass(frozen=True)
class RunOptions:
    emulate: bool = False
    start: bool = False
    observe: bool = False
    fresh: bool = False
    duration: float = math.inf
    until_calibrated: bool = False
    config_source: str = ""
    """The file or preset that the config came from, under which `halt` finds its copy."""


def run_daemon(
    config: Config,
    options: RunOptions,
    extra_tasks: Sequence[PostTickTask] = (),
    *,
    reload_config: Callable[[], Config] | None = None,
    viewer: Viewer | None = None,
) -> Report:
    """Returns the result when the run ends. Call from the main thread. `reload` calls `reload_config`."""
    if options.start and options.observe:
        raise InputError("--observe never drives the robot; leave out --start")
    with contextlib.ExitStack() as stack:
        daemon = _Daemon(stack, config, options, reload_config or (lambda: config))
        if viewer:
            stack.enter_context(viewer(daemon.commands.get_status))
        daemon.run(extra_tasks)
    result = daemon.loop.get_result() | daemon.get_run_info()
    if options.until_calibrated and (error := daemon.explain_missing_calibration(result)):
        result["error"] = error
    return result


class _Daemon:
    def __init__(
        self,
        stack: contextlib.ExitStack,
        config: Config,
        options: RunOptions,
        reload_config: Callable[[], Config],
    ) -> None:
        self._stack, self._config, self._options = stack, config, options
        self._plant = get_plant_kind(config, emulate=options.emulate)
        self._command_gate = CommandGate(
            config.name, options.start or (config.service.start and not options.observe)
        )
        server = stack.enter_context(serve_commands(config.name, self._command_gate.handle_request))

        controller = self._create_controller()
        self._plan_sampler, self._telemetry = PlanSampler(controller), None
        if endpoint := config.telemetry.endpoint:
            self._telemetry = stack.enter_context(
                contextlib.closing(TelemetryPublisher(endpoint, controller, self._plan_sampler))
            )
        controller.warm_up()
        self.loop = Loop(controller, stack.enter_context(contextlib.closing(self._open_driver(controller))))
        server.yield_to_tick = self.loop.yield_to_tick

        self._event_logger, self._recorder = EventLogger(), None
        if config.recording.enabled:
            run_info = {"plant": self._plant, "observing": options.observe, "prior": self._store.origin}
            directory = get_robot_directory(self._plant, config.name) / "recordings"
            self._recorder = Recorder(
                controller,
                directory,
                run_info,
                self.loop.post_event,
                self.loop.yield_to_tick,
                self._plan_sampler,
            )
        self.commands = CommandHandlers(self.loop, self._event_logger, reload_config, self.get_run_info)
        stack.enter_context(handle_signals(self.loop.request_exit, self.commands.reload_config))

    def get_run_info(self) -> Report:
        return {
            "name": self._config.name,
            "plant": self._plant,
            "prior": self._store.origin,
            "calibration": str(self._store.path) if self._store.has_file else None,
            "telemetry": self._telemetry.endpoint if self._telemetry else "",
            "recordings": [str(path) for path in self._recorder.paths] if self._recorder else [],
        }

    def explain_missing_calibration(self, result: Report) -> str | None:
        """Why the run left no calibrated estimate on disk. None if it did, or if `result` has a fault."""
        store = self._store
        if result["fault"]:
            return None
        if result["mismatch"]:
            return f"{result['mismatch']}; correct the model, or loosen the tolerances"
        if not result["calibrated"]:
            return (
                "the run ended before every tolerance was met; allow a longer --duration, "
                "loosen a tolerance, or see with `dualctl check` what can be learned"
            )
        if store.has_saved_last_tick() or not self._config.calibration.save:
            return None
        if store.write_error:
            return f"{store.path}: {store.write_error}, so the result was not saved; fix that and rerun"
        if self.loop.tick and not store.is_trustworthy(self.loop.tick):
            return "the run ended just after an alarm, so the result was not saved; allow a longer --duration"
        return f"{store.path}: writing the result did not complete; check the disk and run again"

    def run(self, extra_tasks: Sequence[PostTickTask]) -> None:
        loop, store, recorder, enter = self.loop, self._store, self._recorder, self._stack.enter_context
        tasks = [*filter(None, (self._telemetry, recorder)), self._event_logger, store, *extra_tasks]
        if self._options.until_calibrated:
            tasks.append(_ExitWhenCalibrated(loop, store))
        crash: BaseException | None = None

        def save_calibration() -> None:
            loop.yield_to_tick()
            store.save_if_due()

        def finish_calibration() -> None:
            if not crash:
                store.finish(
                    force=self._options.until_calibrated and bool(loop.tick and loop.tick.calibrated)
                )

        enter(run_periodically("events", 0.1, self._event_logger.flush_events))
        enter(run_periodically("calibration", 0.5, save_calibration, finish_calibration))
        if recorder:
            enter(run_periodically("recorder", 0.05, recorder.write_pending, lambda: recorder.finish(crash)))
        if is_under_systemd():
            notifier = Notifier(loop)
            enter(run_periodically("systemd", notifier.interval, notifier.send_status, notifier.finish))
        if (
            not self._command_gate.open(self.commands, lambda: loop.handle_command("start"))
            and not self._options.observe
        ):
            log.info("the robot stays still until `dualctl start`")
        try:
            sample_plan = self._plan_sampler.sample_if_due if self._telemetry or recorder else None
            loop.run(tasks, self._options.duration, sample_plan)
        except BaseException as error:
            crash = error
            raise

    def _create_controller(self) -> Controller:
        config, options = self._config, self._options
        declared_model = apply_constants(config, load_declared_model(config))
        self._store = CalibrationStore(
            get_calibration_path(self._plant, config.name),
            config,
            build_model(config, declared_model),
            fresh="--until-calibrated" if options.until_calibrated else "--fresh" if options.fresh else "",
            hardware=self._plant == "hardware",
        )
        self._stack.callback(self._store.close)
        log.info("%s (%s) starts from %s", config.name, self._plant, self._store.origin)
        controller = Controller(
            config,
            declared_model=declared_model,
            prior=self._store.prior,
            saved_nuisance=self._store.saved_nuisance,
            threaded=True,
            observing=options.observe,
        )
        _, model, problem, _ = controller.tuning
        pairs = zip(model.parameters, get_tolerances(problem), strict=True)
        if options.until_calibrated and all(parameter.std <= tolerance for parameter, tolerance in pairs):
            raise InputError(
                "--until-calibrated: every guess already meets its tolerance, so nothing would be measured; "
                "raise a parameter's std or lower its tolerance"
            )
        return controller

    def _open_driver(self, controller: Controller) -> Driver:
        if self._plant == "simulated":
            return create_simulated_driver(controller)
        config = (
            self._stack.enter_context(start_emulator(self._config)) if self._options.emulate else self._config
        )
        driver = open_driver(config)
        if self._plant == "hardware" and (source := self._options.config_source):
            try:
                save_last_run_config(source, config.name, serialize_config(config))
            except OSError as error:
                log.warning("cannot copy the config for `dualctl halt`: %s", error)
        if is_under_systemd():
            # For ExecStopPost: by then the config file may be partly edited, or name another device.
            with contextlib.suppress(OSError):
                (get_runtime_directory() / HALT_CONFIG_NAME).write_text(
                    serialize_config(config), encoding="utf-8"
                )
        return driver


class _ExitWhenCalibrated:
    """Waits for a calibrated estimate that the store will save, unless a fault or mismatch prevents one."""

    def __init__(self, loop: Loop, store: CalibrationStore) -> None:
        self._loop, self._store = loop, store

    def after_tick(self, tick: Tick, slot: Slot) -> None:
        if tick.fault or tick.mismatch or (tick.calibrated and self._store.is_trustworthy(tick)):
            self._loop.request_exit()

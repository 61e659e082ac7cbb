"""Command handlers. They run on the connection threads."""

import os
import threading
import time
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError, validate_call

from ...config.loading import suggest_name
from ...config.schema import Config
from ...solver.identification.nuisance import encode_nuisance
from ...solver.planning.information_weights import get_tolerances
from ..control.controller import Tick
from ..control.operator_commands import OperatorCommand
from ..control.robot_description import describe_export
from ..description import describe_tuning
from ..runtime.event_logger import EventLogger
from ..runtime.loop import Loop
from .protocol import CommandError
from .tuner import Tuner

Reply = dict[str, Any]

MAX_REFERENCE_ROWS = 2000
_Strings = Annotated[list[Annotated[str, Field(max_length=100_000)]], Field(max_length=256)]
_Values = Annotated[dict[str, float], Field(max_length=128)]
_Rows = Annotated[list[_Values], Field(min_length=1, max_length=MAX_REFERENCE_ROWS)]


class CommandHandlers:
    def __init__(
        self,
        loop: Loop,
        event_logger: EventLogger,
        reload_config: Callable[[], Config],
        get_run_info: Callable[[], Reply],
    ) -> None:
        """`get_run_info` returns the status fields that the loop does not hold."""
        self._loop, self._event_logger, self._get_run_info = loop, event_logger, get_run_info
        self._controller, self._supervisor = loop.controller, loop.controller.supervisor
        self._timeout = 2 + 2 * loop.controller.tuning.config.loop.period
        self._tuner = Tuner(loop, reload_config, self._timeout)
        validate_arguments = validate_call(config=ConfigDict(strict=True, allow_inf_nan=False))
        handlers: dict[str, Callable[..., Reply]] = {
            "status": self.get_status,
            "describe": self.describe_controller,
            "start": self.start_robot,
            "stop": self.stop_robot,
            "reset": self.reset_fault,
            "goal": self.set_goal,
            "follow": self.follow_reference,
            "set": self.apply_settings,
            "reload": self.reload_config,
            "reopen": self.reopen_parameters,
            "export": self.export_parameters,
        }
        self._handlers = {name: validate_arguments(handler) for name, handler in handlers.items()}

    def handle_request(self, request: dict[str, Any]) -> Reply:
        name = str(request.pop("command", ""))[:40]
        if name not in self._handlers:
            raise CommandError(f"no command is called {name!r}; {suggest_name(name, self._handlers)}", 2)
        try:
            if len(request) > 8:
                raise CommandError(f"{name}: too many arguments", 2)
            return self._handlers[name](**request)
        except ValidationError as error:
            first_error = error.errors(include_input=False)[0]
            raise CommandError(
                f"{name}: {'.'.join(map(str, first_error['loc']))}: {first_error['msg']}", 2
            ) from None
        except TimeoutError:
            raise CommandError("the control loop does not answer; `dualctl halt` stops the motors") from None

    def get_status(self) -> Reply:
        tick, (config, model, problem, _) = self._get_last_tick(), self._controller.tuning
        result = self._loop.get_result()
        for estimate, tolerance in zip(result["parameters"].values(), get_tolerances(problem), strict=True):
            estimate["tolerance"] = tolerance
        result["expressions"] = {
            expression.name: tick.expressions[expression.name]._asdict() | {"tolerance": expression.tolerance}
            for expression in model.expressions
        }
        return {
            "pid": os.getpid(),
            "time": tick.time,
            "period": config.loop.period,
            "mode": tick.mode.name.lower(),
            **result,
            "learning": config.estimator.learning,
            "state": tick.belief.state,
            "control": dict(tick.controls or {}),
            "goal": config.task.goal,
            "following": self._tuner.is_following or bool(config.task.reference),
            "events": [event._asdict() for event in self._event_logger.recent_events],
            **self._get_run_info(),
        }

    def describe_controller(self) -> Reply:
        tuning = self._controller.tuning
        excluded_keys = {"task": {"reference"}, "fit": True, "study": True, "train": True}
        config = tuning.config.model_dump(exclude=excluded_keys)
        return describe_tuning(tuning, self._supervisor.fence_center) | {"config": config}

    def start_robot(self) -> Reply:
        return self._send_operator_command("start")

    def stop_robot(self) -> Reply:
        return self._send_operator_command("stop")

    def reset_fault(self) -> Reply:
        return self._send_operator_command("reset")

    def set_goal(self, values: _Values | None = None, home: bool = False) -> Reply:
        if values or home:
            self._tuner.set_goal(values or {}, home)
        return {"goal": self._controller.tuning.config.task.goal}

    def follow_reference(self, rows: _Rows, start: float | None = None) -> Reply:
        self._get_last_tick()
        self._tuner.follow_reference(rows, time.monotonic() if start is None else start)
        return {"rows": len(rows)}

    def apply_settings(self, settings: _Strings) -> Reply:
        return {"changed": self._tuner.apply_settings(settings)}

    def reload_config(self) -> Reply:
        return {"changed": self._tuner.reload_config()}

    def reopen_parameters(self, names: _Strings | None = None) -> Reply:
        self._tuner.reopen_parameters(names or ())
        return {"reopened": names or self._controller.tuning.model.parameter_names}

    def export_parameters(self) -> Reply:
        tick, (config, model, _, _) = self._get_last_tick(), self._controller.tuning
        return {
            "name": config.name,
            **describe_export(config, model),
            "calibrated": tick.calibrated,
            "parameters": {name: estimate._asdict() for name, estimate in tick.belief.parameters.items()},
            "expressions": {name: estimate._asdict() for name, estimate in tick.expressions.items()},
            "nuisance": encode_nuisance(tick.nuisance),
            "covariance": {
                "order": tick.belief.model.parameter_names,
                "matrix": tick.belief.parameter_covariance.tolist(),
            },
        }

    def _get_last_tick(self) -> Tick:
        if self._loop.tick is None:
            raise _create_warm_up_error(self._controller.tuning.config.name)
        return self._loop.tick

    def _send_operator_command(self, command: OperatorCommand) -> Reply:
        """Replies after the next step, which may detect that a fault persists."""
        rejection, tick_count = self._loop.before_step.call(
            lambda: (self._loop.handle_command(command), self._loop.timing.ticks),
            self._timeout,
            keep_on_timeout=command == "stop",
        )
        if rejection:
            raise CommandError(rejection)
        deadline = time.monotonic() + self._timeout
        while self._loop.timing.ticks == tick_count and time.monotonic() < deadline:
            time.sleep(0.001)
        if (fault := self._supervisor.fault) and command != "stop":
            raise CommandError(f"fault: {fault.cause}: {fault.message}")
        return {"name": self._controller.tuning.config.name, "mode": self._supervisor.mode.name.lower()}


class CommandGate:
    """Handles requests as soon as the socket is open, so that `stop` during warm-up cancels `--start`."""

    def __init__(self, name: str, start: bool) -> None:
        self._name, self._start_requested = name, start
        self._commands: CommandHandlers | None = None
        self._lock = threading.Lock()

    def open(self, commands: CommandHandlers, start: Callable[[], object]) -> bool:
        """Routes later requests to `commands`. Returns whether it called `start`."""
        with self._lock:
            self._commands = commands
            if self._start_requested:
                start()
            return self._start_requested

    def handle_request(self, request: dict[str, Any]) -> Reply:
        with self._lock:
            if self._commands is None:
                if request.get("command") != "stop":
                    raise _create_warm_up_error(self._name)
                self._start_requested = False
                return {"name": self._name, "mode": "idle"}
        return self._commands.handle_request(request)


def _create_warm_up_error(name: str) -> CommandError:
    return CommandError(f"{name} is still warming up; try again shortly")

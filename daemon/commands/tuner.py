"""Retunes a running controller: prepares on the caller's thread, and swaps between two ticks."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ...config import InputError
from ...config.loading import amend_config, merge_tables, parse_override
from ...config.schema import Config
from ...solver import Reference
from ..control.builders import complete_goal, require_known_names
from ..control.model_source import load_model_source
from ..runtime.loop import Loop
from .live_keys import find_changed_keys, is_live
from .protocol import CommandError

Changes = dict[str, Any]


class Tuner:
    """One change at a time. A method that raises has changed nothing."""

    def __init__(self, loop: Loop, reload_config: Callable[[], Config], timeout: float) -> None:
        """`reload_config` loads the config from the same source and overrides as at start-up."""
        self._loop, self._controller, self._reload_config, self._timeout = (
            loop,
            loop.controller,
            reload_config,
            timeout,
        )
        self._file_config = self._config
        self._model_source = load_model_source(self._config)
        self._streamed_reference: dict[str, Any] = {}
        self._lock = threading.Lock()

    @property
    def is_following(self) -> bool:
        return bool(self._streamed_reference)

    def apply_settings(self, settings: Sequence[str]) -> Changes:
        with self._acquire_lock():
            table: dict[str, Any] = {}
            for setting in settings:
                table = merge_tables(table, parse_override(setting))
            return self._apply_config("set", amend_config(self._config, table))

    def reload_config(self) -> Changes:
        """Discards changes made by `set`. Keeps the current goal, unless the file's goal has changed."""
        with self._acquire_lock():
            try:
                config = file_config = self._reload_config()
                if load_model_source(config) != self._model_source and config.model == self._config.model:
                    raise InputError(f"model: {config.model} has changed, which needs a restart")
                if _get_target(file_config) == _get_target(self._file_config):
                    config = _replace_target(config, *_get_target(self._config))
                changes = self._apply_config("reload", config)
            except Exception as error:
                self._loop.post_event("refused", f"reload: {error}")
                raise
            self._file_config = file_config
            return changes

    def set_goal(self, values: Mapping[str, float], home: bool) -> None:
        with self._acquire_lock():
            values = complete_goal(self._controller.tuning.model, values)
            goal = {**({} if home else self._config.task.goal), **values}
            self._apply_config("goal", _replace_target(self._config, goal, []), keep_streamed=False)

    def follow_reference(self, rows: Sequence[Mapping[str, float]], start: float) -> None:
        """`start` is the `time.monotonic()` at which the rows' time is zero."""
        with self._acquire_lock():
            reference = Reference.from_rows(self._controller.tuning.model, rows)
            streamed_reference = {
                "reference": reference,
                "reference_start": start - self._loop.first_tick_time,
            }
            self._swap_tuning(
                self._config,
                streamed_reference,
                None if self._streamed_reference else ("goal", "following a reference"),
            )

    def reopen_parameters(self, names: Sequence[str]) -> None:
        with self._acquire_lock():
            parameter_names = self._controller.tuning.model.parameter_names
            require_known_names("reopen", "parameter", names, parameter_names)
            selected_names = [name for name in parameter_names if name in names or not names]

            def reopen_on_control_thread() -> None:
                self._controller.estimator.reopen(selected_names)
                self._loop.post_event("reopen", ", ".join(selected_names))  # `replay` acts on this event

            self._loop.between_ticks.call(reopen_on_control_thread, self._timeout)

    @property
    def _config(self) -> Config:
        return self._controller.tuning.config

    @contextlib.contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=self._timeout):
            raise CommandError("the daemon is busy with other changes; try again")
        try:
            self._loop.yield_to_tick()
            yield
        finally:
            self._lock.release()

    def _apply_config(self, event_kind: str, config: Config, *, keep_streamed: bool = True) -> Changes:
        changes = find_changed_keys(self._config, config)
        if restart_keys := [key for key in changes if not is_live(key)]:
            raise InputError(f"{', '.join(restart_keys)}: a change needs a restart; the old settings stay")
        keep_streamed &= _get_target(config) == _get_target(self._config)
        description = ", ".join(f"{key} = {value}" for key, value in changes.items()) or "no key has changed"
        self._swap_tuning(
            config, self._streamed_reference if keep_streamed else {}, (event_kind, description)
        )
        return changes

    def _swap_tuning(
        self, config: Config, streamed_reference: dict[str, Any], event: tuple[str, str] | None
    ) -> None:
        self._loop.yield_to_tick()
        tuning = self._controller.build_tuning(config, **streamed_reference)

        def retune_controller() -> None:
            self._controller.apply_tuning(tuning)
            if event:
                self._loop.post_event(*event)

        self._loop.between_ticks.call(retune_controller, self._timeout)
        self._streamed_reference = streamed_reference


def _get_target(config: Config) -> tuple[dict[str, float], list[dict[str, float]]]:
    return config.task.goal, config.task.reference


def _replace_target(config: Config, goal: dict[str, float], reference: list[dict[str, float]]) -> Config:
    task = config.task.model_copy(update={"goal": goal, "reference": reference})
    return config.model_copy(update={"task": task})

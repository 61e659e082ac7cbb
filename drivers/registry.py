"""Resolves `driver.kind` to a driver module, built-in or plug-in.

A driver module has `open_driver(config)` and `halt(config)`, and optionally `Options` and
`create_wiring_test(config, start_time)`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from ..config import InputError
from ..config.devices import BUILT_IN_DEVICES, SIMULATED_KINDS
from ..config.schema import Config
from .interface import DeviceError, Driver
lazy from .mocap.pose_outputs import add_pose_outputs
lazy from .options import DriverOptions
lazy from .plugin_adapter import PluginAdapter
lazy from .plugin_loader import describe_exception, load_plugin
lazy from .wiring.interface import WiringTest


def open_driver(config: Config) -> Driver:
    """Open the device with its motors off. May take a few seconds."""
    driver = _open_device(config)
    return add_pose_outputs(config, driver) if config.mocap.position or config.mocap.orientation else driver


def _open_device(config: Config) -> Driver:
    module = _load_driver_module(config)
    if config.driver.kind in BUILT_IN_DEVICES:
        return module.open_driver(config)
    with _translate_plugin_errors(config, "open_driver"):
        driver = module.open_driver(config)
    for name in ("read", "write", "close"):
        if not callable(getattr(driver, name, None)):
            raise InputError(
                f"driver.kind: `open_driver` in {config.driver.kind} returned {type(driver).__name__}, "
                f"which has no method `{name}`; return an object with read, write and close"
            )
    return PluginAdapter(config, driver)


def halt(config: Config) -> None:
    """Stop the device's motors, with or without a daemon."""
    module = _load_driver_module(config)
    with _translate_plugin_errors(config, "halt"):
        module.halt(config)


def validate_driver(config: Config) -> None:
    """Load a plug-in and check `[driver.options]` against it. Opens no device."""
    if config.driver.kind not in (*SIMULATED_KINDS, *BUILT_IN_DEVICES):
        _load_driver_module(config)


def get_wiring_test_factory(config: Config) -> Callable[[Config, float], WiringTest] | None:
    """The driver module's `create_wiring_test`, if it has one. Opens no device."""
    if config.driver.kind in SIMULATED_KINDS:
        return None
    return getattr(_load_driver_module(config), "create_wiring_test", None)


def _load_driver_module(config: Config) -> ModuleType:
    kind = config.driver.kind
    if kind in SIMULATED_KINDS:
        raise InputError(
            f"driver.kind: {kind!r} has no device; choose from {', '.join(BUILT_IN_DEVICES)}, or a plug-in"
        )
    if kind in BUILT_IN_DEVICES:
        return import_module(BUILT_IN_DEVICES[kind])
    module = load_plugin(kind)
    getattr(module, "Options", DriverOptions).from_config(config)
    return module


@contextmanager
def _translate_plugin_errors(config: Config, function_name: str) -> Iterator[None]:
    try:
        yield
    except InputError, DeviceError:
        raise
    except Exception as error:
        raise DeviceError(
            f"driver.kind: `{function_name}` in {config.driver.kind} failed: {describe_exception(error)}; "
            "check the device and its settings"
        ) from None

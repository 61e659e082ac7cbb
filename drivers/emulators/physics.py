"""The interface between an emulator and its physics, and the loader for `emulator.physics`."""

import pkgutil
import runpy
from collections.abc import Callable
from random import Random
from typing import Protocol

from ...config import InputError
from ...config.schema import Config

Pair = tuple[float, float]


class Physics(Protocol):
    """A machine with two motors: a Create's right and left wheel, or an arm's first and second joint."""

    def advance(self, command: Pair, duration: float, /) -> None:
        """Advance under wheel speeds in m/s or motor currents in A. `duration` varies between calls."""

    def angles(self) -> Pair:
        """In rad: how far each wheel has turned, or each link's angle from the horizontal."""
        ...

    def marker(self) -> tuple[float, float, float, float]:
        """x, y, z and heading of the tracked body. An arm stands at the origin and swings in x and z."""
        ...

    def state(self) -> dict[str, float]:
        """The true state, by name. An arm on a voltage amplifier must include `rate1` and `rate2`."""
        ...


def create_physics(
    config: Config, default_factory: Callable[[Config, Random], Physics], random: Random
) -> Physics:
    reference = config.emulator.physics
    if not reference:
        return default_factory(config, random)
    path, _, name = reference.rpartition(":")
    try:
        factory = runpy.run_path(path)[name] if path.endswith(".py") else pkgutil.resolve_name(reference)
    except (OSError, ImportError, AttributeError, KeyError, ValueError, SyntaxError) as error:
        raise InputError(
            f"emulator.physics: cannot load {reference} ({error!r}); write FILE.py:NAME or MODULE:NAME"
        ) from None
    if not callable(factory):
        raise InputError(
            f"emulator.physics: {reference} is not a function; write FILE.py:NAME or MODULE:NAME"
        )
    return factory(config, random)  # pyright: ignore[reportReturnType]


def get_true_parameters(config: Config) -> dict[str, float]:
    return {
        name: parameter.truth for name, parameter in config.parameters.items() if parameter.truth is not None
    }

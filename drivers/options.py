"""The typed config section of a driver plug-in."""

from typing import Self

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..config import InputError
from ..config.loading import suggest_name
from ..config.schema import Config
from ..config.section import Section


class DriverOptions(Section):
    """Subclass it as `Options` in a plug-in, with one annotated attribute per key of `[driver.options]`."""

    @classmethod
    def from_config(cls, config: Config) -> Self:
        try:
            return cls.model_validate(config.driver.options)
        except ValidationError as error:
            lines = [f"{config.driver.kind}: {cls._describe_error(details)}" for details in error.errors()]
            raise InputError("\n".join(lines)) from None

    @classmethod
    def _describe_error(cls, details: ErrorDetails) -> str:
        location = [str(part) for part in details["loc"]]
        key = ".".join(["driver.options", *location])
        if details["type"] == "missing":
            return f"{key}: this driver requires the key; add it to the config"
        if details["type"] == "extra_forbidden" and len(location) == 1:
            return f"{key}: unknown key; {suggest_name(location[0], cls.model_fields)}"
        return f"{key}: {details['msg']} (got {repr(details['input'])[:60]})"

"""The base class and field types of all config sections."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Strict


class Section(BaseModel):
    """A TOML table. Rejects unknown keys, NaN and wrong types. Field docstrings generate the reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        defer_build=True,
    )


def _require_ascending(limits: tuple[float, float]) -> tuple[float, float]:
    if not limits[0] < limits[1]:
        raise ValueError("write [low, high] with low below high")
    return limits


Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Point = Annotated[tuple[float, float], Strict(False)]
_Bound = Annotated[float, Field(allow_inf_nan=True)]
Limits = Annotated[tuple[_Bound, _Bound], Strict(False), AfterValidator(_require_ascending)]

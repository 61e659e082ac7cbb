"""The calibration file format. Later releases must read version 1, so fields may only be added."""

import itertools
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    ValidationError,
    model_validator,
)

from ...solver import Belief, Model
from ...solver.identification.nuisance import NuisanceEstimates
from ...solver.modeling.signature import draw_sample_points, evaluate_signature, matches_signature

_MAX_FILE_BYTES = 2_000_000


class UnusableCalibrationError(Exception):
    """A calibration file cannot be used. The message gives the reason."""


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class SavedParameter(_Record):
    value: float
    std: PositiveFloat
    unit: str
    configured: dict[str, float]
    """The parameter's config values at save time, for detecting edits."""


class SavedTerm(_Record):
    value: float
    std: NonNegativeFloat
    unit: str


class Probe(_Record):
    """The model evaluated at one point. Unlike a source hash, it survives comments and CasADi upgrades."""

    y: list[float]
    u: list[float]
    result: list[float]


class Calibration(_Record):
    version: Literal[1]
    name: str
    saved_at: Annotated[float, Field(gt=-1e12, lt=1e12)]
    """Unix time."""
    parameters: dict[str, SavedParameter]
    covariance: list[list[float]]
    """In the order and units of `parameters`."""
    probes: list[Probe]
    nuisance: dict[str, dict[str, SavedTerm]] = Field(default_factory=dict)
    """Delays, lags, latencies, biases and noise levels, by kind and then by name."""

    @model_validator(mode="after")
    def _validate_covariance_and_probes(self) -> Self:
        covariance = np.array(self.covariance)
        if covariance.shape != (len(self.parameters),) * 2 or not (covariance.diagonal() > 0).all():
            raise ValueError("the covariance needs a row with a positive variance for each parameter")
        scale = covariance.diagonal() ** -0.5
        correlation = covariance * np.outer(scale, scale)
        if not np.allclose(correlation, correlation.T) or np.linalg.eigvalsh(correlation)[0] < -1e-9:
            raise ValueError("the covariance is not symmetric positive semidefinite")
        if not self.probes:
            raise ValueError("it has no probes")
        return self

    def require_match(self, name: str, model: Model) -> None:
        """Raises `UnusableCalibrationError` unless it was saved for this robot `name` and `model`."""
        if self.name != name:
            raise UnusableCalibrationError(f"it belongs to {self.name[:40]!r}")
        if tuple(self.parameters) != model.parameter_names or not all(
            matches_signature(model, (probe.y, probe.u), probe.result) for probe in self.probes
        ):
            raise UnusableCalibrationError("it belongs to other equations or constants")


def compute_probes(model: Model) -> list[Probe]:
    return [Probe(y=y, u=u, result=evaluate_signature(model, (y, u))) for y, u in draw_sample_points(model)]


def build_calibration(
    belief: Belief,
    name: str,
    saved_at: float,
    configured: Mapping[str, dict[str, float]],
    probes: list[Probe],
    nuisance: NuisanceEstimates,
) -> Calibration:
    """Raises `ValidationError` if `belief` is not finite or its covariance is invalid."""
    parameters = {
        parameter_name: SavedParameter(**estimate._asdict(), configured=configured[parameter_name])
        for parameter_name, estimate in belief.parameters.items()
    }
    covariance = belief.parameter_covariance.tolist()
    return Calibration(
        version=1,
        name=name,
        saved_at=saved_at,
        parameters=parameters,
        covariance=covariance,
        probes=probes,
        nuisance={
            kind: {name: SavedTerm(**term._asdict()) for name, term in terms.items()}
            for kind, terms in nuisance.items()
        },
    )


def read_calibration(path: Path) -> Calibration | None:
    """Returns None if `path` does not exist."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise UnusableCalibrationError("it is too large to be a calibration")
        return Calibration.model_validate_json(path.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError as error:
        raise UnusableCalibrationError(error.strerror) from None
    except ValidationError as error:
        first_error = error.errors()[0]
        if first_error["loc"] == ("version",) and first_error["type"] == "literal_error":
            raise UnusableCalibrationError("a later dualctl wrote it") from None
        location = ".".join(map(str, first_error["loc"]))
        raise UnusableCalibrationError(
            f"it is damaged ({f'{location}: ' if location else ''}{first_error['msg']})"
        ) from None


def serialize_calibration(calibration: Calibration) -> bytes:
    return json.dumps(calibration.model_dump(), indent=1).encode()


def quarantine_file(path: Path) -> Path:
    candidates = (path.with_stem(f"{path.stem}-set-aside-{number}") for number in itertools.count(1))
    return path.rename(next(candidate for candidate in candidates if not os.path.lexists(candidate)))

"""The recording format. Later releases must read version 1, so fields may be added but never changed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from ...config.schema import Config
from ...drivers.interface import Fault, Reading, Sample
from ...solver import Belief, Model, Reference
from ...solver.identification.nuisance import NUISANCE_KINDS
from ..control.controller import Tick
from ..runtime.pacing import Slot
from ..telemetry import build_tick_message

VERSION = 1
ESTIMATOR_REVISION = 2
"""Raised whenever the same inputs give other estimates. A header without it has revision 1."""
METADATA = "dualctl"
"""The metadata record whose `header` is a JSON object: the run, its model and its starting belief."""
TICK, EVENT, TUNING, REFERENCE = "/tick", "/event", "/tuning", "/reference"
PLAN, DESCRIPTION, COVARIANCE = "/plan", "/description", "/covariance"
"""Absent from the files of the first release."""

Message = dict[str, Any]


def serialize_config(config: Config) -> str:
    """As TOML, defaults included."""
    unused_sections = {"fit", "study", "train", *(() if config.has_description else ["rigid_body"])}
    return tomli_w.dumps(config.model_dump(exclude_none=True, exclude=unused_sections))


def describe_model(model: Model) -> Message:
    """Variable names and units, which suffice to plot a run without executing the model file."""
    groups = ("states", "controls", "parameters", "outputs")
    return {group: {variable.name: variable.unit for variable in getattr(model, group)} for group in groups}


def encode_belief(belief: Belief) -> Message:
    return {"mean": belief.mean.tolist(), "covariance": belief.covariance.tolist()}


def encode_covariance(tick: Tick) -> Message:
    return {"time": tick.time, "matrix": tick.belief.parameter_covariance.tolist()}


def encode_tick(tick: Tick, slot: Slot, innovations: Sequence[float]) -> Message:
    """The telemetry's tick message, plus all inputs of the step. `innovations` are in the outputs' order."""
    message, reading = build_tick_message(tick, slot), tick.reading
    message["measured"] = [{"time": time, **values} for time, values in reading.outputs]
    message["applied"] = [{"time": time, **values} for time, values in reading.controls]
    message["innovation"] = dict(zip(tick.belief.model.output_names, innovations, strict=True))
    message["refit_landed"] = tick.fit_installed
    if reading.fault:
        message["device_fault"] = reading.fault._asdict()
    return message


def decode_reading(message: Message) -> Reading:
    fault = message.get("device_fault")
    return Reading(
        _decode_samples(message["measured"]), _decode_samples(message["applied"]), fault and Fault(**fault)
    )


def encode_reference(time: float, model: Model, reference: Reference, start: float) -> Message:
    columns = zip(model.state_names + model.control_names, reference.values.T.tolist(), strict=True)
    return {
        "time": time,
        "times": (start + reference.times).tolist(),
        "values": {name: column for name, column in columns if not math.isnan(column[0])},
    }


def build_schemas(model: Model) -> dict[str, Message]:
    """A JSON Schema for each topic."""
    number, string, boolean = ({"type": type_name} for type_name in ("number", "string", "boolean"))

    def describe_object(**fields: Message) -> Message:
        return {"type": "object", "properties": fields}

    def describe_fields(names: Sequence[str], item: Message = number) -> Message:
        return describe_object(**dict.fromkeys(names, item))

    def describe_array(item: Message) -> Message:
        return {"type": "array", "items": item}

    tick = describe_object(
        **dict.fromkeys(("time", "mode_id", "late_us", "missed", "policy_age"), number),
        **dict.fromkeys(("calibrated", "fallback", "mismatch", "refit_landed"), boolean),
        mode=string,
        state=describe_fields(model.state_names),
        control=describe_fields(model.control_names),
        parameters=describe_fields(model.parameter_names),
        std=describe_fields(model.parameter_names),
        nuisance=describe_fields(
            NUISANCE_KINDS,
            describe_fields([*model.state_names, *model.control_names, *model.output_names, "all"]),
        ),
        **dict.fromkeys(("expressions", "expression_std"), describe_fields(model.expression_names)),
        surprise=describe_fields(model.output_names),
        innovation=describe_fields(model.output_names),
        measured=describe_array(describe_fields(("time", *model.output_names))),
        applied=describe_array(describe_fields(("time", *model.control_names))),
        device_fault=describe_object(cause=string, message=string),
    )
    columns = describe_fields(model.state_names + model.control_names, describe_array(number))
    return {
        TICK: tick,
        EVENT: describe_object(time=number, kind=string, message=string),
        TUNING: describe_object(time=number, config=string),
        REFERENCE: describe_object(time=number, times=describe_array(number), values=columns),
        PLAN: describe_object(
            time=number,
            times=describe_array(number),
            **dict.fromkeys(("state", "std", "target", "control"), columns),
            probing_share=number,
            probing_for=describe_fields(model.parameter_names),
        ),
        DESCRIPTION: describe_object(time=number, json=string),
        COVARIANCE: describe_object(time=number, matrix=describe_array(describe_array(number))),
    }


def _decode_samples(rows: Sequence[Mapping[str, float | None]]) -> list[Sample]:
    tables = [
        {name: math.nan if value is None else float(value) for name, value in row.items()} for row in rows
    ]
    return [Sample(values.pop("time"), values) for values in tables]

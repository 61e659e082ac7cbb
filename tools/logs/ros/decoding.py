"""Turns a bag's messages into time series: the standard types by their meaning, and any field by its path."""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore

from ....config import InputError
from ..columns import MAX_ROWS
from .recovery import Topic
from .storage import Storage

type Kind = Literal["joint", "pose", "twist", "imu", "drive", "transform", "field"]

_KINDS: dict[str, tuple[Kind, ...]] = {
    "JointState": ("joint",),
    "Odometry": ("pose", "twist"),
    "Imu": ("imu",),
    "TFMessage": ("transform",),
    "TransformStamped": ("pose",),
    **dict.fromkeys(("Pose", "PoseStamped", "PoseWithCovariance", "PoseWithCovarianceStamped"), ("pose",)),
    **dict.fromkeys(
        ("Twist", "TwistStamped", "TwistWithCovariance", "TwistWithCovarianceStamped"), ("twist",)
    ),
    **dict.fromkeys(("AckermannDrive", "AckermannDriveStamped"), ("drive",)),
}
_IDL_SEPARATOR = re.compile(r"={80}\nIDL: .*\n")


class SeriesKey(NamedTuple):
    topic: str
    kind: Kind
    part: str
    """A joint's name, a field's path, or a pose's reference frame."""
    child_frame: str = ""


class Series(NamedTuple):
    stamps: np.ndarray
    """Seconds, from the header. NaN where there is none, or where it is zero."""
    arrivals: np.ndarray
    values: np.ndarray
    """One row per message, in the order that `_extract_values` gives."""


def split_topic(text: str, topic: str) -> str | None:
    """What follows `topic` and a separator in `text`. None if `text` does not start with that topic."""
    match = re.fullmatch(rf"/?{re.escape(topic.lstrip('/'))}(?:[./:](.*))?", text)
    return (match[1] or "") if match else None


def decode_series(
    path: Path, storage: Storage, kinds: Collection[Kind], column_texts: Sequence[str]
) -> dict[SeriesKey, Series]:
    """Decodes the topics that hold one of `kinds`, and the fields that `column_texts` name."""
    plans: dict[Topic, tuple[list[Kind], list[str]]] = {}

    def is_needed(topic: Topic) -> bool:
        fields = [rest for text in column_texts if (rest := split_topic(text, topic.name)) is not None]
        topic_kinds = _KINDS.get(topic.type_name.rpartition("/")[2], ())
        plans[topic] = [kind for kind in topic_kinds if fields or kind in kinds], list(dict.fromkeys(fields))
        return any(plans[topic])

    deserializer, invalid_count = _Deserializer(path), 0
    tables: dict[SeriesKey, array[float]] = defaultdict(lambda: array("d"))
    widths: dict[SeriesKey, int] = {}
    for topic, arrival, data in storage.read_messages(is_needed):
        try:
            message = deserializer.deserialize(topic, data)
            rows = list(_extract_rows(topic.name, message, *plans[topic]))
        except SerdeError, AttributeError:  # damaged, or another package's type of the same name
            invalid_count += 1
            continue
        for key, stamp, values in rows:
            table, widths[key] = tables[key], 2 + len(values)
            table.extend((stamp, arrival / 1e9, *values))
            if len(table) > MAX_ROWS * widths[key]:
                raise InputError(f"{path}: {key.topic} may hold {MAX_ROWS:,} messages; fit a part of the bag")
    if invalid_count:
        storage.notes.append(f"{path.name}: left out {invalid_count:,} messages that could not be decoded.")
    matrices = {key: np.frombuffer(table).reshape(-1, widths[key]) for key, table in tables.items()}
    return {key: Series(matrix[:, 0], matrix[:, 1], matrix[:, 2:]) for key, matrix in matrices.items()}


class _Deserializer:
    """Uses the definitions in the bag, or else those of the latest ROS release."""

    def __init__(self, path: Path) -> None:
        self._path, self._typestores = path, {}

    def deserialize(self, topic: Topic, data: bytes) -> Any:
        if topic.type_name not in self._typestores:
            self._typestores[topic.type_name] = self._create_typestore(topic)
        return self._typestores[topic.type_name].deserialize_cdr(data, topic.type_name)

    def _create_typestore(self, topic: Topic) -> Any:
        typestore = get_typestore(Stores.EMPTY if topic.definition else Stores.LATEST)
        try:
            if "module " in topic.definition and "struct " in topic.definition:
                types = map(get_types_from_idl, filter(None, _IDL_SEPARATOR.split(topic.definition)))
                typestore.register({name: fields for part in types for name, fields in part.items()})
            elif topic.definition:
                typestore.register(get_types_from_msg(topic.definition, topic.type_name))
            typestore.get_msgdef(topic.type_name)
        except TypesysError, KeyError:
            typestore = get_typestore(Stores.LATEST)
        if topic.type_name not in typestore.fielddefs:
            raise InputError(
                f"{self._path}: no definition of {topic.type_name}, the type of {topic.name}. "
                "Record with MCAP storage, which holds it, or convert the bag with `ros2 bag convert`"
            )
        return typestore


def _extract_rows(
    topic: str, message: Any, kinds: Sequence[Kind], fields: Sequence[str]
) -> Iterator[tuple[SeriesKey, float, Sequence[float]]]:
    stamp = _get_stamp(message)
    for kind in kinds:
        if kind == "joint":
            quantities = [_pad_values(message, name) for name in ("position", "velocity", "effort")]
            for name, *values in zip(message.name, *quantities, strict=False):
                yield SeriesKey(topic, kind, name), stamp, values
        elif kind == "transform":
            for item in message.transforms:
                key = SeriesKey(
                    topic, kind, item.header.frame_id.lstrip("/"), item.child_frame_id.lstrip("/")
                )
                yield key, _get_stamp(item), _extract_values("pose", item)
        else:
            frame = message.header.frame_id if kind == "pose" and hasattr(message, "header") else ""
            yield SeriesKey(topic, kind, frame), stamp, _extract_values(kind, message)
    for field in fields:
        if (value := _get_field(message, field or "data")) is not None:
            yield SeriesKey(topic, "field", field), stamp, (value,)


def _extract_values(kind: Kind, message: Any) -> Sequence[float]:
    """pose: position, quaternion (x, y, z, w). twist: linear, angular. drive: speed, steering angle.

    imu: angular velocity, linear acceleration, quaternion.
    """
    while hasattr(message, kind):  # the stamped and covariance forms wrap the plain one
        message = getattr(message, kind)
    if kind == "drive":
        return message.speed, message.steering_angle
    if kind == "twist":
        return *_get_xyz(message.linear), *_get_xyz(message.angular)
    if kind == "imu":
        rotation, has_orientation = message.orientation, message.orientation_covariance[0] != -1
        vectors = message.angular_velocity, message.linear_acceleration, rotation
        return *(
            value for vector in vectors for value in _get_xyz(vector)
        ), rotation.w if has_orientation else math.nan
    if transform := getattr(message, "transform", None):
        return *_get_xyz(transform.translation), *_get_xyz(transform.rotation), transform.rotation.w
    return *_get_xyz(message.position), *_get_xyz(message.orientation), message.orientation.w


def _get_xyz(vector: Any) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z


def _pad_values(message: Any, quantity: str) -> list[float]:
    """A JointState may leave any of its arrays empty."""
    return getattr(message, quantity).tolist() + [math.nan] * len(message.name)


def _get_stamp(message: Any) -> float:
    stamp = getattr(getattr(message, "header", None), "stamp", None)
    return (stamp and stamp.sec + stamp.nanosec / 1e9) or math.nan


def _get_field(message: Any, path: str) -> float | None:
    """The number at `path`, such as `twist.linear.x` or `data[2]`. None if there is none."""
    value = message
    for part in re.findall(r"[^./\[\]]+", path):
        if isinstance(value, list | np.ndarray):
            value = value[int(part)] if part.isdecimal() and int(part) < len(value) else None
        else:
            fields: Mapping[str, Any] = getattr(value, "__dataclass_fields__", {})
            value = getattr(value, part) if part in fields else None
    return float(value) if isinstance(value, int | float | np.number | np.bool_) else None

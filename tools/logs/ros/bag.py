"""Reads a bag as a log: chooses, for each of a model's variables, the topic and the column that hold it."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....config import InputError
from ..columns import TIME, ColumnRequest, Table
from ..poses import build_orientation_columns
from .decoding import Kind, decode_series, split_topic
from .joints import WHEEL_SUFFIX, build_velocity_source, match_joint_columns, match_wheel_joints
from .sources import COLUMN_NAMES, Source, build_source, has_stamps
from .storage import Storage
from .transforms import TransformTree

_ORIENTATION_NAMES = frozenset(build_orientation_columns(np.zeros((0, 4))))
_COMMAND_TOPIC = re.compile(r"cmd|command|goal|setpoint|target|reference|desired|initialpose", re.IGNORECASE)
_MAX_LISTED_COUNT = 6
_MIN_OUTPUT_COUNT = 8  # messages
_MAX_TRANSPORT_DELAY = 1.0  # s; a larger difference between stamps and arrivals means two clocks
_WHEEL_ODOMETRY_HINT = (
    "The only pose, {labels}, is in the odometry frame, so it is computed from the wheels and cannot "
    "calibrate them. Record a pose from SLAM, AMCL or motion capture. If this one comes from a camera or "
    "a lidar, give --topic {label}"
)


class BagContents(NamedTuple):
    tables: list[Table]
    notes: list[str]
    hints: dict[str, str]
    """By variable that the bag does not give: why, for the case that no other file does."""


class _Choice(NamedTuple):
    source: Source
    column: str


def read_bag(path: Path, request: ColumnRequest) -> BagContents:
    bag, hints = _Bag(path, request), {}
    choices: dict[str, _Choice] = {}
    # Controls come first, since they decide whether wheel odometry will do. Then x, which the rest of a pose
    # follows.
    for name in sorted(request.units.keys() - {TIME}, key=lambda n: (n not in request.controls, n != "x", n)):
        choice = bag.choose_column(name, choices)
        if isinstance(choice, str):
            hints[name] = choice
        else:
            choices[name] = choice
    if not choices:
        raise InputError(f"{path}: {next(iter(hints.values()))}")
    tables, names_by_origin = [], {}
    for source in {id(choice.source): choice.source for choice in choices.values()}.values():
        names = [name for name in request.units if name in choices and choices[name].source is source]
        columns = {
            name: source.columns[choices[name].column] * bag.get_factor(name, source) for name in names
        }
        # A few messages may arrive long after their stamps.
        order = np.argsort(source.times, kind="stable") if _is_one_run(source.times) else slice(None)
        is_pose = source.kind in ("pose", "transform")
        tables.append(
            Table(
                {name: column[order] for name, column in (columns | {TIME: source.times}).items()},
                np.arange(1, len(source.times) + 1)[order],
                dropout_count=int(np.isnan(source.columns["x"]).sum()) if is_pose else 0,
                row_name=f"{source.label} message",
                origin=source.label,
            )
        )
        has_joint_name = all(name.startswith(source.joint) for name in names)
        details = [source.joint] * (not has_joint_name) + ["by arrival time"] * (not source.is_stamped)
        origin = f"{source.label} ({', '.join(details)})" if details else source.label
        names_by_origin.setdefault(origin, []).extend(names)
    descriptions = [
        f"{', '.join(names) if len(names) <= _MAX_LISTED_COUNT else f'{len(names)} signals'} from {origin}"
        for origin, names in names_by_origin.items()
    ]
    return BagContents(tables, [*bag.notes, f"Read {'; '.join(descriptions)}."], hints)


def _is_one_run(times: np.ndarray) -> bool:
    """False if the clock restarts, as when a simulation is reset."""
    return bool(np.mean(times < np.maximum.accumulate(times) - _MAX_TRANSPORT_DELAY) < 0.02)


class _Bag:
    def __init__(self, path: Path, request: ColumnRequest) -> None:
        self._path, self._request, storage = path, request.without_indices(), Storage(path)
        texts = [text for name, text in self._request.headers.items() if name != TIME]
        series = decode_series(path, storage, self._list_needed_kinds(), texts)
        self.notes, self._topics = storage.notes, storage.topics
        if not self._topics:
            raise InputError(f"{path}: no topic can be read from it; is it an intact ROS 2 bag?")
        # With simulated time, or a robot's own clock, unstamped messages must be moved to the stamps' clock.
        leads = [np.nanmedian(item.stamps - item.arrivals) for item in series.values() if has_stamps(item)]
        offset = float(np.quantile(leads, 0.5, method="nearest")) if leads else 0.0
        offset *= abs(offset) > _MAX_TRANSPORT_DELAY
        self._sources = [build_source(key, series[key], offset) for key in series if key.kind != "transform"]
        tree = TransformTree(series, offset)
        chains = [re.match(r"/?tf:([^:]+):([^:.]+)", text) for text in (*texts, *request.topics)]
        pairs = dict.fromkeys(tree.list_robot_poses() + [(chain[1], chain[2]) for chain in chains if chain])
        self._sources += filter(None, (tree.build_source(*pair) for pair in pairs))
        self._labels = {*self._topics, *(source.label for source in self._sources)}
        for topic in request.topics:
            if not any(split_topic(topic, label) == "" for label in self._labels):
                raise InputError(f"{path}: --topic {topic} is not in the bag. {self._describe_topics()}")

    def choose_column(self, name: str, choices: dict[str, _Choice]) -> _Choice | str:
        """The column for `name`, given the earlier `choices`; or else why there is none."""
        request, sources = self._request, self._sources
        target = request.headers.get(name, request.get_standard_name(name))
        labels = [label for label in self._labels if split_topic(target, label) is not None]
        is_explicit = name in request.headers and bool(labels)
        if is_explicit:
            label = max(labels, key=len)
            sources = [source for source in sources if split_topic(source.label, label) is not None]
            sources = [source for source in sources if source.label == label or source.kind == "transform"]
            field = split_topic(target, label) or ""
            if raw := [item for item in sources if item.kind == "field" and field in item.columns]:
                return _Choice(raw[0], field)
            target = field or request.get_standard_name(name)
        candidates = self._find_candidates(name, target, [item for item in sources if item.kind != "field"])
        if not candidates:
            if is_explicit:
                raise InputError(
                    f"{self._path}: --column {name}={request.headers[name]}: the topic has no such number. "
                    "Give a path such as /TOPIC.twist.linear.x, /TOPIC.data[0] or /TOPIC.JOINT.position"
                )
            hint = "JOINT" if name.endswith(WHEEL_SUFFIX) else "/TOPIC.FIELD"
            return f"Nothing in the bag gives {name}; give --column {name}={hint}. {self._describe_topics()}"
        preferred = [item for item in candidates if self._is_preferred(item.source)]
        if not (is_explicit or preferred):
            candidates = self._rank_candidates(name, candidates, choices)
            if all(item.source.is_wheel_odometry for item in candidates) and self._needs_independent_pose(
                choices
            ):
                labels = [item.source.label for item in candidates]
                return _WHEEL_ODOMETRY_HINT.format(labels=" or ".join(labels), label=labels[0])
        candidates = preferred or candidates
        if len(candidates) > 1:
            labels = list(dict.fromkeys(item.source.label for item in candidates))
            joints = [item.source.joint for item in candidates if item.source.joint]
            if len(labels) == 1 and joints:
                options, option = joints, f"--column {name}=JOINT.{candidates[0].column}"
            else:
                options, option = labels, "--topic NAME"
            raise InputError(
                f"{self._path}: {name} could come from {', '.join(options)}. Choose with {option}"
            )
        return candidates[0]

    def get_factor(self, name: str, source: Source) -> float:
        """Standard messages are in SI units. A field's unit is not known."""
        if name in self._request.scales or source.kind == "field":
            return self._request.get_scale_factor(self._path, name, "")
        return self._request.get_si_factor(name)

    def _list_needed_kinds(self) -> set[Kind]:
        request = self._request
        targets = {
            request.headers.get(name, request.get_standard_name(name)).lower() for name in request.units
        }
        kinds: set[Kind] = {
            kind
            for kind, columns in COLUMN_NAMES.items()
            if any(targets.intersection(names) for names in columns)
        }
        if targets & _ORIENTATION_NAMES:
            kinds.update(("pose",) if "x" in targets else ("pose", "imu"))
        kinds.update(("joint", "transform") if "pose" in kinds else ("joint",))
        return kinds

    def _find_candidates(self, name: str, target: str, sources: list[Source]) -> list[_Choice]:
        joints, is_control = (
            [source for source in sources if source.kind == "joint"],
            name in self._request.controls,
        )
        matches = match_joint_columns(joints, target)
        if is_control and name.endswith(WHEEL_SUFFIX):
            groups = [[joint] for joint, _ in matches]
            if not matches and target.endswith(WHEEL_SUFFIX):
                groups = match_wheel_joints(joints, target)
            return [_Choice(source, "velocity") for source in map(build_velocity_source, groups) if source]
        candidates = [_Choice(joint, quantity) for joint, quantity in matches if quantity in joint.columns]
        if is_control and not candidates:
            velocities = [
                build_velocity_source([joint]) for joint, quantity in matches if quantity == "velocity"
            ]
            candidates = [_Choice(source, "velocity") for source in velocities if source]
        others = [source for source in sources if source.kind != "joint" and target.lower() in source.columns]
        return candidates + [_Choice(source, target.lower()) for source in others]

    def _rank_candidates(
        self, name: str, candidates: list[_Choice], choices: dict[str, _Choice]
    ) -> list[_Choice]:
        """The best by each criterion in turn. Those that remain are equally plausible."""
        is_control, needs_independent = name in self._request.controls, self._needs_independent_pose(choices)
        peers = [
            item.source for other, item in choices.items() if (other in self._request.controls) == is_control
        ]

        def rank_source(source: Source) -> tuple[bool, ...]:
            is_command = source.kind != "joint" and bool(
                _COMMAND_TOPIC.search(source.label) or source.kind == "drive"
            )
            return (
                not is_control and len(source.times) < _MIN_OUTPUT_COUNT,
                not is_control and bool(_COMMAND_TOPIC.search(source.label)),
                needs_independent and source.is_wheel_odometry,
                not any(source.label == peer.label for peer in peers),
                is_control and not is_command,
                source.kind != "drive",
                source.kind == "transform",  # TF repeats what a localizer publishes
            )

        best = min(rank_source(item.source) for item in candidates)
        return [item for item in candidates if rank_source(item.source) == best]

    def _is_preferred(self, source: Source) -> bool:
        names = {source.label, source.label.partition(":")[0]}
        return any(split_topic(topic, name) == "" for topic in self._request.topics for name in names)

    def _needs_independent_pose(self, choices: dict[str, _Choice]) -> bool:
        return any(
            name.endswith(WHEEL_SUFFIX)
            or name.startswith("steering")
            or (name in choices and "wheel" in choices[name].source.joint.lower())
            for name in self._request.controls
        )

    def _describe_topics(self) -> str:
        topics = [f"{topic.name} ({topic.type_name.rpartition('/')[2]})" for topic in self._topics.values()]
        joints = dict.fromkeys(source.joint for source in self._sources if source.joint)
        text = f"It has the topics {', '.join(topics)[:1000]}"
        text += f", and the joints {', '.join(joints)[:600]}" if joints else ""
        return " ".join([f"{text}.", *self.notes]).removesuffix(".")

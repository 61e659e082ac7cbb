"""Finds a model's variables among the joints of a JointState."""

import math
import re
from collections.abc import Sequence

import numpy as np

from .sources import JOINT_QUANTITIES, Source

WHEEL_SUFFIX = "_wheel_velocity"
_LETTERS = {"f": "front", "r": "rear", "b": "rear"}
_SYNONYMS = {"l": {"left"}, "r": {"right"}, "back": {"rear"}} | {
    abbreviation: {_LETTERS[axle], side}
    for axle in _LETTERS
    for side in ("left", "right")
    # "rl" is rear left and "lr" left rear; "rr" is the same either way.
    for abbreviation in (axle + side[0], side[0] + axle)
}
_AXLES = {"front", "middle", "mid", "rear"}
_OTHER_JOINTS = {"caster", "castor", "steer", "steering", "swivel", "suspension", "drop", "roller", "hinge"}


def match_joint_columns(sources: Sequence[Source], target: str) -> list[tuple[Source, str]]:
    """The joints and quantities that `target` may name: JOINT_QUANTITY, JOINT, or a quantity of any joint."""
    words = _split_words(target)
    quantity = next((word for word in (words[-1:] + words[:1]) if word in JOINT_QUANTITIES), "")
    return [
        (source, quantity or "position")
        for source in sources
        if _split_words(source.joint) in (words, words[:-1], words[1:])[: 3 if quantity else 1]
        or words == [quantity]
    ]


def match_wheel_joints(sources: Sequence[Source], name: str) -> list[list[Source]]:
    """The joints on the side and axle that `name`, such as `front_left_wheel_velocity`, gives.

    A group holds joints that differ only in their axle, as on one side of a skid-steer base.
    """
    required = set(name.removesuffix(WHEEL_SUFFIX).split("_"))
    groups: dict[tuple[str, frozenset[str]], list[Source]] = {}
    for source in sources:
        words = {meaning for word in _split_words(source.joint) for meaning in _SYNONYMS.get(word, {word})}
        words |= {word for word in (*required, "wheel") if word in source.joint.lower()}
        if required <= words and words.isdisjoint(_OTHER_JOINTS):
            groups.setdefault((source.label, frozenset(words - _AXLES)), []).append(source)
    return [group for (_, words), group in groups.items() if "wheel" in words] or list(groups.values())


def build_velocity_source(joints: Sequence[Source]) -> Source | None:
    """The mean velocity of `joints` as a control, which holds until the next sample.

    Differences of the positions are preferred: they integrate to the exact travel, where a driver's velocity
    is filtered, late, or aliased.
    """
    first = joints[0]
    times = np.unique(first.times)
    if len(times) < 2:
        return None
    # Bunched stamps would turn one encoder count into a large velocity.
    times = times[np.diff(times, prepend=-math.inf) > np.median(np.diff(times)) / 4]
    velocities = []
    for joint in joints:
        quantities = [name for name in ("position", "velocity") if name in joint.columns]
        if not quantities:
            return None
        # Some drivers fill the array that they do not measure with zeros.
        quantity = next((q for q in quantities if np.nanstd(joint.columns[q]) > 0), quantities[0])
        is_present = np.isfinite(joint.columns[quantity])
        joint_times, indices = np.unique(joint.times[is_present], return_index=True)
        values = joint.columns[quantity][is_present][indices]
        if quantity == "velocity":
            velocities.append(np.interp(times[:-1], joint_times, values))
        else:
            is_wrapped = np.abs(values).max() <= math.tau + 1e-6
            angles = np.interp(times, joint_times, np.unwrap(values) if is_wrapped else values)
            velocities.append(np.diff(angles) / np.diff(times))
    names = " and ".join(joint.joint for joint in joints)
    return first._replace(times=times[:-1], columns={"velocity": np.mean(velocities, axis=0)}, joint=names)


def _split_words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]

"""The config keys that can change while the daemon runs. Any other key needs a restart."""

import re
from collections.abc import Iterator
from typing import Any

from ...config.schema import Config
from ...config.section import Section

_LIVE_KEY_PATTERN = re.compile(
    r"""(task|safety|controls|outputs|expressions|fit|study|train)\..*
    | estimator\.(learning|robust|gate|average)
    | loop\.max_missed
    | states\.[^.]+\.(noise|limits|weight|max_deviation)
    | parameters\.[^.]+\.(limits|tolerance|weight|drift|may_jump)
    | planner\.(probing|curiosity|risk|(final_)?[QRST])""",
    re.VERBOSE,
)


def is_live(key: str) -> bool:
    return bool(_LIVE_KEY_PATTERN.fullmatch(key))


def find_changed_keys(old: Config, new: Config) -> dict[str, Any]:
    """The new values by dotted key. None marks a key that has reverted to the model's value."""
    return dict(_iterate_differences("", old, new))


def _iterate_differences(key: str, old: Any, new: Any) -> Iterator[tuple[str, Any]]:
    if old == new:
        return
    if isinstance(old, Section | dict) or isinstance(new, Section | dict):
        present = old or new
        defaults = type(present).model_construct() if isinstance(present, Section) else {}
        old_values, new_values = dict(old or defaults), dict(new or defaults)
        for name in old_values | new_values:
            yield from _iterate_differences(
                f"{key}.{name}".lstrip("."), old_values.get(name), new_values.get(name)
            )
    else:
        yield key, f"{len(new)} entries" if isinstance(new, list) and _is_long(new) else new


def _is_long(entries: list[Any]) -> bool:
    return len(entries) > 16 or any(isinstance(entry, Section | dict) for entry in entries)

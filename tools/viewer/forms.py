"""The contents of the page's forms: the goal, and the keys that can change while the daemon runs."""

import math
from collections.abc import Iterator
from typing import Any

from ...daemon.commands.live_keys import is_live
from ..manual.schema_outline import NAME_PLACEHOLDER, format_toml_value, iterate_tables
from ..report.description import Description

_OFFLINE_TABLES = ("fit", "study", "train")
_TABLES = [table for table in iterate_tables() if table.path and table.path[0] not in _OFFLINE_TABLES]


def build_forms(description: Description, config: dict[str, Any]) -> dict[str, Any]:
    goals = [
        {"name": name, "unit": variable.unit, "value": description.task.goal.get(name)}
        for name, variable in (description.states | description.expressions).items()
    ]
    return {"goals": goals, "settings": list(_iterate_settings(description, config))}


def _iterate_settings(description: Description, config: dict[str, Any]) -> Iterator[dict[str, str]]:
    variables = description.model_dump()
    for table in _TABLES:
        group, *rest = table.path
        if table.is_array or rest not in ([], [NAME_PLACEHOLDER]):
            continue
        for name in variables.get(group, ()) if rest else [None]:
            values = config.get(group) or {}
            if name:
                values = variables[group][name] | {
                    key: value for key, value in values.get(name, {}).items() if value is not None
                }
            for key in table.keys:
                dotted_key = ".".join(filter(None, (group, name, key.name)))
                if is_live(dotted_key) and dotted_key not in ("task.goal", "task.reference"):
                    value = _format_value(key.name, values.get(key.name)) or key.default or ""
                    yield {"key": dotted_key, "value": value, "help": f"{key.description} ({key.kind})"}


def _format_value(key: str, value: Any) -> str:
    """As TOML. JSON has turned infinite limits into null."""
    if key == "limits" and value:
        value = [
            sign * math.inf if limit is None else limit for sign, limit in zip((-1, 1), value, strict=True)
        ]
    return "" if value is None else format_toml_value(value)

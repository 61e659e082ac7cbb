"""`dualctl init`: a preset as a config to edit, with every key explained."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

from ...config import InputError
from ...config.loading import PRESETS, load_config, suggest_name
from ...config.schema import Config
from ...daemon.control.builders import build_model
from .schema_outline import NAME_PLACEHOLDER, Key, Table, format_toml_value, iterate_tables

_OMITTED_SECTIONS = {"fit", "study", "train", "emulator", "rigid_body"}
_DRIVER_KIND_BY_PREFIX = {
    "Create": "create",
    "Quanser": "quanser",
    "Arm": "quanser",
    "Remote": "remote",
    "MuJoCo": "mujoco",
    "Plug-in": "plug-in",
}
_PREFACE = """\
# A dualctl config, from the preset {preset}. A key behind `#` shows its default, or <what it takes>.
# A key that you delete falls back to the preset. `dualctl check FILE` tests your edits, and `dualctl reload`
# gives them to a running daemon.
"""


def render_config_template(preset: str) -> str:
    if preset not in PRESETS:
        raise InputError(f"no preset is called {preset!r}; {suggest_name(preset, PRESETS)}")
    config = load_config(preset)
    preset_values, model = config.model_dump(exclude_unset=True, exclude={"name"}), build_model(config)
    lines = [_PREFACE.format(preset=preset).rstrip()]
    for table in iterate_tables():
        omitted_sections = _OMITTED_SECTIONS | ({"mocap"} if config.driver.kind == "simulated" else set())
        if table.path and table.path[0] in omitted_sections:
            continue
        if table.path[-1:] == (NAME_PLACEHOLDER,):
            variables = {variable.name: vars(variable) for variable in getattr(model, table.path[0], ())}
            for index, name in enumerate(variables or _get_nested(preset_values, table.path[:-1])):
                named_table = table._replace(path=(*table.path[:-1], name))
                lines += render_table(
                    named_table,
                    config,
                    _get_nested(preset_values, named_table.path),
                    variables.get(name, {}),
                    with_descriptions=not index,
                )
        elif table.is_array:
            for entry in _get_nested(preset_values, table.path):
                lines += render_table(table, config, entry, {})
        else:
            defaults = {} if table.path else {"constants": dict(model.constants)}
            lines += render_table(table, config, _get_nested(preset_values, table.path), defaults)
    return "\n".join(lines) + "\n"


def render_table(
    table: Table,
    config: Config,
    preset_values: dict[str, Any],
    defaults: dict[str, Any],
    *,
    with_descriptions: bool = True,
) -> Iterator[str]:
    """`defaults` come from the model, for keys that have no default in the schema."""
    yield ""
    if table.path:
        yield table.heading + (f"  # {defaults['unit']}" if defaults.get("unit") else "")
    for key in table.keys:
        driver_kind = _DRIVER_KIND_BY_PREFIX.get(key.description.partition(":")[0])
        if key.name in preset_values or driver_kind in (None, config.driver.kind):
            if with_descriptions:
                yield from textwrap.wrap(key.description, 110, initial_indent="## ", subsequent_indent="## ")
            if line := _render_setting(key, preset_values, defaults, with_descriptions):
                yield line


def _render_setting(
    key: Key, preset_values: dict[str, Any], defaults: dict[str, Any], show_placeholder: bool
) -> str | None:
    if key.name in preset_values:
        return f"{key.name} = {format_toml_value(preset_values[key.name])}"
    model_default = defaults.get(key.name)
    default = (
        key.default
        if model_default is None or model_default == (-math.inf, math.inf)
        else format_toml_value(model_default)
    )
    if default:
        return f"# {key.name} = {default}"
    return f"# {key.name} = <{key.kind}>" if show_placeholder else None


def _get_nested(table: dict[str, Any], path: tuple[str, ...]) -> Any:
    for name in path:
        table = table.get(name, {})
    return table

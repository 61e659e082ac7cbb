"""Loads a validated Config from a file or preset name, plus `--set` overrides."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from . import InputError
from .devices import resolve_driver_kind
from .rigid_body import DESCRIPTION_DEFAULTS, DESCRIPTION_SUFFIXES
from .schema import Config
from .section import Section

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.toml"))}
MAX_FILE_BYTES = 16_000_000
MAX_NESTING_DEPTH = 32

type Table = dict[str, Any]


def load_config(source: str | Path, overrides: Sequence[str] = (), *, only: Collection[str] = ()) -> Config:
    """Read a preset or TOML file. Later layers win: the built-in model's preset, the file, the overrides.

    With `only`, the other sections keep their defaults and go unchecked.
    """
    path = PRESETS.get(str(source), Path(source))
    if path.suffix.lower() in (".py", *DESCRIPTION_SUFFIXES):
        raise InputError(
            f'{path}: give a TOML file, not the model. One line is enough: model = "{path.name}"'
        )
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", path.stem).lstrip("-")[:40]
    table = _read_table(path)
    for override in overrides:
        table = merge_tables(table, parse_override(override))
    model = table.get("model")
    if isinstance(model, str):
        if model in PRESETS:
            table = merge_tables(_read_table(PRESETS[model]), table)
        elif model.endswith(".py"):
            table["model"] = str((path.parent / model).absolute())
        elif model.lower().endswith(DESCRIPTION_SUFFIXES):
            table = merge_tables(
                DESCRIPTION_DEFAULTS, table | {"model": str((path.parent / model).absolute())}
            )
        else:
            raise InputError(
                f"{source}: model: give a .py, .urdf or MJCF .xml file, "
                f"or one of {', '.join(PRESETS)}, not {model!r}"
            )
    skipped_keys = Config.model_fields.keys() - {"model", *only} if only else ()
    config = validate_config(
        {"name": stem} | {key: table[key] for key in table if key not in skipped_keys}, str(source)
    )
    if "rigid_body" in config.model_fields_set and not config.has_description:
        raise InputError(f"{source}: rigid_body: this section needs a model that is a URDF or MJCF file")
    return _resolve_paths(config, Path() if path in PRESETS.values() else path.parent, str(source))


def amend_config(config: Config, changes: Table) -> Config:
    """A copy with the nested `changes` applied, validated like a file."""
    return validate_config(merge_tables(config.model_dump(exclude_unset=True), changes), config.name)


def parse_toml(text: str, source: str) -> Table:
    """Raises an `InputError` that names `source`."""
    try:
        return _require_shallow(tomllib.loads(text), source)
    except RecursionError:
        raise _create_nesting_error(source) from None
    except ValueError as error:  # also an integer with too many digits
        raise InputError(f"{source}: not valid TOML: {error}") from None


def parse_override(text: str) -> Table:
    """Turn `dotted.key=value` into nested tables. A value that is not TOML is taken as a string."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{text}: write KEY=VALUE, such as loop.period=0.01")
    try:
        nested: Any = tomllib.loads(f"value = {value}")["value"]
    except RecursionError:
        raise _create_nesting_error(key[:60]) from None
    except ValueError:
        nested = value.strip()
    first_key, *other_keys = key.strip().split(".")
    for part in reversed(other_keys):
        nested = {part: nested}
    return _require_shallow({first_key: nested}, key[:60])


def merge_tables(base: Table, changes: Table) -> Table:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge_tables(base[key], value) if both_tables else value
    return merged


def validate_config(table: Table, source: str) -> Config:
    try:
        return Config.model_validate(table)
    except ValidationError as error:
        raise InputError(
            "\n".join(f"{source}: {_format_error(details)}" for details in error.errors()[:10])
        ) from None


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """A hint for the misspelt `name`: the closest of `known_names`, or all of them."""
    known_names = list(known_names)
    matches = difflib.get_close_matches(name.lower(), known_names, n=1)
    return f"did you mean {matches[0]}?" if matches else f"choose from {', '.join(known_names) or 'nothing'}"


def _resolve_paths(config: Config, directory: Path, source: str) -> Config:
    """Makes the policy file and a driver plug-in's file absolute, taking them relative to `directory`."""
    changes: Table = {}
    if config.planner.policy:
        changes["planner"] = {"policy": str((directory / config.planner.policy).absolute())}
    try:
        kind = resolve_driver_kind(config.driver.kind, directory)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    if kind != config.driver.kind:
        changes["driver"] = {"kind": kind}
    return amend_config(config, changes) if changes else config


def _read_table(path: Path) -> Table:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: a config may hold {MAX_FILE_BYTES // 10**6} MB; is this a log?")
        return parse_toml(path.read_text(encoding="utf-8-sig"), str(path))
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Give a TOML file or one of {', '.join(PRESETS)}"
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def _require_shallow(table: Table, source: str) -> Table:
    """Merging, validating and printing a table are recursive."""
    level: list[Any] = [table]
    for _ in range(MAX_NESTING_DEPTH):
        containers = [item for item in level if isinstance(item, dict | list)]
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    if level:
        raise _create_nesting_error(source)
    return table


def _create_nesting_error(source: str) -> InputError:
    return InputError(
        f"{source}: nested more than {MAX_NESTING_DEPTH} levels deep; remove the extra brackets or dots"
    )


def _format_error(error: ErrorDetails) -> str:
    *parents, _ = location = error["loc"] or ("",)
    key = ".".join(map(str, location))
    if error["type"] == "extra_forbidden":
        return (
            f"{key}: unknown key; {suggest_name(str(location[-1]), _get_section_type(parents).model_fields)}"
        )
    if error["type"] == "missing":
        return f"{key}: this key is required"
    if key == "name" and error["type"] == "string_pattern_mismatch":
        return (
            f"name: use up to 40 letters, digits and _ . -, with no . or - first (got {error['input'][:60]})"
        )
    return f"{key}: {error['msg'].removeprefix('Value error, ')} (got {repr(error['input'])[:60]})"


def _get_section_type(location: Sequence[str | int]) -> type[Section]:
    """The section class at the key path `location`, skipping dict keys and list indices."""
    annotation: Any = Config
    for part in location:
        if isinstance(annotation, type) and issubclass(annotation, Section):
            annotation = annotation.model_fields[str(part)].annotation
        else:
            annotation = get_args(annotation)[-1]
    return annotation

"""The configuration's tables and keys as the schema describes them, for `init` and the reference page."""

import ast
import inspect
import json
import types
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from ...config.schema import Config
from ...config.section import Section

NAME_PLACEHOLDER = "NAME"
"""Marks a user-defined name in a table's path."""

_TYPE_LABELS = {bool: "true or false", int: "integer", float: "number", str: "text"}
_BOUND_FORMATS = {"gt": "> {:g}", "ge": "≥ {:g}", "lt": "< {:g}", "le": "≤ {:g}"}


class Key(NamedTuple):
    name: str
    kind: str
    default: str | None
    """As TOML."""
    description: str


class Table(NamedTuple):
    path: tuple[str, ...]
    is_array: bool
    """Whether it is an array of tables."""
    description: str
    keys: list[Key]

    @property
    def heading(self) -> str:
        return f"[[{'.'.join(self.path)}]]" if self.is_array else f"[{'.'.join(self.path)}]"


def iterate_tables(
    section: type[Section] = Config, path: tuple[str, ...] = (), is_array: bool = False
) -> Iterator[Table]:
    keys, subtables, descriptions = [], [], _read_field_docstrings(section)
    for name, field in section.model_fields.items():
        kind, container = field.annotation, get_origin(field.annotation)
        member = get_args(kind)[-1] if container in (dict, list) else kind
        if isinstance(member, type) and get_origin(member) is None and issubclass(member, Section):
            subtables += iterate_tables(
                member, (*path, name, *[NAME_PLACEHOLDER] * (container is dict)), container is list
            )
        else:
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            text = None if default is None else format_toml_value(default)
            keys.append(Key(name, _describe_type(kind, field.metadata), text, descriptions.get(name, "")))
    description = " ".join((inspect.getdoc(section) or "").split())
    yield Table(
        path,
        is_array,
        description.partition("]`")[2].lstrip(": ") if description.startswith("`[") else description,
        keys,
    )
    yield from subtables


def format_toml_value(value: Any) -> str:
    """Formats `value` as inline TOML."""
    if isinstance(value, dict):
        pairs = ", ".join(f"{key} = {format_toml_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_toml_value, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _read_field_docstrings(section: type[Section]) -> dict[str, str]:
    """Field docstrings by key. pydantic's own extraction would run at every start and delay `halt`."""
    return {
        ast.unparse(assignment.target): " ".join(ast.literal_eval(docstring.value).split())
        for section_class in reversed(section.__mro__)
        if issubclass(section_class, Section)
        for assignment, docstring in pairwise(
            ast.iter_child_nodes(ast.parse(inspect.getsource(section_class)).body[0])
        )
        if isinstance(assignment, ast.AnnAssign) and isinstance(docstring, ast.Expr)
    }


def _describe_type(annotation: Any, constraints: list[Any]) -> str:
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        nested = [item.metadata if isinstance(item, FieldInfo) else [item] for item in members[1:]]
        return _describe_type(
            members[0], constraints + [constraint for group in nested for constraint in group]
        )
    if origin in (Union, types.UnionType):
        return " or ".join(
            _describe_type(member, constraints) for member in members if member is not types.NoneType
        )
    if origin is Literal:
        return ", ".join(map(format_toml_value, members)) if len(members) < 8 else "name"
    if origin is tuple and ... not in members:
        return f"list of {len(members)}"
    if origin is not None:
        return "table" if origin is dict else "list"
    bounds = [
        text.format(getattr(constraint, key))
        for constraint in constraints
        for key, text in _BOUND_FORMATS.items()
        if hasattr(constraint, key)
    ]
    return (
        f"{_TYPE_LABELS.get(annotation, 'table')} {', '.join(bounds)}".strip()
        .replace("e+0", "e")
        .replace("e-0", "e-")
    )

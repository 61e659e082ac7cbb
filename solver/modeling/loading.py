"""Executes a model file, whose `import` statements also find the modules in its directory.

Those modules are private to one load and are compiled from source. So two models may use the same module
name, an edit takes effect at the next load, and neither `sys.path` nor `sys.modules` keeps a trace.
"""

import ast
import builtins
import contextlib
import itertools
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, resolve_name, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from .model import Model
from .tracing import USER_PACKAGE_PREFIX, report_user_errors
from .variables import ModelError

_load_counter = itertools.count()


def load_model(path: Path) -> Model:
    """Execute a model file and return its `model`."""
    if not path.is_file():
        raise ModelError(f"{path}: no such model file; the path is relative to the config file")
    with report_user_errors(str(path)):
        model = getattr(_SiblingImporter(path).execute("__model__", path), "model", None)
    if not isinstance(model, Model):
        raise ModelError(f"{path}: the file must set `model = Model(...)`")
    return model


def read_model_source(path: Path) -> str:
    """The text of a model file, then that of each sibling module or package that it imports."""
    importer, paths, texts = _SiblingImporter(path), [path], []
    for source_path in paths:  # grows during the loop
        texts.append(source_path.read_text("utf-8", "replace"))
        for name in _list_imported_names(texts[-1]):
            if sibling := importer.find_sibling(name.partition(".")[0]):
                files = sorted(sibling.parent.rglob("*.py")) if sibling.stem == "__init__" else [sibling]
                paths += [file for file in files if file not in paths]
    return "\n".join(texts)


def _list_imported_names(source: str) -> list[str]:
    names = []
    with contextlib.suppress(SyntaxError, ValueError):  # `load_model` reports it
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module:
                names.append(node.module)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                names += [alias.name for alias in node.names]
    return names


def _find_source(directory: Path, name: str) -> Path | None:
    candidates = directory / name / "__init__.py", directory / f"{name}.py"
    return next((path for path in candidates if path.is_file()), None)


class _SiblingImporter:
    """Replaces `__import__` in the modules that it executes, so imports within functions work too."""

    def __init__(self, model_path: Path) -> None:
        self._model_path = model_path.absolute()
        self._package = f"{USER_PACKAGE_PREFIX}{next(_load_counter)}"
        self._modules = {"": ModuleType(self._package)}
        self._builtins = vars(builtins) | {"__import__": self._import}

    def find_sibling(self, name: str) -> Path | None:
        """The source of the top-level module `name`, or None where the ordinary import applies.

        That is for the standard library, an installed package that is already imported, and a sibling that
        the calling program has imported itself.
        """
        if name in sys.stdlib_module_names or name in ("dualctl", self._model_path.stem):
            return None
        path = _find_source(self._model_path.parent, name)
        imported_file = getattr(sys.modules.get(name), "__file__", None)
        if path and imported_file:
            imported_path = Path(imported_file).resolve()
            if imported_path == path.resolve() or "site-packages" in imported_path.parts:
                return None
        return path

    def execute(self, name: str, path: Path) -> ModuleType:
        full_name = f"{self._package}.{name}"
        loader = SourceFileLoader(full_name, str(path))
        spec = spec_from_file_location(full_name, path, loader=loader)
        assert spec is not None
        module = module_from_spec(spec)
        vars(module)["__builtins__"] = self._builtins
        self._modules[name] = sys.modules[full_name] = module  # where `dataclass` looks its module up
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del self._modules[name]
            raise
        finally:
            del sys.modules[full_name]
        return module

    def _import(
        self,
        name: str,
        global_names: Mapping[str, Any] | None = None,
        local_names: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        if level and global_names:
            absolute_name = resolve_name("." * level + name, global_names["__package__"])
            name = absolute_name.partition(".")[2]
        elif not self.find_sibling(name.partition(".")[0]):
            return builtins.__import__(name, global_names, local_names, fromlist or (), level)
        module = self._get_module(name)
        for attribute in [fromlist] if isinstance(fromlist, str) else fromlist or ():
            submodule_name = f"{name}.{attribute}".lstrip(".")
            if not hasattr(module, attribute) and self._find_module(submodule_name):
                self._get_module(submodule_name)
        return module if fromlist else self._modules[name.partition(".")[0]]

    def _find_module(self, name: str) -> Path | None:
        *packages, last = name.split(".")
        return _find_source(self._model_path.parent.joinpath(*packages), last)

    def _get_module(self, name: str) -> ModuleType:
        if name not in self._modules:
            parent_name, _, last = name.rpartition(".")
            parent, path = self._get_module(parent_name), self._find_module(name)
            if path is None:
                raise ModuleNotFoundError(f"No module named {name!r}")
            setattr(parent, last, self._modules.get(name) or self.execute(name, path))
        return self._modules[name]

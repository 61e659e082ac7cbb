"""The import graph and the package list."""

import ast
import graphlib
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ALLOWED_DEPENDENCIES = {
    "solver": set(),
    "config": set(),
    "systemd": set(),
    "drivers": {"config", "solver"},
    "daemon": {"solver", "config", "drivers"},
    "tools": {"solver", "config", "drivers", "daemon", "systemd"},
}


def get_module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    prefix = ["dualctl"] if parts[0] in ALLOWED_DEPENDENCIES else []
    return ".".join([*prefix, *parts])


PATHS_BY_MODULE = {
    get_module_name(path).removesuffix(".__init__"): path
    for directory in (*ALLOWED_DEPENDENCIES, "tests", "benchmarks")
    for path in (ROOT / directory).rglob("*.py")
}


def find_imported_modules(path):
    """The project's modules that `path` imports, including lazy and function-level imports."""
    package, modules = get_module_name(path).rpartition(".")[0], set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{alias.name}" for alias in node.names]
            modules |= {name if name in PATHS_BY_MODULE else base for name in names}
    return modules & PATHS_BY_MODULE.keys()


@pytest.fixture(scope="module")
def import_graph():
    return {module: find_imported_modules(path) for module, path in PATHS_BY_MODULE.items()}


def find_imports_from(import_graph, package):
    """Pairs of a module in `package` and a module that it imports."""
    return [
        (module, imported)
        for module, imports in import_graph.items()
        if f"{module}.".startswith(f"{package}.")
        for imported in imports
    ]


@pytest.mark.parametrize("package", ALLOWED_DEPENDENCIES)
def test_a_package_imports_only_its_allowed_dependencies(import_graph, package):
    allowed = tuple(f"dualctl.{name}." for name in {package} | ALLOWED_DEPENDENCIES[package])
    edges = find_imports_from(import_graph, f"dualctl.{package}")
    assert [edge for edge in edges if not f"{edge[1]}.".startswith(allowed)] == []


def test_tests_do_not_import_benchmarks(import_graph):
    edges = find_imports_from(import_graph, "tests")
    assert edges and [edge for edge in edges if edge[1].startswith("benchmarks")] == []


def test_there_is_no_import_cycle(import_graph):
    order = list(graphlib.TopologicalSorter(import_graph).static_order())  # a CycleError lists the cycle
    assert order.index("dualctl.tools.subscription") < order.index("dualctl.tools.client")


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    packages = {module for module, path in PATHS_BY_MODULE.items() if path.stem == "__init__"}
    assert set(listed) == {package for package in packages if package.startswith("dualctl.")}

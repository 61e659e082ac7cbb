"""The cache of compiled code. Any change to its sources changes the directory, so stale code cannot run."""

import contextlib
import hashlib
import os
import tempfile
from functools import cache
from pathlib import Path

import casadi
import llvmlite.binding as llvm
import numba
import platformdirs

_SOLVER_DIRECTORY = Path(__file__).parent.parent


@cache
def _compute_cache_key(package: Path) -> str:
    versions = casadi.CasadiMeta.version(), numba.__version__, llvm.llvm_version_info
    digest = hashlib.sha256(
        f"{versions} {llvm.get_host_cpu_name()} {llvm.get_host_cpu_features().flatten()}".encode()
    )
    dependencies = ["modeling", "compiler"]
    if package != _SOLVER_DIRECTORY / "planning":  # which imports nothing from the estimator
        dependencies.append("estimation")
    for directory in (*(_SOLVER_DIRECTORY / name for name in dependencies), package):
        for source in sorted(directory.glob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


def get_cache_directory(source: str) -> Path:
    """For code written in the file `source`, which may use its sibling modules and the solver's core."""
    root = os.environ.get("CACHE_DIRECTORY") or platformdirs.user_cache_dir("dualctl")
    return Path(root, _compute_cache_key(Path(source).parent))


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` stored, or None if it is missing or damaged."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    return None


def write_checked(path: Path, content: bytes) -> None:
    """Best effort: with no writable directory, the next start compiles again."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(hashlib.sha256(content).digest() + content)
        os.replace(file.name, path)

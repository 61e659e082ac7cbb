"""Creates output files without replacing existing ones."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..config import InputError


def write_new_file(path: Path, content: str | bytes) -> None:
    try:
        with path.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
    except FileExistsError:
        raise InputError(f"{path} exists; remove it or choose another name") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; choose another path") from None


def find_unused_path(path: Path, *other_suffixes: str) -> Path:
    """The first of NAME.png, NAME-2.png, ... that is not taken, nor with any of the other suffixes."""
    return Path(_find_unused_stem(path.parent / path.stem, [path.suffix, *other_suffixes]) + path.suffix)


def create_results_directory(
    requested: Path | None, default_name: str, protected_names: Iterable[str]
) -> Path:
    """Returns `requested` if it has none of `protected_names`. By default, a new numbered directory."""
    directory = requested or Path(_find_unused_stem(Path(default_name), [""]))
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise InputError(f"{directory}: {error.strerror}; give --output a writable directory") from None
    for name in protected_names:
        if (directory / name).exists():
            raise InputError(f"{directory / name} exists; choose another --output, or pass --overwrite")
    return directory


def require_image_path(path: Path) -> None:
    """Validates `path` up front, so that a long run does not end in a failed write."""
    if path.suffix.lower() not in (".html", ".png", ".svg", ".pdf"):
        raise InputError(f"{path}: end the name in .html, .png, .svg or .pdf")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"{path}: its directory is missing or not writable; choose another path")


def _find_unused_stem(stem: Path, suffixes: Sequence[str]) -> str:
    stems = (f"{stem}-{number}" if number > 1 else str(stem) for number in itertools.count(1))
    return next(
        candidate
        for candidate in stems
        if not any(os.path.lexists(candidate + suffix) for suffix in suffixes)
    )

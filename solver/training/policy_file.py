"""The envelope of a policy file: JSON with a format name, a version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

from ..modeling.variables import ModelError

FORMAT = "dualctl policy"
VERSION = 1
MAX_BYTES = 4_000_000


def write_policy(path: Path, content: dict[str, Any], *, overwrite: bool) -> None:
    document = {"format": FORMAT, "version": VERSION, "sha256": _compute_checksum(content), "policy": content}
    text = json.dumps(document, allow_nan=False) + "\n"
    try:
        with path.open("w" if overwrite else "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise ModelError(f"{path}: the file exists; choose another name or pass overwrite=True") from None
    except OSError as error:
        raise ModelError(f"{path}: cannot write the policy: {error.strerror}") from None


def read_policy(path: Path) -> Any:
    if not path.is_file():
        raise ModelError(f"{path}: no such policy file; `dualctl train` writes one")
    try:
        with path.open("rb") as file:
            stored = file.read(MAX_BYTES + 1)
        document = json.loads(stored) if len(stored) <= MAX_BYTES else None
    except OSError as error:
        raise ModelError(f"{path}: cannot read the policy: {error.strerror}") from None
    except ValueError, RecursionError:
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelError(f"{path}: not a policy file, or a truncated one; `dualctl train` writes one")
    if document.get("version") != VERSION:
        raise ModelError(
            f"{path}: the policy has format version {document.get('version')} and this dualctl reads "
            f"{VERSION}; upgrade dualctl or train it again"
        )
    if document.get("sha256") != _compute_checksum(document.get("policy")):
        raise create_damage_error(path)
    return document.get("policy")


def create_damage_error(path: Path) -> ModelError:
    return ModelError(f"{path}: the policy is damaged or was edited; restore it or train it again")


def _compute_checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

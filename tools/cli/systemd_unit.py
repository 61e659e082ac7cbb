"""`dualctl service`: the systemd unit, with this installation's paths."""

import re
from importlib.resources import files
from pathlib import Path

from ...config import InputError

_USER_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,30}")


def render_unit(program: Path, config_directory: Path, user: str) -> str:
    if not _USER_NAME.fullmatch(user):
        raise InputError(f"--user {user!r}: give an account's name, such as dualctl")
    template = (files("dualctl.systemd") / "dualctl@.service").read_text(encoding="utf-8")
    replacements = {
        "/usr/local/bin/dualctl": _quote_path(program),
        "/etc/dualctl/%i.toml": _quote_path(config_directory, "/%i.toml"),
        "User=dualctl": f"User={user}",
    }
    return re.sub("|".join(map(re.escape, replacements)), lambda match: replacements[match[0]], template)


def _quote_path(path: Path, suffix: str = "") -> str:
    """Quotes `path` as one command-line argument. systemd expands specifiers only in `suffix`."""
    text = str(path.absolute())
    if not text.isprintable() or set(text) & set("\"'\\$"):
        raise InputError(
            f"{text!r}: a unit cannot hold quotes, backslashes, $ or control characters; move it"
        )
    argument = text.replace("%", "%%") + suffix
    return f'"{argument}"' if " " in argument else argument

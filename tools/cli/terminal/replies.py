"""Prints a command's reply, as JSON or as text."""

from typing import Any

from ....daemon.text import sanitize_text, to_json


def print_reply(reply: dict[str, Any], as_json: bool, text: str) -> None:
    print(to_json(reply) if as_json else sanitize_text(text))


def print_mode(reply: dict[str, Any], as_json: bool) -> None:
    print_reply(reply, as_json, f"{reply['name']}: {reply['mode']}")

"""Reads a finished or unfinished recording. Nothing in it is executed."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from mcap import records

from ...config import InputError
from ...config.loading import parse_toml, validate_config
from ...config.schema import Config
from .format import METADATA, VERSION, Message
from .records import read_records


class Recording:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.finished = False
        """Whether `messages` reached the end marker, which the file of a killed daemon lacks."""
        metadata = next(
            (record for record in read_records(path) if not isinstance(record, records.Header)), None
        )
        if not (isinstance(metadata, records.Metadata) and metadata.name == METADATA):
            raise InputError(f"{path}: not a dualctl recording; `dualctl status` names the current one")
        if metadata.metadata.get("version") != str(VERSION):
            raise InputError(f"{path}: written by a later dualctl; upgrade to read it")
        with translate_format_errors(path):
            self.header: Message = json.loads(metadata.metadata["header"])
            self.run_id, self.part = (self.header["name"], self.header["began"]), int(self.header["part"])

    def messages(self) -> Iterator[tuple[str, Message]]:
        """Yields topic and message, up to the end or a truncated tail. Damage raises `InputError`."""
        topics = {}
        with translate_format_errors(self.path):
            for record in read_records(self.path):
                if isinstance(record, records.Message):
                    yield topics[record.channel_id], json.loads(record.data)
                elif isinstance(record, records.Channel):
                    topics[record.id] = record.topic
                elif isinstance(record, records.DataEnd):
                    self.finished = True


def open_run(paths: Sequence[Path]) -> list[Recording]:
    """The files of one run, in order."""
    recordings = sorted(map(Recording, dict.fromkeys(paths)), key=lambda recording: recording.part)
    for recording in recordings:
        if recording.run_id != recordings[0].run_id:
            raise InputError(
                f"{recordings[0].path} and {recording.path} are of different runs; give one at a time"
            )
    return recordings


def parse_recorded_config(text: str, path: Path) -> Config:
    """An unknown key is an error: without it, a replay would not run the recorded controller."""
    table = parse_toml(text, str(path))
    try:
        return validate_config(table, str(path))
    except InputError as error:
        raise InputError(
            f"{error}\nThis dualctl cannot run the config in {path}; use the release that recorded it"
        ) from None


@contextlib.contextmanager
def translate_format_errors(path: Path) -> Iterator[None]:
    """Converts errors caused by malformed messages into an `InputError` that names `path`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        if hasattr(error, "exit_status"):
            raise
        raise InputError(f"{path}: malformed recording ({error!r:.200}); use the original file") from None

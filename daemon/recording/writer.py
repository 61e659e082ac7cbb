"""Writes one recording file."""

import contextlib
import os
from pathlib import Path

from mcap.writer import IndexType, Writer

from ...solver import Model
from ..text import to_json
from .format import METADATA, TICK, VERSION, Message, build_schemas

_CHUNK_BYTES = 1 << 18  # a chunk is copied under the GIL


class RecordingFile:
    def __init__(self, path: Path, header: Message, model: Model) -> None:
        """`header["began"]` is the Unix time of the run's first tick."""
        self.path, self._run_start_time = path, header["began"]
        self._file = path.open("xb")
        try:
            self._writer = Writer(self._file, _CHUNK_BYTES, index_types=IndexType.ALL, enable_data_crcs=True)
            self._writer.start()
            self._writer.add_metadata(
                METADATA, {"version": str(VERSION), "header": to_json(header, large=True)}
            )
            self._channel_ids = {}
            for topic, schema in build_schemas(model).items():
                schema_id = self._writer.register_schema(
                    f"dualctl.{topic[1:].title()}", "jsonschema", to_json(schema).encode()
                )
                self._channel_ids[topic] = self._writer.register_channel(topic, "json", schema_id)
            self.flush()
        except OSError:
            self.abort()
            path.unlink()
            raise

    @property
    def size(self) -> int:
        return self._file.tell()

    def add_message(self, topic: str, message: Message) -> None:
        timestamp_ns = round((self._run_start_time + message["time"]) * 1e9)
        content = to_json(message, large=topic != TICK).encode()
        self._writer.add_message(self._channel_ids[topic], timestamp_ns, content, timestamp_ns)

    def flush(self, *, to_disk: bool = False) -> None:
        """Flushed data survives a kill; with `to_disk`, also a power loss."""
        self._writer.flush()
        if to_disk:
            os.fsync(self._file.fileno())

    def finish(self) -> None:
        self._writer.finish()
        self._file.flush()
        os.fsync(self._file.fileno())
        self._file.close()

    def abort(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()

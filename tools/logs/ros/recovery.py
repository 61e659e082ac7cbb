"""Reads what a truncated storage file still holds, as a power loss or a partial copy leaves it.

The libraries need the index at an MCAP file's end, and the inner pages of an SQLite table's tree, which
may lie beyond the cut. Both readers raise `EOFError` after the last message if the file is incomplete.
"""

import contextlib
import io
import struct
from collections.abc import Callable, Iterator
from compression import zstd
from pathlib import Path
from typing import BinaryIO, NamedTuple

import apsw
import lz4.frame
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode

from .bag_files import MCAP_MAGIC

_RECORD_PREFIX = struct.Struct("<BQ")  # opcode, length
_MESSAGE_PREFIX = struct.Struct("<HIQQ")  # channel, sequence, log time, publish time
_CHUNK_PREFIX = struct.Struct("<QQQII")  # start, end, size, CRC, length of the compression's name
_MAX_RECORD_BYTES = 1 << 30
_TABLE_LEAF = 13


class Topic(NamedTuple):
    name: str
    type_name: str
    definition: str
    """Of the type, as .msg or IDL text. Older bags hold none."""


type Message = tuple[Topic, int, bytes]
"""With the arrival time in nanoseconds, and the serialized data."""


def recover_mcap(path: Path, is_needed: Callable[[Topic], bool]) -> Iterator[Message]:
    schemas, topics = {}, {}
    with path.open("rb") as file:
        file.seek(len(MCAP_MAGIC))
        for opcode, content in _iterate_records(file):
            if opcode == Opcode.SCHEMA:
                schema = records.Schema.read(ReadDataStream(io.BytesIO(content)))
                schemas[schema.id] = schema.name, schema.data.decode()
            elif opcode == Opcode.CHANNEL:
                channel = records.Channel.read(ReadDataStream(io.BytesIO(content)))
                topic = Topic(channel.topic, *schemas.get(channel.schema_id, ("", "")))
                topics |= {channel.id: topic} if is_needed(topic) else {}
            elif opcode == Opcode.MESSAGE:
                channel_id, _, time, _ = _MESSAGE_PREFIX.unpack_from(content)
                if channel_id in topics:
                    yield topics[channel_id], time, content[_MESSAGE_PREFIX.size :]
    raise EOFError


def _iterate_records(file: BinaryIO, *, is_chunk: bool = False) -> Iterator[tuple[int, bytes]]:
    """Opcode and content of each complete record, also inside a chunk that is cut short."""
    while len(prefix := file.read(_RECORD_PREFIX.size)) == _RECORD_PREFIX.size:
        opcode, length = _RECORD_PREFIX.unpack(prefix)
        if not opcode or length > _MAX_RECORD_BYTES:  # after a power loss, unwritten blocks read as zeros
            return
        content = file.read(length)
        if opcode == Opcode.CHUNK and not is_chunk:
            *_, name_length = _CHUNK_PREFIX.unpack_from(content)
            name_end = _CHUNK_PREFIX.size + name_length
            data = content[name_end + 8 :]
            match content[_CHUNK_PREFIX.size : name_end]:
                case b"zstd":
                    data = zstd.ZstdDecompressor().decompress(data, _MAX_RECORD_BYTES)
                case b"lz4":
                    data = lz4.frame.LZ4FrameDecompressor().decompress(data)
            yield from _iterate_records(io.BytesIO(data), is_chunk=True)
        elif len(content) == length:
            yield opcode, content


def recover_sqlite(path: Path, is_needed: Callable[[Topic], bool]) -> Iterator[Message]:
    with contextlib.closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as database:
        database.execute("PRAGMA writable_schema = ON")  # accepts a file shorter than its header says
        definitions = {}
        with contextlib.suppress(apsw.Error):  # an older bag has no such table
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
            definitions = {row[0]: row[1] for row in database.execute(query)}
        topics = {}
        for topic_id, name, type_name in database.execute("SELECT id, name, type FROM topics"):
            topic = Topic(str(name), str(type_name), str(definitions.get(type_name, "")))
            topics |= {topic_id: topic} if is_needed(topic) else {}
        last_id = 0
        with contextlib.suppress(apsw.CorruptError):
            condition = f"topic_id IN ({','.join('?' * len(topics))})"
            query = f"SELECT id, topic_id, timestamp, data FROM messages WHERE {condition} ORDER BY id"
            for last_id, topic_id, time, data in database.execute(query, list(topics)):  # noqa: B007
                yield topics[topic_id], time, data
            return
    with path.open("rb") as file:
        for row_id, topic_id, time, data in _scan_message_rows(file):
            if row_id > last_id and topic_id in topics:
                yield topics[topic_id], time, data
    raise EOFError


def _scan_message_rows(file: BinaryIO) -> Iterator[tuple[int, int, int, bytes]]:
    """Rows of (id, integer, integer, blob) on any leaf page, by sqlite.org/fileformat2.html.

    A message too large for one page, such as an image, is skipped.
    """
    page_size = int.from_bytes(file.read(18)[16:])
    page_size = 65536 if page_size == 1 else page_size
    file.seek(page_size)
    while len(page := file.read(page_size)) == page_size:
        if page[0] != _TABLE_LEAF:
            continue
        for offset in struct.unpack_from(f">{int.from_bytes(page[3:5])}H", page, 8):
            size, offset = _read_varint(page, offset)
            row_id, start = _read_varint(page, offset)
            header_size, offset = _read_varint(page, start)
            kinds = []
            while offset < min(start + header_size, page_size - 1):
                kind, offset = _read_varint(page, offset)
                kinds.append(kind)
            if (
                size > page_size - 35
                or len(kinds) != 4
                or kinds[3] < 12
                or kinds[3] % 2
                or max(kinds[:3]) > 9
            ):
                continue
            integers = []
            for kind in kinds[1:3]:  # kinds 8 and 9 are the constants 0 and 1
                length = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0)[kind]
                integers.append(int.from_bytes(page[offset : offset + length]) if length else int(kind == 9))
                offset += length
            yield row_id, integers[0], integers[1], page[offset : start + size]


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """The value and the offset after it."""
    value = 0
    while data[offset] & 0x80:
        value, offset = (value | data[offset] & 0x7F) << 7, offset + 1
    return value | data[offset], offset + 1

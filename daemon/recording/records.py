"""Reads the MCAP records of a recording, and tells a truncated file from a damaged one."""

import mmap
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from mcap import records
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.stream_reader import StreamReader, breakup_chunk
from zstandard import ZstdError

from ...config import InputError
from .directory import MAGIC

_MAX_RECORD_BYTES = 100_000_000
_RECORD_PREFIX = struct.Struct("<BQ")  # opcode, length
_OPCODES = frozenset(Opcode)
_CHUNK_SIGNATURE = b"\x04\x00\x00\x00zstd"  # the compression field
_PARSE_ERRORS = (McapError, ZstdError, struct.error, ValueError, OverflowError, MemoryError)


def read_records(path: Path) -> Iterator[records.McapRecord]:
    """Yields nothing if `path` is not MCAP, and stops at a truncated tail. Damage raises `InputError`."""
    try:
        with path.open("rb") as file:
            if file.read(len(MAGIC)) != MAGIC:
                return
            # The mapping has a fixed size, also while a daemon appends to the file.
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                yield from _parse_records(path, data)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of a .mcap file") from None


def _parse_records(path: Path, data: mmap.mmap) -> Iterator[records.McapRecord]:
    reader = StreamReader(
        cast(BinaryIO, data), emit_chunks=True, validate_crcs=True, record_size_limit=_MAX_RECORD_BYTES
    )
    stream, offset, message_count, indexed_count = reader.records, len(MAGIC), 0, 0
    try:
        while True:
            opcode, length = _RECORD_PREFIX.unpack_from(data, offset)
            if opcode not in _OPCODES:  # the library would skip the record silently
                raise ValueError(f"unknown opcode {opcode}")
            record, end_offset = next(stream), offset + _RECORD_PREFIX.size + length
            if data.tell() != end_offset:
                raise ValueError("a record's length does not match its content")
            contents = _unpack_chunk(record) if isinstance(record, records.Chunk) else [record]
            message_count += sum(isinstance(item, records.Message) for item in contents)
            indexed_count += len(record.records) if isinstance(record, records.MessageIndex) else 0
            expected_count = record.message_count if isinstance(record, records.Statistics) else indexed_count
            if message_count < expected_count:
                raise ValueError(f"{expected_count - message_count} messages are missing")
            yield from contents
            if isinstance(record, records.Footer):
                return
            offset = end_offset
    except _PARSE_ERRORS as error:
        if not _is_truncated_record(data[offset:]):
            raise InputError(
                f"{path}: damaged at byte {offset}, after {message_count} messages "
                f"({str(error) or 'a record is incomplete'}); use an intact copy, "
                f"or extract the part before the damage with `head -c {offset}`"
            ) from None


def _unpack_chunk(chunk: records.Chunk) -> list[records.McapRecord]:
    if chunk.uncompressed_size > _MAX_RECORD_BYTES:
        raise ValueError(f"a chunk claims {chunk.uncompressed_size} bytes")
    return breakup_chunk(chunk, validate_crc=True)


def _is_truncated_record(tail: bytes) -> bool:
    """Whether `tail` is the start of one record and nothing else, as a kill or a full disk leaves it."""
    tail = tail.rstrip(b"\0")  # after a power loss, unwritten blocks read as zeros
    if len(tail) < _RECORD_PREFIX.size:
        return True
    opcode, length = _RECORD_PREFIX.unpack_from(tail)
    # A corrupt length also points past the end of the file, but then other records follow.
    own_signature_count = int(opcode in (Opcode.CHUNK, Opcode.CHUNK_INDEX))
    has_later_records = tail.endswith(MAGIC) or tail.count(_CHUNK_SIGNATURE) > own_signature_count
    return opcode in _OPCODES and len(tail) < _RECORD_PREFIX.size + length and not has_later_records

"""The serialized messages of a bag. `rosbags` reads an intact file, and `recovery` a truncated one."""

import contextlib
import struct
import tempfile
from collections.abc import Callable, Iterator
from compression import zstd
from pathlib import Path

import apsw
from mcap.exceptions import McapError
from rosbags.rosbag2 import Reader, ReaderError

from ....config import InputError
from .bag_files import list_storage_files
from .recovery import Message, Topic, recover_mcap, recover_sqlite

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # a CDR message starts with a zero byte
_BLOCK_BYTES = 1 << 20
# lz4 raises RuntimeError. The rest come from parsing damaged bytes.
_DAMAGE_ERRORS = (
    *(ReaderError, McapError, apsw.Error, zstd.ZstdError, struct.error, EOFError, RuntimeError),
    *(ValueError, TypeError, LookupError, OverflowError, MemoryError),
)


class Storage:
    def __init__(self, path: Path) -> None:
        self._files, self.notes = list_storage_files(path)
        self.topics: dict[str, Topic] = {}
        """Every topic met so far, whether or not it was needed."""

    def read_messages(self, is_needed: Callable[[Topic], bool]) -> Iterator[Message]:
        """One pass, which holds no more than a chunk of the file in memory."""

        def register_topic(topic: Topic) -> bool:
            self.topics[topic.name] = topic
            return is_needed(topic)

        for file in self._files:
            count, is_damaged = 0, False
            with _decompress_file(file) as plain_file:
                try:
                    for topic, time, data in _read_file(plain_file, register_topic):
                        yield topic, time, zstd.decompress(data) if data[:4] == _ZSTD_MAGIC else data
                        count += 1
                except _DAMAGE_ERRORS as error:
                    if isinstance(error, InputError):
                        raise
                    is_damaged = True
            if is_damaged:
                self.notes.append(
                    f"{file.name} is truncated or damaged; read the {count:,} messages before that point."
                )


def _read_file(path: Path, is_needed: Callable[[Topic], bool]) -> Iterator[Message]:
    """Raises one of `_DAMAGE_ERRORS` after the last message that could be read, unless that is all."""
    is_sqlite, reader = path.suffix.lower() == ".db3", None
    # `rosbags` would ignore the write-ahead log of a killed recorder, and puts the path in a URI unquoted.
    if not is_sqlite or not (Path(f"{path}-wal").exists() or set(str(path)) & set("?#%")):
        with contextlib.suppress(*_DAMAGE_ERRORS, OSError):
            candidate = Reader(path)
            candidate.open()
            reader = candidate
    if reader is None:
        yield from (recover_sqlite if is_sqlite else recover_mcap)(path, is_needed)
        return
    with contextlib.closing(reader):
        topics = {item.id: Topic(item.topic, item.msgtype, item.msgdef.data) for item in reader.connections}
        if connections := [item for item in reader.connections if is_needed(topics[item.id])]:
            for connection, time, data in reader.messages(connections):
                yield topics[connection.id], time, data


@contextlib.contextmanager
def _decompress_file(path: Path) -> Iterator[Path]:
    """The path of the uncompressed file, which is temporary if `path` is compressed."""
    if path.suffix.lower() != ".zstd":
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        plain_path = Path(directory, path.stem)
        # A truncated archive gives a truncated file, which its reader reports.
        with (
            zstd.open(path) as source,
            plain_path.open("wb") as target,
            contextlib.suppress(EOFError, zstd.ZstdError),
        ):
            while block := source.read1(_BLOCK_BYTES):
                target.write(block)
        yield plain_path

"""Reads a bag's storage file from its start, without the index that a recorder writes only when it stops in order.

Each scan gives (topic, type, serialized message), and raises where the file stops making sense.
The formats: https://mcap.dev/spec, https://wiki.ros.org/Bags/Format/2.0 and https://sqlite.org/fileformat.html

The `mcap` library's StreamReader gives nothing of a chunk that was cut. Of a bag of 96 messages, cut at 30, 50 and 80%,
it gave 0, 43 and 43, where this scan gives 30, 50 and 78.
"""

from __future__ import annotations

import bz2
import io
import sqlite3
import struct
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from enum import IntEnum
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Record = tuple[str, str, bytes]
LARGEST_RECORD = 2**30
ROS1_MAGIC = b"#ROSBAG V2.0\n"
MCAP_MAGIC = b"\x89MCAP0\r\n"
MCAP_MESSAGE_HEADER = struct.Struct("<HIQQ")
"""Channel id, sequence number, log time, publish time."""
MCAP_CHUNK_HEADER = struct.Struct("<QQQI")
"""Start time, end time, uncompressed size, checksum."""
SQLITE_HEADER = struct.Struct(">16xH10xI")
"""The size of a page, and the number of pages."""
# Unlike the one-call forms, these give what they can of a chunk that was cut short.
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"bz2": bz2.BZ2Decompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"zstd": zstd.ZstdDecompressor,
}


class McapOp(IntEnum):
    UNWRITTEN = 0x00  # Not of the format: space that the file system had set aside when the power went.
    FOOTER = 0x02
    SCHEMA = 0x03
    CHANNEL = 0x04
    MESSAGE = 0x05
    CHUNK = 0x06


class Ros1Op(IntEnum):
    MESSAGE = 0x02
    CHUNK = 0x05
    CONNECTION = 0x07


def _unpacked(compression: bytes, data: bytes) -> BinaryIO:
    return io.BytesIO(data if compression in (b"", b"none") else _DECOMPRESSORS[compression]().decompress(data))


def _sized(file: BinaryIO, width: int = 4, whole: bool = True) -> bytes:
    """What follows a length of `width` bytes."""
    prefix = file.read(width)
    length = int.from_bytes(prefix, "little")
    if len(prefix) < width or length > LARGEST_RECORD or (len(data := file.read(length)) < length and whole):
        raise EOFError("a record is cut short")
    return data


def _has_more(file: BinaryIO) -> bool:
    position = file.tell()
    more = bool(file.read(1))
    file.seek(position)
    return more


def _number(file: BinaryIO, width: int) -> int:
    """0 at the end of the file."""
    return int.from_bytes(file.read(width), "little")


def scan_mcap(path: Path) -> Iterator[Record]:
    types: dict[int, str] = {}
    channels: dict[int, tuple[str, str]] = {}

    def records(file: BinaryIO) -> Iterator[Record]:
        while (op := _number(file, 1)) not in (McapOp.UNWRITTEN, McapOp.FOOTER):
            body = io.BytesIO(_sized(file, 8, whole=op != McapOp.CHUNK))
            if op == McapOp.SCHEMA:
                schema_id = _number(body, 2)
                types[schema_id] = _sized(body).decode()
            elif op == McapOp.CHANNEL:
                channel_id, schema_id = _number(body, 2), _number(body, 2)
                channels[channel_id] = _sized(body).decode(), types.get(schema_id, "")
            elif op == McapOp.MESSAGE:
                channel_id, *_ = MCAP_MESSAGE_HEADER.unpack(body.read(MCAP_MESSAGE_HEADER.size))
                yield *channels[channel_id], body.read()
            elif op == McapOp.CHUNK:
                body.seek(MCAP_CHUNK_HEADER.size)
                compression = _sized(body)
                yield from records(_unpacked(compression, _sized(body, 8, whole=False)))

    with path.open("rb") as file:
        if file.read(len(MCAP_MAGIC)) != MCAP_MAGIC:
            raise ValueError("it is not an MCAP file")
        yield from records(file)


def _fields(header: bytes) -> dict[bytes, bytes]:
    file, fields = io.BytesIO(header), {}
    while _has_more(file):
        name, _, value = _sized(file).partition(b"=")
        fields[name] = value
    return fields


def scan_ros1(path: Path) -> Iterator[Record]:
    connections: dict[bytes, tuple[str, str]] = {}

    def records(file: BinaryIO) -> Iterator[Record]:
        while _has_more(file):
            header = _fields(_sized(file))
            op = int.from_bytes(header[b"op"], "little")
            data = _sized(file, whole=op != Ros1Op.CHUNK)
            if op == Ros1Op.CONNECTION:
                connections[header[b"conn"]] = header[b"topic"].decode(), _fields(data)[b"type"].decode()
            elif op == Ros1Op.MESSAGE:
                yield *connections[header[b"conn"]], data
            elif op == Ros1Op.CHUNK:  # An open chunk states no length yet, and its records simply follow.
                yield from records(_unpacked(header[b"compression"], data))

    with path.open("rb") as file:
        if file.read(len(ROS1_MAGIC)) != ROS1_MAGIC:
            raise ValueError("it is not a ROS 1 bag")
        yield from records(file)


def scan_sqlite(path: Path, wanted: Collection[str] | None = None) -> Iterator[Record]:
    """Only the messages of `wanted` topics are loaded."""
    # After a power loss, the newest messages may be in the write-ahead log, which `immutable` would pass over.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False)) as database:
        database.execute("PRAGMA writable_schema = ON")  # Or else a file shorter than its header says is refused.
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        row = (-1, 0)
        # A row at a time: a cursor reads ahead, and would lose the last whole message to the error after it.
        while row := database.execute("SELECT id, topic_id FROM messages WHERE id > ? LIMIT 1", row[:1]).fetchone():
            topic, kind = topics[row[1]]
            load = "data" if wanted is None or topic in wanted else "x''"
            yield topic, kind, database.execute(f"SELECT {load} FROM messages WHERE id = ?", row[:1]).fetchone()[0]
        with path.open("rb") as file:
            page_bytes, pages = SQLITE_HEADER.unpack(file.read(SQLITE_HEADER.size))
        if path.stat().st_size < page_bytes * pages and mode != "mode=ro":
            raise EOFError("it is shorter than its header says")

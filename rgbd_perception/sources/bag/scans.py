"""Reads a bag's storage file from its start, without the index that a recorder writes only when it stops in order.

Each scan gives (topic, type, serialized message), and raises where the file stops making sense.
"""

from __future__ import annotations

import bz2
import io
import sqlite3
import struct
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Record = tuple[str, str, bytes]
LARGEST_RECORD = 2**30
# Unlike the one-call forms, these give what they can of a chunk that was cut short.
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"bz2": bz2.BZ2Decompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"zstd": zstd.ZstdDecompressor,
}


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
    return bool(file.read(1)) and file.seek(-1, io.SEEK_CUR) >= 0


def scan_mcap(path: Path) -> Iterator[Record]:
    types: dict[bytes, str] = {}
    channels: dict[bytes, tuple[str, str]] = {}

    def records(file: BinaryIO) -> Iterator[Record]:
        while (kind := file.read(1)) not in (b"", b"\x00", b"\x02"):  # The end, space never written, or the footer.
            body = io.BytesIO(_sized(file, 8, whole=kind != b"\x06"))
            key = body.read(2)
            if kind == b"\x03":
                types[key] = _sized(body).decode()
            elif kind == b"\x04":
                schema = types.get(body.read(2), "")
                channels[key] = _sized(body).decode(), schema
            elif kind == b"\x05":
                yield *channels[key], body.getvalue()[22:]
            elif kind == b"\x06":
                body.seek(28)
                yield from records(_unpacked(_sized(body), _sized(body, 8, whole=False)))

    with path.open("rb") as file:
        if file.read(5) != b"\x89MCAP":
            raise ValueError("it is not an MCAP file")
        file.seek(8)
        yield from records(file)


def _fields(header: bytes) -> dict[bytes, bytes]:
    file, fields = io.BytesIO(header), {}
    while _has_more(file):
        name, _, fields[name] = _sized(file).partition(b"=")
    return fields


def scan_ros1(path: Path) -> Iterator[Record]:
    connections: dict[bytes, tuple[str, str]] = {}

    def records(file: BinaryIO) -> Iterator[Record]:
        while _has_more(file):
            header = _fields(_sized(file))
            data = _sized(file, whole=header[b"op"] != b"\x05")
            if header[b"op"] == b"\x07":
                connections[header[b"conn"]] = header[b"topic"].decode(), _fields(data)[b"type"].decode()
            elif header[b"op"] == b"\x02":
                yield *connections[header[b"conn"]], data
            elif header[b"op"] == b"\x05":  # An open chunk states no length yet, and its records simply follow.
                yield from records(_unpacked(header[b"compression"], data))

    with path.open("rb") as file:
        if file.read(13) != b"#ROSBAG V2.0\n":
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
            page_bytes, pages = struct.unpack(">16xH10xI", file.read(32))
        if path.stat().st_size < page_bytes * pages and mode != "mode=ro":
            raise EOFError("it is shorter than its header says")

"""The messages of a bag, however it is stored: ROS 1, sqlite3 or MCAP; split, compressed or cut short."""

from __future__ import annotations

import functools
import logging
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from rgbd_perception.errors import PerceptionError
from rgbd_perception.sources.bag.scans import Record, scan_mcap, scan_ros1, scan_sqlite, zstd

STORAGE_NAME = re.compile(r"[^.].*\.(bag|db3|mcap)(\.zstd|\.active)?")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
log = logging.getLogger(__name__)


@functools.cache
def _typestore(ros1: bool) -> Typestore:
    """The few types that are read here never changed, so the bag's own definitions are not needed."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.LATEST)
    for name in ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage") if ros1 else ():
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


def storage_files(path: Path) -> list[Path]:
    """In the order recorded. metadata.yaml is not needed, and a recorder that lost power never wrote it."""
    files = [file for file in (path.iterdir() if path.is_dir() else [path]) if STORAGE_NAME.fullmatch(file.name)]
    # While a file is being compressed, both forms of it are there.
    files = [file for file in files if not (file.suffix == ".zstd" and file.with_suffix("") in files)]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.name))


class _Part:
    """One storage file. `topics` counts its messages by topic and type."""

    def __init__(self, path: Path) -> None:
        self._name = self._path = path
        self.kind = STORAGE_NAME.fullmatch(path.name)[1]  # type: ignore[index]
        if path.suffix == ".zstd":
            self._folder = tempfile.TemporaryDirectory()
            self._path = Path(self._folder.name, path.stem)
            # What a stream that was cut short does hold is written before it raises.
            with suppress(EOFError, zstd.ZstdError), zstd.open(path) as packed, self._path.open("wb") as plain:
                shutil.copyfileobj(packed, plain)
        self.topics: Counter[tuple[str, str]] = Counter()
        self.damage: str | None = None
        self._indexed = self.kind != "db3"
        if self._indexed:
            try:
                with self._reader() as reader:
                    for connection in reader.connections:
                        self.topics[connection.topic, connection.msgtype] += connection.msgcount
            except Exception:  # Each storage format and compressor has errors of its own.
                self._indexed, self.damage = False, "it has no index"
        if not self._indexed:
            self.topics = Counter((topic, kind) for topic, kind, _ in self.records(()))

    def _reader(self) -> Any:
        return (rosbag1.Reader if self.kind == "bag" else rosbag2.Reader)(self._path)

    def _read(self, topics: Collection[str]) -> Iterator[Record]:
        if self.kind == "db3":
            yield from scan_sqlite(self._path, topics)
        elif not self._indexed:
            yield from (scan_ros1 if self.kind == "bag" else scan_mcap)(self._path)
        else:
            with self._reader() as reader:
                connections = [connection for connection in reader.connections if connection.topic in topics]
                for connection, _, data in reader.messages(connections) if connections else ():
                    yield connection.topic, connection.msgtype, data

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """Those of `topics`, and perhaps others, up to any damage."""
        try:
            for topic, kind, data in self._read(topics):
                yield topic, kind if "/msg/" in kind else kind.replace("/", "/msg/"), data
        except Exception as error:
            if self._indexed:
                log.warning("%s is damaged, and the rest of it is skipped: %s", self._name, error)
            self.damage = str(error)

    def decode(self, kind: str, data: bytes) -> Any:
        if self.kind == "bag":
            return _typestore(ros1=True).deserialize_ros1(data, kind)
        if data[: len(ZSTD_MAGIC)] == ZSTD_MAGIC:
            data = zstd.decompress(data)
        return _typestore(ros1=False).deserialize_cdr(data, kind)


class BagFiles:
    def __init__(self, path: Path) -> None:
        self._path, files = path, storage_files(path)
        if not files:
            raise PerceptionError(f"bag {path} holds no .mcap or .db3 file")
        self._parts = [_Part(file) for file in files]
        self.types = {topic: kind for part in self._parts for topic, kind in +part.topics}
        for file, part in zip(files, self._parts, strict=True):
            if part.damage and not self.types:
                raise PerceptionError(f"bag {file} cannot be read: {part.damage}")
            if part.damage:
                held = part.topics.total()
                log.warning("%s was cut short (%s); its %d whole messages are read", file, part.damage, held)
        if (listing := path / "metadata.yaml").is_file():
            listed = re.findall(r"([^\s/]+\.(?:db3|mcap))", listing.read_text(errors="replace"))
            if missing := {
                name for name in listed if not any(file.name.removesuffix(".zstd").endswith(name) for file in files)
            }:
                log.warning("bag %s lacks %s, so frames are missing", path, ", ".join(sorted(missing)))

    def count(self, topic: str) -> int:
        return sum(part.topics[topic, self.types[topic]] for part in self._parts)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        """One that cannot be decoded is skipped, with a warning."""
        for part in self._parts:
            if any(topic in topics for topic, _ in +part.topics):
                for topic, kind, data in part.records(topics):
                    if topic in topics:
                        try:
                            message = part.decode(kind, data)
                        except Exception as error:
                            log.warning("%s: a damaged message on %s is skipped: %s", self._path, topic, error)
                        else:
                            yield topic, message

"""Engines that were built and checked before, kept on disk."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from rgbd_perception.networks.cards import Checkpoint

KEPT_FILES = 100


class CacheEntry:
    """For these weights, this package's code, and whatever else `conditions` names."""

    def __init__(self, checkpoint: Checkpoint, *conditions: object) -> None:
        key, package = hashlib.sha256(repr((checkpoint.digest, conditions)).encode()), Path(__file__).parents[1]
        for file in sorted([*package.glob("networks/*.py"), *package.glob("engines/**/*.py")]):
            key.update(file.read_bytes())
        home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        self._path = home / "rgbd_perception" / f"{key.hexdigest()}.engine"

    def read(self) -> bytes | None:
        """None if it is not there, or was cut short."""
        with suppress(OSError):
            content = self._path.read_bytes()
            if hashlib.sha256(content[32:]).digest() == content[:32]:
                return content[32:]
        return None

    def write(self, content: bytes) -> None:
        with suppress(OSError):  # A robot's disk may be read-only; it then builds at each start.
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_bytes(hashlib.sha256(content).digest() + content)
            for old in sorted(self._path.parent.glob("*.engine"), key=os.path.getmtime)[:-KEPT_FILES]:
                old.unlink()

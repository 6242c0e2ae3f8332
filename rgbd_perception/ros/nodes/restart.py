"""What the perception node was told, kept over a crash.

A restart never makes an arm move that was paused, nor try a fruit again that it has given up.
"""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from rgbd_perception.settings import PerceptionNodeSettings
from rgbd_perception.targets.track.failures import FailedPlace

FOLDER = Path("/dev/shm")
"""In memory, and writable wherever DDS runs, also on a robot whose disk is full or read-only."""
_PLACES = TypeAdapter(list[FailedPlace])


def _path_for(*names: str) -> Path:
    identity = os.getuid(), os.environ.get("ROS_DOMAIN_ID") or "0", *names
    return FOLDER / f"rgbd_perception_{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}.json"


class Orders(BaseModel):
    paused: bool
    settings: PerceptionNodeSettings


class OrdersFile:
    """One file for each node name, ROS domain and set of launch arguments. A clean stop removes it."""

    def __init__(self, node_name: str, launched_with: PerceptionNodeSettings) -> None:
        self._launched_with = launched_with
        self._path = _path_for(node_name, launched_with.model_dump_json())

    def read(self) -> Orders | None:
        """None unless the last run crashed after it was given orders."""
        try:
            return Orders.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValidationError):  # Something was ordered, but the write was cut short.
            return Orders(paused=True, settings=self._launched_with)

    def write(self, orders: Orders) -> None:
        self._path.write_text(orders.model_dump_json())

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


class FailuresFile:
    """The places of failed picks: one file for each node name, ROS domain and fixed frame. A clean stop removes it."""

    def __init__(self, node_name: str, fixed_frame: str) -> None:
        self._path = _path_for(node_name, fixed_frame)

    def read(self) -> list[FailedPlace]:
        try:
            return _PLACES.validate_json(self._path.read_bytes())
        except (OSError, ValidationError):
            return []

    def write(self, places: list[FailedPlace]) -> None:
        self._path.write_bytes(_PLACES.dump_json(places))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)

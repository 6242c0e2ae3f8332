"""What an operator told the perception node, kept so that a restart after a crash never makes an arm move."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from rgbd_perception.settings import PerceptionNodeSettings

FOLDER = Path("/dev/shm")
"""In memory, and writable wherever DDS runs, also on a robot whose disk is full or read-only."""


class Orders(BaseModel):
    paused: bool
    settings: PerceptionNodeSettings


class OrdersFile:
    """One file for each node name, ROS domain and set of launch arguments. A clean stop removes it."""

    def __init__(self, node_name: str, launched_with: PerceptionNodeSettings) -> None:
        self._launched_with = launched_with
        identity = os.getuid(), os.environ.get("ROS_DOMAIN_ID") or "0", node_name, launched_with.model_dump_json()
        self._path = FOLDER / f"rgbd_perception_{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}.json"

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

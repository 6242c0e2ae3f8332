"""Frames and results as rclpy's messages."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from rgbd_perception.messages.encoding import Messages


@functools.cache
def message_class(kind: str) -> Any:
    package, name = kind.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), name)


convert = Messages(lambda kind, **fields: message_class(kind)(**fields))

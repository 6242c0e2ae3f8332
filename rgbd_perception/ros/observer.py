"""A subscriber that stands in for an arm, and measures what reaches it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection3DArray

from rgbd_perception.messages.decoding import decode_color, stamp_ns


class Observer:
    def __init__(self, namespace: str) -> None:
        self._node = rclpy.create_node("observer", namespace=namespace)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self.latencies_ms: list[float] = []
        self.detections: list[Any] = []
        self.pick_targets: list[Any] = []
        self._node.create_subscription(Detection3DArray, "tomato_detections", self._on_detections, 10)
        self._node.create_subscription(Detection3DArray, "tomato_pick_targets", self._on_pick_targets, 10)

    def _on_detections(self, message: Detection3DArray) -> None:
        self.latencies_ms.append((time.time_ns() - stamp_ns(message)) / 1e6)
        self.detections = message.detections

    def _on_pick_targets(self, message: Detection3DArray) -> None:
        self.pick_targets = message.detections

    def watch_overlay(self, callback: Callable[[np.ndarray], None]) -> None:
        self._node.create_subscription(Image, "perception/overlay", lambda message: callback(decode_color(message)), 5)

    def spin(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=min(left, 0.1))


@contextmanager
def observing(namespace: str) -> Iterator[Observer]:
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        yield Observer(namespace)
    finally:
        rclpy.shutdown()

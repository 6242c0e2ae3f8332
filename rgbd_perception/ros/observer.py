"""Listens to a running graph, for `demo` and `doctor`."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection3DArray

from rgbd_perception.messages.decoding import decode_color, stamp_ns
from rgbd_perception.ros.nodes.worker import HARDWARE_ID, refused_by_ros


class Listener:
    """A node in a ROS context of its own, which runs only while it is spun. Close it after use."""

    def __init__(self, name: str, namespace: str = "") -> None:
        self._context = rclpy.Context()
        with refused_by_ros():
            rclpy.init(args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO)
            self._node = rclpy.create_node(name, namespace=namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self._node)

    def spin(self, seconds: float, until: Callable[[], object] = lambda: False) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 and not until():
            self._executor.spin_once(timeout_sec=min(left, 0.1))

    def close(self) -> None:
        self._executor.shutdown()
        self._node.destroy_node()
        self._context.shutdown()


class Diagnostics(Listener):
    def __init__(self) -> None:
        super().__init__("doctor")
        self.messages: dict[str, str] = {}
        """The last word of each of our nodes."""
        self._node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 100)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        self.messages |= {status.name: status.message for status in message.status if status.hardware_id == HARDWARE_ID}


class Observer(Listener):
    """Stands in for an arm, and measures what reaches it."""

    def __init__(self, namespace: str) -> None:
        super().__init__("observer", namespace)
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

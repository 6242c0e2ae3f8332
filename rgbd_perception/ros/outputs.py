"""The perception node's result topics. A message is made only while someone subscribes to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, Detection3DArray, LabelInfo
from visualization_msgs.msg import MarkerArray

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.report.overlay import draw_overlay
from rgbd_perception.results import Result
from rgbd_perception.ros import convert
from rgbd_perception.ros.flavour import LATCHED


def _send(publisher: Any, value: Any, header: Header, to_message: Callable[[Any, Header], Any]) -> None:
    if value is not None and publisher.get_subscription_count():
        publisher.publish(to_message(value, header))


class Outputs:
    def __init__(self, node: Node) -> None:
        self._pick_targets = node.create_publisher(Detection3DArray, "tomato_pick_targets", 10)
        self._detections = node.create_publisher(Detection3DArray, "tomato_detections", 10)
        self._boxes = node.create_publisher(Detection2DArray, "tomato_boxes", 10)
        self._spikes = node.create_publisher(Detection3DArray, "rice_spikes", 10)
        self._mask = node.create_publisher(Image, "rice_mask", 5)
        self._overlay = node.create_publisher(Image, "perception/overlay", 2)
        self._clean = node.create_publisher(Image, "perception/clean_image", 2)
        self._markers = node.create_publisher(MarkerArray, "perception/markers", 2)
        node.create_publisher(LabelInfo, "rice_mask/label_info", LATCHED).publish(convert.to_label_info())

    @property
    def wants_clean(self) -> bool:
        return self._clean.get_subscription_count() > 0

    def publish(self, frame: RgbdFrame, result: Result, header: Header, target_frame: str) -> None:
        """What an arm waits for goes first."""
        if frame.blindness is None:
            header_3d = Header(stamp=header.stamp, frame_id=target_frame or header.frame_id)
            _send(self._pick_targets, result.pick_targets, header_3d, convert.to_detections)
            _send(self._detections, result.tomatoes, header_3d, convert.to_detections)
            _send(self._spikes, result.spikes, header_3d, convert.to_spikes)
            _send(self._markers, result, header_3d, convert.to_markers)
        _send(self._boxes, result.tomatoes, header, convert.to_boxes)
        _send(self._mask, result.rice_mask, header, convert.to_image)
        _send(self._clean, result.clean, header, convert.to_image)
        _send(self._overlay, result, header, lambda *_: convert.to_image(draw_overlay(frame.color, result), header))

"""What the Kinect, simulator and replay nodes share: the camera's topics."""

from __future__ import annotations

from typing import Any

from sensor_msgs.msg import CameraInfo, Image

from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.nodes.mount import MountNode, S
from rgbd_perception.settings import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC

TOPICS = {CAMERA_INFO_TOPIC: CameraInfo, DEPTH_TOPIC: Image, COLOR_TOPIC: Image}


class CameraNode(MountNode[S]):
    def __init__(self, name: str, model: type[S]) -> None:
        super().__init__(name, model)
        self.outputs = {topic: self.create_publisher(kind, topic, 2) for topic, kind in TOPICS.items()}

    def publish(self, messages: dict[str, Any], stamp_ns: int) -> None:
        for topic, message in messages.items():
            message.header.stamp = convert.time(stamp_ns)
            self.outputs[topic].publish(message)

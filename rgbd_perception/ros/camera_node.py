"""What the Kinect, simulator and replay nodes share: the camera's topics."""

from __future__ import annotations

from typing import Any

from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from rgbd_perception.frame import RgbdFrame, to_millimetres
from rgbd_perception.ros.convert import to_image, to_time
from rgbd_perception.ros.mount_node import MountNode, S
from rgbd_perception.settings import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC
from rgbd_perception.sources.messages import camera_info_fields

TOPICS = {CAMERA_INFO_TOPIC: CameraInfo, DEPTH_TOPIC: Image, COLOR_TOPIC: Image}


def to_messages(frame: RgbdFrame) -> dict[str, Any]:
    """By topic, without stamps. Colour is last, so that the rest is there when it arrives."""
    header, messages = Header(frame_id=frame.frame_id), {}
    if frame.camera is not None:
        messages[CAMERA_INFO_TOPIC] = CameraInfo(header=header, **camera_info_fields(frame.camera))
    if frame.depth_m is not None:
        messages[DEPTH_TOPIC] = to_image(to_millimetres(frame.depth_m), header)
    return messages | {COLOR_TOPIC: to_image(frame.color, header)}


class CameraNode(MountNode[S]):
    def __init__(self, name: str, model: type[S]) -> None:
        super().__init__(name, model)
        self.outputs = {topic: self.create_publisher(kind, topic, 2) for topic, kind in TOPICS.items()}

    def publish(self, messages: dict[str, Any], stamp_ns: int) -> None:
        for topic, message in messages.items():
            message.header.stamp = to_time(stamp_ns)
            self.outputs[topic].publish(message)

"""What the Kinect, simulator and replay nodes share: the camera's topics."""

from __future__ import annotations

from typing import Any, TypeVar

from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from rgbd_perception.frame import OPTICAL_FRAME
from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.nodes.compression import compress_color, compress_depth
from rgbd_perception.ros.nodes.mount import MountNode, S
from rgbd_perception.settings import (
    CAMERA_INFO_TOPIC,
    COLOR_TOPIC,
    COMPRESSED_COLOR,
    COMPRESSED_DEPTH,
    DEPTH_TOPIC,
    CameraSettings,
)

C = TypeVar("C", bound=CameraSettings)
TOPICS = {CAMERA_INFO_TOPIC: CameraInfo, DEPTH_TOPIC: Image, COLOR_TOPIC: Image}
COMPRESSIONS = {DEPTH_TOPIC: (COMPRESSED_DEPTH, compress_depth), COLOR_TOPIC: (COMPRESSED_COLOR, compress_color)}


class CameraNode(MountNode[S]):
    def __init__(self, name: str, model: type[S]) -> None:
        super().__init__(name, model)
        self.outputs = {topic: self.create_publisher(kind, topic, 2) for topic, kind in TOPICS.items()}
        self.fault: str | None = None
        self._compressed = {
            topic: (self.create_publisher(CompressedImage, topic + suffix, 2), compress)
            for topic, (suffix, compress) in COMPRESSIONS.items()
        }

    def publish(self, messages: dict[str, Any], stamp_ns: int) -> None:
        for topic, message in messages.items():
            message.header.stamp = convert.time(stamp_ns)
            self.outputs[topic].publish(message)
        for topic, (output, compress) in self._compressed.items():
            if topic in messages and output.get_subscription_count():
                output.publish(compress(messages[topic]))

    def warn_of_made_up_input(self, what: str) -> None:
        """In the log once, and in /diagnostics for as long as the node runs."""
        topics = self.resolve_topic_name("tomato_pick_targets")
        warning = f"{what}: the fruit on {topics} and this node's TF are not really there, so keep real arms off them"
        self.report(warning, {})
        self.every(1.0, lambda: self.report(f"{warning}; {self.fault}" if self.fault else warning, {}))


class OwnCameraNode(CameraNode[C]):
    """A camera whose frames we name. They carry frame_prefix, so that two cameras never share one."""

    def __init__(self, name: str, model: type[C]) -> None:
        super().__init__(name, model)
        self.optical_frame = self.settings.prefixed(OPTICAL_FRAME, self.get_namespace())
        self.add_optical_frame(self.optical_frame)

    def publish(self, messages: dict[str, Any], stamp_ns: int) -> None:
        for message in messages.values():
            message.header.frame_id = self.optical_frame
        super().publish(messages, stamp_ns)

"""What the Kinect, simulator and replay nodes share: the camera's topics."""

from __future__ import annotations

from typing import Any, TypeVar

from sensor_msgs.msg import CameraInfo, Image

from rgbd_perception.frame import OPTICAL_FRAME
from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.nodes.mount import MountNode, S
from rgbd_perception.settings import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC, CameraSettings

C = TypeVar("C", bound=CameraSettings)
TOPICS = {CAMERA_INFO_TOPIC: CameraInfo, DEPTH_TOPIC: Image, COLOR_TOPIC: Image}


class CameraNode(MountNode[S]):
    def __init__(self, name: str, model: type[S]) -> None:
        super().__init__(name, model)
        self.outputs = {topic: self.create_publisher(kind, topic, 2) for topic, kind in TOPICS.items()}

    def publish(self, messages: dict[str, Any], stamp_ns: int) -> None:
        for topic, message in messages.items():
            message.header.stamp = convert.time(stamp_ns)
            self.outputs[topic].publish(message)

    def warn_of_made_up_input(self, what: str) -> None:
        """In the log once, and in /diagnostics for as long as the node runs."""
        topics = self.resolve_topic_name("tomato_pick_targets")
        warning = f"{what}: the fruit on {topics} and this node's TF are not really there, so keep real arms off them"
        self.report(warning, {})
        self.every(1.0, lambda: self.report(warning, {}))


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

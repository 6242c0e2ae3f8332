"""The perception node's result topics. A message is made only while someone subscribes to it."""

from __future__ import annotations

from rclpy.node import Node
from std_msgs.msg import Header
from vision_msgs.msg import LabelInfo

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.messages.encoding import RESULT_TOPICS
from rgbd_perception.results import Result
from rgbd_perception.ros.convert import convert, message_class
from rgbd_perception.ros.flavour import LATCHED


class Outputs:
    def __init__(self, node: Node) -> None:
        self._publishers = {
            topic: node.create_publisher(message_class(kind), topic, 2 if topic.startswith("perception/") else 10)
            for topic, kind in RESULT_TOPICS.items()
        }
        node.create_publisher(LabelInfo, "rice_mask/label_info", LATCHED).publish(convert.label_info())

    @property
    def wants_clean(self) -> bool:
        return self._publishers["perception/clean_image"].get_subscription_count() > 0

    def publish(self, frame: RgbdFrame, result: Result, header: Header, target_frame: str) -> None:
        for topic, make in convert.result_topics(frame, result, header, target_frame).items():
            if self._publishers[topic].get_subscription_count():
                self._publishers[topic].publish(make())

"""Connects the simulator's arm and wrist camera to a perception node, by the topics that a real arm would use."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from rosgraph_msgs.msg import Clock
from scipy.spatial.transform import Rotation
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.messages.encoding import MAP_TOPIC
from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.flavour import LATCHED
from rgbd_perception.ros.nodes.camera import TOPICS
from rgbd_perception.ros.observer import Observer
from rgbd_perception.settings import PROCESSED_TOPIC
from rgbd_perception.simulator.picking.arm import Grasp, Offers

FIXED_FRAME = "world"
GRASPS, TARGETS = "tomato_grasps", "tomato_pick_targets"
OVERTAKEN_S = 0.2
"""Topics are not ordered among themselves, so a frame's grasps may come just after the word that it is done."""


def _grasp(detection: Any) -> Grasp:
    centre, turn = detection.bbox.center.position, detection.bbox.center.orientation
    rotation = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    return Grasp(detection.id, np.array([centre.x, centre.y, centre.z]), rotation, detection.bbox.size.x)


class ArmTopics(Observer):
    """Time is the simulator's, and stands still until perception has answered."""

    def __init__(self, namespace: str) -> None:
        super().__init__(namespace)
        node = self._node
        self._newest: dict[str, Any] = {}
        kinds = {"/clock": Clock, "/tf": TFMessage, "tomato_pick_failed": String, **TOPICS}
        self._outputs = {topic: node.create_publisher(kind, topic, 10) for topic, kind in kinds.items()}
        for topic, kind, qos in (
            (PROCESSED_TOPIC, Header, 10),
            (GRASPS, Detection3DArray, 10),
            (TARGETS, Detection3DArray, 10),
            (MAP_TOPIC, Detection3DArray, LATCHED),
        ):
            node.create_subscription(kind, topic, functools.partial(self._keep, topic), qos)
        self._stamp: Any = None

    def _keep(self, topic: str, message: Any) -> None:
        self._newest[topic] = message

    @property
    def connected(self) -> bool:
        return all(output.get_subscription_count() for output in self._outputs.values())

    def show(self, frame: RgbdFrame) -> None:
        assert frame.pose is not None and frame.stamp_ns is not None
        self._stamp = convert.time(frame.stamp_ns)
        link = convert.transform(frame.pose, FIXED_FRAME, frame.frame_id, frame.stamp_ns)
        messages = {"/clock": Clock(clock=self._stamp), "/tf": TFMessage(transforms=[link])}
        for topic, message in (messages | convert.camera_topics(frame)).items():
            self._outputs[topic].publish(message)

    def answered(self) -> bool:
        return PROCESSED_TOPIC in self._newest and self._newest[PROCESSED_TOPIC].stamp == self._stamp

    def grasps(self) -> Offers:
        """Those of the frame that was last shown, with its pick targets. A frame without depth may have no messages."""

        def arrived() -> bool:
            return all(t in self._newest and self._newest[t].header.stamp == self._stamp for t in (GRASPS, TARGETS))

        self.spin(OVERTAKEN_S, until=arrived)
        if not arrived():
            return Offers((), {})
        grasps, targets = (list(map(_grasp, self._newest[topic].detections)) for topic in (GRASPS, TARGETS))
        return Offers(grasps, {target.id: target.centre_m for target in targets})

    def report_failure(self, fruit_id: str) -> None:
        self._outputs["tomato_pick_failed"].publish(String(data=fruit_id))

    @property
    def mapped_fruit(self) -> int:
        return len(self._newest[MAP_TOPIC].detections) if MAP_TOPIC in self._newest else 0

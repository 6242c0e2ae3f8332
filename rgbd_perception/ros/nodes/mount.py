"""Tells TF where the camera is fixed to the robot."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from scipy.spatial.transform import Rotation
from tf2_msgs.msg import TFMessage

from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.flavour import LATCHED
from rgbd_perception.ros.nodes.worker import WorkerNode
from rgbd_perception.settings import MountSettings

BODY_FRAME = "camera_link"
S = TypeVar("S", bound=MountSettings)


class MountNode(WorkerNode[S]):
    """By itself it serves source:=topics, whose driver leads on from camera_link. Our cameras build on it."""

    def __init__(self, name: str = "mount", model: Any = MountSettings) -> None:
        super().__init__(name, model)
        self._static_publisher = self.create_publisher(TFMessage, "/tf_static", LATCHED)
        self._static: dict[str, Any] = {}
        if self.settings.mount_frame:
            numbers = [float(word) for word in self.settings.mount_pose.split()]
            pose = np.eye(4)
            pose[:3, :3], pose[:3, 3] = Rotation.from_euler("xyz", numbers[3:]).as_matrix(), numbers[:3]
            self.add_static(convert.transform(pose, self.settings.mount_frame, BODY_FRAME))

    def add_static(self, transform: Any) -> None:
        """Only the last message is latched, so each one holds them all."""
        if self._static.get(transform.child_frame_id) != transform:
            self._static[transform.child_frame_id] = transform
            self._static_publisher.publish(TFMessage(transforms=list(self._static.values())))

    def add_optical_frame(self, name: str) -> None:
        """REP 103: the body frame has x forward and z up, the optical frame z forward and y down."""
        pose = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float)
        self.add_static(convert.transform(pose, BODY_FRAME, name))

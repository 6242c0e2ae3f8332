"""Tells TF where the camera is fixed to the robot."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from rgbd_perception.messages.poses import BODY_FROM_OPTICAL
from rgbd_perception.messages.transforms import to_matrix
from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.flavour import LATCHED
from rgbd_perception.ros.launching.mount_pose import pose_matrix
from rgbd_perception.ros.nodes.worker import WorkerNode
from rgbd_perception.settings import MountSettings

S = TypeVar("S", bound=MountSettings)
SAME_MOUNT = 0.001
"""Mounts that differ by less, in metres and radians, are one mount that was typed twice."""


class MountNode(WorkerNode[S]):
    """By itself it serves source:=topics, whose driver leads on from camera_frame. Our cameras build on it."""

    def __init__(self, name: str = "mount", model: Any = MountSettings) -> None:
        super().__init__(name, model)
        self.body_frame = self.settings.body_frame(self.get_namespace())
        self._static_publisher = self.create_publisher(TFMessage, "/tf_static", LATCHED)
        self._static: dict[str, Any] = {}
        if self.settings.mount_frame:
            self.add_static(
                convert.transform(pose_matrix(self.settings.mount_pose), self.settings.mount_frame, self.body_frame)
            )

    def add_static(self, transform: Any) -> None:
        """Only the last message is latched, so each one holds them all."""
        if self._static.get(transform.child_frame_id) != transform:
            self._static[transform.child_frame_id] = transform
            self._static_publisher.publish(TFMessage(transforms=list(self._static.values())))

    def add_optical_frame(self, name: str) -> None:
        if name != self.body_frame:
            self.add_static(convert.transform(BODY_FROM_OPTICAL, self.body_frame, name))


class MountWatch:
    """Notices a second mount for the camera's frame. TF would silently take whichever came last."""

    def __init__(self, node: WorkerNode[MountSettings]) -> None:
        self._settings, self._body_frame = node.settings, node.settings.body_frame(node.get_namespace())
        self.fault: str | None = None
        if node.settings.mount_frame:
            from_every_publisher = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            node.create_subscription(TFMessage, "/tf_static", self._check, from_every_publisher)

    def _check(self, message: TFMessage) -> None:
        for link in message.transforms:
            if link.child_frame_id.lstrip("/") == self._body_frame.lstrip("/") and not self._is_ours(link):
                self.fault = (
                    f"something else on /tf_static also places '{self._body_frame}', and not at mount_pose: give each "
                    "camera frames of its own, or leave mount_frame empty if your URDF has the camera, and start again"
                )

    def _is_ours(self, link: Any) -> bool:
        same_parent = link.header.frame_id.lstrip("/") == self._settings.mount_frame.lstrip("/")
        return same_parent and np.allclose(
            to_matrix(link.transform), pose_matrix(self._settings.mount_pose), atol=SAME_MOUNT
        )

"""Plays a bag, folder or video as if it were the camera, with its own stamps and /clock."""

from __future__ import annotations

import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from rosgraph_msgs.msg import Clock
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from rgbd_perception.messages.decoding import stamp_ns
from rgbd_perception.messages.transforms import RecordedTransforms, to_matrix
from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.nodes.camera import CameraNode
from rgbd_perception.settings import COMPRESSED_COLOR, COMPRESSED_DEPTH, PROCESSED_TOPIC, ReplaySettings
from rgbd_perception.sources.bag.source import BagSource
from rgbd_perception.sources.recordings import open_recording

SCENE_PERIOD_NS = 10**9
"""A folder's frames are separate scenes. This far apart, no track runs from one into the next."""
RESULT_TIMEOUT_S = 60.0
"""The first frame may have to wait while the engine is tuned for its proportions."""
DISCOVERY_S = 3.5
"""Fast DDS announces a process every 3 s. A subscriber that missed the first announcements is matched only then."""
SETTLE_S = 0.5
"""For DDS to deliver the last results."""


class ReplayNode(CameraNode[ReplaySettings]):
    def __init__(self) -> None:
        super().__init__("replay", ReplaySettings)
        self._recording = open_recording(Path(self.settings.source).expanduser(), self.settings)
        self._clock_publisher = self.create_publisher(Clock, "/clock", 10)
        self._tf_publisher = self.create_publisher(TFMessage, "/tf", 100)
        self._processed = threading.Event()
        self._awaited_ns = -1
        self.create_subscription(Header, PROCESSED_TOPIC, self._on_processed, 10)
        self._recorded_parents: dict[str, str] = {}
        self.warn_of_made_up_input("the camera is a replayed recording")

    def _on_processed(self, header: Header) -> None:
        if header.stamp == convert.time(self._awaited_ns):
            self._processed.set()

    def _perception_listens(self) -> bool:
        ours = {
            (p.node_namespace, p.node_name)
            for p in self.get_publishers_info_by_topic(self.resolve_topic_name(PROCESSED_TOPIC))
        }

        def listens_to(topic: str) -> bool:
            names = (self.resolve_topic_name(topic + suffix) for suffix in ("", COMPRESSED_COLOR, COMPRESSED_DEPTH))
            listeners = (s for name in names for s in self.get_subscriptions_info_by_topic(name))
            return any((s.node_namespace, s.node_name) in ours for s in listeners)

        return all(map(listens_to, self.outputs))

    def work(self) -> None:
        self.get_logger().info(f"{self.settings.source} will play when the perception node is ready")
        while not self._perception_listens():
            if self.stopping.wait(0.1):
                return
        self.stopping.wait(DISCOVERY_S)
        self._play()
        while self.settings.loop and not self.stopping.is_set():
            self._play()
        self._await_result()
        self.get_logger().info(f"{self.settings.source} has ended")
        self.stopping.wait(SETTLE_S)

    def _play(self) -> None:
        recording = self._recording
        recorded = RecordedTransforms(recording.transforms() if isinstance(recording, BagSource) else iter(()))
        due, last_ns = time.monotonic(), None
        for number, frame in enumerate(recording, 1):
            stamp = number * SCENE_PERIOD_NS if frame.stamp_ns is None else frame.stamp_ns
            self.fault = frame.fault and f"no 3D results: {frame.fault}"
            # A refused frame's depth is left out: sent on in clean messages, it would be trusted.
            messages = convert.camera_topics(replace(frame, depth_m=None) if frame.fault else frame)
            if self.settings.lockstep:
                self._await_result()
            gap_s = 0 if last_ns is None else (stamp - last_ns) / 1e9 / self.settings.rate
            due, last_ns = max(due + gap_s, time.monotonic()), stamp
            if self.stopping.wait(due - time.monotonic()):
                return
            self._clock_publisher.publish(Clock(clock=convert.time(stamp)))
            self._forward(list(recorded.until(stamp)))
            if self.settings.mount_frame and not self._recorded_below_body(frame.frame_id):
                self.add_optical_frame(frame.frame_id)
            self._awaited_ns = stamp
            self._processed.clear()
            self.publish(messages, stamp)

    def _forward(self, recorded: list[tuple[Any, bool]]) -> None:
        moving = []
        for link, static in recorded:
            if self.settings.mount_frame and link.child_frame_id == self.body_frame:
                continue  # The user's mount replaces the recorded one.
            self._recorded_parents[link.child_frame_id] = link.header.frame_id
            transform = convert.transform(
                to_matrix(link.transform), link.header.frame_id, link.child_frame_id, stamp_ns(link)
            )
            if static:
                self.add_static(transform)
            else:
                moving.append(transform)
        if moving:
            self._tf_publisher.publish(TFMessage(transforms=moving))

    def _recorded_below_body(self, frame: str) -> bool:
        """Whether the recording's own TF leads from the mounted frame to this one, as a camera driver's does."""
        for _ in self._recorded_parents:
            frame = self._recorded_parents.get(frame, frame)
        return frame == self.body_frame

    def _await_result(self) -> None:
        deadline = time.monotonic() + RESULT_TIMEOUT_S
        while self._awaited_ns >= 0 and not self._processed.wait(0.1) and not self.stopping.is_set():
            if time.monotonic() > deadline:
                self.get_logger().warning(
                    f"no result within {RESULT_TIMEOUT_S:.0f} s for the frame at {self._awaited_ns} ns"
                )
                return

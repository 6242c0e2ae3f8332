"""From the messages that the perception node has paired to a frame, with its poses from TF."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.messages.assembly import Assembler
from rgbd_perception.messages.poses import wanted_frames
from rgbd_perception.ros import flavour
from rgbd_perception.ros.nodes.inputs import TICK_S, Inputs
from rgbd_perception.ros.nodes.worker import WorkerNode

TF_WAIT_S = 0.15
"""A robot's pose at the image's stamp may be published after the image."""
RETRY_WAIT_S = 1.0
"""While TF keeps failing, only one frame in this time waits for it, so that 2D results keep their rate."""
POLL_S = 0.003
TF_QUEUE = 100


class LiveTf:
    """A robot's /tf is costly to follow, so without a target_frame that begins only when something needs it."""

    def __init__(self, node: WorkerNode[Any]) -> None:
        self._node, self._buffer = node, flavour.make_buffer()
        self._needed, self._following = bool(wanted_frames(node.settings)), False
        self._failed_at, self._failing = 0.0, ("", "")
        self._listen("/tf_static", static=True)
        self._follow_if_needed()
        node.every(TICK_S, self._follow_if_needed)

    def _listen(self, topic: str, static: bool) -> None:
        def store(message: TFMessage) -> None:
            for transform in message.transforms:
                self._buffer.add(transform, static)

        durability = DurabilityPolicy.TRANSIENT_LOCAL if static else DurabilityPolicy.VOLATILE
        self._node.create_subscription(TFMessage, topic, store, QoSProfile(depth=TF_QUEUE, durability=durability))

    def _follow_if_needed(self) -> None:
        if self._needed and not self._following:
            self._following = True
            self._listen("/tf", static=False)

    def parents(self, stamp_ns: int) -> Mapping[str, str]:
        self._needed = True
        return self._buffer.parents()

    def lookup(self, target: str, source: str, stamp_ns: int | None, wait: bool = False) -> np.ndarray:
        start = time.monotonic()
        patient = wait and start - self._failed_at > RETRY_WAIT_S
        while True:
            try:
                pose = self._buffer.lookup(target, source, stamp_ns)
            except PerceptionError:
                self._needed = True
                if not patient:
                    raise
                if time.monotonic() - start > TF_WAIT_S:
                    self._failed_at, self._failing = start, (target, source)
                    raise
                time.sleep(POLL_S)
            else:
                if (target, source) == self._failing:
                    self._failed_at = 0.0
                return pose


class Frames:
    def __init__(self, node: WorkerNode[Any], inputs: Inputs) -> None:
        self._inputs = inputs
        self._assemble = Assembler(
            LiveTf(node), node.settings, inputs.image_topics, flavour.make_unpack(), in_image_frame=True
        )

    def assemble(self, color: Any, depth: Any) -> RgbdFrame:
        """Its `fault` says why it can give no 3D results, if so. Only a bad colour image raises."""
        info, depth_info = self._inputs.infos
        frame = self._assemble(color, depth, info, depth_info)
        if depth is None:
            return replace(frame, fault=self._inputs.why_unpaired())
        if info is None:
            return replace(frame, fault=self._inputs.why_uncalibrated())
        return frame

"""Chooses, from the ament index, between a distribution's libraries and what stands in for them elsewhere."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from ament_index_python import has_resource
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time

from rgbd_perception.errors import PerceptionError
from rgbd_perception.messages import decoding
from rgbd_perception.messages.pairing import QUEUE, SLOP_NS, Matcher, NearestMatcher, Pair
from rgbd_perception.messages.transforms import TransformBuffer, to_matrix

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
REWIND_NS = 10**9


def installed(package: str) -> bool:
    return bool(os.environ.get("AMENT_PREFIX_PATH")) and bool(has_resource("packages", package))


class FilterMatcher:
    """message_filters' synchronizer. The callback only collects: an exception in it would leave a lock held."""

    def __init__(self) -> None:
        import message_filters

        self._inputs = [message_filters.SimpleFilter(), message_filters.SimpleFilter()]
        self._pairs: list[Pair] = []
        self._synchronizer = message_filters.ApproximateTimeSynchronizer(self._inputs, QUEUE, SLOP_NS / 1e9)
        self._synchronizer.registerCallback(lambda color, depth: self._pairs.append((color, depth)))

    def add(self, stream: int, message: Any) -> Pair | None:
        self._inputs[stream].signalMessage(message)
        return self._pairs.pop() if self._pairs else None


class Tf2Buffer:
    """tf2's buffer. It ignores all that is older than its cache, so it is cleared when a frame's time goes back."""

    def __init__(self) -> None:
        import tf2_ros

        self._buffer, self._failure = tf2_ros.Buffer(), tf2_ros.TransformException
        self._latest_ns: dict[str, int] = {}
        self._parents: dict[str, str] = {}

    def parents(self) -> dict[str, str]:
        return dict(self._parents)

    def add(self, transform: Any, static: bool) -> None:
        self._parents[transform.child_frame_id.lstrip("/")] = transform.header.frame_id.lstrip("/")
        if static:
            self._buffer.set_transform_static(transform, "rgbd_perception")
            return
        stamp = decoding.stamp_ns(transform)
        if stamp < self._latest_ns.get(transform.child_frame_id, 0) - REWIND_NS:
            self._buffer.clear()
            self._latest_ns.clear()
        self._latest_ns[transform.child_frame_id] = stamp
        self._buffer.set_transform(transform, "rgbd_perception")

    def lookup(self, target: str, source: str, stamp: int | None) -> np.ndarray:
        # To tf2, a stamp of 0 means "the latest", which an image's stamp never does.
        time = Time(nanoseconds=0 if stamp is None else max(stamp, 1))
        try:
            found = self._buffer.lookup_transform(target.lstrip("/"), source.lstrip("/"), time)
        except self._failure as error:
            raise PerceptionError(f"TF does not lead from '{source}' to '{target}' at the image's stamp") from error
        return to_matrix(found.transform)


def make_matcher() -> Matcher:
    return FilterMatcher() if installed("message_filters") else NearestMatcher()


def make_unpack() -> decoding.Unpack:
    if not installed("cv_bridge"):
        return decoding.unpack
    from cv_bridge import CvBridge

    bridge = CvBridge()

    def unpack(message: Any) -> np.ndarray:
        # cv_bridge shears padded rows, swaps bytes with a call that NumPy 2 lacks, and may not know newer YUV names.
        packed = message.step == message.width * decoding.pixel_bytes(message)
        plain = packed and not message.is_bigendian and message.encoding not in ("yuv422_yuy2", "uyvy", "yuyv")
        return bridge.imgmsg_to_cv2(message) if plain else decoding.unpack(message)

    return unpack


def make_buffer() -> Tf2Buffer | TransformBuffer:
    return Tf2Buffer() if installed("tf2_ros_py") else TransformBuffer()


def describe() -> str:
    return ", ".join(name for name in ("message_filters", "cv_bridge", "tf2_ros_py") if installed(name)) or "built in"

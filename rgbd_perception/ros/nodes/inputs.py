"""The perception node's input side: subscriptions, pairing, and a slot that holds only the newest frame."""

from __future__ import annotations

import functools
import threading
import time
from collections import Counter
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from rgbd_perception.errors import PerceptionError
from rgbd_perception.messages.assembly import camera_info_topic
from rgbd_perception.messages.lenses import REALSENSE_UNRECTIFIED
from rgbd_perception.messages.pairing import COLOR, DEPTH, SLOP_NS, Pair, Synchronizer
from rgbd_perception.ros.flavour import make_matcher
from rgbd_perception.ros.nodes.worker import WorkerNode
from rgbd_perception.settings import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC

INFO, DEPTH_INFO = 2, 3
TYPES = {f"sensor_msgs/msg/{kind.__name__}": kind for kind in (Image, CompressedImage, CameraInfo)}
TICK_S = 0.25
"""A colour image that has waited a whole tick for its depth goes on alone."""
SILENT_S = 1.5
FIRST_INFO_S = 1.0


class Inputs:
    def __init__(self, node: WorkerNode[Any]) -> None:
        self._node, settings = node, node.settings
        try:
            color = node.resolve_topic_name(settings.color_topic or COLOR_TOPIC)
            depth = node.resolve_topic_name(settings.depth_topic or DEPTH_TOPIC)
            beside_color = camera_info_topic(color) if settings.color_topic else CAMERA_INFO_TOPIC
            info = node.resolve_topic_name(settings.camera_info_topic or beside_color)
        except Exception as error:  # rclpy raises a private type.
            raise PerceptionError(f"a topic's name is not valid: {str(error).split(', at ')[0]}") from None
        self.image_topics = color, depth
        """After remapping."""
        self._topics = [color, depth, info, camera_info_topic(depth)]
        self._subscriptions: dict[int, tuple[tuple[str, ReliabilityPolicy], Any]] = {}
        self._synchronizer = Synchronizer(make_matcher)
        self._waiting: Any = None
        self._slot: Pair | None = None
        self._first = True
        self._filled = threading.Condition()
        self._heard_at = [0.0] * len(self._topics)
        self.infos: list[Any] = [None, None]
        """The latest CameraInfo of colour and of depth."""
        self.counts: Counter[str] = Counter()
        self.ready = False
        """Nothing is subscribed to before this is set, which is what replay waits for."""
        node.every(TICK_S, self._tick)

    def take(self, timeout_s: float) -> Pair | None:
        with self._filled:
            self._filled.wait_for(lambda: self._slot, timeout_s)
            if self._slot and self._first:  # It may have overtaken its CameraInfo.
                self._first = False
                self._filled.wait_for(lambda: self.infos[0] is not None, FIRST_INFO_S)
            pair, self._slot = self._slot, None
        return pair

    def _tick(self) -> None:
        if self.ready:
            self._follow_renamed_color()
            for stream in range(len(self._topics)):
                self._follow_publisher(stream)
        if self._waiting is not None and self._waiting is self._synchronizer.oldest_waiting:
            self._offer(self._synchronizer.give_up())
        self._waiting = self._synchronizer.oldest_waiting

    def _follow_renamed_color(self) -> None:
        """realsense-ros 4.57.4 renamed the D405's colour topic, and one camera file serves the driver's versions."""
        color = self._topics[COLOR]
        renamed = color.replace(f"/{REALSENSE_UNRECTIFIED}", "/image_raw")
        if COLOR not in self._subscriptions and not self._node.count_publishers(color):
            self._topics[COLOR] = renamed if self._node.count_publishers(renamed) else color

    def _follow_publisher(self, stream: int) -> None:
        """Subscribes as the publisher publishes: best effort loses most large images, and reliable may not match."""
        topic = self._topics[stream]
        publishers = [p for p in self._node.get_publishers_info_by_topic(topic) if p.topic_type in TYPES]
        publishers = [p for p in publishers if p.topic_type.endswith("CameraInfo") == (stream >= INFO)]
        if not publishers:
            return
        reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in publishers)
        wanted = publishers[0].topic_type, ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        current, subscription = self._subscriptions.get(stream, (None, None))
        if wanted != current:
            if subscription is not None:
                self._node.destroy_subscription(subscription)
            # Some drivers send their calibration once, latched.
            latched = stream >= INFO and len({p.qos_profile.durability for p in publishers}) == 1
            qos = QoSProfile(depth=2, reliability=wanted[1])
            if latched:
                qos.durability = publishers[0].qos_profile.durability
            receive = functools.partial(self._receive, stream)
            self._subscriptions[stream] = wanted, self._node.create_subscription(TYPES[wanted[0]], topic, receive, qos)

    def _receive(self, stream: int, message: Any) -> None:
        self._heard_at[stream] = time.monotonic()
        if stream >= INFO:
            with self._filled:
                self.infos[stream - INFO] = message
                self._filled.notify()
        else:
            self.counts["color" if stream == COLOR else "depth"] += 1
            self._offer(self._synchronizer.add(stream, message))

    def _offer(self, pairs: list[Pair]) -> None:
        if pairs:
            with self._filled:
                self.counts["dropped"] += len(pairs) - (self._slot is None)
                self._slot = pairs[-1]
                self._filled.notify()

    def _silence(self, stream: int) -> str | None:
        if time.monotonic() - self._heard_at[stream] < SILENT_S:
            return None
        topic = self._topics[stream]
        return f"no message comes on {topic}" if self._node.count_publishers(topic) else f"nothing publishes {topic}"

    def no_color(self) -> str | None:
        return self._silence(COLOR)

    def why_unpaired(self) -> str:
        color_ns, depth_ns = self._synchronizer.last_stamps_ns
        if (silence := self._silence(DEPTH)) or color_ns is None or depth_ns is None:
            return silence or "depth has not begun"
        gap_s = abs(color_ns - depth_ns) / 1e9
        if gap_s >= 1:
            gap, fix = f"{gap_s:.0f} s", "make the driver stamp both from one clock"
        else:
            gap, fix = f"over {SLOP_NS // 10**6} ms", "turn on the driver's frame synchronization"
        return f"the stamps of {self._topics[COLOR]} and {self._topics[DEPTH]} are {gap} apart: {fix}"

    def why_uncalibrated(self) -> str:
        return f"no CameraInfo has come on {self._topics[INFO]}: set camera_info_topic to the colour camera's"

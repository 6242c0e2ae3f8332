"""Reads frames from ROS 1 and ROS 2 bags, without ROS."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.messages.assembly import Assembler, camera_info_topic
from rgbd_perception.messages.decoding import DEPTH_ENCODINGS, encoding_of, stamp_ns
from rgbd_perception.messages.pairing import COLOR, DEPTH, Pair, Synchronizer
from rgbd_perception.messages.poses import with_poses
from rgbd_perception.messages.transforms import RecordedTransforms, TransformBuffer
from rgbd_perception.settings import PerceptionSettings, TopicSettings
from rgbd_perception.sources.bag.files import BagFiles, storage_files

CAMERA_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/CameraInfo")
TF_TOPICS = ("/tf", "/tf_static")
log = logging.getLogger(__name__)


def is_bag(path: Path) -> bool:
    return bool(storage_files(path)) or (path / "metadata.yaml").is_file()


def _shared_start(first: str, second: str) -> int:
    return next(
        (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), min(len(first), len(second))
    )


class BagSource:
    """Gives a frame for each colour image. With a `target_frame`, frames carry their pose from the bag's TF."""

    is_sequence = True
    length_is_exact = True

    def __init__(self, path: Path, settings: PerceptionSettings) -> None:
        self._path, self._settings = path, settings
        self._said: set[str] = set()
        self._files = BagFiles(path)
        cameras = (topic for topic, kind in self._files.types.items() if kind in CAMERA_TYPES)
        self._first = dict(filter(None, (next(self._files.messages([topic]), None) for topic in cameras)))
        self._choose_topics(settings)
        stamps_ns = [stamp_ns(message) for _, message in itertools.islice(self._files.messages([self._color]), 6)]
        period_ns = np.median(np.diff(stamps_ns)) if len(stamps_ns) > 1 else 0
        self.rate = round(1e9 / period_ns, 1) if 1e6 < period_ns < 1e9 else None

    def __len__(self) -> int:
        return self._files.count(self._color)

    def _choose_topics(self, wanted: TopicSettings) -> None:
        encodings = {topic: encoding_of(m) for topic, m in self._first.items() if not hasattr(m, "roi")}
        infos = [topic for topic in self._first if topic not in encodings]
        depths = [topic for topic, name in encodings.items() if name in DEPTH_ENCODINGS]
        # Grey images are infrared or fisheye, and /perception holds this package's own pictures.
        colors = [t for t, name in encodings.items() if t not in depths and name != "mono8" and "/perception/" not in t]
        color = self._choose("color_topic", wanted.color_topic, list(encodings), colors)
        if color is None:
            raise PerceptionError(
                f"bag {self._path} has no colour images. Image topics: {', '.join(encodings) or 'none'}"
            )
        frame_id = self._first[color].header.frame_id
        aligned = [topic for topic in depths if self._first[topic].header.frame_id == frame_id]
        calibrated = [topic for topic in depths if camera_info_topic(topic) in infos]
        self._color = color
        self._depth = self._choose("depth_topic", wanted.depth_topic, depths, aligned or calibrated or depths[:1])
        self._info = self._choose("camera_info_topic", wanted.camera_info_topic, infos, self._infos_of(color, infos))
        self._depth_info = next(iter(self._infos_of(self._depth, infos)), None) if self._depth else None

    def _infos_of(self, image_topic: str, infos: list[str]) -> list[str]:
        """The CameraInfo beside an image topic; failing that, those of its frame, or the one most alike in name."""
        if camera_info_topic(image_topic) in infos:
            return [camera_info_topic(image_topic)]
        frame_id = self._first[image_topic].header.frame_id
        infos = [topic for topic in infos if self._first[topic].header.frame_id in (frame_id, "")]
        best = max((_shared_start(topic, image_topic) for topic in infos), default=0)
        return [topic for topic in infos if _shared_start(topic, image_topic) == best]

    def _choose(self, setting: str, wanted: str, possible: list[str], likely: list[str]) -> str | None:
        if wanted:
            likely = [topic for topic in possible if topic.lstrip("/") == wanted.lstrip("/")]
            if not likely:
                raise PerceptionError(
                    f"bag {self._path} has no {setting} {wanted}; it has {', '.join(possible) or 'none'}"
                )
        # A compressed twin of a raw topic is the same choice.
        likely = [topic for topic in likely if topic.rsplit("/", 1)[0] not in likely]
        if len(likely) > 1:
            raise PerceptionError(
                f"bag {self._path} has several topics for {setting}: choose one of {', '.join(likely)}"
            )
        return likely[0] if likely else None

    def _warn_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            log.warning("%s: %s", self._path, text)

    def transforms(self) -> Iterator[tuple[Any, bool]]:
        """Each TransformStamped in the order recorded, and whether it is static."""
        for topic, message in self._files.messages(TF_TOPICS):
            yield from ((transform, topic == "/tf_static") for transform in message.transforms)

    def _pairs(self, latest: dict[str | None, Any]) -> Iterator[Pair]:
        synchronizer = Synchronizer()
        topics = [topic for topic in (self._color, self._depth, self._info, self._depth_info) if topic]
        for topic, message in self._files.messages(topics):
            if topic in (self._color, self._depth):
                yield from synchronizer.add(COLOR if topic == self._color else DEPTH, message)
            else:
                latest[topic] = message
        yield from synchronizer.give_up()

    def __iter__(self) -> Iterator[RgbdFrame]:
        latest: dict[str | None, Any] = {topic: self._first[topic] for topic in (self._info, self._depth_info) if topic}
        recorded, buffer = RecordedTransforms(self.transforms()), TransformBuffer()

        def lookup(target: str, source: str, stamp: int) -> np.ndarray:
            for transform, static in recorded.until(stamp):
                buffer.add(transform, static)
            return buffer.lookup(target, source, stamp)

        assemble = Assembler(lookup, self._color, self._depth or "")
        for number, (color, depth) in enumerate(self._pairs(latest)):
            try:
                frame, blindness = assemble(color, depth, latest.get(self._info), latest.get(self._depth_info))
            except PerceptionError as error:
                log.warning("%s: frame %d is skipped: %s", self._path, number, error)
                continue
            frame = with_poses(replace(frame, fault=blindness), self._settings, lookup)
            if frame.fault:
                self._warn_once(f"no 3D results where {frame.fault}")
            yield replace(frame, name=f"{number:06d}")

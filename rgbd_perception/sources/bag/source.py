"""Reads frames from ROS 1 and ROS 2 bags, without ROS."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.messages.assembly import Assembler, camera_info_topic, frame_of
from rgbd_perception.messages.decoding import DEPTH_ENCODINGS, encoding_of, stamp_ns
from rgbd_perception.messages.pairing import COLOR, DEPTH, SLOP_NS, Pair, Synchronizer
from rgbd_perception.messages.transforms import RecordedTf
from rgbd_perception.settings import PerceptionSettings, TopicSettings
from rgbd_perception.sources.bag.files import BagFiles, storage_files
from rgbd_perception.sources.notes import Notes

CAMERA_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/CameraInfo")
TF_TOPICS = ("/tf", "/tf_static")


def is_bag(path: Path) -> bool:
    return bool(storage_files(path)) or (path / "metadata.yaml").is_file()


def _shared_start(first: str, second: str) -> int:
    return sum(first[:length] == second[:length] for length in range(1, len(first) + 1))


class BagSource(Notes):
    """Gives a frame for each colour image, with its pose in each frame that the settings name, from the bag's TF."""

    is_sequence = True
    length_is_exact = True

    def __init__(self, path: Path, settings: PerceptionSettings) -> None:
        super().__init__(path)
        self._settings = settings
        self._files = BagFiles(path)
        cameras = (topic for topic, kind in self._files.types.items() if kind in CAMERA_TYPES)
        self._first = dict(filter(None, (next(self._files.messages([topic]), None) for topic in cameras)))
        self._choose_topics(settings)
        stamps_ns = [stamp_ns(message) for _, message in itertools.islice(self._files.messages([self._color]), 6)]
        period_ns = np.median(np.diff(stamps_ns)) if len(stamps_ns) > 1 else 0
        self._stamps_stand_still = len(stamps_ns) > 1 and stamps_ns[0] == stamps_ns[1]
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
                f"bag {self.path} has no colour images. Image topics: {', '.join(encodings) or 'none'}"
            )
        aligned = [topic for topic in depths if frame_of(self._first[topic]) == frame_of(self._first[color])]
        calibrated = [topic for topic in depths if camera_info_topic(topic) in infos]
        self._color = color
        self._depth = self._choose("depth_topic", wanted.depth_topic, depths, aligned or calibrated or depths[:1])
        self._info = self._choose("camera_info_topic", wanted.camera_info_topic, infos, self._infos_of(color, infos))
        self._depth_info = next(iter(self._infos_of(self._depth, infos)), None) if self._depth else None

    def _infos_of(self, image_topic: str, infos: list[str]) -> list[str]:
        """The CameraInfo beside an image topic; failing that, those of its frame, or the one most alike in name."""
        if camera_info_topic(image_topic) in infos:
            return [camera_info_topic(image_topic)]
        frame_id = frame_of(self._first[image_topic])
        infos = [topic for topic in infos if frame_of(self._first[topic]) in (frame_id, "")]
        best = max((_shared_start(topic, image_topic) for topic in infos), default=0)
        return [topic for topic in infos if _shared_start(topic, image_topic) == best]

    def _choose(self, setting: str, wanted: str, possible: list[str], likely: list[str]) -> str | None:
        if wanted:
            likely = [topic for topic in possible if topic.lstrip("/") == wanted.lstrip("/")]
            if not likely:
                raise PerceptionError(
                    f"bag {self.path} has no {setting} {wanted}; it has {', '.join(possible) or 'none'}"
                )
        # A compressed twin of a raw topic is the same choice.
        likely = [topic for topic in likely if topic.rsplit("/", 1)[0] not in likely]
        if len(likely) > 1:
            raise PerceptionError(
                f"bag {self.path} has several topics for {setting}: choose one of {', '.join(likely)}"
            )
        return likely[0] if likely else None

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
        assemble = Assembler(RecordedTf(self.transforms()), self._settings, (self._color, self._depth or ""))
        if self._stamps_stand_still:  # Unlike live, this is known before the first frame.
            assemble.repeats.distrust_stamps()
        number = -1
        for number, (color, depth) in enumerate(self._pairs(latest)):
            try:
                frame = assemble(color, depth, latest.get(self._info), latest.get(self._depth_info))
            except PerceptionError as error:
                self.skip(f"frame {number} of {self.path}: {error}")
                continue
            frame = replace(frame, name=f"{number:06d}", fault=self._what_lacks(depth) or frame.fault)
            self.note_fault(frame)
            yield frame
        if lost := len(self) - (number + 1):
            self.skip(f"{lost} of the {len(self)} colour images of {self.path} are damaged")

    def _what_lacks(self, depth: Any) -> str | None:
        if self._depth is None:
            return "no depth image is in the bag: record the depth topic too"
        if depth is None:
            return (
                f"no depth image on {self._depth} is within {SLOP_NS // 10**6} ms of the colour image: "
                "if that is often so, turn on the driver's frame synchronization"
            )
        if self._info is None:
            return f"the bag has no CameraInfo for {self._color}: record it too, or set camera_info_topic"
        return None

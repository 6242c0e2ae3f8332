"""Writes frames, or results, as a ROS 2 bag in MCAP."""

from __future__ import annotations

import array
import functools
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from rosbags.interfaces import Nodetype
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.image_files import encode_image
from rgbd_perception.messages.encoding import MAP_TOPIC, Messages
from rgbd_perception.resources import resource
from rgbd_perception.results import FruitMap, Result
from rgbd_perception.settings import CAMERA_INFO_TOPIC, COLOR_TOPIC

WORLD_FRAME = "world"
LIVE_ONLY_TOPICS = ("perception/overlay", "perception/clean_image", "perception/obstacles")
"""They would take more room than the rest of a bag of results."""


@functools.cache
def _store() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, fields in yaml.safe_load(resource("config/messages/definitions.yaml").read_bytes())[
        "vision_msgs"
    ].items():
        store.register(get_types_from_msg("\n".join(fields), f"vision_msgs/msg/{name}"))
    return store


def _default(kind: Nodetype, about: Any) -> Any:
    if kind == Nodetype.NAME:
        return _make(about.replace("/msg/", "/"))
    if kind == Nodetype.BASE:
        return "" if about[0] == "string" else 0
    (item_kind, item), length = about
    return np.zeros(length if kind == Nodetype.ARRAY else 0, item[0]) if item_kind == Nodetype.BASE else []


def _make(kind: str, **fields: Any) -> Any:
    """As rclpy would: what is not given takes its default."""
    name = kind.replace("/", "/msg/")
    values = {key: np.asarray(value) if isinstance(value, array.array) else value for key, value in fields.items()}
    values |= {"w": 1.0} if kind == "geometry_msgs/Quaternion" else {}
    values |= {key: _default(*about) for key, about in _store().fielddefs[name][1] if key not in values}
    return _store().types[name](**values)


messages = Messages(_make)


class BagWriter:
    def __init__(self, path: Path, compressed: bool = False) -> None:
        self._writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
        if compressed:
            self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._writer.open()
        self._connections: dict[str, Any] = {}
        self._last_stamp_ns = 0

    def write(self, by_topic: Mapping[str, Any], stamp_ns: int) -> None:
        self._last_stamp_ns = stamp_ns
        for topic, message in by_topic.items():
            if topic not in self._connections:
                self._connections[topic] = self._writer.add_connection(
                    f"/{topic}", message.__msgtype__, typestore=_store()
                )
            self._writer.write(self._connections[topic], stamp_ns, _store().serialize_cdr(message, message.__msgtype__))

    def add_result(self, frame: RgbdFrame, result: Result, stamp_ns: int, target_frame: str, fixed_frame: str) -> None:
        """The result topics, with what a viewer needs around them: the picture as JPEG, its camera and its pose."""
        header = messages.header(stamp_ns, frame.frame_id)
        jpeg = np.frombuffer(encode_image(frame.color, ".jpg"), np.uint8)
        by_topic = _pose_topic(frame, target_frame, stamp_ns, fixed_frame)
        by_topic[f"{COLOR_TOPIC}/compressed"] = _make(
            "sensor_msgs/CompressedImage", header=header, format="jpeg", data=jpeg
        )
        if frame.camera:
            by_topic[CAMERA_INFO_TOPIC] = messages.camera_info(frame.camera, header)
        for topic, make in messages.result_topics(frame, result, header, target_frame).items():
            if topic not in LIVE_ONLY_TOPICS:
                by_topic[topic] = make()
        self.write(by_topic, stamp_ns)

    def add_map(self, fruit: FruitMap, fixed_frame: str) -> None:
        """Once, at the last frame's stamp."""
        header = messages.header(self._last_stamp_ns, fixed_frame)
        self.write({MAP_TOPIC: messages.fruit_map(fruit, header)}, self._last_stamp_ns)

    def close(self) -> None:
        self._writer.close()


def _pose_topic(frame: RgbdFrame, parent: str, stamp_ns: int, fixed_frame: str = "") -> dict[str, Any]:
    """The chain from `fixed_frame` through `parent`, the frame that `frame.pose` leads to, to the camera."""
    transforms = []
    if frame.pose is not None and parent not in ("", frame.frame_id):
        transforms.append(messages.transform(frame.pose, parent, frame.frame_id, stamp_ns))
    if frame.pose is not None and frame.fixed_pose is not None and fixed_frame not in ("", parent):
        parent_pose = frame.fixed_pose @ np.linalg.inv(frame.pose)
        transforms.append(messages.transform(parent_pose, fixed_frame, parent, stamp_ns))
    return {"tf": _make("tf2_msgs/TFMessage", transforms=transforms)} if transforms else {}


def write_bag(path: Path, frames: Iterable[RgbdFrame]) -> None:
    """With the camera nodes' topics. A frame's pose becomes the transform from `world` to its optical frame."""
    with closing(BagWriter(path)) as bag:
        for frame in frames:
            assert frame.stamp_ns is not None
            bag.write(_pose_topic(frame, WORLD_FRAME, frame.stamp_ns) | messages.camera_topics(frame), frame.stamp_ns)

"""Writes frames as a ROS 2 bag in MCAP, with the topics of the camera nodes."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from rgbd_perception.frame import RgbdFrame, to_millimetres
from rgbd_perception.settings import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC
from rgbd_perception.sources.messages import camera_info_fields, image_fields, pose_fields

WORLD_FRAME = "world"
_STORE = get_typestore(Stores.ROS2_JAZZY)


def _make(kind: str, **fields: Any) -> Any:
    return _STORE.types[kind.replace("/", "/msg/")](**fields)


def _messages(frame: RgbdFrame) -> dict[str, Any]:
    assert frame.stamp_ns is not None
    stamp = _make("builtin_interfaces/Time", sec=frame.stamp_ns // 10**9, nanosec=frame.stamp_ns % 10**9)
    header = _make("std_msgs/Header", stamp=stamp, frame_id=frame.frame_id)

    def image(pixels: np.ndarray) -> Any:
        return _make("sensor_msgs/Image", header=header, data=pixels.ravel().view(np.uint8), **image_fields(pixels))

    messages = {}
    if frame.pose is not None:
        translation, rotation = pose_fields(frame.pose)
        transform = _make(
            "geometry_msgs/Transform",
            translation=_make("geometry_msgs/Vector3", **translation),
            rotation=_make("geometry_msgs/Quaternion", **rotation),
        )
        world = _make("std_msgs/Header", stamp=stamp, frame_id=WORLD_FRAME)
        link = _make("geometry_msgs/TransformStamped", header=world, child_frame_id=frame.frame_id, transform=transform)
        messages["tf"] = _make("tf2_msgs/TFMessage", transforms=[link])
    if frame.camera is not None:
        fields = camera_info_fields(frame.camera)
        fields |= {"d": np.array(fields["d"]), "binning_x": 0, "binning_y": 0}
        roi = _make("sensor_msgs/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False)
        messages[CAMERA_INFO_TOPIC] = _make("sensor_msgs/CameraInfo", header=header, roi=roi, **fields)
    if frame.depth_m is not None:
        messages[DEPTH_TOPIC] = image(to_millimetres(frame.depth_m))
    return messages | {COLOR_TOPIC: image(frame.color)}


def write_bag(path: Path, frames: Iterable[RgbdFrame]) -> None:
    """A frame's pose becomes the transform from `world` to its optical frame."""
    connections = {}
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        for frame in frames:
            assert frame.stamp_ns is not None
            for topic, message in _messages(frame).items():
                if topic not in connections:
                    connections[topic] = writer.add_connection(f"/{topic}", message.__msgtype__, typestore=_STORE)
                writer.write(connections[topic], frame.stamp_ns, _STORE.serialize_cdr(message, message.__msgtype__))

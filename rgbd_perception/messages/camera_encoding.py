"""Frames as ROS messages: images, calibration and transforms."""

from __future__ import annotations

import array
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_perception.frame import Camera, RgbdFrame, to_millimetres
from rgbd_perception.settings import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC

ENCODINGS = {("uint8", 3): "rgb8", ("uint8", 2): "mono8", ("uint16", 2): "16UC1"}
FLOAT32 = 7
"""sensor_msgs/PointField's number for that type."""


def _bytes_of(values: np.ndarray) -> array.array[int]:
    """rclpy would check each byte of any other type in Python."""
    data = array.array("B")
    data.frombytes(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return data


class CameraMessages:
    """`make` builds a message from its type, such as std_msgs/Header, and those fields that differ from the default."""

    def __init__(self, make: Callable[..., Any]) -> None:
        self.make = make

    def time(self, stamp_ns: int) -> Any:
        return self.make("builtin_interfaces/Time", sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9)

    def header(self, stamp_ns: int, frame_id: str) -> Any:
        return self.make("std_msgs/Header", stamp=self.time(stamp_ns), frame_id=frame_id)

    def image(self, pixels: np.ndarray, header: Any) -> Any:
        layout = {"height": len(pixels), "width": pixels.shape[1], "step": pixels.nbytes // len(pixels)}
        encoding = ENCODINGS[pixels.dtype.name, pixels.ndim]
        return self.make("sensor_msgs/Image", header=header, encoding=encoding, data=_bytes_of(pixels), **layout)

    def point_cloud(self, points_m: np.ndarray, header: Any) -> Any:
        points_m = points_m.astype("<f4")
        fields = [
            self.make("sensor_msgs/PointField", name=name, offset=index * points_m.itemsize, datatype=FLOAT32, count=1)
            for index, name in enumerate("xyz")
        ]
        return self.make(
            "sensor_msgs/PointCloud2",
            header=header,
            height=1,
            width=len(points_m),
            fields=fields,
            point_step=3 * points_m.itemsize,
            row_step=points_m.nbytes,
            data=_bytes_of(points_m),
            is_dense=True,
        )

    def camera_info(self, camera: Camera, header: Any) -> Any:
        camera, (x, y, width, height) = camera.on_sensor()
        return self.make(
            "sensor_msgs/CameraInfo",
            header=header,
            height=camera.height,
            width=camera.width,
            distortion_model=camera.distortion_model,
            d=array.array("d", camera.distortion or (0.0,) * 5),
            k=camera.matrix.ravel(),
            r=np.eye(3).ravel(),
            p=np.column_stack([camera.matrix, np.zeros(3)]).ravel(),
            roi=self.make("sensor_msgs/RegionOfInterest", x_offset=x, y_offset=y, width=width, height=height),
        )

    def transform(self, pose: np.ndarray, parent: str, child: str, stamp_ns: int = 0) -> Any:
        message = self.make(
            "geometry_msgs/TransformStamped", header=self.header(stamp_ns, parent), child_frame_id=child
        )
        shift, turn = message.transform.translation, message.transform.rotation
        shift.x, shift.y, shift.z = pose[:3, 3].tolist()
        turn.x, turn.y, turn.z, turn.w = Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()
        return message

    def camera_topics(self, frame: RgbdFrame) -> dict[str, Any]:
        """Colour is last, so that the rest is there when it arrives."""
        header, messages = self.header(frame.stamp_ns or 0, frame.frame_id), {}
        if frame.camera is not None:
            messages[CAMERA_INFO_TOPIC] = self.camera_info(frame.camera, header)
        if frame.depth_m is not None:
            messages[DEPTH_TOPIC] = self.image(to_millimetres(frame.depth_m), header)
        return messages | {COLOR_TOPIC: self.image(frame.color, header)}

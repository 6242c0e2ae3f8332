"""The fields of the messages that describe a frame, for rclpy and for the bag writer alike."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_perception.frame import Camera

ENCODINGS = {("uint8", 3): "rgb8", ("uint8", 2): "mono8", ("uint16", 2): "16UC1"}


def image_fields(pixels: np.ndarray) -> dict[str, Any]:
    """Of sensor_msgs/Image, but for its header and data."""
    height, width = pixels.shape[:2]
    encoding = ENCODINGS[pixels.dtype.name, pixels.ndim]
    return {"height": height, "width": width, "encoding": encoding, "is_bigendian": 0, "step": pixels.nbytes // height}


def camera_info_fields(camera: Camera) -> dict[str, Any]:
    """Of sensor_msgs/CameraInfo, but for its header, binning and region of interest."""
    return {
        "height": camera.height,
        "width": camera.width,
        "distortion_model": camera.distortion_model,
        "d": list(camera.distortion or (0.0,) * 5),
        "k": camera.matrix.ravel(),
        "r": np.eye(3).ravel(),
        "p": np.column_stack([camera.matrix, np.zeros(3)]).ravel(),
    }


def pose_fields(pose: np.ndarray) -> tuple[dict[str, float], dict[str, float]]:
    """Of a geometry_msgs/Transform's translation and rotation."""
    quaternion = Rotation.from_matrix(pose[:3, :3]).as_quat()
    return dict(zip("xyz", pose[:3, 3].tolist(), strict=True)), dict(zip("xyzw", quaternion.tolist(), strict=True))

"""The lens that a CameraInfo describes, for the images of one topic."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import Camera

SAME_LENS = 0.01
"""Two calibrations of one lens differ by less than this share of the focal length."""
REALSENSE_UNRECTIFIED = "image_rect_raw"
"""realsense-ros up to 4.57.3 gives this name to the colour images of a D405, which keep their distortion."""


def is_rectified(topic: str, is_color: bool) -> bool:
    """Nothing in a message says so. By image_proc's convention, the name of its topic does."""
    if is_color and REALSENSE_UNRECTIFIED in topic.split("/"):
        return False
    return bool({"rect", "rectified", "undistorted"} & set(re.split("[/_]", topic)))


def _k_d_p(info: Any) -> tuple[Any, Any, Any]:
    return (info.k, info.d, info.p) if hasattr(info, "k") else (info.K, info.D, info.P)  # ROS 1 has capitals.


def decode_camera(info: Any, rectified: bool = False) -> Camera:
    """The camera of the images that come with this CameraInfo: after its region of interest and binning."""
    k, d, p = _k_d_p(info)
    model = info.distortion_model
    if rectified:
        # A driver that leaves P empty, as depthai-ros once did, has rectified with K.
        k, d, model = np.reshape(p, (3, 4))[:, :3].ravel() if p[0] else k, (), "plumb_bob"
    fx, _, cx, _, fy, cy, *_ = map(float, k)
    sensor = Camera(info.width, info.height, fx, fy, cx, cy, tuple(map(float, d)), model)
    roi = info.roi
    return sensor.windowed((roi.x_offset, roi.y_offset, roi.width, roi.height), (info.binning_x, info.binning_y))


def _lenses(info: Any) -> list[Camera]:
    """Those of the raw and of the rectified image, as far as they are usable."""
    lenses = []
    for rectified in (False, True):
        try:
            lenses.append(decode_camera(info, rectified))
        except PerceptionError:
            continue
    return [lens for lens in lenses if not lens.fault]


def other_lens(color_info: Any, depth_info: Any, depth_size: tuple[int, int]) -> Camera | None:
    """The lens of depth that claims to be aligned to colour, if its CameraInfo shows that it is not.

    Aligned depth needs no CameraInfo of its own, so one that is unusable, or is not for this image, shows nothing.
    """
    if np.array_equal(_k_d_p(color_info)[0], _k_d_p(depth_info)[0]) and color_info.width == depth_info.width:
        return None  # As it is on nearly every frame.
    of_color = _lenses(color_info)
    of_depth = [lens for lens in _lenses(depth_info) if (lens.width, lens.height) == depth_size]
    differences = [
        np.abs(color.matrix - depth.resized(color.width, color.height).matrix).max() / color.fx
        for color in of_color
        for depth in of_depth
    ]
    return of_depth[0] if differences and min(differences) > SAME_LENS else None

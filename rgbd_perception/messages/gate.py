"""The checks on a frame's calibration and depth that live topics, bags and folders share."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import Camera, RgbdFrame, resize_nearest, same_shape


def fitted(depth_m: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Aligned depth may come at another resolution. One of another shape is left for RgbdFrame to refuse."""
    depth_size = depth_m.shape[1], depth_m.shape[0]
    return resize_nearest(depth_m, size) if depth_size != size and same_shape(depth_size, size) else depth_m


def admit(frame: RgbdFrame, camera: Camera | None, depth_m: np.ndarray | None) -> RgbdFrame:
    """Adds to a colour image what fits it. Where something does not, `fault` says so, and boxes are still found."""
    try:
        frame = replace(frame, camera=camera)
        if depth_m is not None:
            frame = replace(frame, depth_m=fitted(depth_m, frame.size))
    except PerceptionError as error:
        return replace(frame, fault=str(error))
    fault = None if depth_m is None else frame.blindness
    return replace(frame, fault=fault) if fault else frame

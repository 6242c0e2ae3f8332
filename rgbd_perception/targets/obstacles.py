"""The depth image as a thin point cloud without the offered fruit, for a motion planner."""

from __future__ import annotations

import functools
import math

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from rgbd_perception.frame import Camera, RgbdFrame
from rgbd_perception.results import Result
from rgbd_perception.targets.geometry import moved

MOST_POINTS = 160 * 90
"""A point every 11 mm at 1 m from a Kinect V2, which is finer than an octomap's usual 2 cm."""
CLEARED_M = 0.01
"""Points this near to an offered fruit's skin go with it, so that no voxel of it is left in the gripper's way."""


def obstacle_points(frame: RgbdFrame, result: Result) -> np.ndarray:
    """(N, 3) in the optical frame, from whose origin an octomap clears free space."""
    if frame.blindness:
        return np.empty((0, 3), np.float32)
    assert frame.depth_m is not None and frame.camera is not None
    step = max(1, math.ceil(math.sqrt(frame.depth_m.size / MOST_POINTS)))
    # The nearest depth in each block, so that a wire between two samples is not lost.
    nearest_m = cv2.erode(np.where(frame.depth_m > 0, frame.depth_m, np.float32(1e6)), np.ones((step, step), np.uint8))
    depth_m = nearest_m[step // 2 :: step, step // 2 :: step].ravel()
    known = depth_m < 1e6
    points_m = _block_rays(frame.camera, step)[known] * depth_m[known, None]
    if targets := result.pick_targets:
        centres_m = targets.positions_m if frame.pose is None else moved(targets.positions_m, np.linalg.inv(frame.pose))
        block_m = centres_m[:, 2] * step / frame.camera.fx  # A block's nearest point may lie this far to one side.
        radii_m = np.fmax(targets.spans_m, targets.diameters_m) / 2 + np.maximum(CLEARED_M, block_m)
        points_m = points_m[(cdist(centres_m, points_m) > radii_m[:, None]).all(axis=0)]
    return points_m


@functools.lru_cache(4)
def _block_rays(camera: Camera, step: int) -> np.ndarray:
    pixels = np.mgrid[step // 2 : camera.width : step, step // 2 : camera.height : step].T
    return camera.rays(pixels.reshape(-1, 2).astype(np.float32))

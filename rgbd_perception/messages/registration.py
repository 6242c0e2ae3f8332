"""Moves depth from the camera that measured it onto the colour camera's pixels."""

from __future__ import annotations

import functools
import math

import cv2
import numpy as np

from rgbd_perception.frame import Camera

BEHIND_M = 0.05
"""A sample this far behind its neighbours fell through a gap between them: the colour camera cannot see it."""
NOTHING_M = np.float32(1e6)


@functools.lru_cache(4)
def _rays(camera: Camera) -> np.ndarray:
    """(3, pixels)."""
    pixels = np.indices((camera.width, camera.height), np.float32).T
    return np.ascontiguousarray(camera.rays(pixels).reshape(-1, 3).T)


@functools.lru_cache(4)
def _ideal_pixels(camera: Camera) -> np.ndarray:
    """Where each pixel would be if the lens did not distort."""
    return (camera.matrix[:2] @ _rays(camera)).T.reshape(camera.height, camera.width, 2).astype(np.float32, order="C")


def register(depth_m: np.ndarray, depth_camera: Camera, camera: Camera, pose: np.ndarray) -> np.ndarray:
    """Depth as `camera` sees it. `pose` takes points from the depth camera's optical frame to its own."""
    known = np.flatnonzero((depth_m > 0) & (depth_m < NOTHING_M))
    projection = (camera.matrix @ pose[:3]).astype(np.float32)
    u, v, z = projection[:, :3] @ (_rays(depth_camera).take(known, axis=1) * depth_m.take(known)) + projection[:, 3:]
    with np.errstate(divide="ignore", invalid="ignore"):
        u, v = np.rint(u / z), np.rint(v / z)
    inside = (z > 0) & (u >= 0) & (u < camera.width) & (v >= 0) & (v < camera.height)
    nearest_m = np.full((camera.height, camera.width), NOTHING_M)
    np.minimum.at(nearest_m.ravel(), v[inside].astype(np.intp) * camera.width + u[inside].astype(np.intp), z[inside])

    # Where colour has the finer pixels, each sample also fills those between it and the next.
    reach = math.ceil(max(camera.fx / depth_camera.fx, camera.fy / depth_camera.fy) / 2)
    around_m = cv2.erode(nearest_m, np.ones((2 * reach + 1, 2 * reach + 1), np.uint8))
    result_m = np.where(nearest_m < around_m + BEHIND_M, nearest_m, around_m)
    result_m[result_m == NOTHING_M] = 0
    return cv2.remap(result_m, _ideal_pixels(camera), None, cv2.INTER_NEAREST) if camera.distorts else result_m

"""Reads the images along chosen rays."""

from __future__ import annotations

import functools

import cv2
import numpy as np

from rgbd_perception.frame import Camera, RgbdFrame

OUT_OF_VIEW = -1.0
WIDEST_RAY = 2.5
"""The largest x / z or y / z that is looked up through a distorting lens: 68° from the axis."""


def depth_along(frame: RgbdFrame, rays: np.ndarray) -> np.ndarray:
    """The depth that each of (fruit, xyz, ray) meets: 0 where unknown, and OUT_OF_VIEW outside the image."""
    assert frame.depth_m is not None and frame.camera is not None
    return look_up(frame.depth_m, *pixels_of(frame.camera, rays))


def pixels_of(camera: Camera, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The column and the row of each of (fruit, xyz, ray)."""
    pinhole, lens_map = _undistorted(camera)
    projected = pinhole @ rays.astype(np.float32, copy=False)
    z = np.maximum(projected[:, 2], 1e-6)
    u, v = projected[:, 0] / z, projected[:, 1] / z
    if lens_map is None:
        return u, v
    pixels = look_up(lens_map, u, v)
    return pixels[..., 0], pixels[..., 1]


def look_up(image: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return cv2.remap(image, u, v, cv2.INTER_NEAREST, borderValue=4 * (OUT_OF_VIEW,))


@functools.lru_cache(4)
def view_limits(camera: Camera) -> np.ndarray:
    """x / z and y / z at the image's left, top, right and bottom."""
    middles = [(-0.5, camera.cy), (camera.cx, -0.5), (camera.width - 0.5, camera.cy), (camera.cx, camera.height - 0.5)]
    return camera.rays(np.array(middles))[range(4), (0, 1, 0, 1)].astype(float)


@functools.lru_cache(4)
def _undistorted(camera: Camera) -> tuple[np.ndarray, np.ndarray | None]:
    """A pinhole camera that sees all that `camera` does, and the real pixel behind each of its own, if they differ."""
    if not camera.distorts:
        return camera.matrix.astype(np.float32), None
    corners = camera.rays(np.array([(u, v) for u in (0, camera.width) for v in (0, camera.height)], float))[:, :2]
    edge = np.vstack([corners, view_limits(camera).reshape(2, 2)]).clip(-WIDEST_RAY, WIDEST_RAY) * (
        camera.fx,
        camera.fy,
    )
    low, high = edge.min(axis=0), edge.max(axis=0)
    pinhole = np.array([[camera.fx, 0, -low[0]], [0, camera.fy, -low[1]], [0, 0, 1]])
    make_map = (cv2.fisheye if camera.distortion_model == "equidistant" else cv2).initUndistortRectifyMap
    size = tuple(np.ceil(high - low).astype(int).tolist())
    u, v = make_map(camera.matrix, np.array(camera.distortion or 4 * [0.0]), np.eye(3), pinhole, size, cv2.CV_32FC1)
    return pinhole.astype(np.float32), np.dstack([u, v])

"""What a Kinect V2 makes of a perfect view."""

from __future__ import annotations

import cv2
import numpy as np

from rgbd_perception.frame import Camera, resize_nearest

KINECT_V2 = Camera(1920, 1080, 1081.37, 1081.37, 959.5, 539.5)
DEPTH_FOCAL_PX, DEPTH_SIZE = 365.0, (512, 424)
BASELINE_M = 0.052
RANGE_M = (0.5, 4.5)
WRIST_DEPTH = {"nearest_m": 0.1, "baseline_m": 0.018}
"""For `sense_depth`: a short-range camera, with the baseline of a RealSense D405."""


def smooth_noise(rng: np.random.Generator, size: tuple[int, int], cell_px: float) -> np.ndarray:
    """A random field of about unit spread, with features of about `cell_px`."""
    coarse = rng.standard_normal((int(size[1] / cell_px) + 2, int(size[0] / cell_px) + 2), np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def in_depth_view(points_m: np.ndarray) -> np.ndarray:
    """Which points of the colour optical frame the narrower depth camera can see."""
    return np.abs(points_m[:, 0] + BASELINE_M) * DEPTH_FOCAL_PX < points_m[:, 2] * DEPTH_SIZE[0] / 2


def sense_color(rng: np.random.Generator, *images: np.ndarray) -> list[np.ndarray]:
    """Lens blur and grain, the same on each image."""
    grain = rng.standard_normal(images[0].shape, np.float32) * 1.5
    return [cv2.add(cv2.GaussianBlur(image, (3, 3), 0.6), grain, dtype=cv2.CV_8U) for image in images]


def sense_depth(
    rng: np.random.Generator,
    depth_m: np.ndarray,
    camera: Camera,
    nearest_m: float = RANGE_M[0],
    baseline_m: float = BASELINE_M,
) -> np.ndarray:
    """Aligned depth as the device gives it: coarser than colour, noisy, and with holes."""
    scale = DEPTH_FOCAL_PX / camera.fx
    size = (round(camera.width * scale), round(camera.height * scale))
    z = resize_nearest(depth_m, size)
    known = (z >= nearest_m) & (z <= RANGE_M[1])
    z = np.where(z > 0, z, np.float32(50))

    # The depth camera sits beside the colour camera: its view is narrower, and near things shadow far ones.
    column = np.arange(size[0], dtype=np.float32) - camera.cx * scale + DEPTH_FOCAL_PX * baseline_m / z
    known &= (np.abs(column) < DEPTH_SIZE[0] / 2) & (column > np.maximum.accumulate(column, axis=1) - 1)

    # A pixel on an edge mixes two ranges. The driver's filter drops many of those; others fly between the surfaces.
    edge = cv2.morphologyEx(z, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0.04
    luck = rng.random(z.shape, np.float32)
    known &= ~(edge & (luck < 0.35))
    z = np.where(edge & (luck > 0.85), z + 0.5 * np.clip(cv2.blur(z, (3, 3)) - z, -0.1, 0.1), z)

    z += (0.001 + 0.0008 * z**2) * rng.standard_normal(z.shape, np.float32) + 0.001 * smooth_noise(rng, size, 60)
    known &= smooth_noise(rng, size, 9) < 2.2  # Patches lost to sunlight and to dark or shiny surfaces.
    return resize_nearest(np.round(z * known, 3), (camera.width, camera.height))

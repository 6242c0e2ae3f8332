"""Fruit as a camera sees them, or should see them: the form in which detections and tracks are compared."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from rgbd_perception.frame import Camera, RgbdFrame
from rgbd_perception.networks.outputs import TYPICAL_RIPENESS
from rgbd_perception.results import Tomatoes

GUESSED_FOCAL_LENGTH = 0.6
"""In image widths, for following boxes without a calibration: a view of 80°."""


@dataclass
class Sightings:
    """Parallel arrays, a row a fruit, in the optical frame."""

    boxes: np.ndarray
    """Left, top, right and bottom as x / z and y / z, which frees them of the lens."""
    positions_m: np.ndarray
    """NaN without depth, as are the next two."""
    diameters_m: np.ndarray
    variances_m2: np.ndarray
    """The trace of the position's covariance."""
    ripeness: np.ndarray
    occluded: np.ndarray
    centres: np.ndarray = field(init=False)
    sizes: np.ndarray = field(init=False)
    """The longer side of each box."""
    located: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        sides = self.boxes[:, 2:] - self.boxes[:, :2]
        self.centres = self.boxes[:, :2] + sides / 2
        self.sizes = np.maximum(np.maximum(sides[:, 0], sides[:, 1]), 1e-6)
        self.located = np.isfinite(self.diameters_m)

    @staticmethod
    def of(tomatoes: Tomatoes, camera: Camera) -> Sightings:
        corners = camera.rays(tomatoes.boxes_xyxy.reshape(-1, 2, 2) - 0.5)
        return Sightings(
            corners[..., :2].reshape(-1, 4).astype(float),
            tomatoes.positions_m,
            tomatoes.diameters_m,
            tomatoes.covariances_m2.diagonal(axis1=1, axis2=2).sum(axis=1),
            ripeness_of(tomatoes),
            tomatoes.occluded,
        )

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def rays(self) -> np.ndarray:
        """The point at a depth of 1 m behind each box's centre."""
        rays = np.empty((len(self), 3))
        rays[:, :2], rays[:, 2] = self.centres, 1
        return rays


def ripeness_of(tomatoes: Tomatoes) -> np.ndarray:
    """Labels and other detectors may give the maturity alone."""
    return np.where(np.isnan(tomatoes.ripeness), tomatoes.maturity_probs @ TYPICAL_RIPENESS, tomatoes.ripeness)


def camera_of(frame: RgbdFrame) -> Camera:
    width, height = frame.size
    focal_px = GUESSED_FOCAL_LENGTH * width
    return frame.camera or Camera(width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)

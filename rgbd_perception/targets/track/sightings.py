"""Fruit as a camera sees them, or should see them: the form in which detections and tracks are compared."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_perception.frame import Camera, RgbdFrame
from rgbd_perception.networks.outputs import TYPICAL_RIPENESS
from rgbd_perception.results import Tomatoes

GUESSED_FOCAL_LENGTH = 0.6
"""In image widths, for following boxes without a calibration: a view of 80°."""


@dataclass(frozen=True)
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

    @staticmethod
    def of(tomatoes: Tomatoes, camera: Camera) -> Sightings:
        corners = camera.rays(tomatoes.boxes_xyxy.reshape(-1, 2, 2) - 0.5)
        return Sightings(
            corners[..., :2].reshape(-1, 4).astype(float),
            tomatoes.positions_m,
            tomatoes.diameters_m,
            np.einsum("nii->n", tomatoes.covariances_m2),
            ripeness_of(tomatoes),
            tomatoes.occluded,
        )

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def centres(self) -> np.ndarray:
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2

    @property
    def sizes(self) -> np.ndarray:
        """The longer side of each box."""
        sides = self.boxes[:, 2:] - self.boxes[:, :2]
        return np.maximum(np.maximum(sides[:, 0], sides[:, 1]), 1e-6)

    @property
    def rays(self) -> np.ndarray:
        """The point at a depth of 1 m behind each box's centre."""
        return np.column_stack([self.centres, np.ones(len(self))])

    @property
    def located(self) -> np.ndarray:
        return np.isfinite(self.diameters_m)


def ripeness_of(tomatoes: Tomatoes) -> np.ndarray:
    """Labels and other detectors may give the maturity alone."""
    return np.where(np.isnan(tomatoes.ripeness), tomatoes.maturity_probs @ TYPICAL_RIPENESS, tomatoes.ripeness)


def camera_of(frame: RgbdFrame) -> Camera:
    width, height = frame.size
    focal_px = GUESSED_FOCAL_LENGTH * width
    return frame.camera or Camera(width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)

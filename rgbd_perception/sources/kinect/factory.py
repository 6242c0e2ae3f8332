"""The calibration that each Kinect V2 carries from its factory.

libfreenect2's own `Registration` cannot be used with queued frames: its binding takes only frames that a listener
still holds. So the factory's model, as in libfreenect2's src/registration.cpp, is put in the terms of our `register`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rgbd_perception.frame import Camera
from rgbd_perception.sources.calibration import KINECT_COLOR_SIZE, KINECT_DEPTH_SIZE, StereoCalibration

DEPTH_UNITS_PER_PIXEL, COLOR_UNITS_PER_PIXEL = 0.01, 0.002199
"""The scales of the polynomials' input and output: libfreenect2's depth_q and color_q."""
POWERS = [(of_x, of_y) for of_x in range(4) for of_y in range(4 - of_x)]
"""The terms of a cubic in x and y."""


@dataclass(frozen=True)
class FactoryDepthCamera(Camera):
    """The depth camera, with its rays along the colour camera's axes.

    The factory gives no rotation between the two. It gives two cubics, from an undistorted depth pixel to the colour
    pixel that sees the same point at a reference depth. The lens and the cubics describe mirrored images.
    """

    cubic_x: tuple[float, ...] = ()
    cubic_y: tuple[float, ...] = ()
    """A coefficient for each of POWERS, scaled to give a ray of the colour camera."""
    reference_parallax: float = 0.0
    """The baseline over the reference depth."""

    def rays(self, pixels_uv: np.ndarray) -> np.ndarray:
        """Takes and gives unmirrored coordinates."""
        mirrored_uv = np.stack([self.width - 1 - pixels_uv[..., 0], pixels_uv[..., 1]], axis=-1)
        rays = super().rays(mirrored_uv)
        x = rays[..., 0] * self.fx * DEPTH_UNITS_PER_PIXEL
        y = rays[..., 1] * self.fy * DEPTH_UNITS_PER_PIXEL
        terms = np.stack([x**of_x * y**of_y for of_x, of_y in POWERS], axis=-1)
        rays[..., 0] = -(terms @ self.cubic_x - self.reference_parallax)
        rays[..., 1] = terms @ self.cubic_y
        return rays


def factory_calibration(ir: Any, color: Any) -> StereoCalibration:
    """For unmirrored images, from the binding's IrCameraParams and ColorCameraParams."""

    def cubic(axis: str, focal_length: float) -> tuple[float, ...]:
        scale = COLOR_UNITS_PER_PIXEL * focal_length
        return tuple(getattr(color, f"m{axis}_x{of_x}y{of_y}") / scale for of_x, of_y in POWERS)

    baseline_mm, reference_depth_mm = color.shift_m, color.shift_d
    depth_camera = FactoryDepthCamera(
        *KINECT_DEPTH_SIZE,
        ir.fx,
        ir.fy,
        ir.cx,
        ir.cy,
        distortion=(ir.k1, ir.k2, ir.p1, ir.p2, ir.k3),
        cubic_x=cubic("x", color.fx),
        cubic_y=cubic("y", color.fy),
        reference_parallax=baseline_mm / reference_depth_mm,
    )
    color_camera = Camera(*KINECT_COLOR_SIZE, color.fx, color.fy, KINECT_COLOR_SIZE[0] - 1 - color.cx, color.cy)
    pose = np.eye(4)
    pose[0, 3] = -baseline_mm / 1000
    return StereoCalibration(color_camera, depth_camera, pose, depth_shift_m=0.0)

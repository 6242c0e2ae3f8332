"""The motion that all fruit share between two frames, which is the camera's."""

from __future__ import annotations

import numpy as np

IMAGE_DAMPING_PX2 = 100.0**2
"""Boxes that span less than about 100 px say little of zoom and turn."""
SPACE_DAMPING_M2 = 0.01**2
"""Likewise, fruit within 1 cm of one line say little of a turn about it."""


def moved_in_image(pixels: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """`pixels`, by the shift, zoom and turn that best take `before` to `after`. All are (N, 2)."""
    middle, shift = before.mean(axis=0), (after - before).mean(axis=0)
    arms = before - middle
    moments = arms.T @ (after - before - shift) / ((arms**2).sum() + IMAGE_DAMPING_PX2)
    zoom, turn = moments[0, 0] + moments[1, 1], moments[0, 1] - moments[1, 0]
    return pixels + shift + (pixels - middle) @ np.array([[zoom, turn], [-turn, zoom]])


def moved_in_space(points_m: np.ndarray, before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`points_m`, by the translation and small rotation that best take `before` to `after`. All are (N, 3)."""
    weights = weights / weights.sum()
    pivot, travel = weights @ before, weights @ (after - before)
    arms = before - pivot
    # As for a rigid body: inertia * rotation vector = torque.
    spread, twist = arms.T * weights @ arms, arms.T * weights @ (after - before - travel)
    inertia = (spread.trace() + SPACE_DAMPING_M2) * np.eye(3) - spread
    torque = twist[1, 2] - twist[2, 1], twist[2, 0] - twist[0, 2], twist[0, 1] - twist[1, 0]
    return points_m + travel + np.cross(np.linalg.solve(inertia, torque), points_m - pivot)

"""The rigid motion that takes one set of points to another. Motions are 4x4 transforms."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from rgbd_perception.targets.geometry import IDENTITY, lengths, moved

DAMPING_M2 = 0.03**2
"""Points within about 3 cm of one line say little of a turn about it."""
OUTLIER_M = 0.012
SAME_DISTANCE_M = 0.01
"""Two fruit are as far apart in one view as in another, to within this."""
MOST_POINTS, MOST_CANDIDATES = 14, 24
"""The search for a constellation takes so many points, and so many candidates for each: under 2 ms."""


def rigid(turn: np.ndarray, shift_m: np.ndarray) -> np.ndarray:
    """From a rotation vector and a translation, by Rodrigues' formula."""
    (x, y, z), (right, down, ahead) = turn.tolist(), shift_m.tolist()
    angle = math.hypot(x, y, z)
    x, y, z = (x / angle, y / angle, z / angle) if angle else (0, 0, 0)
    sine, cosine = math.sin(angle), math.cos(angle)
    rest = 1 - cosine
    return np.array(
        [
            (rest * x * x + cosine, rest * x * y - sine * z, rest * x * z + sine * y, right),
            (rest * x * y + sine * z, rest * y * y + cosine, rest * y * z - sine * x, down),
            (rest * x * z - sine * y, rest * y * z + sine * x, rest * z * z + cosine, ahead),
            (0.0, 0.0, 0.0, 1.0),
        ]
    )


def turn_of(motion: np.ndarray) -> np.ndarray:
    """The rotation vector."""
    axis = _axial(motion)  # Its length is twice the angle's sine.
    sine, cosine = math.hypot(*axis) / 2, (motion[0, 0] + motion[1, 1] + motion[2, 2] - 1) / 2
    if cosine < 0:  # Towards half a turn the sine vanishes, and the axis with it.
        return Rotation.from_matrix(motion[:3, :3]).as_rotvec()
    return axis * (math.atan2(sine, cosine) / (2 * sine) if sine else 0.0)


def _axial(matrix: np.ndarray) -> np.ndarray:
    """The vector of `matrix - matrix.T`."""
    return np.array([matrix[2, 1] - matrix[1, 2], matrix[0, 2] - matrix[2, 0], matrix[1, 0] - matrix[0, 1]])


def fit_small_motion(before_m: np.ndarray, after_m: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Least squares for a turn of a few degrees at most. Points that moved on their own count less."""
    motion = _fit(before_m, after_m, weights)
    for _ in range(2):
        errors_m = lengths(moved(before_m, motion) - after_m)
        if errors_m.max() < OUTLIER_M:
            break
        motion = _fit(before_m, after_m, weights / (1 + (2 * errors_m / OUTLIER_M) ** 4))
    return motion


def _fit(before_m: np.ndarray, after_m: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights / weights.sum()
    pivot_m, goal_m = weights @ before_m, weights @ after_m
    arms_m = before_m - pivot_m
    weighted_m = arms_m.T * weights
    # As for a rigid body: inertia * rotation vector = torque.
    spread, twist = weighted_m @ arms_m, weighted_m @ (after_m - before_m)
    inertia = (spread.diagonal().sum() + DAMPING_M2) * IDENTITY - spread
    motion = rigid(np.linalg.inv(inertia) @ _axial(twist.T), goal_m)
    motion[:3, 3] -= motion[:3, :3] @ pivot_m
    return motion


def find_constellation(before_m: np.ndarray, after_m: np.ndarray, unlikeness: np.ndarray) -> np.ndarray | None:
    """A motion of any size, for points whose partners are not known. `unlikeness` is (after, before), and
    infinite for two that cannot be partners.

    A rigid motion keeps distances. So of all pairings of a point with a like partner, the right ones form the largest
    group in which every two agree on their distance. None if no three do.
    """
    unlikeness = unlikeness[:, :MOST_POINTS]
    ranks = unlikeness.argsort(axis=0).argsort(axis=0)
    partners, points = np.nonzero(np.isfinite(unlikeness) & (ranks < MOST_CANDIDATES))
    if len(points) < 3:
        return None
    before_m, after_m = before_m[points], after_m[partners]
    agree = np.abs(cdist(before_m, before_m) - cdist(after_m, after_m)) < SAME_DISTANCE_M
    agree &= (points[:, None] != points) & (partners[:, None] != partners)
    links = agree.astype(np.float32)
    shared = links @ links * links  # For each two that agree, how many others agree with both.

    group, left = [int((shared**2).sum(axis=1).argmax())], np.ones(len(points), bool)
    while (left := left & agree[group[-1]]).any():
        rows = np.flatnonzero(left)
        group.append(int(rows[shared[np.ix_(rows, rows)].sum(axis=1).argmax()]))
    if len(group) < 3:
        return None
    pivot_m, goal_m = before_m[group].mean(axis=0), after_m[group].mean(axis=0)
    # The three axes, lightly weighted, settle the turn about a group that lies along one line.
    axes_m = np.sqrt(DAMPING_M2) / 10 * np.eye(3)
    turn = Rotation.align_vectors(
        np.vstack([after_m[group] - goal_m, axes_m]), np.vstack([before_m[group] - pivot_m, axes_m])
    )[0]
    return rigid(turn.as_rotvec(), goal_m - turn.apply(pivot_m))

"""Small pieces of geometry that the other files share."""

from __future__ import annotations

import numpy as np


def dots(vectors: np.ndarray, many: np.ndarray) -> np.ndarray:
    """Each fruit's one vector (fruit, 3) dotted with its many (fruit, 3, sample), as (fruit, sample)."""
    return (vectors[:, None] @ many)[:, 0]


def lengths(vectors: np.ndarray) -> np.ndarray:
    """`np.linalg.norm` over axis 1, in a third of its time."""
    return np.sqrt(np.einsum("nc...,nc...->n...", vectors, vectors))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors along axis 1, scaled to a length of 1."""
    return vectors / lengths(vectors)[:, None]


def moved(points_m: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Points (N, 3) through a 4x4 transform."""
    return points_m @ pose[:3, :3].T + pose[:3, 3]


def sight_frames(points_m: np.ndarray) -> np.ndarray:
    """For each point, the optical frame turned by the least rotation that makes z point at it: (N, 3, 3)."""
    sights = unit(points_m)
    halfway = sights + np.array([0, 0, 1])
    frames = np.eye(3) - halfway[:, :, None] * halfway[:, None] / halfway[:, 2:, None]
    frames[:, :, 2] = sights
    return frames


def spread_m(points_m: np.ndarray) -> float:
    """The root mean square of the points' distances from their middle."""
    arms_m = (points_m - points_m.sum(axis=0) / len(points_m)).ravel()
    return float(np.sqrt(arms_m @ arms_m / len(points_m)))


def sunflower(radii: np.ndarray) -> np.ndarray:
    """Points (xy, N) at these radii, a golden angle apart. They have no rows for a wire to slip between."""
    turns = np.pi * (3 - np.sqrt(5)) * np.arange(len(radii))
    return radii * np.stack([np.cos(turns), np.sin(turns)])

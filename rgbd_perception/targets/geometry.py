"""Small pieces of geometry that the other files share.

A frame has a few dozen fruit, so its time goes into the number of calls and not into arithmetic. The networks have
just emptied the CPU's caches, and the first call of a helper such as `np.clip`, `np.mean` or SciPy's `cdist` then costs
20 to 40 µs. So the code that runs in every frame keeps to plain ufuncs, `@`, `sum` and `np.linalg.inv`.
"""

from __future__ import annotations

import numpy as np

IDENTITY = np.eye(3)
_FORWARD = IDENTITY[2]


def between(values: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """As `np.clip`."""
    return np.minimum(np.maximum(values, low), high)


def ramp(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """0 up to the first end, 1 from the second, and straight in between."""
    return between((values - ends[0]) / (ends[1] - ends[0]), 0.0, 1.0)


def dots(vectors: np.ndarray, many: np.ndarray) -> np.ndarray:
    """Each fruit's one vector (fruit, 3) dotted with its many (fruit, 3, sample), as (fruit, sample)."""
    return (vectors[:, None] @ many)[:, 0]


def lengths(vectors: np.ndarray) -> np.ndarray:
    """Of vectors along axis 1."""
    return np.sqrt(np.add.reduce(vectors * vectors, 1))


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """From each of the first points to each of the second."""
    return lengths(first[:, :, None] - second.T.copy())


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors along axis 1, scaled to a length of 1."""
    return vectors / lengths(vectors)[:, None]


def moved(points_m: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Points (N, 3) through a 4x4 transform."""
    return points_m @ pose[:3, :3].T + pose[:3, 3]


def sight_frames(points_m: np.ndarray) -> np.ndarray:
    """For each point, the optical frame turned by the least rotation that makes z point at it: (N, 3, 3)."""
    sights = unit(points_m)
    halfway = sights + _FORWARD
    frames = IDENTITY - halfway[:, :, None] * halfway[:, None] / halfway[:, 2:, None]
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

"""Points sorted into the cells of a square grid around the camera."""

from __future__ import annotations

import functools
import math

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.targets.canopy.points import RANGE_M

HEIGHT_BITS = 14
"""Millimetres within 8 m of the camera's height."""
VIEW_STEP_PX = 16


class Square:
    """Its cells' borders lie at whole multiples of `cell_m`. Each array of cells runs along y first."""

    def __init__(self, camera_m: np.ndarray, cell_m: float) -> None:
        self._cell_m, self.side = cell_m, 2 * math.ceil(RANGE_M / cell_m) + 1
        corner_m = (np.floor(camera_m[:2] / cell_m) - self.side // 2) * cell_m
        self.origin_m = np.append(corner_m, camera_m[2])
        self.centres_m = corner_m + _places(self.side) * cell_m
        self.in_range = np.hypot(*(self.centres_m - camera_m[:2]).T) < RANGE_M

    def cells_of(self, points_m: np.ndarray) -> np.ndarray:
        """For (3, N) points from `origin_m`. Any outside the square fall in its outermost cells."""
        column, row = (points_m[:2] / self._cell_m).astype(np.int32).clip(0, self.side - 1)
        return column * self.side + row

    def in_view(self, z_m: float, frame: RgbdFrame, window: tuple[float, float, float, float]) -> np.ndarray:
        """Which cells' centres, at that height, lie within the pixels (left, top, right, bottom). Lenses aside."""
        assert frame.pose is not None and frame.camera is not None
        pose, (left, top, right, bottom) = frame.pose, window
        points_m = (self.centres_m - pose[:2, 3]) @ pose[:2, :3] + (z_m - pose[2, 3]) * pose[2, :3]
        u, v, depth = frame.camera.matrix @ points_m.T
        return (u > left * depth) & (u < right * depth) & (v > top * depth) & (v < bottom * depth)


@functools.lru_cache(4)
def _places(side: int) -> np.ndarray:
    return np.indices((side, side)).reshape(2, -1).T + 0.5


def depth_window(depth_m: np.ndarray) -> tuple[float, float, float, float]:
    """Left, top, right and bottom of the pixels that have depth. A depth camera often has a narrower view."""
    measured = depth_m[::VIEW_STEP_PX, ::VIEW_STEP_PX] > 0
    if not measured.any():
        return 0, 0, 0, 0
    (left, right), (top, bottom) = (VIEW_STEP_PX * np.flatnonzero(measured.any(axis))[[0, -1]] for axis in (0, 1))
    return left, top, right, bottom


class Heights:
    """Each cell's heights in order. One sort of integer keys gives every cell's quantiles, to the millimetre."""

    def __init__(self, square: Square, cells: np.ndarray, z_m: np.ndarray, least_points: int) -> None:
        """`z_m` is from the square's origin."""
        half_mm = 2 ** (HEIGHT_BITS - 1)
        millimetres = (z_m * 1000 + (half_mm + 0.5)).astype(np.int32).clip(0, 2**HEIGHT_BITS - 1)
        self._keys = np.sort(cells << HEIGHT_BITS | millimetres)
        self._lowest_m = square.origin_m[2] - half_mm / 1000
        self.counts = np.bincount(cells, minlength=square.side**2)
        self._filled = np.flatnonzero(self.counts >= least_points)
        self._starts = (self.counts.cumsum() - self.counts)[self._filled]

    def quantile(self, share: float) -> np.ndarray:
        """The z under which that share of each cell's points lies; NaN for a cell with too few."""
        keys = self._keys[self._starts + (share * self.counts[self._filled]).astype(np.intp)]
        z_m = np.full(len(self.counts), np.nan)
        z_m[self._filled] = self._lowest_m + (keys & (2**HEIGHT_BITS - 1)) / 1000
        return z_m

"""The height of the grain and the share of lodged crop, frame by frame along a pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import CANOPY_STATES, Canopy

STRIDE_M = 0.25
"""Travel is added up in straight strides of this length, so that a vehicle's shaking adds nothing to it."""
STANDING, LODGED = CANOPY_STATES.index("standing"), CANOPY_STATES.index("lodged")


class Station(NamedTuple):
    """One frame's cells, summed up. A figure is NaN if no cell tells it."""

    travel_m: float
    bottom_m: float
    top_m: float
    lodged_share: float


class CanopyProfile:
    def __init__(self) -> None:
        self.stations: list[Station] = []
        self._strides_m = 0.0
        self._stride_start: np.ndarray | None = None

    @property
    def has_travelled(self) -> bool:
        """False where the results' frame moves with the camera, as `base_link` does, and no fixed frame is known."""
        return self._strides_m > 0

    def add(self, frame: RgbdFrame, canopy: Canopy) -> None:
        crop, grain = np.isin(canopy.states, (STANDING, LODGED)), np.isfinite(canopy.bottoms_m)
        bottom_m, top_m = np.median([canopy.bottoms_m[grain], canopy.tops_m[grain]], 1) if grain.any() else 2 * [np.nan]
        lodged_share = np.mean(canopy.states[crop] == LODGED) if crop.any() else np.nan
        self.stations.append(Station(self._travel_m(frame), bottom_m, top_m, lodged_share))

    def _travel_m(self, frame: RgbdFrame) -> float:
        pose = frame.pose if frame.fixed_pose is None else frame.fixed_pose
        place = np.zeros(2) if pose is None else pose[:2, 3]
        if self._stride_start is None:
            self._stride_start = place
        stride_m = float(np.linalg.norm(place - self._stride_start))
        if stride_m < STRIDE_M:
            return self._strides_m + stride_m
        self._strides_m, self._stride_start = self._strides_m + stride_m, place
        return self._strides_m

"""The height of the grain and the share of lodged crop, frame by frame along a pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import CANOPY_STATES, Canopy

STRIDE_M = 0.25
"""Travel is added up in straight strides of this length, so that a vehicle's shaking adds nothing to it."""
LODGED = CANOPY_STATES.index("lodged")
CROP_STATES = (CANOPY_STATES.index("standing"), LODGED)


class Station(NamedTuple):
    """One frame's cells with crop. All but `travel_m` are NaN if it has none."""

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
        crop = np.isin(canopy.states, CROP_STATES) & np.isfinite(canopy.bottoms_m)
        figures = [np.nan] * 3
        if crop.any():
            lodged_share = np.mean(canopy.states[crop] == LODGED)
            figures = [np.median(canopy.bottoms_m[crop]), np.median(canopy.tops_m[crop]), lodged_share]
        self.stations.append(Station(self._travel_m(frame), *figures))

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

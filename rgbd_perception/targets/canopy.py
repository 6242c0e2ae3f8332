"""The rice crop as a grid of cells that a header can follow: where the grain hangs, and what is lodged or cut."""

from __future__ import annotations

import math

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import BACKGROUND, CANOPY_STATES, SPIKE, Canopy
from rgbd_perception.targets.canopy_points import RANGE_M, RecentPoints

UNKNOWN, STANDING, LODGED, CUT = map(CANOPY_STATES.index, ("unknown", "standing", "lodged", "cut"))

LEAST_PITCH = math.radians(5)
"""A camera that looks down less than this sees no canopy, or else the frame's z is not up."""
LEAST_POINTS = 4
"""For a cell's state, and of spikes for the heights of its grain."""

# These shares and heights were chosen on simulated fields.
CROP_SHARE = 0.4
"""Of a cell's points, the share that must be spike or straw for it to hold crop."""
TOP_SHARE = 0.75
"""A cell's height is the one under which this share of its points lies. Single leaves stand higher."""
LODGED_BELOW = 0.62
"""A cell is lodged when it is lower than this share of the standing crop."""
SHORTEST_CROP_M = 0.75
"""The standing crop is taken to be at least this tall, since all of it in view may be lodged."""
STUBBLE_M = 0.4
"""Stubble and windrows are lower than this."""
GRAIN_SHARES = (0.2, 0.95)
"""Of the grain that shows, the shares that lie under its lower edge and under its top."""
HIDDEN_GRAIN_M = {STANDING: 0.05, LODGED: 0.05}
"""Low grain hides behind high grain, so the true bottom is this far under the lower edge that shows."""
FLAT_M = 0.15
"""Bare cells are the ground if little in view is this much lower."""
DEEPEST_VIEW_M = 0.7
"""Through the gaps of a closed canopy, depth reaches to within this of the ground."""


class _Heights:
    """Each cell's heights in order. One sort of integer keys gives every cell's quantiles, to the millimetre."""

    BITS = 14
    MIDDLE_MM = 2 ** (BITS - 1)

    def __init__(self, cells: np.ndarray, z_m: np.ndarray, cell_count: int) -> None:
        millimetres = (z_m * 1000 + (self.MIDDLE_MM + 0.5)).astype(np.int32).clip(0, 2**self.BITS - 1)
        # The last key is a stop for the cells that have none.
        self._keys = np.append(np.sort(cells << self.BITS | millimetres), np.int32(0))
        self.counts = np.bincount(cells, minlength=cell_count)
        self._starts = self.counts.cumsum() - self.counts

    def quantile(self, share: float) -> np.ndarray:
        """NaN for a cell with too few points."""
        millimetres = self._keys[self._starts + (share * self.counts).astype(np.intp)] & (2**self.BITS - 1)
        return np.where(self.counts >= LEAST_POINTS, (millimetres - self.MIDDLE_MM) / 1000, np.nan)


class CanopyGrid:
    """Give one grid the frames of one camera, in order."""

    def __init__(self, cell_m: float = 0.25) -> None:
        self.cell_m = cell_m
        self._points = RecentPoints()
        self._ground_m = 0.0
        """The ground's z where it last showed. Until then it is the frame's origin, as in `base_footprint`."""

    def update(self, mask: np.ndarray, frame: RgbdFrame) -> Canopy | None:
        """The cells in view, in the frame that `frame.pose` leads to.

        None without depth or calibration, and unless the camera looks down in that frame.
        """
        pose = frame.pose
        if frame.blindness or pose is None or not pose[2, 2] < -math.sin(LEAST_PITCH):
            return None
        # A square of cells around the camera, with borders at whole multiples of `cell_m`.
        side = 2 * math.ceil(RANGE_M / self.cell_m) + 1
        camera_z_m = pose[2, 3]
        corner_m = (np.floor(pose[:2, 3] / self.cell_m) - side // 2) * self.cell_m
        points_m, labels = self._points.update(mask, frame, np.append(corner_m, camera_z_m))
        # What lies outside the square falls in its outermost cells, which are left out.
        column, row = (points_m[:2] / self.cell_m).astype(np.int32).clip(0, side - 1)
        cells, on_spike = column * side + row, np.flatnonzero(labels == SPIKE)
        everything = _Heights(cells, points_m[2], side**2)
        grain = _Heights(cells[on_spike], points_m[2, on_spike], side**2)
        counts = everything.counts.clip(1)
        has_crop = np.bincount(cells, labels != BACKGROUND, side**2) / counts >= CROP_SHARE

        ground_m = self._find_ground(everything.quantile(0.1) + camera_z_m, has_crop)
        heights_m = everything.quantile(TOP_SHARE) + camera_z_m - ground_m
        crop_heights_m = np.sort(heights_m[has_crop & np.isfinite(heights_m)])
        crop_m = max([SHORTEST_CROP_M, *crop_heights_m[len(crop_heights_m) * 3 // 4 :][:1]])
        states = np.full(side**2, UNKNOWN)
        states[~has_crop & (heights_m < STUBBLE_M)] = CUT
        states[has_crop & (heights_m < LODGED_BELOW * crop_m)] = LODGED
        states[has_crop & (heights_m >= LODGED_BELOW * crop_m)] = STANDING

        hidden_m = np.array([HIDDEN_GRAIN_M.get(state, np.nan) for state in range(len(CANOPY_STATES))])[states]
        bottoms_m = np.maximum(grain.quantile(GRAIN_SHARES[0]) + camera_z_m - hidden_m, ground_m)
        tops_m = np.maximum(grain.quantile(GRAIN_SHARES[1]) + camera_z_m, bottoms_m)
        covers = np.where(np.isnan(hidden_m), 0, grain.counts / counts)

        places = np.indices((side, side)).reshape(2, -1).T
        centres_m = corner_m + (places + 0.5) * self.cell_m
        shown = (states != UNKNOWN) | _in_view(centres_m, ground_m + crop_m, frame)
        shown &= np.hypot(*(centres_m - pose[:2, 3]).T) < RANGE_M - self.cell_m / 2
        return Canopy(self.cell_m, centres_m[shown], bottoms_m[shown], tops_m[shown], states[shown], covers[shown])

    def _find_ground(self, floors_m: np.ndarray, has_crop: np.ndarray) -> float:
        """From the low points of each cell. A paddy is level, so one height serves the whole view."""
        seen = np.isfinite(floors_m)
        if not seen.any():
            return self._ground_m
        all_m, bare_m = np.sort(floors_m[seen]), np.sort(floors_m[seen & ~has_crop])
        lowest_m = float(all_m[len(all_m) // 20])
        if len(bare_m) >= LEAST_POINTS and bare_m[len(bare_m) // 2] < lowest_m + FLAT_M:
            self._ground_m = float(bare_m[len(bare_m) // 2])
        elif not self._ground_m < lowest_m < self._ground_m + DEEPEST_VIEW_M:
            return lowest_m
        return self._ground_m


def _in_view(centres_xy_m: np.ndarray, z_m: float, frame: RgbdFrame) -> np.ndarray:
    """Which places the colour camera looks at, leaving aside its distortion."""
    assert frame.pose is not None and frame.camera is not None
    camera, pose = frame.camera, frame.pose
    points_m = (centres_xy_m - pose[:2, 3]) @ pose[:2, :3] + (z_m - pose[2, 3]) * pose[2, :3]
    u, v, depth = camera.matrix @ points_m.T
    return (u > 0) & (u < camera.width * depth) & (v > 0) & (v < camera.height * depth)

"""The rice crop as a grid of cells that a header can follow: where the grain hangs, and what is lodged or cut.

The shares and heights below were chosen on simulated fields.
"""

from __future__ import annotations

import math

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import BACKGROUND, CANOPY_STATES, SPIKE, Canopy
from rgbd_perception.targets.canopy.cells import Heights, Square, depth_window
from rgbd_perception.targets.canopy.points import RecentPoints

UNKNOWN, STANDING, LODGED, CUT = map(CANOPY_STATES.index, ("unknown", "standing", "lodged", "cut"))

LEAST_PITCH = math.radians(5)
"""A camera that looks down less than this sees no canopy, or else the frame's z is not up."""
LEAST_POINTS, LEAST_SPIKE_POINTS = 8, 3
"""For a cell to get a state, and the heights of its grain."""

CROP_SHARE = 0.4
"""A cell holds crop if this share of its points is spike or straw."""
SHORTEST_CROP_M = 0.75
"""The standing crop is taken to be at least this tall, since all of it in view may be lodged."""
UPRIGHT_ABOVE, UPRIGHT_SHARE = 0.75, 0.3
"""A cell is standing if the second share of its points is crop, higher than the first share of the crop's height."""
STUBBLE_M = 0.4
"""Stubble and windrows are lower than this."""
HEADROOM_M = 0.1
"""Depth's view must reach this far into the standing crop's top to tell that there is none."""
STEM_SHARE, FALLEN_GRAIN_SHARE = 0.08, 0.15
"""Where it does not, this share of crop is the stems of standing plants, unless that share is spikes."""

EDGE_SHARE, TOP_SHARE = 0.3, 0.95
"""Of the grain that shows, the shares that lie under its lower edge and under its top."""
HIDDEN_GRAIN_M = 0.1
"""Low grain hides behind high grain, so the true bottom is this far under the lower edge that shows."""
FALLEN_SHARE, FALLEN_M = 0.05, 0.3
"""If this share of a cell's grain lies that far under its lower edge, some plants have fallen, and set the bottom."""
NEIGHBOUR_WEIGHT, ALIKE_M = 0.5, 0.08
"""A cell shows few panicles, so its bottom is averaged with those of its neighbours that are within ALIKE_M."""

FLAT_M = 0.15
"""Bare cells are the ground if little in view is this much lower."""
TALLEST_CROP_M = 1.5
"""A crop that hides the ground stands on the ground last seen, unless that would make it taller than this."""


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
        if frame.blindness or frame.pose is None or not frame.pose[2, 2] < -math.sin(LEAST_PITCH):
            return None
        assert frame.depth_m is not None
        square = Square(frame.pose[:3, 3], self.cell_m)
        points_m, labels = self._points.update(mask, frame, square.origin_m)
        cells, z_m, on_crop, on_spike = square.cells_of(points_m), points_m[2], labels != BACKGROUND, labels == SPIKE
        surface = Heights(square, cells, z_m, LEAST_POINTS)

        def share(chosen: np.ndarray) -> np.ndarray:
            return np.bincount(cells, chosen, square.side**2) / surface.counts.clip(1)

        crop_shares, covers, middles_m = share(on_crop), share(on_spike), surface.quantile(0.5)
        has_crop = crop_shares >= CROP_SHARE
        crop_z_m = _quantile(surface.quantile(0.75)[has_crop], 0.75)
        ground_m = self._find_ground(surface.quantile(0.1), has_crop, crop_z_m)
        crop_m = max(SHORTEST_CROP_M, crop_z_m - ground_m)
        upright_z_m = ground_m + UPRIGHT_ABOVE * crop_m
        # Towards the image's borders, depth sees the foot of a cell and not its top.
        top_in_view = square.in_view(upright_z_m + HEADROOM_M, frame, depth_window(frame.depth_m))
        stands = share(on_crop & (z_m > upright_z_m - square.origin_m[2])) >= UPRIGHT_SHARE
        stands |= ~top_in_view & (crop_shares >= STEM_SHARE) & (covers < FALLEN_GRAIN_SHARE)
        states = np.select(
            [np.isnan(middles_m), stands, has_crop, middles_m < ground_m + STUBBLE_M],
            [UNKNOWN, STANDING, LODGED, CUT],
            UNKNOWN,  # Something tall that is no crop.
        )

        grain = Heights(square, cells[on_spike], z_m[on_spike], LEAST_SPIKE_POINTS)
        in_crop = (states == STANDING) | (states == LODGED)
        bottoms_m, tops_m = _grain_spans(grain, in_crop, square.side, ground_m)
        covers[~in_crop] = 0
        in_view = square.in_view(ground_m + crop_m, frame, (0, 0, *frame.size))
        shown = np.flatnonzero(square.in_range & (in_view | (surface.counts > 0)))
        return Canopy(self.cell_m, *(each[shown] for each in (square.centres_m, bottoms_m, tops_m, states, covers)))

    def _find_ground(self, floors_m: np.ndarray, has_crop: np.ndarray, crop_z_m: float) -> float:
        """From the low points of each cell. A paddy is level, so one height serves the whole view."""
        lowest_m, bare_m = _quantile(floors_m, 0.05), _quantile(floors_m[~has_crop], 0.5, least=4)
        if bare_m < lowest_m + FLAT_M:
            self._ground_m = bare_m
        elif lowest_m < self._ground_m - FLAT_M or lowest_m > self._ground_m + TALLEST_CROP_M:
            return float(np.fmin(lowest_m, crop_z_m - SHORTEST_CROP_M))  # The tallest crop in view is taken to stand.
        return self._ground_m


def _quantile(values: np.ndarray, share: float, least: int = 1) -> float:
    """Of those that are not NaN, or NaN if they are too few. `np.nanquantile` would take most of a frame's budget."""
    known = np.sort(values[np.isfinite(values)])
    return float(known[int(share * len(known))]) if len(known) >= least else math.nan


def _grain_spans(grain: Heights, in_crop: np.ndarray, side: int, ground_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The bottom and the top of each cell's grain, hidden grain included."""
    lowest_m, edges_m, tops_m = map(grain.quantile, (FALLEN_SHARE, EDGE_SHARE, TOP_SHARE))
    bottoms_m = np.where(lowest_m < edges_m - FALLEN_M, lowest_m - HIDDEN_GRAIN_M, edges_m - HIDDEN_GRAIN_M)
    bottoms_m[~in_crop] = np.nan
    known = np.flatnonzero(np.isfinite(bottoms_m))
    steps = np.array([-side - 1, -side, -side + 1, -1, 1, side - 1, side, side + 1])
    gaps_m = bottoms_m.take(known[:, None] + steps, mode="clip") - bottoms_m[known, None]
    alike = np.abs(gaps_m) < ALIKE_M
    bottoms_m[known] += NEIGHBOUR_WEIGHT * np.where(alike, gaps_m, 0).sum(1) / (1 + NEIGHBOUR_WEIGHT * alike.sum(1))
    bottoms_m = np.maximum(bottoms_m, ground_m)
    return bottoms_m, np.maximum(tops_m, bottoms_m)

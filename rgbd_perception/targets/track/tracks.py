"""The table of all known fruit: those being followed, and those remembered on the map.

A row is *live* while its fruit has been seen lately, and *mapped* once it has been found in one place three times.
When it ends, a mapped row is *filed* by its place; with TF, so is that of a fruit that was only glimpsed. Live rows and
filed ones near the camera are matched with the detections in the same way, so a fruit that comes back gets its id.
Positions are in the tracker's own frame, in which the plants stand still even when odometry drifts.
"""

from __future__ import annotations

import itertools
from collections import defaultdict

import numpy as np

from rgbd_perception.targets.geometry import moved
from rgbd_perception.targets.track.sightings import Sightings

CAPACITY = 200_000
"""Rows take memory only once they are used, about 400 bytes each. When all are, the oldest tenth is forgotten."""
CELL_M, LOOK_AHEAD_M = 2.0, 1.5
"""Rows are filed in cubes. A frame looks only at the 27 around a point ahead of the camera, so its time does
not grow with the map."""
MAP_RANGE_M = 3.0
"""Only fruit this near are mapped: those cubes hold them, and depth is good enough to find them again."""
NEAREST_M = 0.03
"""A fruit's centre is never nearer to the camera's plane than this."""
JUST_OUTSIDE = 0.4
"""In box sizes. Perspective stretches a fruit at the edge of the view, so one this far outside may still show."""
RIPENING_NS = 12 * 3600 * 10**9
"""A tomato turns from green to red in about a week, and visibly overnight."""

Cell = tuple[int, ...]


class Tracks:
    def __init__(self, capacity: int = CAPACITY) -> None:
        def column(*shape: int, dtype: type = float) -> np.ndarray:
            return np.zeros((capacity, *shape), dtype)

        self.numbers = column(dtype=np.int64)
        """The number in the id; 0 in a free row."""
        self.is_live, self.mapped, self.gone = column(dtype=bool), column(dtype=bool), column(dtype=bool)
        self.seen_ns, self.seen_frames = column(dtype=np.int64), column(dtype=np.int64)
        """The stamp, and the count of frames, at the last sighting."""
        self.located_frames = column(dtype=np.int64)
        """The count of frames at the last one with depth."""
        self.sightings, self.failures = column(dtype=int), column(dtype=int)
        self.settled = column(dtype=int)
        """Frames in which the measured position agreed with the track's, less those without one."""
        self.agreements = column(dtype=int)
        """All such frames, on however many visits."""
        self.seen_empty = column(dtype=int)
        """Frames in which depth has passed through its place."""

        self.box_points_m, self.box_sizes_m = column(3), column()
        """The last box's centre and longer side, at the fruit's depth or a guess of it."""
        self.positions_m, self.variances_m2, self.diameters_m = column(3), column(), column()
        """Smoothed over a few frames; NaN until located."""
        self.homes_m, self.home_weights = column(3), column()
        """Where it hangs at rest: a mean over many frames, by inverse variance."""
        self.spans_m, self.approaches = column(), column(3)
        self.search_due_ns = column(dtype=np.int64)
        """The stamp from which its approach must be searched for again."""
        self.seen_free_ns, self.seen_free_at_m = column(dtype=np.int64), column()
        """The stamp, and the camera's travel, when depth last showed all of that approach."""
        self.maturity_probs, self.ripeness = column(3), column()
        self.occluded_probs, self.scores = column(), column()
        self.reported_m, self.reported_covariances_m2 = column(3), column(3, 3)
        """The last measured position, in the frame that the map is reported in."""
        self.reported_at_m = column()
        """How far the camera had travelled by then."""
        self.blind_at_m = column()
        """How far it had travelled with no mapped fruit in view, at the last sighting."""

        self.now_ns, self.live = 0, np.zeros(0, int)
        self._used, self._free = 0, list[int]()
        self._cells: defaultdict[Cell, set[int]] = defaultdict(set)
        self._cell_of: dict[int, Cell] = {}
        self._around: tuple[Cell, np.ndarray] | None = None

    @property
    def mapped_rows(self) -> np.ndarray:
        rows = np.flatnonzero(self.mapped[: self._used])
        return rows[self.numbers[rows].argsort(kind="stable")]

    def find(self, number: int) -> np.ndarray:
        return np.flatnonzero(self.numbers[: self._used] == number)

    def add(self, numbers: np.ndarray) -> np.ndarray:
        """Rows for fruit of which nothing is known yet."""
        if len(self._free) + len(self.numbers) - self._used < len(numbers):
            self._forget_oldest(max(len(numbers), len(self.numbers) // 10))
        reused = [self._free.pop() for _ in range(min(len(numbers), len(self._free)))]
        rows = np.array([*reused, *range(self._used, self._used + len(numbers) - len(reused))], int)
        self._used += len(numbers) - len(reused)
        self.numbers[rows] = numbers
        for zeroed in (
            self.gone,
            self.agreements,
            self.sightings,
            self.failures,
            self.settled,
            self.seen_empty,
            self.home_weights,
            self.search_due_ns,
        ):
            zeroed[rows] = 0
        for unknown in (self.positions_m, self.variances_m2, self.diameters_m, self.approaches, self.reported_m):
            unknown[rows] = np.nan
        return rows

    def follow(self, rows: np.ndarray) -> None:
        self.live = np.concatenate([self.live, rows[~self.is_live[rows]]])
        self.is_live[rows] = True

    def end(self, rows: np.ndarray, keep_glimpses: bool = False) -> None:
        """These rows are followed no longer. Those that are kept are expected at their homes; the rest are freed."""
        self.is_live[rows] = False
        self.live = self.live[self.is_live[self.live]]
        glimpsed = ~self.mapped[rows] & ~self.gone[rows] & np.isfinite(self.diameters_m[rows]) & keep_glimpses
        kept = rows[self.mapped[rows] | glimpsed]
        self.positions_m[kept] = self.box_points_m[kept] = self.homes_m[kept]
        self.box_sizes_m[kept], self.settled[kept], self.approaches[kept] = self.diameters_m[kept], 0, np.nan
        self.search_due_ns[kept] = 0
        self._unfile(rows)
        self._file(kept[~self.gone[kept]])
        self._release(rows[~(self.mapped[rows] | glimpsed)])

    def _file(self, rows: np.ndarray) -> None:
        for row, cell in zip(rows.tolist(), np.floor(self.homes_m[rows] / CELL_M).astype(int).tolist(), strict=True):
            self._cell_of[row] = tuple(cell)
            self._cells[tuple(cell)].add(row)

    def _unfile(self, rows: np.ndarray) -> None:
        for row in rows.tolist():
            if row in self._cell_of:
                self._cells[self._cell_of.pop(row)].discard(row)
            self._around = None

    def unfile_all(self) -> None:
        """The mapped fruit stay on the map, but will not be recognised again."""
        self._cells, self._cell_of, self._around = defaultdict(set), {}, None

    def near(self, pose: np.ndarray) -> np.ndarray:
        """The live rows, and the filed ones that a camera at `pose` might see."""
        middle = tuple(np.floor((pose[:3, 3] + LOOK_AHEAD_M * pose[:3, 2]) / CELL_M).astype(int).tolist())
        if self._around is None or self._around[0] != middle:
            cells = itertools.product(*((index - 1, index, index + 1) for index in middle))
            self._around = middle, np.array([row for cell in cells for row in self._cells.get(cell, ())], int)
        filed = self._around[1]
        return np.concatenate([self.live, filed[~self.is_live[filed]]])

    def expected(self, rows: np.ndarray, to_optical: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, Sightings]:
        """Those of `rows` that are live or in view, and how they should look. `limits` is `probe.view_limits`."""
        points_m = moved(self.box_points_m[rows], to_optical)
        half_m, depths_m = self.box_sizes_m[rows, None] / 2, np.maximum(points_m[:, 2:], NEAREST_M)
        low, high = (points_m[:, :2] - half_m) / depths_m, (points_m[:, :2] + half_m) / depths_m
        cut = np.concatenate([np.maximum(low, limits[:2]), np.minimum(high, limits[2:])], axis=1)
        shown = np.minimum(cut[:, 2] - cut[:, 0], cut[:, 3] - cut[:, 1]) / (high[:, 0] - low[:, 0] + 1e-9)
        boxes = np.where(shown[:, None] > 0, cut, np.concatenate([low, high], axis=1))
        in_view = ((shown > -JUST_OUTSIDE) | self.is_live[rows]) & (points_m[:, 2] > NEAREST_M)
        rows = rows[in_view]
        positions_m = moved(self.positions_m[rows], to_optical)
        looks = self.recent_ripeness(rows), self.occluded_probs[rows] > 0.5
        return rows, Sightings(boxes[in_view], positions_m, self.diameters_m[rows], self.variances_m2[rows], *looks)

    def recent_ripeness(self, rows: np.ndarray) -> np.ndarray:
        """NaN for a fruit that may have ripened since it was seen."""
        return np.where(self.now_ns - self.seen_ns[rows] < RIPENING_NS, self.ripeness[rows], np.nan)

    def _release(self, rows: np.ndarray) -> None:
        self._unfile(rows)
        self.numbers[rows], self.mapped[rows] = 0, False
        self._free += rows.tolist()

    def _forget_oldest(self, count: int) -> None:
        rows = np.flatnonzero((self.numbers > 0) & ~self.is_live)
        self._release(rows[self.seen_frames[rows].argsort(kind="stable")[:count]])

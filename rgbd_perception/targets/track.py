"""Follows fruit from frame to frame.

Fruit hang still and the camera moves, so all of them move together. That common motion is measured in each frame and
applied to every track before anything is smoothed, which is why smoothing adds no lag, and why no TF is needed.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import FRUIT_STATES, FruitMap, Tomatoes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.targets.canopy import CanopyGrid
from rgbd_perception.targets.geometry import moved
from rgbd_perception.targets.matching import match
from rgbd_perception.targets.motion import moved_in_image, moved_in_space
from rgbd_perception.targets.tracks import STEADY_FRAMES, Tracks, merged

COAST_NS = 500_000_000
"""A track that is unseen for longer ends."""
NOMINAL_PERIOD_NS = 10**9 // 30


class Tracker:
    """Ids are `prefix` and a number that only rises, so none is used twice, even after a reset."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix, self._next_number = prefix, 1
        self._stamp_ns = 0
        self._view: object = None
        self._canopy: dict[float, CanopyGrid] = {}
        self._settings = PipelineSettings()
        self.clear_map()
        self.reset()

    def canopy_grid(self, cell_m: float) -> CanopyGrid:
        if cell_m not in self._canopy:
            self._canopy = {cell_m: CanopyGrid(cell_m)}
        return self._canopy[cell_m]

    def clear_map(self) -> None:
        self._fruit: dict[str, tuple] = {}
        self._failures: Counter[str] = Counter()
        self._in_view: set[str] = set()

    def report_failure(self, fruit_id: str) -> bool:
        """Counts a failed pick. Returns whether the id names a known fruit."""
        if known := fruit_id in self._fruit:
            self._failures[fruit_id] += 1
        return known

    def fruit_map(self) -> FruitMap:
        fruit = dict(self._fruit)
        states = [
            "failed"
            if self._failures[name] >= self._settings.max_attempts
            else "seen"
            if name in self._in_view
            else "unseen"
            for name in fruit
        ]
        shapes = [(-1, 3), (-1, 3, 3), -1, -1, -1, -1]
        columns = [
            np.array([row[index] for row in fruit.values()]).reshape(shape) for index, shape in enumerate(shapes)
        ]
        return FruitMap(np.array(list(fruit), str), *columns, np.array([FRUIT_STATES.index(s) for s in states], int))

    def reset(self) -> None:
        self._tracks = Tracks.of(Tomatoes(), 0)
        self._flow_px_ns = np.zeros(2)

    def update(self, tomatoes: Tomatoes, frame: RgbdFrame, settings: PipelineSettings | None = None) -> Tomatoes:
        """The same fruit, with ids and smoothed. A track that was not seen in this frame is not among them."""
        stamp_ns = self._stamp_ns + NOMINAL_PERIOD_NS if frame.stamp_ns is None else frame.stamp_ns
        elapsed_ns, view = stamp_ns - self._stamp_ns, (frame.size, frame.frame_id)
        if not 0 < elapsed_ns <= COAST_NS or view != self._view:
            self.reset()
        self._stamp_ns, self._view = stamp_ns, view
        tracks = self._tracks[stamp_ns - self._tracks.seen_ns <= COAST_NS]
        tracks.centres_px += self._flow_px_ns * elapsed_ns

        seen = Tracks.of(tomatoes, stamp_ns)
        old, new = match(tracks, seen)
        if len(old):
            self._flow_px_ns += (seen.centres_px[new] - tracks.centres_px[old]).mean(axis=0) / elapsed_ns
            _follow_camera(tracks, tracks[old], seen[new])
            seen[new] = merged(tracks[old], seen[new])
        elif len(seen):  # Another view: neither the old fruit nor their motion is of use.
            tracks, self._flow_px_ns = tracks[:0], np.zeros(2)
        fresh = seen.numbers == 0
        seen.numbers[fresh] = self._next_number + np.arange(fresh.sum())
        self._next_number += int(fresh.sum())
        self._tracks = seen + tracks[np.delete(np.arange(len(tracks)), old)]

        located = tomatoes.located
        tomatoes = replace(
            tomatoes,
            ids=np.array([f"{self._prefix}{number}" for number in seen.numbers.tolist()], str),
            maturity_probs=seen.maturity_probs,
            occluded_probs=seen.occluded_probs,
            positions_m=np.where(located[:, None], seen.positions_m, np.nan),
            diameters_m=np.where(located, seen.diameters_m, np.nan),
            steady=located & (seen.settled >= STEADY_FRAMES),
        )
        self._settings, self._in_view = settings or self._settings, set(tomatoes.ids.tolist())
        pose = next(pose for pose in (frame.fixed_pose, frame.pose, np.eye(4)) if pose is not None)
        covariances_m2 = pose[:3, :3] @ tomatoes.covariances_m2 @ pose[:3, :3].T
        rest = tomatoes.diameters_m, tomatoes.ripeness, tomatoes.classes, tomatoes.scores
        rows = zip(moved(tomatoes.positions_m, pose), covariances_m2, *rest, strict=True)
        self._fruit |= {
            name: row for name, row, steady in zip(tomatoes.ids.tolist(), rows, tomatoes.steady, strict=True) if steady
        }
        return replace(tomatoes, failures=np.array([self._failures[name] for name in tomatoes.ids], int))


def _follow_camera(tracks: Tracks, before: Tracks, after: Tracks) -> None:
    """Moves all tracks as the matched ones moved."""
    tracks.centres_px = moved_in_image(tracks.centres_px, before.centres_px, after.centres_px)
    known = np.isfinite(before.diameters_m + after.diameters_m)
    if known.any():
        weights = 1 / (before.variances_m2 + after.variances_m2)[known]
        tracks.positions_m = moved_in_space(
            tracks.positions_m, before.positions_m[known], after.positions_m[known], weights
        )
    else:  # The camera's move is unknown, so every stored position is stale.
        tracks.positions_m[:] = np.nan

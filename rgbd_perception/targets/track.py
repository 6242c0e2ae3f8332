"""Follows fruit from frame to frame, and remembers them.

Each frame: find the camera's pose and the matches (localise.py), check the robot (robot_check.py), add the sightings
to their tracks (smoothing.py), and see to the fruit that were not located (close_up.py, places.py). The camera's
motion is taken out before anything is smoothed, so smoothing adds no lag.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import FRUIT_STATES, FruitMap, Tomatoes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.targets.canopy import CanopyGrid
from rgbd_perception.targets.close_up import keep_near_fruit, overfills
from rgbd_perception.targets.geometry import moved
from rgbd_perception.targets.localise import Fix, Localiser
from rgbd_perception.targets.matching import LEAST_DIAMETER_RATIO
from rgbd_perception.targets.one_box import spans_several
from rgbd_perception.targets.places import find_gone
from rgbd_perception.targets.probe import view_limits
from rgbd_perception.targets.robot_check import RobotCheck
from rgbd_perception.targets.sightings import Sightings, camera_of
from rgbd_perception.targets.smoothing import SETTLED_M, STEADY_FRAMES, add_looks, add_positions
from rgbd_perception.targets.tracks import CAPACITY, MAP_RANGE_M, NEAREST_M, Tracks

COAST_NS, COAST_FRAMES = 500_000_000, 3
"""A track ends when it has been unseen for longer than both, so that it outlives a few frames of a slow camera."""
NOMINAL_PERIOD_NS = 10**9 // 30
LEAST_MATCHED = 0.3
"""Without TF, if a smaller share of the fruit match, the view has changed and the few matches are chance."""
SURE_SLACK_M, MOST_SLACK_M = 0.01, 0.1
"""Places are judged if odometry may have drifted by less than the first, or the second if no fruit in view is new."""
KEEP_APPROACH_M = 0.25
"""Nearer than this, the image no longer holds the way in, and the one found before stands."""
GUESSED_DEPTH_M = 1.0
SEEN, UNSEEN, GONE, FAILED = map(FRUIT_STATES.index, ("seen", "unseen", "gone", "failed"))


class Tracker:
    """Ids are `prefix` and a number that only rises, so none is used twice. One thread at a time may use it."""

    def __init__(self, prefix: str = "", capacity: int = CAPACITY) -> None:
        self._prefix, self._capacity, self._next_number = prefix, capacity, 1
        self._settings = PipelineSettings()
        self._stamp_ns: int | None = None
        self._periods_ns: deque[int] = deque(maxlen=5)
        self._frames = 0
        self._view: object = None
        self._canopy: dict[float, CanopyGrid] = {}
        self.clear_map()

    def clear_map(self) -> None:
        """Forgets every fruit, with its failures, and any fault of the robot."""
        self._tracks, self._check = Tracks(self._capacity), RobotCheck(self._capacity)
        self._localiser: Localiser | None = None
        self._rows = np.zeros(0, int)
        """Of the last frame's fruit."""

    def reset(self) -> None:
        """Ends all tracks. Only TF can lead back to the mapped fruit."""
        self._end(self._tracks.live)
        if self._localiser:
            self._localiser.stop()
            if not self._localiser.has_tf:
                self._tracks.unfile_all()

    @property
    def fault(self) -> str | None:
        """Why the robot's TF or depth cannot be trusted, if the fruit have shown that."""
        return self._check.fault

    def report_failure(self, fruit_id: str) -> bool:
        """Counts a failed pick. Returns whether the id names a known fruit."""
        digits = fruit_id.removeprefix(self._prefix)
        if not (digits.isdecimal() and len(digits) < 19 and int(digits) and f"{self._prefix}{int(digits)}" == fruit_id):
            return False
        rows = self._tracks.find(int(digits))
        self._tracks.failures[rows] += 1
        return bool(len(rows))

    def fruit_map(self) -> FruitMap:
        """Every mapped fruit, oldest first. Without a fixed frame, it is in that of the first results."""
        tracks, rows = self._tracks, self._tracks.mapped_rows
        failed, seen = tracks.failures[rows] >= self._settings.max_attempts, tracks.seen_frames[rows] == self._frames
        return FruitMap(
            ids=self._ids(tracks.numbers[rows]),
            positions_m=tracks.reported_m[rows],
            covariances_m2=tracks.reported_covariances_m2[rows],
            diameters_m=tracks.diameters_m[rows],
            ripeness=tracks.ripeness[rows],
            classes=2 * tracks.maturity_probs[rows].argmax(axis=1) + (tracks.occluded_probs[rows] > 0.5),
            scores=tracks.scores[rows],
            states=np.select([tracks.gone[rows], failed, seen], [GONE, FAILED, SEEN], UNSEEN),
        )

    def canopy_grid(self, cell_m: float) -> CanopyGrid:
        if cell_m not in self._canopy:
            self._canopy = {cell_m: CanopyGrid(cell_m)}
        return self._canopy[cell_m]

    def foresee(self, frame: RgbdFrame, settings: PipelineSettings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centres, spans and ripeness that the steady fruit should have in `frame`, in its optical frame."""
        tracks = self._tracks
        rows = tracks.live[tracks.settled[tracks.live] >= STEADY_FRAMES]
        elapsed_ns = self._elapsed_ns(frame)
        if self._localiser is None or elapsed_ns is None:
            return np.zeros((0, 3)), np.zeros(0), np.zeros(0)
        pose = self._localiser.predict(fixed_pose_of(frame, settings), elapsed_ns / 1e9)
        return moved(tracks.positions_m[rows], np.linalg.inv(pose)), tracks.spans_m[rows], tracks.ripeness[rows]

    def keep_approaches(self, approaches: np.ndarray, found: np.ndarray) -> None:
        """Stores the ways in to the last frame's fruit, where `found`, for when the camera is too near to see them."""
        assert self._localiser
        self._tracks.approaches[self._rows[found]] = approaches[found] @ self._localiser.pose[:3, :3].T

    def update(self, tomatoes: Tomatoes, frame: RgbdFrame, settings: PipelineSettings | None = None) -> Tomatoes:
        """The same fruit, in the optical frame, with ids and smoothed. No fruit is added from memory."""
        self._settings = settings or self._settings
        tracks, camera, tf = self._tracks, camera_of(frame), fixed_pose_of(frame, self._settings)
        elapsed_s = self._advance(frame)
        self._localiser = self._localiser or Localiser(np.eye(4) if frame.pose is None else frame.pose)

        seen = Sightings.of(tomatoes, camera)
        fix = self._localiser.update(tracks, seen, view_limits(camera), tf, elapsed_s)
        if not self._localiser.has_tf and len(fix.old) < LEAST_MATCHED * min(len(seen), len(tracks.live)):
            self.reset()
            fix = self._localiser.update(tracks, seen, view_limits(camera), tf, 0)
        if (doubtful := self._worse_than_known(tomatoes, seen, fix, frame)).any():
            tomatoes = tomatoes.without_positions(doubtful)
            seen = Sightings.of(tomatoes, camera)

        rows = self._rows = self._rows_for(fix, len(seen))
        occluded_before = tracks.occluded_probs[rows]
        add_looks(tracks, rows, tomatoes, seen.ripeness)
        tracked = self._add_geometry(tomatoes, seen, fix, tf)
        if tf is not None and frame.camera and not frame.fault and not self.fault:
            tracked = keep_near_fruit(tracked, seen, frame, tracks, rows, occluded_before, self._localiser)
        if not frame.blindness and not self.fault and self._pose_is_sure(fix, seen, tf):
            missing = tracks.located_frames[fix.rows] < self._frames
            if len(gone := find_gone(tracks, fix.rows[missing], fix.pose, frame)):
                self._end(gone)
        return tracked

    def _elapsed_ns(self, frame: RgbdFrame) -> int | None:
        """Since the last frame. None if time has gone back or leapt, or the view is new."""
        if self._stamp_ns is None or (frame.size, frame.frame_id) != self._view:
            return None
        elapsed_ns = NOMINAL_PERIOD_NS if frame.stamp_ns is None else frame.stamp_ns - self._stamp_ns
        longest_ns = max(COAST_NS, COAST_FRAMES * max(self._periods_ns, default=elapsed_ns))
        return elapsed_ns if 0 < elapsed_ns <= longest_ns else None

    def _advance(self, frame: RgbdFrame) -> float:
        """Moves the clock on, and ends the tracks that have been unseen for too long. Returns the seconds elapsed."""
        tracks, elapsed_ns, last_ns = self._tracks, self._elapsed_ns(frame), self._stamp_ns
        stamp_ns = (last_ns or 0) + NOMINAL_PERIOD_NS if frame.stamp_ns is None else frame.stamp_ns
        if last_ns is not None and stamp_ns > last_ns:
            self._periods_ns.append(stamp_ns - last_ns)
        self._stamp_ns, self._view, self._frames = stamp_ns, (frame.size, frame.frame_id), self._frames + 1
        live = tracks.live
        stale = (stamp_ns - tracks.seen_ns[live] > COAST_NS) & (self._frames - tracks.seen_frames[live] > COAST_FRAMES)
        if elapsed_ns is None or stale.all():
            self.reset()
        elif stale.any():
            self._end(live[stale])
        return (elapsed_ns or 0) / 1e9

    def _end(self, rows: np.ndarray) -> None:
        self._check.forget(rows)
        self._tracks.end(rows, keep_glimpses=bool(self._localiser and self._localiser.has_tf) and not self.fault)

    def _worse_than_known(self, tomatoes: Tomatoes, seen: Sightings, fix: Fix, frame: RgbdFrame) -> np.ndarray:
        """The detections whose positions the mapped fruit show to be wrong, or can better."""
        doubtful = spans_several(fix, seen, self._tracks.mapped)
        shrunk = seen.diameters_m[fix.new] < LEAST_DIAMETER_RATIO * fix.expected.diameters_m[fix.old]
        too_near = overfills(tomatoes, frame)[fix.new] & (fixed_pose_of(frame, self._settings) is not None)
        doubtful[fix.new] |= (shrunk | too_near) & self._tracks.mapped[fix.matched_rows]
        return doubtful

    def _rows_for(self, fix: Fix, count: int) -> np.ndarray:
        """The row of each detection: its match, or a new one."""
        tracks, rows = self._tracks, np.full(count, -1)
        rows[fix.new] = matched = fix.matched_rows
        # While it was out of sight another fruit may have taken its place, so it must earn its trust again.
        returned = matched[self._frames - tracks.seen_frames[matched] > 2]
        tracks.sightings[returned], tracks.settled[returned] = 1, 0
        tracks.seen_frames[matched] = self._frames
        if fresh := count - len(matched):
            rows[rows < 0] = tracks.add(self._next_number + np.arange(fresh))
            self._next_number += fresh
        tracks.seen_ns[rows], tracks.seen_frames[rows] = self._stamp_ns, self._frames
        tracks.follow(rows)
        return rows

    def _add_geometry(self, tomatoes: Tomatoes, seen: Sightings, fix: Fix, tf: np.ndarray | None) -> Tomatoes:
        assert self._localiser and self._stamp_ns is not None
        tracks, rows, located, to_optical = self._tracks, self._rows, seen.located, np.linalg.inv(fix.pose)
        surprises_m = np.full(len(rows), np.nan)
        surprises_m[fix.new] = fix.surprises_m
        if tf is not None:
            clear = np.flatnonzero(located & ~tomatoes.occluded)
            witnesses = rows[clear], tracks.numbers[rows[clear]], seen.positions_m[clear], seen.variances_m2[clear]
            strayed = self._check.update(*witnesses, tf, self._stamp_ns / 1e9, self._localiser.travel_m)
            surprises_m[clear[strayed]] = np.inf

        # A box without depth stays at the depth that it had, or is put among the others.
        depths_m = np.full(len(rows), seen.positions_m[located, 2].mean() if located.any() else GUESSED_DEPTH_M)
        depths_m[fix.new] = np.maximum(moved(tracks.box_points_m[fix.matched_rows], to_optical)[:, 2], NEAREST_M)
        depths_m[located] = seen.positions_m[located, 2]
        tracks.box_points_m[rows] = moved(seen.rays * depths_m[:, None], fix.pose)
        tracks.box_sizes_m[rows] = seen.sizes * depths_m

        measured = rows[located]
        columns = seen.variances_m2[located], seen.diameters_m[located], surprises_m[located]
        add_positions(tracks, measured, moved(seen.positions_m[located], fix.pose), *columns)
        tracks.located_frames[measured] = self._frames
        tracks.settled[rows[~located]] = np.maximum(tracks.settled[rows[~located]] - 1, 0)
        tracks.spans_m[measured], tracks.seen_empty[measured] = np.fmax(tomatoes.spans_m, seen.diameters_m)[located], 0
        positions_m = np.where(located[:, None], moved(tracks.positions_m[rows], to_optical), np.nan)
        steady = located & (tracks.settled[rows] >= STEADY_FRAMES)
        if not self.fault:
            confirmed = (surprises_m < SETTLED_M) & (tracks.agreements[rows] >= STEADY_FRAMES - 1)
            self._map(confirmed, positions_m, tomatoes.covariances_m2, fix.pose if tf is None else tf)

        near = positions_m[:, 2:] < KEEP_APPROACH_M
        return tomatoes.with_columns(
            ids=self._ids(tracks.numbers[rows]),
            maturity_probs=tracks.maturity_probs[rows],
            ripeness=tracks.ripeness[rows],
            occluded_probs=tracks.occluded_probs[rows],
            positions_m=positions_m,
            diameters_m=np.where(located, tracks.diameters_m[rows], np.nan),
            steady=steady,
            approaches=np.where(near, tracks.approaches[rows] @ fix.pose[:3, :3], np.nan),
            failures=tracks.failures[rows],
        )

    def _map(
        self, confirmed: np.ndarray, positions_m: np.ndarray, covariances_m2: np.ndarray, pose: np.ndarray
    ) -> None:
        assert self._localiser
        tracks, chosen = self._tracks, confirmed & (positions_m[:, 2] < MAP_RANGE_M)
        rows = self._rows[chosen]
        tracks.reported_m[rows], tracks.reported_at_m[rows] = moved(positions_m[chosen], pose), self._localiser.travel_m
        tracks.reported_covariances_m2[rows] = pose[:3, :3] @ covariances_m2[chosen] @ pose[:3, :3].T
        tracks.blind_at_m[rows], tracks.mapped[rows] = self._localiser.blind_m, True

    def _pose_is_sure(self, fix: Fix, seen: Sightings, tf: np.ndarray | None) -> bool:
        assert self._localiser
        if tf is None:
            return bool((fix.surprises_m < SETTLED_M).any())
        return self._localiser.slack_m < (MOST_SLACK_M if len(fix.new) == len(seen) else SURE_SLACK_M)

    def _ids(self, numbers: np.ndarray) -> np.ndarray:
        return np.array([f"{self._prefix}{number}" for number in numbers.tolist()], str)


def fixed_pose_of(frame: RgbdFrame, settings: PipelineSettings) -> np.ndarray | None:
    return frame.pose if frame.fixed_pose is None and settings.fixed_frame else frame.fixed_pose

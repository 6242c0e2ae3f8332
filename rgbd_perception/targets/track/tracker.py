"""Follows fruit from frame to frame, and remembers them.

Each frame: find the camera's pose and the matches (localise.py), check the robot (robot_check.py), add the sightings
to their tracks (smoothing.py), and see to the fruit that were not located (close_up.py, places.py). The camera's
motion is taken out before anything is smoothed, so smoothing adds no lag.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import FruitMap, Tomatoes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.targets.canopy import CanopyGrid
from rgbd_perception.targets.geometry import moved
from rgbd_perception.targets.grasp import corridors
from rgbd_perception.targets.probe import view_limits
from rgbd_perception.targets.track.clock import Clock
from rgbd_perception.targets.track.close_up import keep_near_fruit
from rgbd_perception.targets.track.doubts import doubtful
from rgbd_perception.targets.track.failures import FailedPlace, failed_places, hand_over
from rgbd_perception.targets.track.fruit_map import ids_of, number_in, put_on_map, read_map
from rgbd_perception.targets.track.localise import Fix, Localiser
from rgbd_perception.targets.track.places import find_gone
from rgbd_perception.targets.track.robot_check import RobotCheck
from rgbd_perception.targets.track.sightings import Sightings, camera_of
from rgbd_perception.targets.track.smoothing import SETTLED_M, STEADY_FRAMES, add_looks, add_positions
from rgbd_perception.targets.track.tracks import CAPACITY, NEAREST_M, Tracks

LEAST_MATCHED = 0.3
"""Without TF, if a smaller share of the fruit match, the view has changed and the few matches are chance."""
SURE_SLACK_M, MOST_SLACK_M = 0.01, 0.1
"""Places are judged if odometry may have drifted by less than the first, or the second if no fruit in view is new."""
APPROACH_STANDS_NS = 90_000_000
"""The search for ways in is the dearest step, and plants are slow. At 30 Hz it runs in every third frame."""
STAYS_FREE_NS, LEAST_MOVE_M = 5 * 10**9, 0.003
"""A corridor that was seen free is trusted while an arm lines up, if TF has moved by more than its jitter."""
GUESSED_DEPTH_M = 1.0

Search = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""`grasp.find_approaches`, given all but the earlier approaches."""


class Tracker:
    """Ids are `prefix` and a number that only rises, so none is used twice. One thread at a time may use it."""

    def __init__(self, prefix: str = "", capacity: int = CAPACITY) -> None:
        self._prefix, self._capacity, self._next_number = prefix, capacity, 1
        self._settings = PipelineSettings()
        self._clock = Clock()
        self._canopy: dict[float, CanopyGrid] = {}
        self.clear_map()

    def clear_map(self) -> None:
        """Forgets every fruit, with its failures, and any fault of the robot."""
        self._tracks, self._check = Tracks(self._capacity), RobotCheck(self._capacity)
        self._localiser: Localiser | None = None
        self._rows = np.zeros(0, int)
        """Of the last frame's fruit."""
        self._inherited: list[FailedPlace] = []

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
        rows = self._tracks.find(number_in(fruit_id, self._prefix) or -1)
        self._tracks.failures[rows] += 1
        return bool(len(rows))

    def failed_places(self) -> list[FailedPlace]:
        """What another tracker in the same fixed frame needs to go on counting failures."""
        return self._inherited + failed_places(self._tracks)

    def inherit_failures(self, places: Sequence[FailedPlace]) -> None:
        self._inherited = list(places)

    def fruit_map(self) -> FruitMap:
        """Every mapped fruit, oldest first. Without a fixed frame, it is in that of the first results."""
        return read_map(self._tracks, self._prefix, self._clock.frames, self._settings.max_attempts)

    def canopy_grid(self, cell_m: float) -> CanopyGrid:
        if cell_m not in self._canopy:
            self._canopy = {cell_m: CanopyGrid(cell_m)}
        return self._canopy[cell_m]

    def foresee(self, frame: RgbdFrame, settings: PipelineSettings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centres, spans and ripeness that the steady fruit should have in `frame`, in its optical frame."""
        tracks = self._tracks
        rows = tracks.live[tracks.settled[tracks.live] >= STEADY_FRAMES]
        elapsed_s = self._clock.elapsed_s(frame)
        if self._localiser is None or elapsed_s is None:
            return np.zeros((0, 3)), np.zeros(0), np.zeros(0)
        pose = self._localiser.predict(fixed_pose_of(frame, settings), elapsed_s)
        return moved(tracks.positions_m[rows], np.linalg.inv(pose)), tracks.spans_m[rows], tracks.ripeness[rows]

    def approaches(self, wanted: np.ndarray, search: Search) -> np.ndarray:
        """The ways in to the `wanted` fruit of the last frame, in its optical frame. `search` finds them when due.

        They are kept, also for when the camera is too near to see them. A camera that moves may get the sky behind a
        corridor that it has just seen free. Where it has not moved, it is the scene that changed.
        """
        assert self._localiser
        tracks, rows, rotation = self._tracks, self._rows[wanted], self._localiser.pose[:3, :3]
        if (tracks.search_due_ns[rows] <= tracks.now_ns).any():
            travel_m = self._localiser.travel_m
            has_moved = travel_m - tracks.seen_free_at_m[rows] > LEAST_MOVE_M
            trusted = has_moved & (tracks.now_ns - tracks.seen_free_ns[rows] < STAYS_FREE_NS)
            found, seen_free = search(np.where(trusted[:, None], tracks.approaches[rows] @ rotation, np.nan))
            tracks.approaches[rows] = found @ rotation.T
            tracks.seen_free_ns[rows[seen_free]], tracks.seen_free_at_m[rows[seen_free]] = tracks.now_ns, travel_m
            tracks.search_due_ns[rows] = tracks.now_ns + APPROACH_STANDS_NS
        return tracks.approaches[rows] @ rotation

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
        if (doubts := doubtful(tomatoes, seen, fix, tracks.mapped, frame, tf is not None)).any():
            tomatoes = tomatoes.without_positions(doubts)
            seen = Sightings.of(tomatoes, camera)

        rows = self._rows = self._rows_for(fix, len(seen))
        occluded_before = tracks.occluded_probs[rows]
        add_looks(tracks, rows, tomatoes, seen.ripeness)
        tracked = self._add_geometry(tomatoes, seen, fix, tf, view_limits(camera))
        if tf is not None and frame.camera and not frame.fault and not self.fault:
            tracked = keep_near_fruit(tracked, seen, frame, tracks, rows, occluded_before, self._localiser)
        if not frame.blindness and not self.fault and self._pose_is_sure(fix, seen, tf):
            missing = tracks.located_frames[fix.rows] < self._clock.frames
            if len(gone := find_gone(tracks, fix.rows[missing], fix.to_optical, frame)):
                self._end(gone)
        return tracked

    def _advance(self, frame: RgbdFrame) -> float:
        """Moves the clock on, and ends the tracks that have been unseen for too long. Returns the seconds elapsed."""
        tracks, elapsed_s = self._tracks, self._clock.elapsed_s(frame)
        self._clock.tick(frame)
        tracks.now_ns = self._clock.stamp_ns
        stale = self._clock.too_old(tracks.seen_ns[tracks.live], tracks.seen_frames[tracks.live])
        if elapsed_s is None or stale.all():
            self.reset()
        elif stale.any():
            self._end(tracks.live[stale])
        return elapsed_s or 0.0

    def _end(self, rows: np.ndarray) -> None:
        self._check.forget(rows)
        self._tracks.end(rows, keep_glimpses=bool(self._localiser and self._localiser.has_tf) and not self.fault)

    def _rows_for(self, fix: Fix, count: int) -> np.ndarray:
        """The row of each detection: its match, or a new one."""
        tracks, rows = self._tracks, np.full(count, -1)
        rows[fix.new] = matched = fix.matched_rows
        # While it was out of sight another fruit may have taken its place, so it must earn its trust again.
        returned = matched[~tracks.is_live[matched] | (self._clock.frames - tracks.seen_frames[matched] > 2)]
        tracks.sightings[returned], tracks.settled[returned] = 0, 0
        if fresh := count - len(matched):
            rows[rows < 0] = tracks.add(self._next_number + np.arange(fresh))
            self._next_number += fresh
        tracks.seen_ns[rows], tracks.seen_frames[rows] = self._clock.stamp_ns, self._clock.frames
        tracks.follow(rows)
        return rows

    def _add_geometry(
        self, tomatoes: Tomatoes, seen: Sightings, fix: Fix, tf: np.ndarray | None, limits: np.ndarray
    ) -> Tomatoes:
        assert self._localiser
        tracks, rows, located, to_optical = self._tracks, self._rows, seen.located, fix.to_optical
        surprises_m = np.full(len(rows), np.nan)
        surprises_m[fix.new] = fix.surprises_m
        if tf is not None:
            clear = (located & ~seen.occluded).nonzero()[0]
            witnesses = rows[clear], tracks.numbers[rows[clear]], seen.positions_m[clear], seen.variances_m2[clear]
            strayed = self._check.update(*witnesses, tf, self._clock.stamp_ns / 1e9, self._localiser.travel_m)
            surprises_m[clear[strayed]] = np.inf

        # A box without depth stays at the depth that it had, or is put among the others.
        depths_m, measured_m = seen.positions_m[:, 2], seen.positions_m[located]
        if len(measured_m) < len(rows):
            guesses_m = np.full(
                len(rows), measured_m[:, 2].sum() / len(measured_m) if len(measured_m) else GUESSED_DEPTH_M
            )
            guesses_m[fix.new] = np.maximum(moved(tracks.box_points_m[fix.matched_rows], to_optical)[:, 2], NEAREST_M)
            depths_m = np.where(located, depths_m, guesses_m)
            tracks.settled[rows[~located]] = np.maximum(tracks.settled[rows[~located]] - 1, 0)
        tracks.box_points_m[rows] = moved(seen.rays * depths_m[:, None], fix.pose)
        tracks.box_sizes_m[rows] = seen.sizes * depths_m

        measured = rows[located]
        columns = seen.variances_m2[located], seen.diameters_m[located], surprises_m[located]
        add_positions(tracks, measured, moved(measured_m, fix.pose), *columns)
        tracks.located_frames[measured] = self._clock.frames
        tracks.spans_m[measured], tracks.seen_empty[measured] = np.fmax(tomatoes.spans_m, seen.diameters_m)[located], 0
        positions_m = np.where(located[:, None], moved(tracks.positions_m[rows], to_optical), np.nan)
        steady = located & (tracks.settled[rows] >= STEADY_FRAMES)
        if not self.fault:
            confirmed = (surprises_m < SETTLED_M) & (tracks.agreements[rows] >= STEADY_FRAMES - 1)
            covariances_m2 = tomatoes.covariances_m2[confirmed]
            put_on_map(tracks, rows[confirmed], positions_m[confirmed], covariances_m2, self._localiser)
            if self._inherited:
                self._inherited = hand_over(self._inherited, tracks, rows[confirmed])

        # Where the image no longer holds the way in, the one found before stands.
        radii_m = tracks.diameters_m[rows, None] / 2 + self._settings.gripper_margin
        near = positions_m[:, 2:] < corridors.nearest_view_m(radii_m, limits)
        return tomatoes.with_columns(
            ids=ids_of(self._prefix, tracks.numbers[rows]),
            maturity_probs=tracks.maturity_probs[rows],
            ripeness=tracks.ripeness[rows],
            occluded_probs=tracks.occluded_probs[rows],
            positions_m=positions_m,
            diameters_m=np.where(located, tracks.diameters_m[rows], np.nan),
            steady=steady,
            approaches=np.where(near, tracks.approaches[rows] @ fix.pose[:3, :3], np.nan),
            failures=tracks.failures[rows],
        )

    def _pose_is_sure(self, fix: Fix, seen: Sightings, tf: np.ndarray | None) -> bool:
        assert self._localiser
        if tf is None:
            return bool((fix.surprises_m < SETTLED_M).any())
        return self._localiser.slack_m < (MOST_SLACK_M if len(fix.new) == len(seen) else SURE_SLACK_M)


def fixed_pose_of(frame: RgbdFrame, settings: PipelineSettings) -> np.ndarray | None:
    return frame.pose if frame.fixed_pose is None and settings.fixed_frame else frame.fixed_pose

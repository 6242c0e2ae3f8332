"""Where the camera is among the fruit.

Fruit hang still, so they are landmarks. TF, or else the camera's last velocity, predicts its pose; the detections are
matched with the tracks from there; and the matched fruit correct the pose. If few match, other poses are tried.
Poses lead from the optical frame to the tracker's own frame.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rgbd_perception.targets.geometry import distances, lengths, moved, spread_m
from rgbd_perception.targets.track.matching import SAME_SHIFT, common_shift, match, unlikeness
from rgbd_perception.targets.track.motion import find_constellation, fit_small_motion, rigid, turn_of
from rgbd_perception.targets.track.sightings import Sightings
from rgbd_perception.targets.track.smoothing import SETTLED_M
from rgbd_perception.targets.track.tracks import Tracks

LEAST_WITNESSES = 3
"""This many fruit must agree on a motion for it to be the camera's."""
ONE_TRUSS_M = 0.08
"""Fruit that spread less than this around their middle may all swing together, so they do not overrule TF."""
ODOMETRY_DRIFT = 0.03
"""The share of the distance travelled by which TF may err: wheel odometry's usual 2%, and a margin."""
ENOUGH_SURE = 0.6
"""With this share of the possible matches sure, no other pose is tried."""
CLEARLY_BETTER = 1.3
"""Another pose must have this many times the sure matches, those with mapped fruit counting twice."""
MOST_UNLIKE = 0.35
"""Of two sightings of one fruit, by `matching.unlikeness`."""
MATCH_AGAIN_M = 0.008
"""A correction this large, in metres or radians, may bring more fruit inside their gates."""
UNMAPPED_HANDICAP = 0.3
"""A young track gives way to a mapped fruit, which it may have been all along."""
VELOCITY_TIME_S = 0.07
"""The velocity is a mean over about this long."""
WIDEST_TURN_RAD = np.radians(45)
SMALL_JUMP_M, BEYOND_CHANCE = 0.1, 5
"""To move the camera further than SMALL_JUMP_M from where TF and its drift allow, BEYOND_CHANCE fruit must agree."""


@dataclass(frozen=True)
class Fix:
    """A pose, and the matches that go with it."""

    pose: np.ndarray
    to_optical: np.ndarray
    """Its inverse."""
    rows: np.ndarray
    """The tracks that should be in view."""
    expected: Sightings
    """How they looked from the pose at which they were matched."""
    old: np.ndarray
    """Indices into `rows`, each with its detection in `new`."""
    new: np.ndarray
    matched_rows: np.ndarray
    """`rows[old]`."""
    surprises_m: np.ndarray
    """For each match, how far the fruit moved on its own; NaN without depth."""
    sure: int
    """How many matches lie well inside their gate."""
    confirmed: int
    """How many of those are with mapped fruit."""


class Localiser:
    def __init__(self, pose: np.ndarray) -> None:
        self.pose = pose
        self.travel_m = 0.0
        """The length of the camera's path, by TF."""
        self.blind_m = 0.0
        """The part of it with no mapped fruit in view, over which drift builds up in the map."""
        self.slack_m = 0.0
        """How far TF may have drifted since fruit last confirmed the pose."""
        self._velocity = np.zeros((2, 3))
        """In the optical frame: a rotation vector and a translation, each a second."""
        self.tf: np.ndarray | None = None
        """The latest pose in the fixed frame."""
        self._drift = np.eye(4)
        """From the fixed frame to the tracker's."""

    @property
    def has_tf(self) -> bool:
        return self.tf is not None

    def stop(self) -> None:
        self._velocity = np.zeros((2, 3))

    def predict(self, tf: np.ndarray | None, elapsed_s: float) -> np.ndarray:
        return self.pose @ rigid(*self._velocity * elapsed_s) if tf is None else self._drift @ tf

    def update(
        self, tracks: Tracks, seen: Sightings, limits: np.ndarray, tf: np.ndarray | None, elapsed_s: float
    ) -> Fix:
        step_m = 0.0
        if tf is not None:
            step_m = 0.0 if self.tf is None else math.dist(tf[:3, 3], self.tf[:3, 3])
            self.travel_m, self.slack_m = self.travel_m + step_m, self.slack_m + ODOMETRY_DRIFT * step_m
            self.tf = tf
        predicted = self.predict(tf, elapsed_s)
        rows = tracks.near(predicted)

        def fix_from(pose: np.ndarray) -> Fix:
            return self._fix(tracks, rows, seen, limits, pose, tf is not None)

        fix = fix_from(predicted)
        for pose, least_sure in self._other_poses(tracks, rows, seen, fix, tf is not None, elapsed_s):
            other = fix_from(pose)
            if other.sure >= least_sure and other.sure + other.confirmed > CLEARLY_BETTER * (fix.sure + fix.confirmed):
                fix = other
                if fix.sure >= ENOUGH_SURE * min(len(seen), len(fix.rows)):
                    break

        if elapsed_s > 0:
            step = np.linalg.inv(self.pose) @ fix.pose
            gain = min(1, elapsed_s / VELOCITY_TIME_S)
            self._velocity += gain * (np.array([turn_of(step), step[:3, 3]]) / elapsed_s - self._velocity)
        self.pose = fix.pose
        if tf is not None:
            self._drift = fix.pose @ np.linalg.inv(tf)
            if fix.confirmed:
                self.slack_m = 0.0
            else:
                self.blind_m += step_m
        return fix

    def _fix(
        self, tracks: Tracks, near: np.ndarray, seen: Sightings, limits: np.ndarray, pose: np.ndarray, has_tf: bool
    ) -> Fix:
        """Matches from `pose`, and corrects it. After a large correction, it does both once more."""
        for _ in range(2):
            rows, expected = tracks.expected(near, np.linalg.inv(pose), limits)
            old, new = match(expected, seen, UNMAPPED_HANDICAP * ~tracks.mapped[rows])
            matched_from, matched, positions_m = pose, rows[old], seen.positions_m[new]
            has_depth = expected.located[old] & seen.located[new]
            points_m = moved(positions_m[has_depth], pose)
            many = len(points_m) >= LEAST_WITNESSES
            overrules_tf = has_tf and many and spread_m(points_m) > ONE_TRUSS_M
            if len(points_m):
                homes_m = tracks.homes_m[matched[has_depth]]
                weights = 1 / (expected.variances_m2[old] + seen.variances_m2[new])[has_depth]
                if overrules_tf or not has_tf:
                    pose = fit_small_motion(points_m, homes_m, weights) @ pose
                else:
                    shift_m = weights @ (homes_m - points_m) / weights.sum()
                    pose = _shift(shift_m * min(1, self.slack_m / (math.hypot(*shift_m) + 1e-9))) @ pose
            elif len(old) and not has_tf:
                pose = _follow_boxes(tracks.box_points_m[matched], seen.rays[new], pose)
            if len(old) == min(len(rows), len(seen)) or np.abs(pose - matched_from).max() < MATCH_AGAIN_M:
                break
        to_optical, places_m = np.linalg.inv(pose), tracks.positions_m[matched]
        gaps_m = lengths(moved(positions_m, pose) - places_m)
        # One or two fruit explain any motion of their own, so they are judged against the prediction.
        surprises_m = gaps_m if many else lengths(moved(positions_m, matched_from) - places_m)
        sure = gaps_m < SETTLED_M
        if len(points_m) < len(matched):
            points_m = moved(tracks.box_points_m[matched], to_optical)
            box_gaps = lengths(points_m[:, :2] / np.maximum(points_m[:, 2:], 1e-3) - seen.centres[new])
            sure |= ~has_depth & (box_gaps < SAME_SHIFT * seen.sizes[new])
        counts = int(sure.sum()), int(tracks.mapped[matched[sure]].sum())
        return Fix(pose, to_optical, rows, expected, old, new, matched, surprises_m, *counts)

    def _other_poses(
        self, tracks: Tracks, near: np.ndarray, seen: Sightings, fix: Fix, has_tf: bool, elapsed_s: float
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Poses to try if `fix` explains too little, simplest first. Each has the sure matches that it needs."""
        enough = max(ENOUGH_SURE * min(len(seen), len(fix.rows)), 1)
        if not len(seen) or (fix.sure >= enough and (fix.confirmed or not self.blind_m)):
            return
        if len(tracks.live) and fix.sure < enough:  # TF has jumped, or the camera has stopped.
            least_sure = ENOUGH_SURE * min(len(seen), len(tracks.live))
            yield self.predict(None, elapsed_s) if has_tf else self.pose, least_sure

        located = np.flatnonzero(seen.located)
        located = located[seen.variances_m2[located].argsort()]
        rows = near[np.isfinite(tracks.diameters_m[near])]
        if fix.sure >= enough:  # Only young tracks matched: are they mapped fruit, displaced by drift?
            rows = rows[tracks.mapped[rows]]
        if len(located) and len(rows):
            points_m, places_m = moved(seen.positions_m[located], fix.pose), tracks.positions_m[rows]
            gaps_m = distances(places_m, points_m)
            unlike = unlikeness(tracks.diameters_m[rows], tracks.recent_ripeness(rows), seen)[:, located]
            slacks_m = tracks.mapped[rows] * ODOMETRY_DRIFT * (self.blind_m - tracks.blind_at_m[rows]) + self.slack_m
            drifted = np.flatnonzero((unlike[:, 0] < MOST_UNLIKE) & (gaps_m[:, 0] < slacks_m) & tracks.mapped[rows])
            for row in drifted[gaps_m[drifted, 0].argsort()][:LEAST_WITNESSES]:
                yield _shift(places_m[row] - points_m[0]) @ fix.pose, min(len(drifted), LEAST_WITNESSES)
            # Of two like candidates, the nearer is the likelier.
            motion = find_constellation(points_m, places_m, np.where(unlike < MOST_UNLIKE, unlike + gaps_m, np.inf))
            if motion is not None and np.linalg.norm(turn_of(motion)) < WIDEST_TURN_RAD:
                jump_m = lengths(moved(points_m, motion) - points_m).max()
                doubtful = has_tf and jump_m > SMALL_JUMP_M + slacks_m.max()
                yield motion @ fix.pose, max(BEYOND_CHANCE if doubtful else LEAST_WITNESSES, len(located) / 4)

        if len(located) < LEAST_WITNESSES and len(fix.rows) and not has_tf:  # Boxes alone: take it for a turn.
            right, down = common_shift(fix.expected, seen)
            yield fix.pose @ rigid(np.array([down, -right, 0]), np.zeros(3)), LEAST_WITNESSES


def _shift(shift_m: np.ndarray) -> np.ndarray:
    return rigid(np.zeros(3), shift_m)


def _follow_boxes(box_points_m: np.ndarray, rays: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """The pose from which the tracks' boxes lie on `rays`, each at the depth that it had."""
    depths_m = moved(box_points_m, np.linalg.inv(pose))[:, 2:]
    return fit_small_motion(moved(rays * depths_m, pose), box_points_m, np.ones(len(rays))) @ pose

"""What is known of each followed fruit, and how a new sighting adds to it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_perception.results import Tomatoes

STEADY_FRAMES = 3
SETTLED_M = 0.012
"""A position this near to its track's agrees with it: four standard errors of a Kinect V2 at 1.5 m."""
LEAST_MATURITY_GAIN, OCCLUSION_GAIN, LEAST_POSITION_GAIN = 0.1, 0.6, 0.3
"""The weight of the newest frame in each running mean."""


@dataclass
class Tracks:
    """Parallel arrays, a row a fruit. A frame's detections are tracks that were seen once and have no number yet."""

    numbers: np.ndarray
    seen_ns: np.ndarray
    sightings: np.ndarray
    centres_px: np.ndarray
    sizes_px: np.ndarray
    maturity_probs: np.ndarray
    occluded_probs: np.ndarray
    positions_m: np.ndarray
    """In the optical frame; NaN until located."""
    diameters_m: np.ndarray
    variances_m2: np.ndarray
    settled: np.ndarray
    """Frames in which the measured position agreed with the track's, less those without one."""

    @staticmethod
    def of(tomatoes: Tomatoes, stamp_ns: int) -> Tracks:
        count, low, high = len(tomatoes), tomatoes.boxes_xyxy[:, :2], tomatoes.boxes_xyxy[:, 2:]
        return Tracks(
            numbers=np.zeros(count, np.int64),
            seen_ns=np.full(count, stamp_ns, np.int64),
            sightings=np.ones(count, np.int64),
            centres_px=(low + high).astype(float) / 2,
            sizes_px=(high - low).max(axis=1).astype(float),
            maturity_probs=tomatoes.maturity_probs.astype(float),
            occluded_probs=tomatoes.occluded_probs.astype(float),
            positions_m=tomatoes.positions_m.astype(float),
            diameters_m=tomatoes.diameters_m.astype(float),
            variances_m2=np.trace(tomatoes.covariances_m2, axis1=1, axis2=2),
            settled=tomatoes.located.astype(np.int64),
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray | slice) -> Tracks:
        return Tracks(*(column[rows] for column in vars(self).values()))

    def __setitem__(self, rows: np.ndarray, other: Tracks) -> None:
        for name, column in vars(self).items():
            column[rows] = getattr(other, name)

    def __add__(self, other: Tracks) -> Tracks:
        return Tracks(*(np.concatenate([column, getattr(other, name)]) for name, column in vars(self).items()))


def merged(tracks: Tracks, seen: Tracks) -> Tracks:
    """`seen`, with what its tracks knew."""
    seen.numbers, seen.sightings = tracks.numbers, tracks.sightings + 1
    gain = np.maximum(1 / seen.sightings, LEAST_MATURITY_GAIN)[:, None]
    seen.maturity_probs = _blend(tracks.maturity_probs, seen.maturity_probs, gain)
    seen.occluded_probs = _blend(tracks.occluded_probs, seen.occluded_probs, OCCLUSION_GAIN)

    agrees = np.linalg.norm(seen.positions_m - tracks.positions_m, axis=1) < SETTLED_M
    unlocated = np.isnan(seen.diameters_m)
    seen.settled[:] = 1
    seen.settled[agrees] = np.minimum(tracks.settled[agrees] + 1, 2 * STEADY_FRAMES)
    seen.settled[unlocated] = np.maximum(tracks.settled[unlocated] - 1, 0)

    kalman_gain = np.maximum(tracks.variances_m2 / (tracks.variances_m2 + seen.variances_m2), LEAST_POSITION_GAIN)
    for name, gain in (
        ("positions_m", kalman_gain[:, None]),
        ("diameters_m", kalman_gain),
        ("variances_m2", kalman_gain),
    ):
        old, new = getattr(tracks, name), getattr(seen, name)
        new[agrees], new[unlocated] = _blend(old, new, gain)[agrees], old[unlocated]
    return seen


def _blend(old: np.ndarray, new: np.ndarray, gain: np.ndarray | float) -> np.ndarray:
    return old + gain * (new - old)

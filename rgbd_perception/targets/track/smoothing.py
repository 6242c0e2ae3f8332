"""How a sighting adds to what its track knew."""

from __future__ import annotations

import numpy as np

from rgbd_perception.results import Tomatoes
from rgbd_perception.targets.geometry import between, lengths
from rgbd_perception.targets.track.tracks import Tracks

STEADY_FRAMES = 3
MOST_SETTLED = 2 * STEADY_FRAMES
SETTLED_M = 0.012
"""A position this near to its track's agrees with it: four standard errors of a Kinect V2 at 1.5 m."""
SHARP_M = 0.003
"""Positions with a larger standard error, such as a beef fruit's, are averaged over that many times more frames."""
LEAST_RIPENESS_GAIN, OCCLUSION_GAIN, LEAST_POSITION_GAIN, LEAST_HOME_GAIN = 0.1, 0.6, 0.3, 0.02
"""The weight of the newest frame in each running mean."""


def add_looks(tracks: Tracks, rows: np.ndarray, seen: Tomatoes, ripeness: np.ndarray) -> None:
    """What colour shows: ripeness and occlusion."""
    tracks.sightings[rows] = sightings = tracks.sightings[rows] + 1
    gain = np.maximum(1 / sightings, LEAST_RIPENESS_GAIN)
    _blend(tracks.maturity_probs, rows, seen.maturity_probs, gain[:, None])
    _blend(tracks.ripeness, rows, ripeness, gain)
    _blend(tracks.occluded_probs, rows, seen.occluded_probs, np.maximum(gain, OCCLUSION_GAIN))
    tracks.scores[rows] = seen.scores


def add_positions(
    tracks: Tracks,
    rows: np.ndarray,
    positions_m: np.ndarray,
    variances_m2: np.ndarray,
    diameters_m: np.ndarray,
    surprises_m: np.ndarray,
) -> None:
    """Of located fruit. `surprises_m` is how far each is from where it was expected: NaN for a new one."""
    agrees = surprises_m < SETTLED_M
    tracks.settled[rows] = settled = np.where(agrees, np.minimum(tracks.settled[rows] + 1, MOST_SETTLED), 1)
    tracks.agreements[rows] += agrees
    before_m2 = tracks.variances_m2[rows]
    kalman_gain = before_m2 / (before_m2 + variances_m2)
    slowing = between(SHARP_M / np.sqrt(variances_m2), 2 / settled, 1)
    gain = np.where(agrees, np.maximum(kalman_gain, LEAST_POSITION_GAIN) * slowing, 1)
    # A fruit may swing, but keeps its size: one poor box must not make it a stranger to the next good one.
    size_gain = np.where(tracks.mapped[rows], np.minimum(gain, LEAST_POSITION_GAIN), gain)
    _blend(tracks.positions_m, rows, positions_m, gain[:, None])
    _blend(tracks.variances_m2, rows, variances_m2, gain)
    _blend(tracks.diameters_m, rows, diameters_m, size_gain)

    # A swinging fruit keeps its home. One that has come to rest elsewhere, or has none yet, starts a new one.
    away = lengths(positions_m - tracks.homes_m[rows]) > SETTLED_M
    starts = away & (~tracks.mapped[rows] | (settled == MOST_SETTLED))
    weights = (starts | ~away) / variances_m2
    totals = np.minimum(tracks.home_weights[rows] * ~starts, 1 / (LEAST_HOME_GAIN * variances_m2)) + weights
    tracks.home_weights[rows] = totals
    _blend(tracks.homes_m, rows, positions_m, (weights / totals)[:, None])


def _blend(column: np.ndarray, rows: np.ndarray, new: np.ndarray, gain: np.ndarray) -> None:
    """At a gain of 1, the old value may be NaN."""
    old = column.take(rows, axis=0)
    column[rows] = np.where(gain < 1, old + gain * (new - old), new)

"""Counts of failed picks that outlive a tracker. Ids do not, so a count passes to the fruit found in its place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rgbd_perception.targets.geometry import distances
from rgbd_perception.targets.track.tracks import Tracks


class FailedPlace(NamedTuple):
    """Where a fruit hung in the fixed frame, and how often a pick of it failed."""

    centre_m: tuple[float, float, float]
    failures: int


def failed_places(tracks: Tracks) -> list[FailedPlace]:
    rows = tracks.mapped_rows
    rows = rows[(tracks.failures[rows] > 0) & ~tracks.gone[rows]]
    return list(map(FailedPlace, map(tuple, tracks.reported_m[rows].tolist()), tracks.failures[rows].tolist()))


def hand_over(places: Sequence[FailedPlace], tracks: Tracks, rows: np.ndarray) -> list[FailedPlace]:
    """Gives each place's count to the fruit of `rows` that holds it. Returns the places that none does."""
    gaps_m = distances(tracks.reported_m[rows], np.array([place.centre_m for place in places]))
    holds = gaps_m < tracks.diameters_m[rows, None] / 2
    tracks.failures[rows] += holds @ np.array([place.failures for place in places])
    return [place for place, taken in zip(places, holds.any(axis=0), strict=True) if not taken]

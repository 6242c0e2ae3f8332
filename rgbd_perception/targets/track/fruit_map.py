"""The map as users get it: which fruit are on it, where, and in what state."""

from __future__ import annotations

import re

import numpy as np

from rgbd_perception.results import FRUIT_STATES, FruitMap
from rgbd_perception.targets.geometry import moved
from rgbd_perception.targets.track.localise import Localiser
from rgbd_perception.targets.track.tracks import MAP_RANGE_M, Tracks

SEEN, UNSEEN, GONE, FAILED = map(FRUIT_STATES.index, ("seen", "unseen", "gone", "failed"))


def put_on_map(
    tracks: Tracks, rows: np.ndarray, positions_m: np.ndarray, covariances_m2: np.ndarray, localiser: Localiser
) -> None:
    """From the optical frame to the fixed frame or, without one, to the frame of the first results."""
    pose, near = localiser.pose if localiser.tf is None else localiser.tf, positions_m[:, 2] < MAP_RANGE_M
    rows = rows[near]
    tracks.mapped[rows], tracks.reported_m[rows] = True, moved(positions_m[near], pose)
    tracks.reported_covariances_m2[rows] = pose[:3, :3] @ covariances_m2[near] @ pose[:3, :3].T
    tracks.reported_at_m[rows], tracks.blind_at_m[rows] = localiser.travel_m, localiser.blind_m


def read_map(tracks: Tracks, prefix: str, frame_count: int, max_attempts: int) -> FruitMap:
    rows = tracks.mapped_rows
    failed, seen = tracks.failures[rows] >= max_attempts, tracks.seen_frames[rows] == frame_count
    return FruitMap(
        ids=ids_of(prefix, tracks.numbers[rows]),
        positions_m=tracks.reported_m[rows],
        covariances_m2=tracks.reported_covariances_m2[rows],
        diameters_m=tracks.diameters_m[rows],
        ripeness=tracks.ripeness[rows],
        classes=2 * tracks.maturity_probs[rows].argmax(axis=1) + (tracks.occluded_probs[rows] > 0.5),
        scores=tracks.scores[rows],
        states=np.select([tracks.gone[rows], failed, seen], [GONE, FAILED, SEEN], UNSEEN),
    )


def ids_of(prefix: str, numbers: np.ndarray) -> np.ndarray:
    return np.array([f"{prefix}{number}" for number in numbers.tolist()], str)


def number_in(fruit_id: str, prefix: str) -> int | None:
    """None for text that `ids_of` cannot have made."""
    found = re.fullmatch(re.escape(prefix) + "([1-9][0-9]{0,17})", fruit_id)
    return int(found[1]) if found else None

"""Measured positions that the map shows to be wrong, or can better. Such a fruit keeps its box and its id."""

from __future__ import annotations

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import Tomatoes
from rgbd_perception.targets.geometry import distances
from rgbd_perception.targets.locate.samples import cut_sides
from rgbd_perception.targets.track.localise import Fix
from rgbd_perception.targets.track.matching import LEAST_DIAMETER_RATIO
from rgbd_perception.targets.track.sightings import Sightings

PART_OF_BOX = 0.7
"""A fruit is only part of a box if its size is less than this share of the box's."""
OVERFILLS_WITHIN_M = 0.26
WIDEST_BOX = 0.3
"""As x / z: a round fruit at 0.2 m. The nearer it is, the more a small error of its box moves its centre."""


def doubtful(
    tomatoes: Tomatoes, seen: Sightings, fix: Fix, mapped: np.ndarray, frame: RgbdFrame, has_tf: bool
) -> np.ndarray:
    """Which of the detections. `mapped` is that column of the tracks."""
    known = mapped[fix.matched_rows]
    old, new = fix.old[known], fix.new[known]
    doubts = _spans_several(seen, new, fix)
    # A sphere through the small part that shows of a hidden fruit.
    doubts[new] = seen.occluded[new] & (seen.diameters_m[new] < LEAST_DIAMETER_RATIO * fix.expected.diameters_m[old])
    # A fruit that is too near to be measured, which close_up.py will place.
    if has_tf and len(near := new[seen.positions_m[new, 2] < OVERFILLS_WITHIN_M]):
        doubts[near] |= overfills(tomatoes.boxes_xyxy[near], seen.sizes[near], frame)
    return doubts


def overfills(boxes_xyxy: np.ndarray, sizes: np.ndarray, frame: RgbdFrame) -> np.ndarray:
    """Whether each box is cut by the image's edge, or too wide to be trusted. `sizes` is as in `Sightings`."""
    return cut_sides(boxes_xyxy, frame.size).any(axis=1) | (sizes > WIDEST_BOX)


def _spans_several(seen: Sightings, recognised: np.ndarray, fix: Fix) -> np.ndarray:
    """In blur, one new box may hold two or more known fruit, which then have no box of their own."""
    new, missing = seen.located.copy(), fix.expected.located.copy()
    new[recognised], missing[fix.old] = False, False
    if not new.any() or missing.sum() < 2:
        return np.zeros(len(seen), bool)
    held = distances(fix.expected.positions_m[missing], seen.positions_m) < seen.diameters_m * PART_OF_BOX
    smaller = fix.expected.diameters_m[missing, None] < PART_OF_BOX * seen.sizes * seen.positions_m[:, 2]
    return new & ((held & smaller).sum(axis=0) >= 2)

"""Which detection is which track. The arrays here are (track, detection)."""

from __future__ import annotations

import numpy as np
from scipy.optimize import linear_sum_assignment

from rgbd_perception.targets.geometry import distances
from rgbd_perception.targets.track.sightings import Sightings

GATE = 0.6
"""How far a fruit may be from where its track expects it, in diameters or, without depth, in box sizes."""
WIDEST_GATE = 0.9
"""Uncertain positions widen the gate, but never to a whole diameter, where the next fruit may hang."""
LEAST_BOX_RATIO, LEAST_DIAMETER_RATIO = 0.45, 0.65
"""A leaf can halve a box. Diameters err by a few percent, and by up to a third where two fruit share a box."""
MOST_RIPENESS_STEP = 0.45
"""More than the step from one maturity to the next, which glare can cause, and less than two."""
NO_MATCH_COST = 1.2
"""Little more than that of the worst match, so that two doubtful matches cannot outbid a sure one."""
BOX_WORTH = 0.004
"""A match by the box alone counts so little that it never displaces one by depth. Otherwise a fruit's second box, which
has no position, would take its id."""
SAME_SHIFT = 0.25
"""Two boxes moved alike if their shifts differ by less than this, in box sizes."""


def match(expected: Sightings, seen: Sightings, handicaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of `expected` and of `seen` that are the same fruit. A track with a handicap gives way to one without."""
    if not len(expected) or not len(seen):
        return np.zeros(0, int), np.zeros(0, int)
    sizes, seen_sizes = expected.sizes[:, None], seen.sizes
    larger = np.maximum(sizes, seen_sizes)
    box_ratio = np.minimum(sizes, seen_sizes) / larger
    box_gap = distances(expected.centres, seen.centres) / larger
    box_cost = box_gap + 0.5 * (1 - box_ratio)
    by_box = (box_cost < GATE) & (box_ratio > LEAST_BOX_RATIO)

    smaller_m, diameter_ratio = _compare_diameters(expected.diameters_m, seen)
    gap = distances(expected.positions_m, seen.positions_m) / smaller_m
    gate = np.minimum(GATE + np.sqrt(expected.variances_m2[:, None] + seen.variances_m2) / smaller_m, WIDEST_GATE)
    # The sphere through a small part of a hidden fruit may be far too small, but it still lies inside the fruit.
    smaller_is_hidden = np.where(seen.diameters_m == smaller_m, seen.occluded, expected.occluded[:, None])
    by_depth = (gap < gate) & ((diameter_ratio > LEAST_DIAMETER_RATIO) | smaller_is_hidden | (gate == WIDEST_GATE))
    depth_cost = gap + np.where(smaller_is_hidden, 0.5, 1.5) * (1 - diameter_ratio)

    has_depth, ripeness_step = np.isfinite(gap), _ripeness_steps(expected.ripeness, seen)
    allowed = (ripeness_step < MOST_RIPENESS_STEP) & np.where(has_depth, by_depth, by_box)
    cost = np.where(has_depth, depth_cost, box_cost) + 0.5 * ripeness_step + handicaps[:, None]
    worth = np.maximum(NO_MATCH_COST - cost, 0.01 * NO_MATCH_COST) * np.where(has_depth, 1, BOX_WORTH)
    old, new = linear_sum_assignment(np.where(allowed, -worth, 0))
    kept = allowed[old, new]
    return old[kept], new[kept]


def unlikeness(diameters_m: np.ndarray, ripeness: np.ndarray, seen: Sightings) -> np.ndarray:
    """0 for fruit of the same diameter and ripeness, wherever they are; NaN without depth."""
    return 1 - _compare_diameters(diameters_m, seen)[1] + _ripeness_steps(ripeness, seen)


def common_shift(expected: Sightings, seen: Sightings) -> np.ndarray:
    """The shift in the image that most detections' likeliest tracks agree on."""
    larger = np.maximum(expected.sizes[:, None], seen.sizes)
    unlike = 1 - np.minimum(expected.sizes[:, None], seen.sizes) / larger + _ripeness_steps(expected.ripeness, seen)
    likeliest = (distances(expected.centres, seen.centres) / larger + 3 * unlike).argmin(axis=0)
    shifts = seen.centres - expected.centres[likeliest]
    moved_alike = distances(shifts, shifts) < SAME_SHIFT * seen.sizes
    return shifts[moved_alike[moved_alike.sum(axis=1).argmax()]].mean(axis=0)


def _compare_diameters(diameters_m: np.ndarray, seen: Sightings) -> tuple[np.ndarray, np.ndarray]:
    """The smaller of each two, and its share of the larger."""
    smaller_m = np.minimum(diameters_m[:, None], seen.diameters_m)
    return smaller_m, smaller_m / np.maximum(diameters_m[:, None], seen.diameters_m)


def _ripeness_steps(ripeness: np.ndarray, seen: Sightings) -> np.ndarray:
    """0 where a track's ripeness is too old to go by."""
    return np.fmax(np.abs(seen.ripeness - ripeness[:, None]), 0)

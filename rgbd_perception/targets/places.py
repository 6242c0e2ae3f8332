"""What a frame says of remembered fruit that it does not locate: some are gone, and some too near for depth."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.targets.corridors import GOLDEN_ANGLE
from rgbd_perception.targets.geometry import lengths, outlines, sight_frames
from rgbd_perception.targets.probe import depth_along

RAYS, CORE = 20, 0.7
"""So many rays look at a place, within this share of the fruit's radius."""
_CORE_XY = (
    CORE * np.sqrt((np.arange(RAYS) + 0.5) / RAYS) * [f(GOLDEN_ANGLE * np.arange(RAYS)) for f in (np.cos, np.sin)]
)
PAST_CENTRE_M = 0.004
"""A ray that ends this far past the centre's depth has passed through the place, noise and all."""
LEAST_THROUGH, MOST_ON_SKIN = 0.5, 0.15
"""A place is empty when at least the first share of rays pass through, and at most the second end on the skin."""
NO_DEPTH_WITHIN_M = 0.6
"""Depth cameras are blind within 0.07 to 0.5 m of the skin. Only nearer than this is a fruit kept without depth."""
MOST_OVERSHOOT, LEAST_FILLED = 0.5, 0.35
"""A box is that of a remembered fruit if it reaches at most so many radii past its outline, and fills that share."""


@dataclass(frozen=True)
class Places:
    """The share of the rays at each place that..."""

    through: np.ndarray
    on_skin: np.ndarray
    in_front: np.ndarray

    @property
    def empty(self) -> np.ndarray:
        return (self.through >= LEAST_THROUGH) & (self.on_skin <= MOST_ON_SKIN)


def look_at_places(centres_m: np.ndarray, diameters_m: np.ndarray, frame: RgbdFrame) -> Places:
    """`centres_m` is in the optical frame. Rays without depth, or out of view, count for nothing."""
    if frame.depth_m is None:
        return Places(*np.zeros((3, len(centres_m))))
    radii_m = diameters_m[:, None] / 2
    points_m = centres_m[..., None] + sight_frames(centres_m)[..., :2] @ _CORE_XY * radii_m[..., None]
    depth_m = depth_along(frame, points_m)
    past_m = (depth_m / np.maximum(points_m[:, 2], 1e-3) - 1) * lengths(centres_m)[:, None]
    through, in_front = past_m > PAST_CENTRE_M, past_m < -1.5 * radii_m
    kinds = np.array([through, ~through & ~in_front, in_front]) & (depth_m > 0)
    return Places(*kinds.sum(axis=2) / RAYS)


def box_offsets_m(centres_m: np.ndarray, spans_m: np.ndarray, boxes: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """How far each box lies beside its remembered fruit, as a vector; NaN if it is not that fruit's box.

    `boxes` and `limits` are as x / z and y / z. Both the box and the fruit's outline end at the image's edges.
    """
    edges = np.arctan(limits)
    outline = outlines(centres_m, spans_m / 2).clip(np.tile(edges[:2], 2), np.tile(edges[2:], 2))
    seen, distances_m = np.arctan(boxes), lengths(centres_m)[:, None]
    beside_m = (seen - outline) * distances_m
    overshoot_m = (beside_m * (-1, -1, 1, 1)).max(axis=1)
    areas = [(box[:, 2:] - box[:, :2]).prod(axis=1) for box in (seen, outline)]
    fits = (overshoot_m < MOST_OVERSHOOT * spans_m / 2) & (areas[0] > LEAST_FILLED * areas[1])
    offsets_m = (sight_frames(centres_m)[..., :2] @ (beside_m[:, :2] + beside_m[:, 2:])[..., None] / 2)[..., 0]
    return np.where(fits[:, None], offsets_m, np.nan)

"""What depth shows at the place of a remembered fruit. It is gone if rays pass through, never if they stop short."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.targets.geometry import lengths, moved, sight_frames, sunflower
from rgbd_perception.targets.probe import depth_along
from rgbd_perception.targets.track.tracks import NEAREST_M, Tracks

RAYS, CORE = 20, 0.7
"""So many rays look at a place, within this share of the fruit's radius."""
_CORE_XY = sunflower(CORE * np.sqrt((np.arange(RAYS) + 0.5) / RAYS))
PAST_CENTRE_M = 0.004
"""A ray that ends this far past the centre's depth has passed through the place, noise and all."""
LEAST_THROUGH, MOST_ON_SKIN = 0.5, 0.15
"""A place is empty when at least the first share of rays pass through, and at most the second end on the skin."""
GONE_FRAMES = 3
GONE_WITHIN_M = 1.5
"""Further away, a small error of the pose makes rays miss a fruit that is there."""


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
    shares = kinds.sum(axis=2) / RAYS
    return Places(shares[0], shares[1], shares[2])


def find_gone(tracks: Tracks, rows: np.ndarray, to_optical: np.ndarray, frame: RgbdFrame) -> np.ndarray:
    """Marks and returns those of `rows` whose place depth has now passed through in GONE_FRAMES frames."""
    if not len(rows):
        return rows
    homes_m = moved(tracks.homes_m[rows], to_optical)
    judged = (
        (tracks.mapped[rows] | ~tracks.is_live[rows]) & (homes_m[:, 2] > NEAREST_M) & (homes_m[:, 2] < GONE_WITHIN_M)
    )
    if not len(rows := rows[judged]):
        return rows
    places = look_at_places(homes_m[judged], tracks.diameters_m[rows], frame)
    tracks.seen_empty[rows] = np.where(places.on_skin > 0.5, 0, tracks.seen_empty[rows] + places.empty)
    gone = rows[tracks.seen_empty[rows] >= GONE_FRAMES]
    tracks.gone[gone] = True
    return gone

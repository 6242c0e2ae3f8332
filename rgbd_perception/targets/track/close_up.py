"""The last centimetres: a fruit that is too near for depth keeps its position from the map, while its box is seen."""

from __future__ import annotations

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import Tomatoes
from rgbd_perception.targets.geometry import lengths, moved, sight_frames
from rgbd_perception.targets.locate.samples import cut_sides
from rgbd_perception.targets.probe import view_limits
from rgbd_perception.targets.track.doubts import overfills
from rgbd_perception.targets.track.localise import Localiser
from rgbd_perception.targets.track.places import MOST_ON_SKIN, look_at_places
from rgbd_perception.targets.track.sightings import Sightings
from rgbd_perception.targets.track.smoothing import MOST_SETTLED, SETTLED_M, STEADY_FRAMES
from rgbd_perception.targets.track.tracks import NEAREST_M, Tracks

NO_DEPTH_WITHIN_M = 0.6
"""Depth cameras are blind within 0.07 to 0.5 m of the skin. Only nearer than this is a fruit kept without depth."""
MOST_OVERSHOOT, LEAST_FILLED = 0.5, 0.35
"""A box is that of a remembered fruit if it reaches at most so many radii past its outline, and fills that share."""
MOSTLY = 0.7
TF_ERROR = 0.015
"""The standard error of the camera's travel since the fruit was last measured, as a share of it."""


def keep_near_fruit(
    tracked: Tomatoes,
    seen: Sightings,
    frame: RgbdFrame,
    tracks: Tracks,
    rows: np.ndarray,
    occluded_before: np.ndarray,
    localiser: Localiser,
) -> Tomatoes:
    """`tracked`, with those positions added. `rows` is its fruit in `tracks`."""
    assert frame.camera is not None and localiser.tf is not None
    kept = np.flatnonzero(~seen.located & tracks.mapped[rows])
    if not len(kept):
        return tracked
    to_optical = np.linalg.inv(localiser.tf)
    centres_m = moved(tracks.reported_m[rows[kept]], to_optical)
    near = (centres_m[:, 2] > NEAREST_M) & (lengths(centres_m) < NO_DEPTH_WITHIN_M)
    if not near.any():
        return tracked
    kept, rows, centres_m = kept[near], rows[kept[near]], centres_m[near]
    offsets_m = _box_offsets_m(centres_m, tracks.spans_m[rows], seen.boxes[kept], view_limits(frame.camera))
    places = look_at_places(centres_m, tracks.diameters_m[rows], frame)
    cut = cut_sides(tracked.boxes_xyxy[kept], frame.size).max(axis=1)
    # Where depth shows the whole place, and yet no fruit was located there, the map does not know better.
    unseen = overfills(tracked.boxes_xyxy[kept], seen.sizes[kept], frame) | (places.on_skin < MOSTLY)
    there = np.isfinite(offsets_m[:, 0]) & unseen & (places.through <= MOST_ON_SKIN) & (places.in_front < 0.5)
    kept, rows, centres_m, offsets_m = kept[there], rows[there], centres_m[there], offsets_m[there]

    # A box in the right place counts as a measurement that agrees. The lack of depth has just taken one away.
    agrees = lengths(offsets_m) < np.minimum(SETTLED_M, tracks.diameters_m[rows] / 3)
    tracks.settled[rows] = np.where(agrees, np.minimum(tracks.settled[rows] + 2, MOST_SETTLED), 0)
    # The detector calls a fruit occluded when the image's edge cuts it, which says nothing of the plant.
    tracks.occluded_probs[rows[cut[there]]] = occluded_before[kept[cut[there]]]

    drift_m = TF_ERROR * (localiser.travel_m - tracks.reported_at_m[rows])
    covariances_m2 = to_optical[:3, :3] @ tracks.reported_covariances_m2[rows] @ localiser.tf[:3, :3]
    covariances_m2 += drift_m[:, None, None] ** 2 * np.eye(3) + offsets_m[:, :, None] * offsets_m[:, None]
    return tracked.with_rows(
        kept,
        positions_m=centres_m,
        covariances_m2=covariances_m2,
        diameters_m=tracks.diameters_m[rows],
        spans_m=tracks.spans_m[rows],
        occluded_probs=tracks.occluded_probs[rows],
        steady=tracks.settled[rows] >= STEADY_FRAMES,
        approaches=tracks.approaches[rows] @ localiser.pose[:3, :3],
    )


def _box_offsets_m(centres_m: np.ndarray, spans_m: np.ndarray, boxes: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """How far each box lies beside its remembered fruit, as a vector; NaN if it is not that fruit's box.

    The box, the fruit's outline and the image's edges are compared as angles from the optical axis.
    """
    middles = np.arctan2(centres_m[:, :2], centres_m[:, 2:])
    halves = np.arcsin(np.minimum(spans_m[:, None] / 2 / np.hypot(centres_m[:, :2], centres_m[:, 2:]), 1))
    box, edges = np.arctan(boxes), np.arctan(limits)
    outline = np.hstack([middles - halves, middles + halves]).clip(np.tile(edges[:2], 2), np.tile(edges[2:], 2))
    beside_m = (box - outline) * lengths(centres_m)[:, None]
    overshoot_m = (beside_m * (-1, -1, 1, 1)).max(axis=1)
    box_area, outline_area = ((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (box, outline))
    fits = (overshoot_m < MOST_OVERSHOOT * spans_m / 2) & (box_area > LEAST_FILLED * outline_area)
    offsets_m = (sight_frames(centres_m)[..., :2] @ (beside_m[:, :2] + beside_m[:, 2:])[..., None] / 2)[..., 0]
    return np.where(fits[:, None], offsets_m, np.nan)

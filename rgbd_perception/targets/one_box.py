"""One box a fruit, as far as depth and tracks can settle it.

From very near, the detector may give one fruit several boxes. track/doubts.py sees to one box around several fruit.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.sparse.csgraph import connected_components

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import Tomatoes
from rgbd_perception.targets.geometry import distances, lengths, unit
from rgbd_perception.targets.locate import locate
from rgbd_perception.targets.track.matching import MOST_RIPENESS_STEP
from rgbd_perception.targets.track.sightings import ripeness_of

SURE_SCORE = 0.5
"""Fainter boxes are never joined, so that a lower `min_score` adds boxes and changes none."""
SAME_FRUIT = 0.55
"""Two spheres are one fruit if their centres are nearer than this share of the sum of their radii."""
CLOSE_UP = 0.12
"""A fruit is close up when its radius is this share of its distance: a round tomato at 0.27 m."""
MOST_OVERHANG = 1.6
"""In radii from the fruit's centre, how far the corner of a box that is part of it may lie: √2, and an error."""
TOUCHING_PX = 2

Foreseen = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The centres, spans and ripeness of the fruit that the tracker expects."""


def one_box_a_fruit(tomatoes: Tomatoes, frame: RgbdFrame, foresee: Callable[[], Foreseen] | None) -> Tomatoes:
    """Joins the boxes that are parts of one fruit. Positions are in the optical frame."""
    if len(tomatoes) < 2 or frame.camera is None:
        return tomatoes
    sure, same = tomatoes.scores >= SURE_SCORE, _same_sphere(tomatoes)
    large = (tomatoes.boxes_xyxy[:, 2:] - tomatoes.boxes_xyxy[:, :2]).max(axis=1) > CLOSE_UP * frame.camera.fx
    if not (same.any() or large.any()):
        return tomatoes
    parts = same & _centred_in(tomatoes.boxes_xyxy) if same.any() else same
    if (sure & large).any() and (close := _close_up_spheres(tomatoes[sure], large[sure], frame, foresee)):
        inside = _inside(tomatoes, frame, *close).astype(int)
        parts = (parts | (inside.T @ inside > 0)) & ~np.eye(len(tomatoes), dtype=bool)
    if (parts := parts & sure & sure[:, None]).any():
        tomatoes = _joined(tomatoes, parts, frame)
        same = _same_sphere(tomatoes)
    if not same.any():
        return tomatoes
    # Of boxes that stay apart and yet give one sphere, only the surest keeps it.
    ranks = (-tomatoes.scores).argsort(kind="stable").argsort()
    return tomatoes.without_positions((same & (ranks[:, None] < ranks)).any(axis=0))


def _centred_in(boxes_xyxy: np.ndarray) -> np.ndarray:
    """Whether each of two boxes holds the other's centre. A neighbour that peeps out from behind a fruit does not."""
    centres = (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2
    holds = ((boxes_xyxy[:, None, :2] <= centres) & (centres <= boxes_xyxy[:, None, 2:])).all(axis=2)
    return holds & holds.T


def _same_sphere(tomatoes: Tomatoes) -> np.ndarray:
    radii_m = tomatoes.diameters_m / 2
    same = distances(tomatoes.positions_m, tomatoes.positions_m) < SAME_FRUIT * (radii_m[:, None] + radii_m)
    same.flat[:: len(same) + 1] = False  # The diagonal.
    return same


def _close_up_spheres(
    tomatoes: Tomatoes, large: np.ndarray, frame: RgbdFrame, foresee: Callable[[], Foreseen] | None
) -> Foreseen | None:
    """Those that are tracked, those that are located, and those that only several boxes together show."""
    found = [(tomatoes.positions_m, tomatoes.spans_m, ripeness_of(tomatoes)), *([foresee()] if foresee else [])]
    if (wholes := _touching(tomatoes[large], frame)) is not None:
        found.append((wholes.positions_m, wholes.spans_m, ripeness_of(wholes)))
    centres_m, spans_m, ripeness = map(np.concatenate, zip(*found, strict=True))
    close = (spans_m / 2 > CLOSE_UP * lengths(centres_m)) & (centres_m[:, 2] > 0)
    return (centres_m[close], spans_m[close], ripeness[close]) if close.any() else None


def _touching(tomatoes: Tomatoes, frame: RgbdFrame) -> Tomatoes | None:
    """Boxes that touch, joined and located, unless each is a fruit in its own right."""
    low, high, located = tomatoes.boxes_xyxy[:, :2], tomatoes.boxes_xyxy[:, 2:], tomatoes.located
    touching = ((low[:, None] <= high + TOUCHING_PX) & (high[:, None] + TOUCHING_PX >= low)).all(axis=2)
    touching &= ~(located[:, None] & located)
    np.fill_diagonal(touching, False)
    some = touching.any(axis=1)
    return _joined(tomatoes[some], touching[np.ix_(some, some)], frame) if some.any() and not frame.blindness else None


def _inside(
    tomatoes: Tomatoes, frame: RgbdFrame, centres_m: np.ndarray, spans_m: np.ndarray, ripeness: np.ndarray
) -> np.ndarray:
    """(sphere, box): the box lies on the sphere, is as ripe, and is not located as a fruit elsewhere."""
    assert frame.camera is not None
    x1, y1, x2, y2 = tomatoes.boxes_xyxy.T
    pixels = np.array([((x1 + x2) / 2, (y1 + y2) / 2), (x1, y1), (x2, y1), (x1, y2), (x2, y2)]).transpose(2, 0, 1)
    directions = unit(frame.camera.rays(pixels - 0.5).swapaxes(1, 2))
    cosines = np.einsum("si,bip->sbp", unit(centres_m), directions)
    aside = np.sqrt(np.maximum(1 - cosines**2, 0)) * (2 * lengths(centres_m) / spans_m)[:, None, None]  # In radii.
    on_sphere = (aside[..., 0] < 0.85) & (aside[..., 1:].max(axis=2) < MOST_OVERHANG)
    elsewhere = distances(centres_m, tomatoes.positions_m) > spans_m[:, None] / 2
    return on_sphere & ~elsewhere & (np.abs(ripeness_of(tomatoes) - ripeness[:, None]) < MOST_RIPENESS_STEP)


def _joined(tomatoes: Tomatoes, parts: np.ndarray, frame: RgbdFrame) -> Tomatoes:
    """A row for each group of `parts`, with the box around the group and the labels of its largest member."""
    count, groups = connected_components(parts)
    members = groups == np.arange(count)[:, None]
    boxes = tomatoes.boxes_xyxy
    joined = tomatoes[(members * (1 + (boxes[:, 2:] - boxes[:, :2]).prod(axis=1))).argmax(axis=1)]
    several = np.flatnonzero(members.sum(axis=1) > 1)
    around = [(*boxes[rows, :2].min(axis=0), *boxes[rows, 2:].max(axis=0)) for rows in members[several]]
    joined = joined.with_rows(several, boxes_xyxy=around, scores=(members * tomatoes.scores).max(axis=1)[several])
    if frame.blindness:
        return joined
    again = locate(joined[several], frame)
    columns = ("positions_m", "covariances_m2", "diameters_m", "spans_m", "occluded_probs")
    return joined.with_rows(several, **{name: getattr(again, name) for name in columns})

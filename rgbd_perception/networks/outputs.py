"""From what the networks give to detections, masks and clean images, in NumPy."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from scipy.special import expit, logit

from rgbd_perception.results import Tomatoes

# A prediction holds the six classes as three questions, so that a partial label can answer some of them.
BOX, FRUIT, MATURITY, OCCLUDED = slice(0, 4), 4, slice(5, 8), 8
CHANNELS = 9
SAME_FRUIT_IOU = 0.5
VOTE_IOU = 0.6
VOTING_SCORE = 0.2
"""Voters are chosen apart from `min_score`, so that a threshold above this only filters and never moves a box."""
MAX_CANDIDATES = 10_000
PAST_WHITE = 1.25
"""The light that a highlight mixes in is brighter than the camera can show."""


def to_tomatoes(predictions: np.ndarray, min_score: float, size: tuple[int, int]) -> Tomatoes:
    """One NMS over both branches and all classes. The priors that agree with a winner vote on its box and class.

    The predictions' boxes are corners, as shares of the image's `size`.
    """
    rows = predictions.take(np.flatnonzero(predictions[:, FRUIT] >= logit(min(min_score, VOTING_SCORE))), axis=0)
    rows = rows.take(np.argsort(-rows[:, FRUIT], kind="stable")[:MAX_CANDIDATES], axis=0)
    corners, scores = rows[:, BOX].clip(0, 1) * np.array(2 * size, np.float32), expit(rows[:, FRUIT])
    x1, y1, x2, y2 = np.ascontiguousarray(corners.T)
    eligible = np.flatnonzero((scores >= min_score) & (x2 - x1 >= 1) & (y2 - y1 >= 1))
    if not len(eligible):
        return Tomatoes()
    rectangles = np.column_stack([x1, y1, x2 - x1, y2 - y1])[eligible].tolist()
    winners = eligible[cv2.dnn.NMSBoxes(rectangles, scores[eligible].tolist(), 0, SAME_FRUIT_IOU)]

    winner, voter = np.nonzero(
        (x1[winners, None] < x2) & (x2[winners, None] > x1) & (y1[winners, None] < y2) & (y2[winners, None] > y1)
    )
    own, areas = winners[winner], (x2 - x1) * (y2 - y1)
    widths, heights = (np.minimum(b[own], b[voter]) - np.maximum(a[own], a[voter]) for a, b in ((x1, x2), (y1, y2)))
    agrees = widths * heights * (1 + VOTE_IOU) >= VOTE_IOU * (areas[own] + areas[voter])
    winner, voter = winner[agrees], voter[agrees]
    odds = np.exp(rows[voter, MATURITY].clip(-40, 40))
    opinions = [np.ones(len(voter)), corners[voter], odds / (odds @ np.ones((3, 1))), expit(rows[voter, OCCLUDED])]
    weighted = np.column_stack(opinions) * scores[voter, None] ** 2
    sums = np.add.reduceat(weighted, np.searchsorted(winner, np.arange(len(winners))))
    means = sums[:, 1:] / sums[:, :1]
    return Tomatoes(np.minimum(means[:, :4], 2 * size), scores[winners].astype(float), means[:, 4:7], means[:, 7])


def to_mask(scores: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The argmax of (classes, H, W) at `size`. Plane by plane in OpenCV, it is ten times as fast as NumPy's."""
    best = cv2.resize(scores[0], size)
    mask = np.zeros_like(best)
    for index in range(1, len(scores)):
        plane = cv2.resize(scores[index], size)
        mask = cv2.max(mask, cv2.compare(plane, best, cv2.CMP_GT) & np.uint8(index))
        best = cv2.max(best, plane)
    return mask


def less_highlights(color: Any, white: Any, strength: Any, matte_white: Any) -> Any:
    """Of arrays or tensors from 0 to 1, where `white` is the colour's darkest channel.

    A highlight mixes in white, so it shows as a rise in the darkest channel. A correction holds the level that this
    channel would have on matte skin, and how much of the excess to take. The excess is measured on the image itself, so
    a coarse correction removes a fine highlight and leaves its neighbours alone. Each channel loses in proportion to
    its distance from white, which keeps the hue: no correction can ripen a fruit.
    """
    return color - strength * (white - matte_white).clip(min=0) / (PAST_WHITE - white) * (PAST_WHITE - color)


def to_clean(color: np.ndarray, correction: np.ndarray) -> np.ndarray:
    """An RGB image of any size without its highlights."""
    strength, matte_white = (cv2.resize(plane, color.shape[1::-1]).ravel() for plane in correction.astype(np.float32))
    clean, touched = color.copy(), np.flatnonzero(strength)
    pixels = clean.reshape(-1, 3)
    planes = np.ascontiguousarray(pixels.take(touched, axis=0).T) / np.float32(255)
    planes = less_highlights(planes, planes.min(axis=0), strength[touched], matte_white[touched])
    pixels[touched] = (planes * 255 + 0.5).clip(0, 255).astype(np.uint8).T
    return clean

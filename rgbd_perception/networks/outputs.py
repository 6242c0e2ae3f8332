"""From what the networks give to detections, masks and clean images, in NumPy."""

from __future__ import annotations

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

    `predictions` is (CHANNELS, priors). Its boxes are corners, as shares of the image's `size`.
    """
    likely = np.flatnonzero(predictions[FRUIT] >= np.float32(logit(min(min_score, VOTING_SCORE))))
    rows = predictions.take(likely[np.argsort(-predictions[FRUIT, likely], kind="stable")[:MAX_CANDIDATES]], axis=1).T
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
    if (scores[0] >= scores[1:]).all():  # All background, as among tomatoes.
        return np.zeros(size[::-1], np.uint8)
    best = cv2.resize(scores[0], size)
    mask = np.zeros_like(best)
    for index in range(1, len(scores)):
        plane = cv2.resize(scores[index], size)
        mask = cv2.max(mask, cv2.compare(plane, best, cv2.CMP_GT) & np.uint8(index))
        best = cv2.max(best, plane)
    return mask


def without_highlights(planes: np.ndarray, correction: np.ndarray) -> np.ndarray:
    """`hrgan.apply_correction` on (3, H, W) uint8, which is several times as fast on a CPU."""
    size = planes.shape[2], planes.shape[1]
    strength, matte_white = (
        cv2.resize(plane, size) for plane in (255 * correction + 0.5).clip(0, 255).astype(np.uint8)
    )

    def headroom(plane: np.ndarray) -> np.ndarray:
        return cv2.convertScaleAbs(plane, alpha=-1 / PAST_WHITE, beta=255)

    white = cv2.min(cv2.min(planes[0], planes[1]), planes[2])
    share = cv2.divide(
        cv2.multiply(cv2.subtract(white, matte_white), strength, scale=1 / 255), headroom(white), scale=128
    )
    clean = np.empty_like(planes)
    for plane, out in zip(planes, clean, strict=True):
        cv2.subtract(plane, cv2.multiply(share, headroom(plane), scale=1 / 128), dst=out)
    return clean


def to_planes(color: np.ndarray) -> np.ndarray:
    planes = np.empty((3, *color.shape[:2]), np.uint8)
    cv2.split(color, list(planes))
    return planes


def to_clean(color: np.ndarray, correction: np.ndarray) -> np.ndarray:
    """An RGB image of any size without its highlights."""
    return cv2.merge(list(without_highlights(to_planes(color), correction)))

"""From what the networks give to detections, masks and clean images, in NumPy."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.special import expit, logit, softmax

from rgbd_perception.networks.cards import Card
from rgbd_perception.results import Tomatoes

BOX, FRUIT = slice(0, 4), 4
"""Each prior predicts these first. The outputs that its checkpoint declares follow, in order."""
MATURITY_CUTS = (0.3, 0.7)
"""The ripeness at which a fruit becomes semi-mature, and mature."""
RIPENESS_SCALE = 0.06
"""The true ripeness has a logistic distribution of this scale around the predicted one."""
TYPICAL_RIPENESS = np.array([0.12, 0.5, 0.88])
"""Of each maturity."""
SURE_STEM = 0.65
"""The network predicts the mean of the directions that a stem may have, which is short when it is unsure."""
SAME_FRUIT_IOU = 0.5
VOTE_IOU = 0.6
VOTING_SCORE = 0.2
"""Voters are chosen apart from `min_score`, so that a threshold above this only filters and never moves a box."""
MAX_CANDIDATES = 10_000
MOST_FAINT_BOXES = 500
"""Of those under VOTING_SCORE. A tiny `min_score` lets thousands in, and later steps compare each with each."""
PAST_WHITE = 1.25
"""The light that a highlight mixes in is brighter than the camera can show."""

Vote = Callable[[np.ndarray], np.ndarray]
"""From values of the likely priors, a row each, to their weighted mean for each fruit."""


class Output(NamedTuple):
    """Something that the detector can say of a fruit. Its loss is in training/tasks/detection.py."""

    channels: int
    needs_color: bool
    """Depth cannot see it, so with a colour veto the depth branch's priors take colour's word."""
    decode: Callable[[np.ndarray, Vote], dict[str, np.ndarray]]
    """From its channels to columns of `Tomatoes`."""


def to_ripeness(channel: Any) -> Any:
    """The channel is in units of RIPENESS_SCALE, from the middle of the range. It may be an array or a tensor."""
    return 0.5 + RIPENESS_SCALE * channel


def _decode_ripeness(channels: np.ndarray, vote: Vote) -> dict[str, np.ndarray]:
    ripeness = vote(to_ripeness(channels))
    below_cuts = expit((np.array([-np.inf, *MATURITY_CUTS, np.inf]) - ripeness) / RIPENESS_SCALE)
    return {"ripeness": ripeness[:, 0].clip(0, 1), "maturity_probs": np.diff(below_cuts, axis=1)}


def _decode_maturity(logits: np.ndarray, vote: Vote) -> dict[str, np.ndarray]:
    probs = vote(softmax(logits, axis=1))
    return {"ripeness": probs @ TYPICAL_RIPENESS, "maturity_probs": probs}


def _decode_stem(channels: np.ndarray, vote: Vote) -> dict[str, np.ndarray]:
    """As seen along the ray to the fruit: x right, y down, z away."""
    mean = vote(channels)
    length = np.linalg.norm(mean, axis=1, keepdims=True)
    return {"stems": mean / np.where(length >= SURE_STEM, length, np.nan)}


OUTPUTS = {
    "ripeness": Output(1, True, _decode_ripeness),
    "maturity": Output(3, True, _decode_maturity),
    "occluded": Output(1, False, lambda logits, vote: {"occluded_probs": vote(expit(logits))[:, 0]}),
    "stem": Output(3, True, _decode_stem),
}
PAPER_OUTPUTS = ("maturity", "occluded")
"""The paper's six classes. A checkpoint that declares no outputs has these."""


def declared_outputs(card: Card) -> Sequence[str]:
    return card.config.get("outputs", PAPER_OUTPUTS)


def channel_slices(outputs: Sequence[str]) -> dict[str, slice]:
    ends = itertools.accumulate((OUTPUTS[name].channels for name in outputs), initial=FRUIT + 1)
    return {name: slice(*span) for name, span in zip(outputs, itertools.pairwise(ends), strict=True)}


def to_tomatoes(
    predictions: np.ndarray, min_score: float, size: tuple[int, int], outputs: Sequence[str] = PAPER_OUTPUTS
) -> Tomatoes:
    """One NMS over both branches and all classes. The priors that agree with a winner vote on its box and outputs.

    `predictions` is (channels, priors). Its boxes are corners, as shares of the image's `size`.
    """
    likely = np.flatnonzero(predictions[FRUIT] >= np.float32(logit(min(min_score, VOTING_SCORE))))
    rows = predictions.take(likely[np.argsort(-predictions[FRUIT, likely], kind="stable")[:MAX_CANDIDATES]], axis=1).T
    corners, scores = rows[:, BOX].clip(0, 1) * np.array(2 * size, np.float32), expit(rows[:, FRUIT])
    sides = corners[:, 2:] - corners[:, :2]
    eligible = np.flatnonzero((scores >= min_score) & (sides.min(axis=1) >= 1))
    if not len(eligible):
        return Tomatoes()
    rectangles = np.hstack([corners[:, :2], sides], dtype=float)[eligible]
    winners = eligible[cv2.dnn.NMSBoxes(rectangles, scores[eligible], 0, SAME_FRUIT_IOU)]  # type: ignore[arg-type]
    winners = winners[: np.count_nonzero(scores[winners] >= VOTING_SCORE) + MOST_FAINT_BOXES]

    fruit, voters = np.divmod(np.flatnonzero(box_iou(corners[winners], corners) >= VOTE_IOU), len(corners))
    weights, firsts = scores[voters, None].astype(float) ** 2, fruit.searchsorted(np.arange(len(winners)))
    totals = np.add.reduceat(weights, firsts)

    def vote(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values[voters] * weights, firsts) / totals

    columns = {"boxes_xyxy": np.minimum(vote(corners), 2 * size), "scores": scores[winners].astype(float)}
    for name, channels in channel_slices(outputs).items():
        columns |= OUTPUTS[name].decode(rows[:, channels], vote)
    return Tomatoes(**columns)


def box_iou(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> np.ndarray:
    """Of each box of the first with each of the second. Not torchvision's, as that takes seconds to import."""
    (left, top, right, bottom), (x1, y1, x2, y2) = first_xyxy.T[..., None], np.ascontiguousarray(second_xyxy.T)
    widths = np.maximum(np.minimum(right, x2) - np.maximum(left, x1), 0)
    overlap = widths * np.maximum(np.minimum(bottom, y2) - np.maximum(top, y1), 0)
    return overlap / ((right - left) * (bottom - top) + (x2 - x1) * (y2 - y1) - overlap)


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

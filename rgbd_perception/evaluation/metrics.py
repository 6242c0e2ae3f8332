"""Measures of detections, masks, images and tracks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks.outputs import box_iou

RECALLS = np.linspace(0, 1, 101)
MOST_BOXES = 300
"""Of each image, AP counts this many of the likeliest detections."""


class Boxes(NamedTuple):
    """Of one image. `values` holds scores for detections, and for the truth whether each is to be ignored."""

    xyxy: np.ndarray
    classes: np.ndarray
    values: np.ndarray


def precision_curves(truth: Sequence[Boxes], found: Sequence[Boxes], class_count: int) -> np.ndarray:
    """COCO's precision at IoU 0.5, as (classes, RECALLS). Its mean is AP50. A class without truth gets NaN."""
    try:
        from faster_coco_eval import COCO, COCOeval_faster
    except ImportError:
        raise PerceptionError('scoring boxes needs faster-coco-eval: pip install ".[train]" in the checkout') from None

    def as_coco(images: Sequence[Boxes], key: str, kind: type) -> COCO:
        labels = [
            {"image_id": image, "category_id": int(name), "area": 1.0, "iscrowd": 0, key: kind(value)}
            | {"bbox": [x1, y1, x2 - x1, y2 - y1]}
            for image, boxes in enumerate(images)
            for (x1, y1, x2, y2), name, value in zip(*(np.asarray(column).tolist() for column in boxes), strict=True)
        ]
        for number, label in enumerate(labels, 1):
            label["id"] = number
        categories = [{"id": index} for index in range(class_count)]
        return COCO(
            {"images": [{"id": i} for i in range(len(images))], "categories": categories, "annotations": labels}
        )

    scorer = COCOeval_faster(as_coco(truth, "iscrowd", int), as_coco(found, "score", float), "bbox")
    scorer.params.iouThrs, scorer.params.maxDets = np.array([0.5]), [MOST_BOXES]
    scorer.evaluate()
    scorer.accumulate()
    precision = scorer.eval["precision"][0, :, :, 0, -1].T
    return np.where(precision < 0, np.nan, precision)


def match_boxes(
    first_xyxy: np.ndarray, second_xyxy: np.ndarray, least_iou: float = 0.5
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each that are the same fruit."""
    iou = box_iou(first_xyxy, second_xyxy)
    rows, columns = linear_sum_assignment(np.where(iou >= least_iou, iou, 0), maximize=True)
    kept = iou[rows, columns] >= least_iou
    return rows[kept], columns[kept]


def class_ious(counts: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """From pixel counts by [label, class found]. A pixel counts only for the classes that its label settles."""
    certain = allowed & (allowed.sum(axis=1, keepdims=True) == 1)
    truth = counts.sum(axis=1) @ certain
    union = truth + (counts * ~allowed).sum(axis=0)
    return np.where(truth > 0, (counts * certain).sum(axis=0) / np.maximum(union, 1), np.nan)


def idf1(matches: Sequence[tuple[Hashable, Hashable]], truth_count: int, found_count: int) -> float:
    """`matches` holds the true and the found id of each matched box. Each id may stand for one of the other kind."""
    together = Counter(matches)
    rows, columns = ({key: index for index, key in enumerate({pair[side] for pair in together})} for side in (0, 1))
    table = np.zeros((len(rows), len(columns)))
    for (true_id, found_id), count in together.items():
        table[rows[true_id], columns[found_id]] = count
    return float(2 * table[linear_sum_assignment(table, maximize=True)].sum() / max(truth_count + found_count, 1))


def figure(values: Sequence[float] | np.ndarray, percentile: float | None = None) -> float | None:
    """The mean, or a percentile, of what is known; None if nothing is."""
    known = np.array(values, float)
    known = known[~np.isnan(known)]
    if not len(known):
        return None
    return float(known.mean() if percentile is None else np.percentile(known, percentile))

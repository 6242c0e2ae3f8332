"""Scores the detector, through the pipeline that users run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu

from rgbd_perception.datasets.samples import FruitLabels, joined
from rgbd_perception.datasets.stems import along_rays
from rgbd_perception.evaluation.job import Evaluation
from rgbd_perception.evaluation.metrics import (
    MOST_BOXES,
    RECALLS,
    Boxes,
    figure,
    match_boxes,
    precision_curves,
)
from rgbd_perception.evaluation.plots import Confusion, Curves, Scores, WorstFrames
from rgbd_perception.overlay import draw_overlay, draw_truth
from rgbd_perception.pipeline import Pipeline
from rgbd_perception.results import MATURITIES, Result, Tomatoes

LOWEST_SCORE = 0.01
"""AP is taken over the whole curve. The other figures are at `min_score`."""
NEAR_STEM_DEG = 30

Pairs = list[tuple[FruitLabels, Tomatoes]]
"""The truth of each image, and what was found in it."""
Figures = dict[str, float | None]


class Classing(NamedTuple):
    """A way to sort fruit into classes."""

    classes: int
    of_truth: Callable[[FruitLabels], np.ndarray]
    probs: Callable[[Tomatoes], np.ndarray]


def _six_probs(found: Tomatoes) -> np.ndarray:
    views = np.column_stack([1 - found.occluded_probs, found.occluded_probs])
    return (found.maturity_probs[:, :, None] * views[:, None]).reshape(-1, 6)


ANY_FRUIT = Classing(1, lambda truth: np.zeros(len(truth.ignored)), lambda found: np.ones((len(found), 1)))
THREE = Classing(3, lambda truth: truth.maturities.argmax(axis=1), lambda found: found.maturity_probs)
SIX = Classing(6, lambda truth: 2 * truth.maturities.argmax(axis=1) + truth.occluded, _six_probs)


def _curves(pairs: Pairs, classing: Classing, each_scored: bool = False) -> np.ndarray:
    """A box has its likeliest class, as on the topics.

    With `each_scored` it counts for every class, at its score times that class's probability, as in Ultralytics.
    """
    truths, founds = [], []
    for truth, found in pairs:
        probs = classing.probs(found)
        rows, classes = (
            np.indices(probs.shape).reshape(2, -1) if each_scored else (np.arange(len(found)), probs.argmax(1))
        )
        scores = found.scores[rows] * (probs[rows, classes] if each_scored else 1)
        truths.append(Boxes(truth.boxes_xyxy, classing.of_truth(truth), truth.ignored))
        founds.append(Boxes(found.boxes_xyxy[rows], classes, scores))
    return precision_curves(truths, founds, classing.classes)


def _draw_mistakes(color: np.ndarray, truth: FruitLabels, found: Tomatoes) -> np.ndarray:
    return draw_overlay(draw_truth(color, truth.boxes_xyxy[~truth.ignored]), Result(found))


def evaluate_detector(job: Evaluation) -> Scores:
    settings, worst = job.settings, WorstFrames()
    pipeline = Pipeline(settings.model_copy(update={"crops": "tomato", "min_score": LOWEST_SCORE}))
    pairs: Pairs = []
    reported: Pairs = []
    for sample in job.samples(job.dataset("fruit")):
        tomatoes, truth = pipeline.process(sample.frame).tomatoes, sample.fruit
        assert truth is not None and tomatoes is not None
        if camera := sample.frame.camera:  # As the labels are.
            centres = tomatoes.boxes_xyxy.reshape(-1, 2, 2).mean(axis=1)
            tomatoes = replace(tomatoes, stems=along_rays(tomatoes.stems, camera.rays(centres - 0.5)))
        sure = tomatoes.scores >= settings.min_score
        pairs.append((truth, tomatoes[sure | (np.arange(len(tomatoes)) < MOST_BOXES)]))
        reported.append((truth, tomatoes[sure]))
        counts = _at_threshold(reported[-1:])[1].counts
        wrong = counts.sum() - counts.trace()
        worst.offer(
            wrong, f"{sample.frame.name}: {wrong} wrong", partial(_draw_mistakes, sample.frame.color, *reported[-1])
        )

    lines = {"any fruit": _curves(pairs, ANY_FRUIT)[0]}
    figures = {"fruit AP50": figure(lines["any fruit"])}
    if all((truth.maturities.sum(axis=1) == 1).all() for truth, _ in pairs):
        three = _curves(pairs, THREE)
        lines |= dict(zip(MATURITIES, three, strict=True))
        figures["mAP50, three maturities"] = figure(three.ravel())
        figures |= {f"AP50, {name}": figure(lines[name]) for name in MATURITIES}
        figures["mAP50, three maturities, above min_score"] = figure(_curves(reported, THREE).ravel())
        figures["mAP50, three maturities, each scored"] = figure(_curves(pairs, THREE, each_scored=True).ravel())
        if not any(np.isnan(truth.occluded).any() for truth, _ in pairs):
            figures["mAP50, six classes"] = figure(_curves(pairs, SIX).ravel())
            figures["mAP50, six classes, each scored"] = figure(_curves(pairs, SIX, each_scored=True).ravel())
    at_threshold, confusion = _at_threshold(reported)
    precision_recall = Curves("recall", "precision", {name: (RECALLS, line) for name, line in lines.items()})
    return Scores(
        figures | at_threshold | _of_matches(reported),
        {"precision_recall": precision_recall, "confusion": confusion, "worst": worst},
    )


def _of_matches(pairs: Pairs) -> Figures:
    """Ripeness and stems, of the labelled fruit that were found."""
    truths, ripeness, stems = [], [], []
    for truth, found in pairs:
        rows, columns = match_boxes(truth.boxes_xyxy, found.boxes_xyxy)
        truths.append(truth[rows])
        ripeness.append(found.ripeness[columns])
        stems.append(found.stems[columns])
    truth, found_ripeness = joined(truths), np.concatenate(ripeness)
    half_ripe, ripe = (found_ripeness[(truth.maturities == row).all(axis=1)] for row in np.eye(3)[1:])
    orderings = len(ripe) * len(half_ripe)
    labelled = ~np.isnan(truth.stems[:, 0]) & ~truth.ignored
    errors_deg = _angles_deg(truth.stems[labelled], np.concatenate(stems)[labelled])
    given_deg = errors_deg[~np.isnan(errors_deg)]
    return {
        "ripe before half-ripe, ROC AUC": float(mannwhitneyu(ripe, half_ripe)[0] / orderings) if orderings else None,
        "ripeness error, median": figure(np.abs(found_ripeness - truth.ripeness), 50),
        "stems given": figure(~np.isnan(errors_deg)),
        "stem error, median degrees": figure(given_deg, 50),
        f"given stems within {NEAR_STEM_DEG} degrees": figure(given_deg <= NEAR_STEM_DEG),
    }


def _angles_deg(labels: np.ndarray, found: np.ndarray) -> np.ndarray:
    """In the image plane, where a label has no z."""
    labels, found = np.nan_to_num(labels), found * ~np.isnan(labels)
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(labels, found), axis=1), (labels * found).sum(axis=1)))


def _at_threshold(pairs: Pairs) -> tuple[Figures, Confusion]:
    counts, occlusion_right = np.zeros((4, 4), int), []  # The last row and column are "no fruit".
    for truth, found in pairs:
        rows, columns = match_boxes(truth.boxes_xyxy, found.boxes_xyxy)
        called = np.full(len(truth.ignored), 3)
        called[rows] = found.maturities[columns]
        # A partial label agrees with any maturity that it allows.
        allowed = truth.maturities[np.arange(len(called)), called.clip(max=2)] & (called < 3)
        actual = np.where(allowed, called, truth.maturities.argmax(axis=1))
        np.add.at(counts, (actual[~truth.ignored], called[~truth.ignored]), 1)
        np.add.at(counts[3], np.delete(found.maturities, columns), 1)
        occlusion_right += list((1 - np.abs(truth.occluded[rows] - found.occluded[columns]))[~truth.ignored[rows]])

    def share(part: int, whole: int) -> float | None:
        return float(part / whole) if whole else None

    hits = counts[:3, :3].sum()
    figures = {
        "precision": share(hits, counts[:, :3].sum()),
        "recall": share(hits, counts[:3].sum()),
        "false tomatoes a frame": share(counts[3].sum(), len(pairs)),
        "maturity right": share(counts[:3, :3].trace(), hits),
        "mature fruit called mature": share(counts[2, 2], counts[2].sum()),
        "mature calls that are wrong": share(counts[:, 2].sum() - counts[2, 2], counts[:, 2].sum()),
        "occlusion right": figure(occlusion_right),
    }
    return figures, Confusion((*MATURITIES, "no fruit"), (*MATURITIES, "missed"), counts)

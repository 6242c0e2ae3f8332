"""Scores each network on a data set, through the pipeline that users run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.samples import FruitLabels, Sample
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.engines import make_engine
from rgbd_perception.errors import PerceptionError
from rgbd_perception.evaluation.conditions import Conditions
from rgbd_perception.evaluation.metrics import (
    MOST_BOXES,
    RECALLS,
    Boxes,
    class_ious,
    figure,
    match_boxes,
    precision_curves,
)
from rgbd_perception.evaluation.plots import Confusion, Curves, Scores, WorstFrames
from rgbd_perception.evaluation.targets import evaluate_targets
from rgbd_perception.networks.outputs import to_clean
from rgbd_perception.overlay import draw_overlay, draw_truth, draw_wrong_pixels
from rgbd_perception.pipeline import Pipeline, open_networks
from rgbd_perception.results import MATURITIES, RICE_CLASSES, Result, Tomatoes
from rgbd_perception.settings import PipelineSettings

LOWEST_SCORE = 0.01
"""AP is taken over the whole curve. The other figures are at `min_score`."""


@dataclass(frozen=True)
class Evaluation:
    source: DataSource
    settings: PipelineSettings
    conditions: Conditions = Conditions()
    progress: Callable[[Iterable[Any], int], Iterable[Any]] = lambda items, total: items

    def samples(self, dataset: Dataset) -> Iterator[Sample]:
        return self.conditions.apply(dataset[index] for index in self.progress(range(len(dataset)), len(dataset)))


def _draw_mistakes(color: np.ndarray, truth: FruitLabels, found: Tomatoes) -> np.ndarray:
    return draw_overlay(draw_truth(color, truth.boxes_xyxy[~truth.ignored]), Result(found))


def evaluate_detector(job: Evaluation) -> Scores:
    dataset, settings, worst = Dataset(job.source, "fruit"), job.settings, WorstFrames()
    pipeline = Pipeline(settings.model_copy(update={"crops": "tomato", "min_score": LOWEST_SCORE}))
    pairs: list[tuple[FruitLabels, Tomatoes]] = []
    for sample in job.samples(dataset):
        tomatoes = pipeline.process(sample.frame).tomatoes
        assert sample.fruit is not None and tomatoes is not None
        tomatoes = tomatoes[(tomatoes.scores >= settings.min_score) | (np.arange(len(tomatoes)) < MOST_BOXES)]
        pairs.append((sample.fruit, tomatoes))
        shown = tomatoes[tomatoes.scores >= settings.min_score]
        counts = _at_threshold([(sample.fruit, shown)])[1].counts
        wrong = counts.sum() - counts.trace()
        draw = partial(_draw_mistakes, sample.frame.color, sample.fruit, shown)
        worst.offer(wrong, f"{sample.frame.name}: {wrong} wrong", draw)
    reported = [(truth, found[found.scores >= settings.min_score]) for truth, found in pairs]

    def curves(
        count: int, of_truth: Callable[..., Any], of_found: Callable[..., Any], scored: Any = pairs
    ) -> np.ndarray:
        return precision_curves(
            [Boxes(truth.boxes_xyxy, of_truth(truth), truth.ignored) for truth, _ in scored],
            [Boxes(found.boxes_xyxy, of_found(found), found.scores) for _, found in scored],
            count,
        )

    lines = {"any fruit": curves(1, lambda t: 0 * t.ignored, lambda f: 0 * f.classes)[0]}
    figures = {"fruit AP50": figure(lines["any fruit"])}
    if all((truth.maturities.sum(axis=1) == 1).all() for truth, _ in pairs):
        by_maturity = (3, lambda t: t.maturities.argmax(axis=1), lambda f: f.maturities)
        three = curves(*by_maturity)
        lines |= dict(zip(MATURITIES, three, strict=True))
        figures |= {"mAP50, three maturities": figure(three.ravel())}
        figures |= {f"AP50, {name}": figure(lines[name]) for name in MATURITIES}
        figures["mAP50, three maturities, above min_score"] = figure(curves(*by_maturity, reported).ravel())
        figures["mAP50, three maturities, each scored"] = figure(
            _each_class_scored(pairs, *by_maturity[:2], lambda f: f.maturity_probs).ravel()
        )
        if not any(np.isnan(truth.occluded).any() for truth, _ in pairs):
            of_six = (6, lambda t: 2 * t.maturities.argmax(axis=1) + t.occluded)
            figures["mAP50, six classes"] = figure(curves(*of_six, lambda f: f.classes).ravel())
            figures["mAP50, six classes, each scored"] = figure(_each_class_scored(pairs, *of_six, _six_probs).ravel())
    at_threshold, confusion = _at_threshold(reported)
    precision_recall = Curves("recall", "precision", {name: (RECALLS, line) for name, line in lines.items()})
    return Scores(
        figures | at_threshold, {"precision_recall": precision_recall, "confusion": confusion, "worst": worst}
    )


def _six_probs(found: Tomatoes) -> np.ndarray:
    views = np.column_stack([1 - found.occluded_probs, found.occluded_probs])
    return (found.maturity_probs[:, :, None] * views[:, None]).reshape(-1, 6)


def _each_class_scored(
    pairs: list[tuple[FruitLabels, Tomatoes]], count: int, of_truth: Callable[..., Any], probs: Callable[..., Any]
) -> np.ndarray:
    """As Ultralytics and SSD validate: a box counts for every class, at its score times that class's probability."""
    truth = [Boxes(t.boxes_xyxy, of_truth(t), t.ignored) for t, _ in pairs]
    found = [
        Boxes(f.boxes_xyxy.repeat(count, axis=0), np.tile(range(count), len(f)), (f.scores[:, None] * probs(f)).ravel())
        for _, f in pairs
    ]
    return precision_curves(truth, found, count)


def _at_threshold(pairs: list[tuple[FruitLabels, Tomatoes]]) -> tuple[dict[str, float | None], Confusion]:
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
        "mature calls that are wrong": share(counts[:, 2].sum() - counts[2, 2], counts[:, 2].sum()),
        "occlusion right": figure(occlusion_right),
    }
    return figures, Confusion((*MATURITIES, "no fruit"), (*MATURITIES, "missed"), counts)


def evaluate_segmenter(job: Evaluation) -> Scores:
    networks = open_networks(job.settings.model_copy(update={"crops": "rice"}))
    assert networks.segmenter
    classes: Sequence[str] = networks.segmenter.card.config["classes"]
    dataset, engine = Dataset(job.source, "labels", classes), make_engine(job.settings.engine, networks)
    counts, worst = np.zeros(dataset.allowed.shape, np.int64), WorstFrames()
    for sample in job.samples(dataset):
        assert sample.labels is not None
        mask = engine.infer(sample.frame).mask()
        cells = sample.labels.astype(np.intp) * len(classes) + mask
        counts += np.bincount(cells.ravel(), minlength=counts.size).reshape(counts.shape)
        wrong = ~dataset.allowed.take(cells)
        draw = partial(draw_wrong_pixels, sample.frame.color, wrong)
        worst.offer(wrong.mean(), f"{sample.frame.name}: {wrong.mean():.0%} wrong", draw)
    ious = class_ious(counts, dataset.allowed)
    figures = {f"IoU, {name}": figure([iou]) for name, iou in zip(classes, ious, strict=True)}
    figures["mIoU"] = figure(ious)
    if tuple(classes) == RICE_CLASSES:
        figures |= {
            "mIoU": figure([ious.mean()]),
            "pixels called spike or straw": float(counts[:, 1:].sum() / counts.sum()),
        }
    present = np.flatnonzero(counts.any(axis=1) & ~dataset.allowed.all(axis=1))
    names = [" or ".join(np.compress(dataset.allowed[row], classes)) for row in present]
    return Scores(figures, {"confusion": Confusion(names, classes, counts[present]), "worst": worst})


def evaluate_highlights(job: Evaluation) -> Scores:
    networks = open_networks(job.settings.model_copy(update={"crops": "", "highlight_removal": True}))
    dataset, engine = Dataset(job.source, "clean"), make_engine(job.settings.engine, networks)
    rows, worst = [], WorstFrames()
    for sample in job.samples(dataset):
        if sample.clean is None:
            raise PerceptionError(f"{job.source.path} has no highlight-free twin clean/{sample.frame.name}.png")
        correction = engine.infer(sample.frame).correction
        assert correction is not None
        images = sample.frame.color, to_clean(sample.frame.color, correction)
        rows.append([min(cv2.PSNR(image, sample.clean), 100) for image in images])
        gain = rows[-1][1] - rows[-1][0]
        worst.offer(-gain, f"{sample.frame.name}: {gain:+.1f} dB", partial(np.vstack, images))
    before, after = np.array(sorted(rows)).T
    figures = {
        "PSNR before, dB": figure(before),
        "PSNR after, dB": figure(after),
        "PSNR gain, dB": figure(after - before),
    }
    order = np.arange(len(rows))
    psnr = Curves("image", "PSNR, dB", {"before": (order, before), "after": (order, after)})
    return Scores(figures, {"psnr": psnr, "worst": worst})


EVALUATIONS: dict[str, Callable[[Evaluation], Scores]] = {
    "rd_ssd": evaluate_detector,
    "convnext_cmffm": evaluate_segmenter,
    "hrgan": evaluate_highlights,
    "targets": lambda job: evaluate_targets(job.source, job.settings, job.progress),
}

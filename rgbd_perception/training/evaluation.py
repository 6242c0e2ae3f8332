"""Scores each network on a data set, through the pipeline that users run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cv2
import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.pipeline import Pipeline
from rgbd_perception.report.plots import Confusion, Curves, Scores
from rgbd_perception.results import MATURITIES, RICE_CLASSES, Tomatoes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.training.dataset import Dataset, FruitLabels, Sample
from rgbd_perception.training.metrics import RECALLS, Boxes, class_ious, figure, match_boxes, precision_curves
from rgbd_perception.training.recipe import DataSource
from rgbd_perception.training.target_evaluation import evaluate_targets

Progress = Callable[[Iterable[Any], int], Iterable[Any]]
LOWEST_SCORE = 0.01
"""AP is taken over the whole curve. The other figures are at the default `min_score`."""


def _samples(source: DataSource, needs: str, progress: Progress) -> Iterator[Sample]:
    dataset = Dataset(source, needs)
    return (dataset[index] for index in progress(range(len(dataset)), len(dataset)))


def evaluate_detector(source: DataSource, settings: PipelineSettings, progress: Progress) -> Scores:
    samples = _samples(source, "fruit", progress)
    pipeline = Pipeline(settings.model_copy(update={"crops": "tomato", "min_score": LOWEST_SCORE}))
    pairs: list[tuple[FruitLabels, Tomatoes]] = []
    for sample in samples:
        tomatoes = pipeline.process(sample.frame).tomatoes
        assert sample.fruit is not None and tomatoes is not None
        pairs.append((sample.fruit, tomatoes))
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
        if not any(np.isnan(truth.occluded).any() for truth, _ in pairs):
            six = curves(6, lambda t: 2 * t.maturities.argmax(axis=1) + t.occluded, lambda f: f.classes)
            figures["mAP50, six classes"] = figure(six.ravel())
    at_threshold, confusion = _at_threshold(reported)
    precision_recall = Curves("recall", "precision", {name: (RECALLS, line) for name, line in lines.items()})
    return Scores(figures | at_threshold, {"precision_recall": precision_recall, "confusion": confusion})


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
        occlusion_right += list(1 - np.abs(truth.occluded[rows] - found.occluded[columns]))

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


def evaluate_segmenter(source: DataSource, settings: PipelineSettings, progress: Progress) -> Scores:
    samples = _samples(source, "allowed", progress)
    pipeline = Pipeline(settings.model_copy(update={"crops": "rice"}))
    classes = len(RICE_CLASSES)
    counts = np.zeros((2**classes, classes), np.int64)
    for sample in samples:
        mask = pipeline.process(sample.frame).rice_mask
        assert sample.allowed is not None and mask is not None
        counts += np.bincount((sample.allowed * classes + mask).ravel(), minlength=counts.size).reshape(counts.shape)
    ious = class_ious(counts)
    figures = {f"IoU, {name}": figure([iou]) for name, iou in zip(RICE_CLASSES, ious, strict=True)}
    figures |= {
        "mIoU": figure([ious.mean()]),
        "pixels called spike or straw": float(counts[:, 1:].sum() / counts.sum()),
    }
    present = np.flatnonzero(counts.any(axis=1))
    names = [" or ".join(name for i, name in enumerate(RICE_CLASSES) if bits >> i & 1) for bits in present]
    return Scores(figures, {"confusion": Confusion(names, RICE_CLASSES, counts[present])})


def evaluate_highlights(source: DataSource, settings: PipelineSettings, progress: Progress) -> Scores:
    samples = _samples(source, "clean", progress)
    pipeline = Pipeline(settings.model_copy(update={"crops": "rice"}))
    rows = []
    for sample in samples:
        if sample.clean is None:
            raise PerceptionError(f"{source.path} has no highlight-free twin clean/{sample.frame.name}.png")
        cleaned = pipeline.process(sample.frame, clean=True).clean
        assert cleaned is not None
        rows.append([min(cv2.PSNR(image, sample.clean), 100) for image in (sample.frame.color, cleaned)])
    before, after = np.array(sorted(rows)).T
    figures = {
        "PSNR before, dB": figure(before),
        "PSNR after, dB": figure(after),
        "PSNR gain, dB": figure(after - before),
    }
    order = np.arange(len(rows))
    return Scores(figures, {"psnr": Curves("image", "PSNR, dB", {"before": (order, before), "after": (order, after)})})


EVALUATIONS: dict[str, Callable[[DataSource, PipelineSettings, Progress], Scores]] = {
    "rd_ssd": evaluate_detector,
    "convnext_cmffm": evaluate_segmenter,
    "hrgan": evaluate_highlights,
    "targets": evaluate_targets,
}

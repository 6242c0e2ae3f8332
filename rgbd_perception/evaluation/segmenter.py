"""Scores the segmenter, through the engine that users run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from rgbd_perception.engines import make_engine
from rgbd_perception.evaluation.job import Evaluation
from rgbd_perception.evaluation.metrics import (
    class_ious,
    figure,
)
from rgbd_perception.evaluation.plots import Confusion, Scores, WorstFrames
from rgbd_perception.overlay import draw_wrong_pixels
from rgbd_perception.pipeline import open_networks
from rgbd_perception.results import RICE_CLASSES


def evaluate_segmenter(job: Evaluation) -> Scores:
    networks = open_networks(job.settings.model_copy(update={"crops": "rice"}))
    assert networks.segmenter
    classes: Sequence[str] = networks.segmenter.card.config["classes"]
    dataset, engine = job.dataset("labels", classes), make_engine(job.settings.engine, networks)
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

"""Scores HRGAN on images with highlight-free twins."""

from __future__ import annotations

from functools import partial

import cv2
import numpy as np

from rgbd_perception.engines import make_engine
from rgbd_perception.errors import PerceptionError
from rgbd_perception.evaluation.job import Evaluation
from rgbd_perception.evaluation.metrics import (
    figure,
)
from rgbd_perception.evaluation.plots import Curves, Scores, WorstFrames
from rgbd_perception.networks.outputs import to_clean
from rgbd_perception.pipeline import open_networks


def evaluate_highlights(job: Evaluation) -> Scores:
    networks = open_networks(job.settings.model_copy(update={"crops": "", "highlight_removal": True}))
    dataset, engine = job.dataset("clean"), make_engine(job.settings.engine, networks)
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

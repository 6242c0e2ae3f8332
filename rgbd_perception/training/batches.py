"""The stream of training batches. Batch n depends on the seed and n alone, so a resumed run continues exactly."""

from __future__ import annotations

import math
import os
from dataclasses import replace

import cv2
import numpy as np
import torch

from rgbd_perception.datasets.augmentation.compositing import with_depth, with_glare
from rgbd_perception.datasets.augmentation.crops import random_crop, turned
from rgbd_perception.datasets.augmentation.ripeness import HueModel
from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.formats.mask_files import UNLABELLED
from rgbd_perception.datasets.samples import Sample
from rgbd_perception.engines import make_engine
from rgbd_perception.engines.inference import Networks
from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.networks.cards import Checkpoint, NetworkConfig
from rgbd_perception.networks.outputs import to_clean
from rgbd_perception.resources import weights_path
from rgbd_perception.results import RICE_CLASSES
from rgbd_perception.training.recipe import Recipe
from rgbd_perception.training.tasks import TASKS, Batch

KEPT_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 3
"""Decoded images stay in memory up to this total."""
LISTED_FAULTS = 50


class Batches(torch.utils.data.Dataset[Batch]):
    def __init__(self, recipe: Recipe, config: NetworkConfig) -> None:
        self._recipe, self._config, self._task = recipe, config, TASKS[recipe.network]
        classes = getattr(config, "classes", RICE_CLASSES)
        self.datasets = [Dataset(source, self._task.needs, classes) for source in recipe.data]
        shares = np.array([source.share for source in recipe.data])
        self._shares = shares / shares.sum()
        self._kept: dict[tuple[Dataset, int], tuple[Sample, float]] = {}
        self._hues = {each: HueModel(each.source.path) for each in self.datasets if each.source.maturity_by_hue}
        self._cleaner = None
        if self._task.follows_hrgan:
            hrgan = Checkpoint.open(weights_path("shipped", "hrgan"), "hrgan")
            self._cleaner = make_engine("torch", Networks(hrgan))

    def check(self) -> None:
        """Reads every image once, so that bad files are named now and not hours into the run."""
        faults: list[str] = []
        size = 0
        for dataset in self.datasets:
            marked = self._task.needs != "labels" or dataset.source.empty
            for index in range(len(dataset)):
                try:
                    if faults or size > KEPT_BYTES:
                        sample = dataset[index]
                    else:
                        sample, _ = self._kept[dataset, index] = self._load(dataset, index)
                        size += sample.nbytes
                except PerceptionError as error:
                    faults.append(str(error))
                    continue
                if dataset in self._hues:
                    self._hues[dataset].see(sample)
                marked = marked or not np.isin(np.asarray(sample.labels), (0, UNLABELLED)).all()
            if not marked and not faults:
                faults.append(f"the masks of {dataset.source.path} mark nothing: 0 is background, and 255 unlabelled")
        if faults:
            more = [f"and {len(faults) - LISTED_FAULTS} more"] * (len(faults) > LISTED_FAULTS)
            raise PerceptionError("\n  ".join(["the training data has bad files:", *faults[:LISTED_FAULTS], *more]))
        for model in self._hues.values():
            model.fit()

    def _load(self, dataset: Dataset, index: int) -> tuple[Sample, float]:
        """A sample, no larger than it will be used, and the scale that shows it as the network sees it when it runs."""
        source, sample = dataset.source, dataset[index]
        pixels = math.prod(self._config.size_for(*sample.frame.size)) * self._task.oversample**2
        sample = sample.shrunk(max(source.zoom) * math.sqrt(pixels / math.prod(sample.frame.size)))
        rng = np.random.default_rng([self._recipe.seed, index])
        if source.invent_depth and sample.frame.depth_m is None:
            sample = with_depth(rng, sample)
        if self._cleaner and not source.empty:
            glaring = (sample if sample.owners is None else with_glare(rng, sample, share=0.25)).frame
            sample = replace(sample, clean=self._cleaned(glaring.color, math.sqrt(math.prod(source.zoom))))
        return self._task.complete(sample), math.sqrt(pixels / math.prod(sample.frame.size))

    def _cleaned(self, color: np.ndarray, zoom: float) -> np.ndarray:
        """HRGAN treats small fruit unlike large ones, so it sees a photo that is trained small in a larger frame."""
        assert self._cleaner
        height, width = color.shape[:2]
        below, beside = (round(side * max(1 / zoom - 1, 0)) for side in (height, width))
        framed = cv2.copyMakeBorder(color, 0, below, 0, beside, cv2.BORDER_REFLECT)
        correction = self._cleaner.infer(RgbdFrame(framed)).correction
        assert correction is not None
        return to_clean(framed, correction)[:height, :width].copy()

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self._recipe.seed, step])
        return [
            self._item(rng, self.datasets[i])
            for i in rng.choice(len(self.datasets), self._recipe.batch, p=self._shares)
        ]

    def _item(self, rng: np.random.Generator, dataset: Dataset) -> dict[str, torch.Tensor]:
        config, task, source = self._config, self._task, dataset.source

        def draw() -> tuple[Sample, float]:
            index = int(rng.integers(len(dataset)))
            sample, as_run = self._kept.get((dataset, index)) or self._load(dataset, index)
            sample = task.vary(rng, sample)
            if dataset in self._hues:
                sample = self._hues[dataset].relabelled(rng, sample)
            return sample, as_run * math.exp(rng.uniform(*np.log(sorted(source.zoom))))

        side = self._recipe.crop if config.keep_aspect else config.input_size[0]
        crop = random_crop(rng, draw, side * task.oversample)
        if source.from_above or rng.uniform() < task.turned_share:
            crop = turned(crop, int(rng.integers(4)))
        return task.prepare(rng, crop, dataset)

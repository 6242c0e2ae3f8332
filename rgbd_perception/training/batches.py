"""The stream of training batches. Batch n depends on the seed and n alone, so a resumed run continues exactly."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from rgbd_perception.datasets.augmentation.compositing import with_depth
from rgbd_perception.datasets.augmentation.crops import framed_crop, random_crop, turned
from rgbd_perception.datasets.augmentation.distractors import cut_out, with_patch
from rgbd_perception.datasets.augmentation.ripeness import HueModel
from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.formats.labels import UNLABELLED
from rgbd_perception.datasets.samples import Sample
from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.networks.cards import NetworkConfig
from rgbd_perception.training.recipe import Recipe
from rgbd_perception.training.tasks import TASKS
from rgbd_perception.training.tasks.task import Batch, Item, collate

KEPT_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 3
"""Decoded images stay in memory up to this total."""
LISTED_FAULTS = 50
HARD_SHARE = 0.5
"""Of the draws from images without fruit, how many go to those in which the detector found some."""
INTRUDER_SHARE = 0.2
"""Of the crops with fruit, how many get a part of an image without, such as a hand."""


class Batches(torch.utils.data.Dataset[Batch]):
    def __init__(self, recipe: Recipe, config: NetworkConfig, datasets: list[Dataset]) -> None:
        self._recipe, self._config, self._task = recipe, config, TASKS[recipe.network]
        self.datasets = datasets
        shares = np.array([dataset.source.share for dataset in datasets])
        self._shares = shares / shares.sum()
        self._kept: dict[tuple[Dataset, int], tuple[Sample, float]] = {}
        self._hard: dict[Dataset, list[int]] = {dataset: [] for dataset in self.datasets}
        self._hues = {
            each: HueModel(each.source.cuts, overrules=each.source.maturity_by_hue == "only")
            for each in self.datasets
            if each.source.maturity_by_hue
        }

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
            if not marked and not faults and dataset.source in self._recipe.data:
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
        return self._task.complete(sample), math.sqrt(pixels / math.prod(sample.frame.size))

    def mine(self, find_fruit: Callable[[RgbdFrame], np.ndarray]) -> None:
        """Notes where `find_fruit` gives boxes in the images that hold none. Crops then favour those places."""
        for (dataset, index), (sample, as_run) in self._kept.items():
            if dataset.source.empty and len(lures := find_fruit(sample.frame)):
                self._kept[dataset, index] = replace(sample, lures_xyxy=lures), as_run
                self._hard[dataset].append(index)

    def _draw(self, rng: np.random.Generator, dataset: Dataset) -> tuple[Sample, float]:
        hard = self._hard[dataset]
        index = int(rng.choice(hard) if hard and rng.uniform() < HARD_SHARE else rng.integers(len(dataset)))
        return self._kept.get((dataset, index)) or self._load(dataset, index)

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self._recipe.seed, step])
        drawn = rng.choice(len(self.datasets), self._recipe.batch, p=self._shares)
        return collate([self._item(rng, self.datasets[index]) for index in drawn])

    def _item(self, rng: np.random.Generator, dataset: Dataset) -> Item:
        config, task, source = self._config, self._task, dataset.source

        def draw() -> tuple[Sample, float]:
            sample, as_run = self._draw(rng, dataset)
            if dataset in self._hues:
                sample = self._hues[dataset].labelled(rng, sample)
            return task.vary(rng, sample), as_run * math.exp(rng.uniform(*np.log(sorted(source.zoom))))

        side = self._recipe.crop if config.keep_aspect else config.input_size[0]
        framed = task.framed_share and rng.uniform() < task.framed_share
        crop = (framed_crop if framed else random_crop)(rng, draw, side * task.oversample)
        if source.from_above or rng.uniform() < task.turned_share:
            crop = turned(crop, int(rng.integers(4)))
        negatives = self._shares * [each.source.empty for each in self.datasets]
        if task.needs == "fruit" and negatives.any() and not source.empty and rng.uniform() < INTRUDER_SHARE:
            intruder = self._draw(rng, self.datasets[rng.choice(len(negatives), p=negatives / negatives.sum())])[0]
            crop = with_patch(rng, crop, cut_out(rng, intruder, int(side * rng.uniform(0.12, 0.45))))
        return task.prepare(rng, crop, dataset)

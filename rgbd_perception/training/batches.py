"""The stream of training batches. Batch n depends on the seed and n alone, so a resumed run continues exactly."""

from __future__ import annotations

import math

import numpy as np
import torch

from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks.common import NetworkConfig
from rgbd_perception.training.crops import random_crop
from rgbd_perception.training.dataset import Dataset, Sample
from rgbd_perception.training.recipe import Recipe
from rgbd_perception.training.tasks import TASKS, Batch

KEPT_PIXELS = 400_000_000
"""Decoded images stay in memory up to this total, which is about 3 GB."""


class Batches(torch.utils.data.Dataset[Batch]):
    def __init__(self, recipe: Recipe, config: NetworkConfig) -> None:
        self._recipe, self._config, self._task = recipe, config, TASKS[recipe.network]
        self.datasets = [Dataset(source, self._task.needs) for source in recipe.data]
        shares = np.array([source.share for source in recipe.data])
        self._shares = shares / shares.sum()
        self._kept: dict[tuple[Dataset, int], Sample] = {}

    def check(self) -> None:
        """Reads every image once, so that bad files are named now and not hours into the run."""
        faults, pixels = [], 0
        for dataset in self.datasets:
            for index in range(len(dataset)):
                try:
                    sample = dataset[index]
                except PerceptionError as error:
                    faults.append(str(error))
                    continue
                pixels += math.prod(sample.frame.size)
                if pixels < KEPT_PIXELS:
                    self._kept[dataset, index] = sample
        if faults:
            raise PerceptionError("\n  ".join(["the training data has bad files:", *faults]))

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self._recipe.seed, step])
        return [
            self._item(rng, self.datasets[i])
            for i in rng.choice(len(self.datasets), self._recipe.batch, p=self._shares)
        ]

    def _item(self, rng: np.random.Generator, dataset: Dataset) -> dict[str, torch.Tensor]:
        config, task = self._config, self._task

        def draw() -> tuple[Sample, float]:
            index = int(rng.integers(len(dataset)))
            sample = task.complete(rng, self._kept.get((dataset, index)) or dataset[index])
            as_run = math.sqrt(math.prod(config.input_size) / math.prod(sample.frame.size))
            return sample, task.oversample * as_run * math.exp(rng.uniform(*np.log(sorted(dataset.source.zoom))))

        side = self._recipe.crop if config.keep_aspect else config.input_size[0]
        return task.prepare(rng, random_crop(rng, draw, side * task.oversample), dataset.source)

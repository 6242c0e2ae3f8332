"""What is to be scored: which data, under which conditions, with which settings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.samples import Sample
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.evaluation.conditions import Conditions
from rgbd_perception.results import RICE_CLASSES
from rgbd_perception.settings import PipelineSettings


@dataclass(frozen=True)
class Evaluation:
    source: DataSource
    settings: PipelineSettings
    conditions: Conditions = Conditions()
    progress: Callable[[Iterable[Any], int], Iterable[Any]] = lambda items, total: items
    photos: Sequence[Path] = ()
    """If any are named, only these."""

    def dataset(self, needs: str, classes: Sequence[str] = RICE_CLASSES) -> Dataset:
        dataset = Dataset(self.source, needs, classes)
        dataset.photos = list(self.photos or dataset.photos)
        return dataset

    def samples(self, dataset: Dataset) -> Iterator[Sample]:
        return self.conditions.apply(dataset[index] for index in self.progress(range(len(dataset)), len(dataset)))

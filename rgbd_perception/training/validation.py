"""The photos that a run is judged on, and never trains on."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from rgbd_perception.datasets.dataset import Dataset

SHARE = 0.15
FEWEST_PHOTOS = 6
"""A data set with fewer needs them all for training."""
MOST_PHOTOS = 100


def set_aside(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Takes the last photos out of each labelled data set. Neighbours are often near twins, so it is one block."""
    by_path: dict[object, Dataset] = {}
    for dataset in datasets:
        key = dataset.source.path, dataset.source.split
        if key not in by_path and not dataset.source.empty and len(dataset) >= FEWEST_PHOTOS:
            by_path[key] = aside = copy.copy(dataset)
            aside.photos = dataset.photos[-min(round(SHARE * len(dataset)), MOST_PHOTOS) :]
    taken = {photo for aside in by_path.values() for photo in aside.photos}
    for dataset in datasets:
        dataset.photos = [photo for photo in dataset.photos if photo not in taken] or dataset.photos
    return list(by_path.values())

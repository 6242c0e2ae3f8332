"""What a network's task must say: how a crop is prepared, and how a batch is scored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from rgbd_perception.datasets.augmentation import augment
from rgbd_perception.datasets.augmentation.light import Shooting
from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.samples import Sample
from rgbd_perception.networks.common import Network
from rgbd_perception.training.recipe import Recipe

Item = dict[str, np.ndarray]
"""A crop and its labels. Images are uint8, which is quick to pass between processes."""
Batch = dict[str, Tensor]
"""Items stacked, but for FRUIT_COLUMNS."""
FRUIT_COLUMNS = ("boxes_xyxy", "maturities", "bounds", "ripeness", "occluded", "stems", "ignored")
"""These have a row for each fruit of the whole batch, and `images` says which image it is in."""


def collate(items: Sequence[Item]) -> Batch:
    arrays = {
        key: (np.concatenate if key in FRUIT_COLUMNS else np.stack)([item[key] for item in items]) for key in items[0]
    }
    if "ignored" in arrays:
        arrays["images"] = np.repeat(np.arange(len(items)), [len(item["ignored"]) for item in items])
    return {key: torch.from_numpy(array) for key, array in arrays.items()}


def as_input(images: Tensor) -> Tensor:
    """From (B, H, W, 3) uint8 to (B, 3, H, W) in 0 to 1."""
    return images.permute(0, 3, 1, 2) / 255


class Task(nn.Module):
    """Called on a batch, gives the terms of the loss by name."""

    needs: ClassVar[str]
    oversample: ClassVar[int] = 1
    """Crops have this many pixels across for each of the network's."""
    mixed: ClassVar[bool] = True
    """Whether bfloat16 is precise enough."""
    turned_share: ClassVar[float] = 0
    """Of the crops, how many may be any way up, although their camera was upright."""
    framed_share: ClassVar[float] = 0
    """Of the crops, how many have plain surroundings."""
    follows_hrgan: ClassVar[bool] = True
    """Most batches pass the shipped HRGAN first, as frames do."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        super().__init__()
        self.network = network
        self.original: Callable[..., Any] | None = None
        """The network as it began. It stands in for the labels that the data lacks."""

    @staticmethod
    def complete(sample: Sample) -> Sample:
        """Fills in what a whole image lacks, once."""
        return sample

    @staticmethod
    def vary(rng: np.random.Generator, sample: Sample) -> Sample:
        """Changes a whole image, before each crop."""
        return sample

    @staticmethod
    def prepare(rng: np.random.Generator, crop: Sample, dataset: Dataset) -> Item:
        raise NotImplementedError

    def inputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Colour, and depth as thinned as the network takes it."""
        step = self.network.config.depth_stride
        return batch["color"], batch["depth_m"][..., ::step, ::step]

    @torch.no_grad()
    def mean_loss(self, network: nn.Module, batches: Sequence[Batch]) -> float:
        """Of another form of the network."""
        own, self.predict = self.predict, network.eval().__call__  # type: ignore[method-assign]
        try:
            return sum(term.item() for batch in batches for term in self(batch).values()) / len(batches)
        finally:
            self.predict = own  # type: ignore[method-assign]

    def predict(self, *inputs: Tensor) -> Any:
        """The network's output. The loop puts a mixed-precision form of it here."""
        return self.network(*inputs)


def color_and_depth(rng: np.random.Generator, crop: Sample, dataset: Dataset, shooting: Shooting) -> Item:
    depth_m = crop.frame.depth_m
    assert depth_m is not None
    if dataset.source.invent_depth and rng.uniform() < 1 / 3:
        depth_m = np.zeros_like(depth_m)
    color = shooting.apply(rng, augment.soften(rng, crop.frame.color))
    return {"color": color, "depth_m": augment.degrade_depth(rng, depth_m)[None]}

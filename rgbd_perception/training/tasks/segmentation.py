"""Training the segmenter."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rgbd_perception.datasets.augmentation.cereals import ripen
from rgbd_perception.datasets.augmentation.light import Shooting, random_shooting
from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.samples import Sample
from rgbd_perception.networks.convnext_cmffm import ConvNeXtCMFFM
from rgbd_perception.training import losses
from rgbd_perception.training.tasks.task import Batch, Task, color_and_depth

RESHOT_SHARE = 0.4
"""Of the crops, how many may be dark, blurred or noisy. The rest only change exposure, and keep their fine detail."""
INVENTED_DEPTH_SHARE = 0.5
"""Invented depth tells nothing about the labels, so only this share of the crops that have it keep it."""
STRAW_MARGIN = 0.55
"""Added to straw's logit in training alone. Straw is the commonest label, and would take every pixel in doubt.

This is the logit adjustment of Menon et al., 2021; its size was chosen on the wheat validation tiles.
"""


class Segmentation(Task):
    needs = "labels"
    network: ConvNeXtCMFFM

    @staticmethod
    def prepare(rng: np.random.Generator, crop: Sample, dataset: Dataset) -> dict[str, Tensor]:
        assert crop.labels is not None
        labels = {"labels": torch.from_numpy(crop.labels), "allowed": torch.from_numpy(dataset.allowed)}
        frame = crop.frame
        if rng.uniform() < dataset.source.ripened:
            frame = replace(frame, color=ripen(rng, frame.color))
        if dataset.source.invent_depth and rng.uniform() > INVENTED_DEPTH_SHARE:
            frame = replace(frame, depth_m=np.zeros_like(frame.depth_m))
        if rng.uniform() < RESHOT_SHARE:
            shooting = random_shooting(rng, lamps=False, longest_blur_px=5)
        else:
            shooting = Shooting(gains=tuple(np.exp(rng.uniform(-0.4, 0.4) + rng.normal(0, 0.04, 3))))
        return color_and_depth(rng, replace(crop, frame=frame), dataset, shooting) | labels

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        classes = self.network.config.classes
        logits = self.predict(*self.inputs(batch)).float().contiguous()
        logits = logits + logits.new_tensor([STRAW_MARGIN * (name == "straw") for name in classes])[:, None, None]
        step = len(batch[0]["labels"]) // logits.shape[2]
        labels = [item["labels"][step // 2 :: step, step // 2 :: step].long() for item in batch]
        allowed = torch.stack([item["allowed"].T[:, each] for item, each in zip(batch, labels, strict=True)])
        return losses.segmentation_loss(logits, allowed, classes.index("spike") if "spike" in classes else None)

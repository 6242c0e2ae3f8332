"""Training the segmenter."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rgbd_perception.datasets.augmentation.cereals import ripen, with_windrow
from rgbd_perception.datasets.augmentation.light import Shooting, random_shooting
from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.samples import Sample
from rgbd_perception.networks.convnext_cmffm import ConvNeXtCMFFM
from rgbd_perception.results import SPIKE
from rgbd_perception.training import losses
from rgbd_perception.training.tasks.task import Batch, Item, Task, color_and_depth

RESHOT_SHARE = 0.4
"""Of the crops, how many may be dark, blurred or noisy. The rest only change exposure, and keep their fine detail."""
INVENTED_DEPTH_SHARE = 0.5
"""Invented depth tells nothing about the labels, so only this share of the crops that have it keep it."""
NO_SPIKE = 254
"""A partial label that no data set uses. By colour alone, loose straw can hardly be told from a dry crop."""
STRAW_MARGIN = 0.55
"""Added to straw's logit in training alone, in the crops that have straw labelled.

There it is the commonest label, and would take every pixel in doubt. This is the logit adjustment of Menon et al.,
2021; its size was chosen on the wheat validation tiles.
"""


class Segmentation(Task):
    needs = "labels"
    network: ConvNeXtCMFFM

    @staticmethod
    def prepare(rng: np.random.Generator, crop: Sample, dataset: Dataset) -> Item:
        assert crop.labels is not None
        labels = {"labels": crop.labels, "allowed": dataset.allowed}
        frame = crop.frame
        if rng.uniform() < dataset.source.ripened:
            frame = replace(frame, color=ripen(rng, frame.color, plants=crop.labels > 0))
        if rng.uniform() < dataset.source.windrows:
            color, covered = with_windrow(rng, frame.color)
            frame = replace(frame, color=color, depth_m=np.zeros_like(frame.depth_m))
            labels = {"labels": np.where(covered, np.uint8(NO_SPIKE), crop.labels), "allowed": dataset.allowed.copy()}
            labels["allowed"][NO_SPIKE, SPIKE] = False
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
        step = batch["labels"].shape[1] // logits.shape[2]
        labels = batch["labels"][:, step // 2 :: step, step // 2 :: step].flatten(1).long()
        allowed = batch["allowed"].mT.gather(2, labels[:, None].expand(-1, len(classes), -1)).view(logits.shape)
        spike = classes.index("spike") if "spike" in classes else None
        margins = torch.zeros_like(logits[..., :1, :1])
        if "straw" in classes:
            straw = allowed[:, classes.index("straw")] & (allowed.sum(1) == 1)
            margins[:, classes.index("straw"), 0, 0] = STRAW_MARGIN * straw.flatten(1).any(1)
        return losses.segmentation_loss(logits + margins, allowed, spike)

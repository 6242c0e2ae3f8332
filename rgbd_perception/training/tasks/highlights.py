"""Training HRGAN."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
from torch import Tensor

from rgbd_perception.datasets.augmentation import augment, compositing
from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.samples import Sample
from rgbd_perception.networks.cards import SIZE_STEP, Checkpoint
from rgbd_perception.networks.checkpoint import load_network
from rgbd_perception.networks.hrgan import HRGAN, apply_correction, patch_discriminator
from rgbd_perception.networks.rd_ssd import RDSSD
from rgbd_perception.resources import weights_path
from rgbd_perception.training import losses
from rgbd_perception.training.recipe import Recipe
from rgbd_perception.training.tasks.detection import detection_losses, fruit_labels
from rgbd_perception.training.tasks.task import Batch, Item, Task


class HighlightRemoval(Task):
    """Pairs feed the mask, pixel and perceptual losses. The discriminator compares with other images' clean crops."""

    needs = "clean"
    oversample = 2
    mixed = follows_hrgan = False
    network: HRGAN
    ADVERSARIAL_WEIGHT = 1e-3
    DETECTOR_WEIGHT = 4.0
    FAINT_ERROR = 2e-4
    """The pixel loss is the logarithm of a crop's squared error plus this, so that faint highlights count too."""

    def __init__(self, network: HRGAN, recipe: Recipe) -> None:
        super().__init__(network, recipe)
        self.discriminator = patch_discriminator(network.config.discriminator_width)
        self._detector: RDSSD | None = None
        if recipe.detector:
            detector = load_network(Checkpoint.open(weights_path(recipe.detector, "rd_ssd"), "rd_ssd"))
            # Not a submodule, so that it is neither trained, nor put in training mode, nor saved with the run.
            object.__setattr__(self, "_detector", detector.requires_grad_(False))
        self.perceptual_weight = recipe.perceptual_weight
        if self.perceptual_weight:
            vgg: Any = timm.create_model("vgg16.tv_in1k", pretrained=True)
            self.vgg = vgg.features[:7].requires_grad_(False)

    @staticmethod
    def complete(sample: Sample) -> Sample:
        sample = replace(sample, frame=replace(sample.frame, depth_m=None))
        return sample if sample.clean is not None else replace(sample, clean=compositing.without_glints(sample))

    @staticmethod
    def vary(rng: np.random.Generator, sample: Sample) -> Sample:
        return sample if sample.owners is None else compositing.with_glare(rng, sample, share=0.6)

    @staticmethod
    def prepare(rng: np.random.Generator, crop: Sample, dataset: Dataset) -> Item:
        assert crop.clean is not None
        color, clean = augment.relight(rng, crop.frame.color, crop.clean)
        labels = fruit_labels(crop, dataset.source.cuts)
        if rng.uniform() < 0.3:  # In other hues, the fruit's labels no longer hold.
            color, clean = augment.recolor(rng, color, clean)
            labels |= {"ignored": np.ones_like(labels["ignored"]), "background_weight": np.array(0)}
        return {"color": color, "clean": clean} | labels

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        color, clean = batch["color"], batch["clean"]
        correction, masks = self.predict(F.avg_pool2d(color, self.oversample))
        generated = apply_correction(color, correction)
        highlight = (((color - clean).amax(1, keepdim=True) - 0.02) / 0.1).clamp(0, 1)
        cell = self.oversample * self.network.config.stride
        frozen = {name: weight.detach() for name, weight in self.discriminator.named_parameters()}
        some = 1 + len(color) // 16  # The discriminator and VGG16 cost far more than HRGAN, so they see a part.
        terms = {
            "mask": losses.mask_loss(masks, F.max_pool2d(highlight, highlight.shape[2] // masks[0].shape[2])),
            # A matte level above the image's own corrects nothing, and the other losses could never lower it again.
            "matte": 2 * F.l1_loss(correction[:, 1:], F.avg_pool2d(clean, cell).amin(1, keepdim=True)),
            "pixels": ((generated - clean).square().mean((1, 2, 3)) / self.FAINT_ERROR).log1p().mean(),
            "adversarial": self.ADVERSARIAL_WEIGHT
            * losses.generator_loss(torch.func.functional_call(self.discriminator, frozen, generated[:some])),
            "discriminator": self.ADVERSARIAL_WEIGHT
            * losses.discriminator_loss(
                self.discriminator(clean[-some:]), self.discriminator(generated[:some].detach())
            ),
        }
        if self.perceptual_weight:
            seen, wanted = (
                self.vgg(self.network.normalize(F.avg_pool2d(x[:some], self.oversample))) for x in (generated, clean)
            )
            terms["perceptual"] = self.perceptual_weight * F.mse_loss(seen, wanted)
        if self._detector:
            terms["detector"] = self.DETECTOR_WEIGHT * self._detector_loss(self._detector, generated, batch)
        return terms

    def _detector_loss(self, detector: RDSSD, images: Tensor, batch: Batch) -> Tensor:
        """At the scale at which the detector sees frames, and without depth."""
        scale = math.sqrt(math.prod(detector.config.input_size) / math.prod(self.network.config.input_size))
        side = detector.config.input_size[0]
        if detector.config.keep_aspect:
            side = SIZE_STEP * round(images.shape[3] * scale / self.oversample / SIZE_STEP)
        resized, no_depth = F.interpolate(images, (side, side), mode="bilinear"), side // detector.config.depth_stride
        raw = detector.to(images.device)(resized, images.new_zeros(len(images), 1, no_depth, no_depth))
        batch = batch | {"color": resized, "boxes_xyxy": batch["boxes_xyxy"] * side / images.shape[3]}
        return torch.stack(list(detection_losses(detector, raw, batch).values())).sum()

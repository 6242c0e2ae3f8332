"""What differs between the networks in training: how a crop is prepared, and how a batch is scored."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.networks.common import Network, normalize_color, upsample
from rgbd_perception.networks.hrgan import HRGAN, apply_correction, patch_discriminator
from rgbd_perception.networks.rd_ssd import RDSSD
from rgbd_perception.training import augment, losses
from rgbd_perception.training.dataset import Sample
from rgbd_perception.training.recipe import DataSource, Recipe

Batch = list[dict[str, Tensor]]


def _image(color: np.ndarray) -> Tensor:
    return torch.from_numpy(color).permute(2, 0, 1) / 255


def _stack(batch: Batch, key: str) -> Tensor:
    stacked = torch.stack([item[key] for item in batch])
    return stacked.contiguous(memory_format=torch.channels_last) if stacked.ndim == 4 else stacked


class Task(nn.Module):
    """Called on a batch, gives the terms of the loss by name."""

    needs: ClassVar[str]
    oversample: ClassVar[int] = 1
    """Crops have this many pixels across for each of the network's."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        super().__init__()
        self.network = network

    @staticmethod
    def complete(rng: np.random.Generator, sample: Sample) -> Sample:
        """Fills in what a whole image lacks, before it is cropped."""
        return sample

    @staticmethod
    def prepare(rng: np.random.Generator, crop: Sample, source: DataSource) -> dict[str, Tensor]:
        raise NotImplementedError


def _color_and_depth(rng: np.random.Generator, crop: Sample, source: DataSource, light: float) -> dict[str, Tensor]:
    depth_m = crop.frame.depth_m
    assert depth_m is not None
    if source.invent_depth and rng.uniform() < 0.5:
        depth_m = augment.invented_depth(rng, crop.frame.size)
    color = augment.soften(rng, augment.relight(rng, crop.frame.color, strength=light)[0])
    return {"color": _image(color), "depth_m": torch.from_numpy(augment.degrade_depth(rng, depth_m))[None]}


class Segmentation(Task):
    needs = "allowed"

    @staticmethod
    def prepare(rng: np.random.Generator, crop: Sample, source: DataSource) -> dict[str, Tensor]:
        return _color_and_depth(rng, crop, source, light=1.5) | {"allowed": torch.from_numpy(crop.allowed)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        color = _stack(batch, "color")
        logits = upsample(self.network(color, _stack(batch, "depth_m")), color)
        return losses.segmentation_loss(logits.contiguous(), _stack(batch, "allowed"))


class Detection(Task):
    needs = "fruit"
    network: RDSSD

    @staticmethod
    def prepare(rng: np.random.Generator, crop: Sample, source: DataSource) -> dict[str, Tensor]:
        assert crop.fruit is not None
        return _color_and_depth(rng, crop, source, light=1.0) | {
            "boxes_xyxy": torch.from_numpy(crop.fruit.boxes_xyxy).float(),
            "maturities": torch.from_numpy(crop.fruit.maturities),
            "occluded": torch.from_numpy(crop.fruit.occluded).float(),
            "ignored": torch.from_numpy(crop.fruit.ignored),
        }

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        color, config = _stack(batch, "color"), self.network.config
        predictions, seen = self.network(color, _stack(batch, "depth_m"))
        priors = self.network.priors(color.shape[3], color.shape[2]).to(color.device)
        as_in_paper = config.trunk == "ssd300"
        labels = ([item[key] for key in ("boxes_xyxy", "maturities", "occluded", "ignored")] for item in batch)
        # The branches have the same priors, so one matching serves both.
        each = [losses.match_priors(priors.chunk(2)[0], 1 if as_in_paper else 5, *item) for item in labels]
        matches = losses.Matches(*(torch.cat(2 * [torch.stack(column)], 1) for column in zip(*each, strict=True)))
        matches = matches._replace(positive=matches.positive & seen, negative=matches.negative & seen)
        judges_maturity = torch.ones_like(seen)
        judges_maturity[:, len(priors) // 2 :] = config.color_veto is None
        box_losses = losses.multibox_loss if as_in_paper else losses.quality_loss
        return box_losses(predictions, priors, matches) | losses.attribute_losses(predictions, matches, judges_maturity)


class HighlightRemoval(Task):
    """Pairs feed the mask, pixel and perceptual losses. The discriminator compares with other images' clean crops."""

    needs = "clean"
    oversample = 2
    network: HRGAN
    PIXEL_WEIGHT, ADVERSARIAL_WEIGHT = 20.0, 1e-3

    def __init__(self, network: HRGAN, recipe: Recipe) -> None:
        super().__init__(network, recipe)
        self.discriminator = patch_discriminator(network.config.discriminator_width)
        self.perceptual_weight = recipe.perceptual_weight
        if self.perceptual_weight:
            vgg: Any = timm.create_model("vgg16.tv_in1k", pretrained=True)
            self.vgg = vgg.features[:7].requires_grad_(False)

    @staticmethod
    def complete(rng: np.random.Generator, sample: Sample) -> Sample:
        if sample.clean is not None:
            return sample
        assert sample.fruit is not None
        glare, clean = augment.glare_pair(rng, sample.frame.color, sample.fruit.boxes_xyxy)
        return replace(sample, frame=RgbdFrame(glare), clean=clean)

    @staticmethod
    def prepare(rng: np.random.Generator, crop: Sample, source: DataSource) -> dict[str, Tensor]:
        assert crop.clean is not None
        color, clean = augment.relight(rng, crop.frame.color, crop.clean, strength=1.5)
        return {"color": _image(color), "clean": _image(clean)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        color, clean = _stack(batch, "color"), _stack(batch, "clean")
        correction, masks = self.network(F.avg_pool2d(color, self.oversample))
        generated = apply_correction(color, correction)
        highlight = (((color - clean).amax(1, keepdim=True) - 0.02) / 0.1).clamp(0, 1)
        frozen = {name: weight.detach() for name, weight in self.discriminator.named_parameters()}
        half = (len(batch) + 1) // 2
        terms = {
            "mask": losses.mask_loss(masks, F.max_pool2d(highlight, self.oversample * self.network.config.stride)),
            "pixels": self.PIXEL_WEIGHT * F.smooth_l1_loss(generated, clean, beta=0.05),
            "adversarial": self.ADVERSARIAL_WEIGHT
            * losses.generator_loss(torch.func.functional_call(self.discriminator, frozen, generated[:half])),
            "discriminator": self.ADVERSARIAL_WEIGHT
            * losses.discriminator_loss(
                self.discriminator(clean[-half:]), self.discriminator(generated[:half].detach())
            ),
        }
        if self.perceptual_weight:  # At the network's own resolution and on half the batch: VGG16 is most of the cost.
            seen, wanted = (
                self.vgg(normalize_color(F.avg_pool2d(x[:half], self.oversample))) for x in (generated, clean)
            )
            terms["perceptual"] = self.perceptual_weight * F.mse_loss(seen, wanted)
        return terms


TASKS: dict[str, type[Task]] = {"hrgan": HighlightRemoval, "convnext_cmffm": Segmentation, "rd_ssd": Detection}

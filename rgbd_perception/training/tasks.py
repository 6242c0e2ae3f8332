"""What differs between the networks in training: how a crop is prepared, and how a batch is scored."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgbd_perception.datasets.augmentation import augment, compositing, occluders
from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.samples import Sample
from rgbd_perception.networks.boxes import from_offsets
from rgbd_perception.networks.common import Network
from rgbd_perception.networks.convnext_cmffm import ConvNeXtCMFFM
from rgbd_perception.networks.hrgan import HRGAN, apply_correction, patch_discriminator
from rgbd_perception.networks.outputs import BOX
from rgbd_perception.networks.rd_ssd import RDSSD
from rgbd_perception.training import losses
from rgbd_perception.training.recipe import Recipe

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
    mixed: ClassVar[bool] = True
    """Whether bfloat16 is precise enough."""
    turned_share: ClassVar[float] = 0
    """Of the crops, how many may be any way up, although their camera was upright."""
    follows_hrgan: ClassVar[bool] = True
    """Samples come with what the shipped HRGAN makes of them, as `clean`."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        super().__init__()
        self.network = network

    @staticmethod
    def complete(sample: Sample) -> Sample:
        """Fills in what a whole image lacks, once."""
        return sample

    @staticmethod
    def vary(rng: np.random.Generator, sample: Sample) -> Sample:
        """Changes a whole image, before each crop."""
        if sample.clean is not None and rng.uniform() < 0.7:
            sample = replace(sample, frame=replace(sample.frame, color=sample.clean))
        return replace(sample, clean=None)

    @staticmethod
    def prepare(rng: np.random.Generator, crop: Sample, dataset: Dataset) -> dict[str, Tensor]:
        raise NotImplementedError

    def predict(self, *inputs: Tensor) -> Any:
        """The network's output. The loop puts a compiled, mixed-precision form of it here."""
        return self.network(*inputs)


def _color_and_depth(rng: np.random.Generator, crop: Sample, dataset: Dataset, light: float) -> dict[str, Tensor]:
    depth_m = crop.frame.depth_m
    assert depth_m is not None
    if dataset.source.invent_depth and rng.uniform() < 1 / 3:
        depth_m = np.zeros_like(depth_m)
    color = augment.soften(rng, augment.relight(rng, crop.frame.color, strength=light)[0])
    return {"color": _image(color), "depth_m": torch.from_numpy(augment.degrade_depth(rng, depth_m))[None]}


class Segmentation(Task):
    needs = "labels"
    network: ConvNeXtCMFFM

    @staticmethod
    def prepare(rng: np.random.Generator, crop: Sample, dataset: Dataset) -> dict[str, Tensor]:
        assert crop.labels is not None
        labels = {"labels": torch.from_numpy(crop.labels), "allowed": torch.from_numpy(dataset.allowed)}
        return _color_and_depth(rng, crop, dataset, light=1.2) | labels

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        classes = self.network.config.classes
        logits = self.predict(_stack(batch, "color"), _stack(batch, "depth_m")).float().contiguous()
        step = len(batch[0]["labels"]) // logits.shape[2]
        labels = [item["labels"][step // 2 :: step, step // 2 :: step].long() for item in batch]
        allowed = torch.stack([item["allowed"].T[:, each] for item, each in zip(batch, labels, strict=True)])
        return losses.segmentation_loss(logits, allowed, classes.index("spike") if "spike" in classes else None)


class Detection(Task):
    needs = "fruit"
    turned_share = 0.35
    network: RDSSD

    @staticmethod
    def vary(rng: np.random.Generator, sample: Sample) -> Sample:
        sample = Task.vary(rng, sample)
        while rng.uniform() < 0.4:
            sample = occluders.with_neighbour(rng, sample)
        return occluders.with_foliage(rng, sample, share=0.4) if rng.uniform() < 0.35 else sample

    @staticmethod
    def prepare(rng: np.random.Generator, crop: Sample, dataset: Dataset) -> dict[str, Tensor]:
        if dataset.source.empty and rng.uniform() < 0.4:  # So that more of the other things are red, orange or green.
            crop = replace(crop, frame=replace(crop.frame, color=augment.recolor(rng, crop.frame.color)[0]))
        assert crop.fruit is not None
        return _color_and_depth(rng, crop, dataset, light=1.0) | {
            "boxes_xyxy": torch.from_numpy(crop.fruit.boxes_xyxy).float(),
            "maturities": torch.from_numpy(crop.fruit.maturities),
            "occluded": torch.from_numpy(crop.fruit.occluded).float(),
            "ignored": torch.from_numpy(crop.fruit.ignored),
        }

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        color, config = _stack(batch, "color"), self.network.config
        predictions, seen = self.predict(color, _stack(batch, "depth_m"))
        predictions = predictions.float()
        priors = self.network.priors(color.shape[3], color.shape[2]).to(color.device)
        as_in_paper = config.trunk == "ssd300"
        labels = ([item[key] for key in ("boxes_xyxy", "maturities", "occluded", "ignored")] for item in batch)
        # The branches have the same priors, so one matching serves both.
        own = priors.chunk(2)[0]
        guesses = [None if as_in_paper else from_offsets(row[: len(own), BOX], own) for row in predictions.detach()]
        each = [losses.match_priors(own, guess, *item) for guess, item in zip(guesses, labels, strict=True)]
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
    mixed = follows_hrgan = False
    network: HRGAN
    ADVERSARIAL_WEIGHT = 1e-3
    FAINT_ERROR = 2e-4
    """The pixel loss is the logarithm of a crop's squared error plus this, so that faint highlights count too."""

    def __init__(self, network: HRGAN, recipe: Recipe) -> None:
        super().__init__(network, recipe)
        self.discriminator = patch_discriminator(network.config.discriminator_width)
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
    def prepare(rng: np.random.Generator, crop: Sample, dataset: Dataset) -> dict[str, Tensor]:
        assert crop.clean is not None
        color, clean = augment.relight(rng, crop.frame.color, crop.clean)
        if rng.uniform() < 0.3:
            color, clean = augment.recolor(rng, color, clean)
        return {"color": _image(color), "clean": _image(clean)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        color, clean = _stack(batch, "color"), _stack(batch, "clean")
        correction, masks = self.predict(F.avg_pool2d(color, self.oversample))
        generated = apply_correction(color, correction)
        highlight = (((color - clean).amax(1, keepdim=True) - 0.02) / 0.1).clamp(0, 1)
        cell = self.oversample * self.network.config.stride
        frozen = {name: weight.detach() for name, weight in self.discriminator.named_parameters()}
        some = 1 + len(batch) // 16  # The discriminator and VGG16 cost far more than HRGAN, so they see a part.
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
        return terms


TASKS: dict[str, type[Task]] = {"hrgan": HighlightRemoval, "convnext_cmffm": Segmentation, "rd_ssd": Detection}

"""Training the detector."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rgbd_perception.datasets.augmentation import augment, compositing, distractors, occluders, small_fruit
from rgbd_perception.datasets.augmentation.light import random_shooting
from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.samples import Sample
from rgbd_perception.networks.boxes import from_offsets
from rgbd_perception.networks.outputs import (
    BOX,
    FRUIT,
    OUTPUTS,
    RIPENESS_SCALE,
    channel_slices,
    to_ripeness,
)
from rgbd_perception.networks.rd_ssd import RDSSD, RawPredictions
from rgbd_perception.training import losses
from rgbd_perception.training.tasks.task import FRUIT_COLUMNS, Batch, Item, Task, color_and_depth

Labels = Mapping[str, Tensor]
"""Of the fruit that some priors match, a row a prior."""
RIPENESS_WEIGHT = 0.25
"""Of a known ripeness, against its maturity label."""
STEM_WEIGHT = 1.5
CAST_WEIGHT = 2.0
EMPTY_WEIGHT = 4
"""Labellers miss fruit, so only an image that is known to hold none has a sure background. It counts this often."""
DARK_LEVEL = 55
SMALLEST_STEM_PX = 12
"""On a smaller fruit no calyx can be seen."""


def _error(found: Tensor, label: Tensor) -> Tensor:
    """0 where the label is unknown."""
    return (found - label.nan_to_num()) * ~label.isnan()


def _ripeness_loss(channels: Tensor, labels: Labels) -> Tensor:
    """Ordinal regression: ripeness should lie between its maturity's cuts, wherever its labeller put them."""
    ripeness, (low, high) = to_ripeness(channels[:, 0]), labels["bounds"].T
    between = F.softplus((low - ripeness) / RIPENESS_SCALE) + F.softplus((ripeness - high) / RIPENESS_SCALE)
    error = _error(ripeness, labels["ripeness"].clamp(low, high)) / RIPENESS_SCALE
    return between + RIPENESS_WEIGHT * F.smooth_l1_loss(error, torch.zeros_like(error), reduction="none")


def _occluded_loss(logits: Tensor, labels: Labels) -> Tensor:
    occluded = labels["occluded"]
    return F.binary_cross_entropy_with_logits(logits[:, 0], occluded.nan_to_num(), reduction="none") * ~occluded.isnan()


def _stem_loss(channels: Tensor, labels: Labels) -> Tensor:
    """Squared error, so that the prediction is the mean direction and its length says how sure that is."""
    return STEM_WEIGHT * _error(channels, labels["stems"]).square().sum(1)


OUTPUT_LOSSES: dict[str, Callable[[Tensor, Labels], Tensor]] = {
    "ripeness": _ripeness_loss,
    "maturity": lambda logits, labels: losses.partial_label_loss(logits, labels["maturities"]),
    "occluded": _occluded_loss,
    "stem": _stem_loss,
}
"""For each of `outputs.OUTPUTS`, a value a prior."""
AS_LABELS: dict[str, tuple[str, Callable[[Tensor], Tensor]]] = {
    "ripeness": ("ripeness", to_ripeness),
    "occluded": ("occluded", torch.sigmoid),
    "stem": ("stems", torch.clone),
}
"""How another network's output becomes a label."""


def fruit_labels(crop: Sample, cuts: tuple[float, float]) -> Item:
    fruit = crop.fruit
    assert fruit is not None
    edges = np.array([-10, *cuts, 10])
    lowest, past_highest = fruit.maturities.argmax(axis=1), len(cuts) + 1 - fruit.maturities[:, ::-1].argmax(axis=1)
    large = (fruit.boxes_xyxy[:, 2:] - fruit.boxes_xyxy[:, :2]).max(axis=1, keepdims=True) >= SMALLEST_STEM_PX
    numbers = {
        "boxes_xyxy": fruit.boxes_xyxy,
        "bounds": edges[np.column_stack([lowest, past_highest])],
        "ripeness": fruit.ripeness,
        "occluded": fruit.occluded,
        "stems": np.where(large, fruit.stems, np.nan),
    }
    flags = {"maturities": fruit.maturities, "ignored": fruit.ignored, "background_weight": np.array(1)}
    return {key: value.astype(np.float32) for key, value in numbers.items()} | flags


def _filled_in(labels: Labels, predictions: Tensor, outputs: Sequence[str]) -> dict[str, Tensor]:
    said = {}
    for name, channels in channel_slices(outputs).items():
        if name in AS_LABELS:
            key, convert = AS_LABELS[name]
            said[key] = torch.where(labels[key].isnan(), convert(predictions[:, channels]).squeeze(1), labels[key])
    return said


def detection_losses(
    network: RDSSD, raw: RawPredictions, batch: Batch, stand_in: Tensor | None = None
) -> dict[str, Tensor]:
    """`stand_in` holds another network's predictions, for the labels that a fruit lacks."""
    config, predictions = network.config, raw.priors.float()
    height, width = batch["color"].shape[2:]
    priors = network.priors(width, height).to(predictions.device)
    as_in_paper = config.trunk == "ssd300"
    own = priors.chunk(2)[0]  # The branches have the same priors, so one matching serves both.
    guesses = None if as_in_paper else from_offsets(predictions.detach()[:, : len(own), BOX].mT, own.T[None]).mT
    fruit, positive, negative = (each.repeat(1, 2) for each in losses.match_priors(own, guesses, batch, len(raw.seen)))
    images, matched = (positive & raw.seen).nonzero(as_tuple=True)
    fruit = fruit[images, matched]
    labels = {key: batch[key][fruit] for key in FRUIT_COLUMNS}
    if stand_in is not None:
        labels |= _filled_in(labels, stand_in[images, matched].float(), config.outputs)
    rows, negative = predictions[images, matched], negative & raw.seen
    pairs = rows, priors[matched], labels["boxes_xyxy"]
    if as_in_paper:
        terms = losses.multibox_loss(*pairs, predictions[..., FRUIT][negative])
    else:
        terms = losses.quality_loss(*pairs, predictions[..., FRUIT], negative * batch["background_weight"][:, None])
    for name, channels in channel_slices(config.outputs).items():
        judges = (matched < len(own)) | (config.color_veto is None or not OUTPUTS[name].needs_color)
        terms[name] = (OUTPUT_LOSSES[name](rows[:, channels], labels) * judges).sum() / max(len(rows), 1)
    return terms


class Detection(Task):
    needs = "fruit"
    turned_share = 0.35
    framed_share = 0.25
    network: RDSSD

    @staticmethod
    def vary(rng: np.random.Generator, sample: Sample) -> Sample:
        if sample.owners is not None and sample.windows and rng.uniform() < 0.1:
            sample = compositing.on_backdrop(rng, sample)
        if sample.owners is not None and rng.uniform() < 0.25:
            sample = compositing.with_glare(rng, sample, share=0.6)
        while rng.uniform() < 0.3:
            sample = occluders.with_neighbour(rng, sample)
        return occluders.with_foliage(rng, sample, share=0.4) if rng.uniform() < 0.25 else sample

    @staticmethod
    def prepare(rng: np.random.Generator, crop: Sample, dataset: Dataset) -> Item:
        source = dataset.source
        recolored = source.empty and rng.uniform() < 0.3  # So that more of the other things are red, orange or green.
        if recolored:
            crop = replace(crop, frame=replace(crop.frame, color=augment.recolor(rng, crop.frame.color)[0]))
        crop = distractors.with_made_up_things(rng, crop, chance=0.5 if source.empty else 0.35)
        if rng.uniform() < 0.45:
            crop = small_fruit.with_truss(rng, crop)
        shooting = random_shooting(rng, lamps=not source.tinted, dusk=crop.frame.color[::8, ::8].mean() > DARK_LEVEL)
        cast = np.full(3, np.nan) if source.tinted or recolored else shooting.cast
        labels = fruit_labels(crop, source.cuts) | {"cast": cast.astype(np.float32)}
        sides_px = labels["boxes_xyxy"][:, 2:] - labels["boxes_xyxy"][:, :2]
        labels["ignored"] = labels["ignored"] | (sides_px.max(axis=1) < shooting.blur_px)  # It is only a streak.
        labels["background_weight"] = np.array(EMPTY_WEIGHT if source.empty else 1)
        return color_and_depth(rng, crop, dataset, shooting) | labels

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        inputs = self.inputs(batch)
        with torch.no_grad():
            as_before = self.original(*inputs).priors if self.original else None
        raw = self.predict(*inputs)
        terms = detection_losses(self.network, raw, batch, as_before)
        if raw.cast is not None:
            error = _error(raw.cast.float(), batch["cast"])
            terms["cast"] = CAST_WEIGHT * F.smooth_l1_loss(error, torch.zeros_like(error), beta=0.05)
        return terms

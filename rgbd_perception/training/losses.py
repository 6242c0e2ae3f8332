"""The losses of the three networks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import box_convert, generalized_box_iou_loss

from rgbd_perception.networks.boxes import from_offsets, to_offsets
from rgbd_perception.networks.outputs import BOX, FRUIT

MATCH_IOU = 0.5
MATCHES_A_FRUIT = 8
NEGATIVES_PER_MATCH = 3
PERFECT_GIOU = 0.85
"""Labelled boxes are no more exact than this, so a box that fits this well deserves the full score."""


def partial_label_loss(logits: Tensor, allowed: Tensor) -> Tensor:
    """Cross-entropy over dimension 1, where the truth is any of the `allowed` classes: it prefers none of them."""
    return logits.logsumexp(1) - logits.masked_fill(~allowed, -1e4).logsumexp(1)


def segmentation_loss(logits: Tensor, allowed: Tensor, spike: int | None) -> dict[str, Tensor]:
    """The paper's cross-entropy, and a soft IoU of the class `spike`, which is thin and would lose out to straw."""
    probs = logits.softmax(1)
    terms = {"classes": -((probs * allowed).sum(1) + 1e-8).log().mean()}
    if spike is not None:
        truth = allowed[:, spike] & (allowed.sum(1) == 1)
        found = probs[:, spike] * (truth | ~allowed[:, spike])
        overlap = (found * truth).sum()
        terms["iou"] = 1 - (overlap + 1) / ((found + truth).sum() - overlap + 1)
    return terms


class Matches(NamedTuple):
    """For each prior, the row of its fruit, and whether it counts as that fruit, as background, or as neither."""

    fruit: Tensor
    positive: Tensor
    negative: Tensor


def match_priors(priors: Tensor, guesses: Tensor | None, fruit: Mapping[str, Tensor], count: int) -> Matches:
    """A prior matches the fruit that it overlaps by more than 0.5, and each fruit gets its best prior anyway.

    Given the boxes that the priors now predict, as `guesses`, each fruit gets its best few by prior and guess together.
    Of two fruit that overlap, each then keeps the priors that can tell it from the other.

    `fruit` holds those of `count` images. The guesses and the matches have a row for each image.
    """
    boxes_xyxy, ignored, images = fruit["boxes_xyxy"], fruit["ignored"][:, None], fruit["images"]
    iou = _iou(boxes_xyxy[:, None], box_convert(priors, "cxcywh", "xyxy"))
    # Priors that hold a whole small fruit tie on IoU; the nearest of them should win.
    distance = torch.cdist((boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2, priors[:, :2]) / priors[:, 2]
    fit = iou - 0.05 * distance
    if guesses is None:
        chosen = (iou > MATCH_IOU).scatter(1, fit.argmax(1, keepdim=True), True)
    else:
        fit = (fit + _iou(boxes_xyxy[:, None], guesses[images])) / 2
        chosen = torch.zeros_like(iou, dtype=torch.bool).scatter(1, fit.topk(MATCHES_A_FRUIT, dim=1).indices, True)
    claim = (fit + 1).masked_fill(~chosen | ignored, 0)
    claim.scatter_add_(1, fit.argmax(1, keepdim=True), (~ignored).float())

    def most_in_each_image(values: Tensor) -> Tensor:
        return values.new_zeros(count, len(priors)).scatter_reduce_(0, images[:, None].expand_as(fit), values, "amax")

    best, rows = most_in_each_image(claim), torch.arange(len(images), device=images.device)[:, None]
    doubtful = most_in_each_image(((chosen | (iou > 0.3)) & ignored).float()) > 0
    return Matches(most_in_each_image(rows * (claim == best[images])), best > 0, (best == 0) & ~doubtful)


def _iou(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    """Of boxes that broadcast together."""
    (left, top, right, bottom), (x1, y1, x2, y2) = first_xyxy.unbind(-1), second_xyxy.unbind(-1)
    overlap = (right.minimum(x2) - left.maximum(x1)).relu_() * (bottom.minimum(y2) - top.maximum(y1)).relu_()
    return overlap / ((right - left) * (bottom - top) + (x2 - x1) * (y2 - y1) - overlap)


def multibox_loss(matched: Tensor, priors: Tensor, boxes_xyxy: Tensor, background_logits: Tensor) -> dict[str, Tensor]:
    """Equation 12: confidence on the matches and the hardest negatives, and smooth L1 on the offsets, over N.

    `matched` holds the predictions of the priors that match a fruit, and `priors` and `boxes_xyxy` go with its rows.
    """
    count, negatives = max(len(matched), 1), F.softplus(background_logits)
    hardest = negatives.topk(min(NEGATIVES_PER_MATCH * count, len(negatives))).values
    return {
        "fruit": (F.softplus(-matched[:, FRUIT]).sum() + hardest.sum()) / count,
        "box": F.smooth_l1_loss(matched[:, BOX], to_offsets(boxes_xyxy, priors), reduction="sum") / count,
    }


def focal_loss(logits: Tensor, target: Tensor) -> Tensor:
    """The quality focal loss of Li et al., 2020, whose target may lie between 0 and 1."""
    return F.binary_cross_entropy_with_logits(logits, target, reduction="none") * (logits.sigmoid() - target) ** 2


def quality_loss(
    matched: Tensor, priors: Tensor, boxes_xyxy: Tensor, background_logits: Tensor, weights: Tensor | float = 1
) -> dict[str, Tensor]:
    """The compact preset's form of equation 12: a focal loss whose target is the box's IoU, and GIoU.

    A score then says how good its box is, so NMS keeps the better of the two branches' boxes. `weights` goes with the
    background.
    """
    count = max(len(matched), 1)
    giou_loss = generalized_box_iou_loss(from_offsets(matched[:, BOX], priors), boxes_xyxy)
    on_fruit = focal_loss(matched[:, FRUIT], ((1 - giou_loss.detach()) / PERFECT_GIOU).clamp(0, 1))
    on_background = weights * focal_loss(background_logits, torch.zeros_like(background_logits))
    return {"fruit": 2 * (on_fruit.sum() + on_background.sum()) / count, "box": 2 * giou_loss.sum() / count}


def mask_loss(masks: Sequence[Tensor], truth: Tensor) -> Tensor:
    """HRGAN's equation 3: each step counts twice as much as the one before."""
    steps = len(masks)
    return torch.stack([0.5 ** (steps - i) * F.mse_loss(mask, truth) for i, mask in enumerate(masks)]).sum()


def discriminator_loss(on_clean: Tensor, on_generated: Tensor) -> Tensor:
    """The negative of HRGAN's equation 5, from logits."""
    return F.softplus(-on_clean).mean() + F.softplus(on_generated).mean()


def generator_loss(on_generated: Tensor) -> Tensor:
    """The generator's side of equation 5, in the form that does not saturate."""
    return F.softplus(-on_generated).mean()

"""The losses of the three networks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import box_convert, box_iou, generalized_box_iou_loss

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


def match_priors(priors: Tensor, guesses: Tensor | None, boxes_xyxy: Tensor, ignored: Tensor) -> Matches:
    """A prior matches the fruit that it overlaps by more than 0.5, and each fruit gets its best prior anyway.

    Given the boxes that the priors now predict, as `guesses`, each fruit gets its best few by prior and guess together.
    Of two fruit that overlap, each then keeps the priors that can tell it from the other.
    """
    count = len(priors)
    if not len(boxes_xyxy):
        nothing = torch.zeros(count, dtype=torch.bool, device=priors.device)
        return Matches(nothing.long(), nothing, ~nothing)
    iou = box_iou(boxes_xyxy, box_convert(priors, "cxcywh", "xyxy"))
    # Priors that hold a whole small fruit tie on IoU; the nearest of them should win.
    boxes = box_convert(boxes_xyxy, "xyxy", "cxcywh")
    distance = torch.cdist(boxes[:, :2], priors[:, :2]) / priors[:, 2]
    fit = iou - 0.05 * distance
    if guesses is None:
        chosen = (iou > MATCH_IOU).scatter(1, fit.argmax(1, keepdim=True), True)
    else:
        fit = (fit + box_iou(boxes_xyxy, guesses)) / 2
        chosen = torch.zeros_like(iou, dtype=torch.bool).scatter(1, fit.topk(MATCHES_A_FRUIT, dim=1).indices, True)
    claim = (fit + 1).masked_fill(~chosen | ignored[:, None], 0)
    claim.scatter_add_(1, fit.argmax(1, keepdim=True), (~ignored)[:, None].float())
    best, fruit = claim.max(0)
    doubtful = (chosen | (iou > 0.3))[ignored].any(0)
    return Matches(fruit, best > 0, (best == 0) & ~doubtful)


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


def quality_loss(matched: Tensor, priors: Tensor, boxes_xyxy: Tensor, background_logits: Tensor) -> dict[str, Tensor]:
    """The compact preset's form of equation 12: a focal loss whose target is the box's IoU, and GIoU.

    A score then says how good its box is, so NMS keeps the better of the two branches' boxes.
    """
    count = max(len(matched), 1)
    giou_loss = generalized_box_iou_loss(from_offsets(matched[:, BOX], priors), boxes_xyxy)
    logits = torch.cat([matched[:, FRUIT], background_logits])
    target = F.pad(((1 - giou_loss.detach()) / PERFECT_GIOU).clamp(0, 1), (0, len(background_logits)))
    focal = F.binary_cross_entropy_with_logits(logits, target, reduction="none") * (logits.sigmoid() - target) ** 2
    return {"fruit": 2 * focal.sum() / count, "box": 2 * giou_loss.sum() / count}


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

"""Boxes as offsets from RD-SSD's priors."""

from __future__ import annotations

import torch
from torch import Tensor
from torchvision.ops import box_convert

CENTRE_VARIANCE, SIZE_VARIANCE = 0.1, 0.2


def to_offsets(boxes_xyxy: Tensor, priors: Tensor) -> Tensor:
    boxes = box_convert(boxes_xyxy, "xyxy", "cxcywh")
    centres = (boxes[:, :2] - priors[:, :2]) / priors[:, 2:] / CENTRE_VARIANCE
    return torch.cat([centres, (boxes[:, 2:] / priors[:, 2:]).log() / SIZE_VARIANCE], 1)


def from_offsets(offsets: Tensor, priors: Tensor) -> Tensor:
    """Corners. The four numbers of each run along dimension 1."""
    (shift, stretch), (centre, size) = offsets.chunk(2, 1), priors.chunk(2, 1)
    centres, halves = centre + shift * CENTRE_VARIANCE * size, size * (stretch * SIZE_VARIANCE).clamp(max=4).exp() / 2
    return torch.cat([centres - halves, centres + halves], 1)

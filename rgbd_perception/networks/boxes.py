"""RD-SSD's priors, and boxes as offsets from them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import box_convert

CENTRE_VARIANCE, SIZE_VARIANCE = 0.1, 0.2


def make_priors(
    width: int, height: int, strides: Sequence[int], sizes: Sequence[Sequence[tuple[float, float]]]
) -> Tensor:
    """(priors, 4) as centre and size, ordered by map, size, row and column."""
    maps = []
    for stride, cell_sizes in zip(strides, sizes, strict=True):
        columns, rows = math.ceil(width / stride), math.ceil(height / stride)
        priors = torch.empty(rows, columns, len(cell_sizes), 4)
        priors[..., 0] = ((torch.arange(columns) + 0.5) * width / columns)[:, None]
        priors[..., 1] = ((torch.arange(rows) + 0.5) * height / rows)[:, None, None]
        priors[..., 2:] = torch.tensor(cell_sizes)
        maps.append(priors.permute(2, 0, 1, 3).reshape(-1, 4))
    return torch.cat(maps)


def to_offsets(boxes_xyxy: Tensor, priors: Tensor) -> Tensor:
    boxes = box_convert(boxes_xyxy, "xyxy", "cxcywh")
    centres = (boxes[:, :2] - priors[:, :2]) / priors[:, 2:] / CENTRE_VARIANCE
    return torch.cat([centres, (boxes[:, 2:] / priors[:, 2:]).log() / SIZE_VARIANCE], 1)


def from_offsets(offsets: Tensor, priors: Tensor) -> Tensor:
    """Corners. The four numbers of each run along dimension 1."""
    (shift, stretch), (centre, size) = offsets.chunk(2, 1), priors.chunk(2, 1)
    centres, halves = centre + shift * CENTRE_VARIANCE * size, size * (stretch * SIZE_VARIANCE).clamp(max=4).exp() / 2
    return torch.cat([centres - halves, centres + halves], 1)

"""RD-SSD's priors, and the way from its predictions to one detection a fruit."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import box_convert, box_iou, nms

from rgbd_perception.results import Tomatoes

# A prediction holds the six classes as three questions, so that a partial label can answer some of them.
OFFSETS, FRUIT, MATURITY, OCCLUDED = slice(0, 4), 4, slice(5, 8), 8
CHANNELS = 9
CENTRE_VARIANCE, SIZE_VARIANCE = 0.1, 0.2
SAME_FRUIT_IOU = 0.5
VOTE_IOU = 0.6
MAX_CANDIDATES = 10_000


def make_priors(
    width: int, height: int, strides: Sequence[int], sizes: Sequence[Sequence[tuple[float, float]]]
) -> Tensor:
    """(priors, 4) as centre and size, ordered by map, row, column and size."""
    maps = []
    for stride, cell_sizes in zip(strides, sizes, strict=True):
        columns, rows = math.ceil(width / stride), math.ceil(height / stride)
        priors = torch.empty(rows, columns, len(cell_sizes), 4)
        priors[..., 0] = ((torch.arange(columns) + 0.5) * width / columns)[:, None]
        priors[..., 1] = ((torch.arange(rows) + 0.5) * height / rows)[:, None, None]
        priors[..., 2:] = torch.tensor(cell_sizes)
        maps.append(priors.view(-1, 4))
    return torch.cat(maps)


def to_offsets(boxes_xyxy: Tensor, priors: Tensor) -> Tensor:
    boxes = box_convert(boxes_xyxy, "xyxy", "cxcywh")
    centres = (boxes[:, :2] - priors[:, :2]) / priors[:, 2:] / CENTRE_VARIANCE
    return torch.cat([centres, (boxes[:, 2:] / priors[:, 2:]).log() / SIZE_VARIANCE], 1)


def from_offsets(offsets: Tensor, priors: Tensor) -> Tensor:
    centres = priors[:, :2] + offsets[:, :2] * CENTRE_VARIANCE * priors[:, 2:]
    halves = priors[:, 2:] * (offsets[:, 2:] * SIZE_VARIANCE).clamp(max=4).exp() / 2
    return torch.cat([centres - halves, centres + halves], 1)


def decode(
    predictions: Tensor, priors: Tensor, min_score: float, input_size: tuple[int, int], source_size: tuple[int, int]
) -> Tomatoes:
    """One NMS over both branches and all classes. The priors that agree with a winner vote on its box and class."""
    scores = predictions[:, FRUIT].sigmoid()
    # Voters are chosen apart from `min_score`, so that a threshold only filters and never moves a box.
    candidates = (scores >= min(min_score, 0.05)).nonzero()[:, 0]
    candidates = candidates[scores[candidates].argsort(descending=True, stable=True)[:MAX_CANDIDATES]]
    predictions, scores = predictions[candidates], scores[candidates]
    boxes = from_offsets(predictions[:, OFFSETS], priors[candidates])
    boxes = boxes.clamp(torch.zeros(4), torch.tensor(2 * input_size, dtype=boxes.dtype))
    eligible = ((scores >= min_score) & (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)).nonzero()[:, 0]
    winners = eligible[nms(boxes[eligible], scores[eligible], SAME_FRUIT_IOU)]

    votes = (box_iou(boxes[winners], boxes) >= VOTE_IOU) * scores**2
    votes /= votes.sum(1, keepdim=True)
    scale = torch.tensor(2 * source_size) / torch.tensor(2 * input_size)
    return Tomatoes(
        boxes_xyxy=(votes @ boxes * scale).clamp(max=torch.tensor(2 * source_size)).double().numpy(),
        scores=scores[winners].double().numpy(),
        maturity_probs=(votes @ predictions[:, MATURITY].softmax(1)).double().numpy(),
        occluded_probs=(votes @ predictions[:, OCCLUDED].sigmoid()).double().numpy(),
    )

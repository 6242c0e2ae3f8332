"""The networks with their pre- and post-processing, as the graphs that an engine runs.

Each takes colour as (1, 3, H, W) from 0 to 255 and depth as (1, 1, H, W) metres, already at the network's size. Those
that take a correction apply it first, if there is one.
"""

from __future__ import annotations

import functools
from typing import ClassVar

import torch
from torch import Tensor, nn

from rgbd_perception.engines.runner import Shapes
from rgbd_perception.networks.boxes import from_offsets
from rgbd_perception.networks.cards import Checkpoint
from rgbd_perception.networks.checkpoint import load_network
from rgbd_perception.networks.common import Network
from rgbd_perception.networks.hrgan import apply_correction
from rgbd_perception.networks.int8 import rounded
from rgbd_perception.networks.outputs import BOX, FRUIT
from rgbd_perception.networks.rd_ssd import RDSSD


class Stage(nn.Module):
    unit: Tensor
    tolerance: ClassVar[float]
    """The most that `error` may be in an engine that works. A broken one is off by several times this."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("unit", torch.tensor(1 / 255))  # A buffer, so that it follows the engine's precision.

    def prepare(self, color: Tensor, correction: Tensor | None = None) -> Tensor:
        color = color.to(self.unit.dtype) * self.unit
        return color if correction is None else apply_correction(color, correction)

    def error(self, found: Tensor, wanted: Tensor) -> Tensor:
        return (found - wanted).abs().mean()


class FindHighlights(Stage):
    tolerance = 0.02

    def forward(self, color: Tensor) -> Tensor:
        return self.network(self.prepare(color))[0]


class Segment(Stage):
    """Gives each class's logit, counted down from 255 for the best one, in colour's type: uint8 is quick to resize."""

    tolerance = 0.1

    def forward(self, color: Tensor, depth_m: Tensor, correction: Tensor | None = None) -> Tensor:
        logits = self.network(self.prepare(color, correction), depth_m)
        return ((logits - functools.reduce(torch.maximum, logits.split(1, 1))) * 24 + 255).clamp(min=0).to(color.dtype)

    def error(self, found: Tensor, wanted: Tensor) -> Tensor:
        """The share of pixels whose class was clearly not the best."""
        return (wanted.gather(1, found.argmax(1, keepdim=True)) < 243).float().mean() + 0 * found.sum()


class Detect(Stage):
    """Gives each prior's prediction, with corners as shares of the image in place of its offsets."""

    tolerance = 0.1
    network: RDSSD

    def __init__(self, network: RDSSD, height: int, width: int) -> None:
        super().__init__(network)
        # As integers, so that FP16 does not round them: it would put a box out by half a pixel.
        self.register_buffer(
            "priors", (network.priors(width, height) / torch.tensor(2 * (width, height)) * 2**20).int()
        )

    def forward(self, color: Tensor, depth_m: Tensor, correction: Tensor | None = None) -> Tensor:
        predictions = self.network.detect(self.prepare(color, correction), depth_m)[0].float()
        corners = from_offsets(predictions[:, BOX], self.get_buffer("priors").float() / 2**20)
        return torch.cat([corners, predictions[:, FRUIT:]], 1)[None]

    def error(self, found: Tensor, wanted: Tensor) -> Tensor:
        """Of the likeliest priors: the mean error of the probabilities, or ten times that of the corners."""
        rows = torch.maximum(found, wanted)[0, :, FRUIT].topk(min(100, found.shape[1])).indices
        found, wanted = (torch.cat([10 * x[0, rows, BOX], x[0, rows, FRUIT:].sigmoid()], 1) for x in (found, wanted))
        return (found - wanted).abs().mean(0).max()


def make_stage(checkpoint: Checkpoint, shapes: Shapes, int8: bool = False) -> Stage:
    network, name = load_network(checkpoint), checkpoint.card.network
    if int8:
        network = rounded(network, checkpoint.card.int8_ranges)
    stage = (
        Detect(network, *shapes[0][2:])
        if name == "rd_ssd"
        else (FindHighlights if name == "hrgan" else Segment)(network)
    )
    return stage.eval().requires_grad_(False)

"""The networks with their pre- and post-processing, as the graphs that an engine runs.

Colour is (1, 3, H, W) from 0 to 255, and depth (1, 1, h, w) metres, already at the network's sizes.
"""

from __future__ import annotations

from typing import ClassVar

import torch
from torch import Tensor, nn

from rgbd_perception.engines.runner import Shapes
from rgbd_perception.networks.boxes import from_offsets
from rgbd_perception.networks.cards import Checkpoint
from rgbd_perception.networks.checkpoint import load_network
from rgbd_perception.networks.common import Network
from rgbd_perception.networks.convnext_cmffm import ConvNeXtCMFFM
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

    def scaled(self, color: Tensor) -> Tensor:
        return color.to(self.unit.dtype) * self.unit

    def error(self, found: Tensor, wanted: Tensor) -> Tensor:
        return (found - wanted).abs().mean()


class FindHighlights(Stage):
    tolerance = 0.02

    def forward(self, color: Tensor) -> Tensor:
        return self.network(self.scaled(color))[0]


class Segment(Stage):
    """Gives each class's logit on a scale of 0 to 255, in colour's type: uint8 is quick to move and resize."""

    tolerance = 0.1
    STEPS_A_LOGIT = 6
    network: ConvNeXtCMFFM

    def __init__(self, network: ConvNeXtCMFFM) -> None:
        super().__init__(network)
        network.centre_logits()

    def forward(self, color: Tensor, depth_m: Tensor) -> Tensor:
        logits = self.network.cell_logits(self.scaled(color), depth_m)
        return self.network.unfold((logits * self.STEPS_A_LOGIT + 128).clamp(0, 255).to(color.dtype))

    def error(self, found: Tensor, wanted: Tensor) -> Tensor:
        """The share of pixels whose class was clearly not the best."""
        short = wanted.amax(1, keepdim=True) - wanted.gather(1, found.argmax(1, keepdim=True))
        return ((short > self.STEPS_A_LOGIT / 2) | found.isnan()).float().mean()


def _likeliest(found: Tensor, wanted: Tensor) -> Tensor:
    return torch.maximum(found, wanted)[0, FRUIT].topk(min(100, found.shape[2])).indices


class ReadDepth(Stage):
    """The detector's depth branch, which takes no colour."""

    tolerance = 0.1
    network: RDSSD

    def forward(self, depth_m: Tensor) -> Tensor:
        return self.network.read_depth(depth_m)

    def error(self, found: Tensor, wanted: Tensor) -> Tensor:
        likely = _likeliest(found, wanted)
        return (found[0, :, likely].sigmoid() - wanted[0, :, likely].sigmoid()).abs().mean()


class Detect(Stage):
    """From colour and what `ReadDepth` gave, to (1, CHANNELS, priors) with corners as shares of the image."""

    tolerance = 0.1
    network: RDSSD

    def __init__(self, network: RDSSD, height: int, width: int) -> None:
        super().__init__(network)
        # As integers, so that FP16 does not round them: it would put a box out by half a pixel.
        shares = network.priors(width, height) / torch.tensor(2 * (width, height))
        self.register_buffer("priors", (shares.T[None] * 2**20).int().contiguous())

    def forward(self, color: Tensor, by_depth: Tensor) -> Tensor:
        predictions = self.network.detect(self.scaled(color), by_depth).float()
        corners = from_offsets(predictions[:, BOX], self.get_buffer("priors").float() / 2**20)
        return torch.cat([corners, predictions[:, FRUIT:]], 1)

    def error(self, found: Tensor, wanted: Tensor) -> Tensor:
        """Of the likeliest priors: the mean error of the probabilities, or ten times that of the corners."""
        likely = _likeliest(found, wanted)
        found, wanted = (torch.cat([10 * x[0, BOX, likely], x[0, FRUIT:, likely].sigmoid()]) for x in (found, wanted))
        return (found - wanted).abs().mean(1).max()


def make_stage(checkpoint: Checkpoint, shapes: Shapes, int8: bool = False) -> Stage:
    network, name = load_network(checkpoint), checkpoint.card.network
    if name == "rd_ssd":
        stage: Stage = ReadDepth(network) if len(shapes) == 1 else Detect(network, *shapes[0][2:])
    else:
        stage = FindHighlights(network) if name == "hrgan" else Segment(network)
    if int8:
        stage.network = rounded(network, checkpoint.card.int8_ranges)
    return stage.eval().requires_grad_(False)

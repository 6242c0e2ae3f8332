"""The networks with their pre- and post-processing, as the graphs that an engine runs.

Each takes colour as (1, H, W, 3) uint8 and depth as (1, 1, H, W) metres, already at the network's size. Those that
take a correction apply it first, if there is one.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbd_perception.networks.convnext_cmffm import ConvNeXtCMFFM
from rgbd_perception.networks.hrgan import HRGAN, apply_correction
from rgbd_perception.networks.rd_ssd import RDSSD


class Stage(nn.Module):
    unit: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("unit", torch.tensor(1 / 255))  # A buffer, so that it follows the engine's precision.

    def prepare(self, color: Tensor, correction: Tensor | None = None) -> Tensor:
        color = color.permute(0, 3, 1, 2).to(self.unit.dtype) * self.unit
        return color if correction is None else apply_correction(color, correction)


class FindHighlights(Stage):
    def __init__(self, network: HRGAN) -> None:
        super().__init__()
        self.network = network

    def forward(self, color: Tensor) -> Tensor:
        return self.network(self.prepare(color))[0]


class CleanImage(Stage):
    def forward(self, color: Tensor, correction: Tensor) -> Tensor:
        return (self.prepare(color, correction) * 255).round().to(torch.uint8).permute(0, 2, 3, 1)


class Segment(Stage):
    """Gives each class's logit, counted down from the best one's, as uint8: that is quick to resize."""

    def __init__(self, network: ConvNeXtCMFFM) -> None:
        super().__init__()
        self.network = network

    def forward(self, color: Tensor, depth_m: Tensor, correction: Tensor | None = None) -> Tensor:
        logits = self.network(self.prepare(color, correction), depth_m)
        return ((logits - logits.amax(1, keepdim=True)) * 24 + 255).clamp(min=0).round().to(torch.uint8)


class Detect(Stage):
    def __init__(self, network: RDSSD) -> None:
        super().__init__()
        self.network = network

    def forward(self, color: Tensor, depth_m: Tensor, correction: Tensor | None = None) -> Tensor:
        return self.network.detect(self.prepare(color, correction), depth_m)

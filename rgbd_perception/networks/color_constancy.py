"""Takes a scene's exposure and colour cast out of an image, so that colour tells ripeness in any light."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor, nn

from rgbd_perception.networks.cards import LIGHT_CELL_PX

WIDTH = 32
BLACK = 0.02
"""Darker cells, such as padding, say nothing of the light."""
BRIGHTNESS = 0.45
"""The mean that each image is brought to: ImageNet's."""
MOST_GAIN = 6.0
BRIGHTEST = 1.5
"""Where the corrected image is clipped."""


class ColorConstancy(nn.Module):
    """The cast is read from how the colours of the whole scene, mostly its leaves, are distributed."""

    def __init__(self) -> None:
        super().__init__()
        self.cells = nn.Sequential(nn.Linear(3, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())
        self.scene = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, 3))

    def forward(self, color: Tensor) -> tuple[Tensor, Tensor]:
        """The corrected image, and the logarithm of the cast's gain on each channel as (B, 3)."""
        gains, cast = self.gains(F.avg_pool2d(color, LIGHT_CELL_PX))
        return (color * gains[..., None, None]).clamp(max=BRIGHTEST), cast

    def gains(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """From the mean colours of cells, as (B, 3, rows, columns), to each channel's gain and the cast."""
        cells = cells.flatten(2).transpose(1, 2)  # OpenVINO cannot convert `.mT`.
        lit = (cells.mean(2, keepdim=True) / BLACK).clamp(max=1)
        shares = (lit + 1e-3) / (lit + 1e-3).sum(1, keepdim=True)
        means = (cells * shares).sum(1)
        logs = (cells / (means.mean(1)[:, None, None] + 1e-3) + 0.05).log()
        grey = logs.mean(2, keepdim=True)
        # Colours differ far less than brightnesses do, so they are stretched.
        cast = self.scene((self.cells(grey + 4 * (logs - grey)) * shares).sum(1))
        balance = (-cast.detach()).exp()  # Only its own loss teaches the cast.
        exposure = (BRIGHTNESS / ((means * balance).mean(1, keepdim=True) + 1e-3)).clamp(max=MOST_GAIN)
        return balance * exposure, cast

"""The image on which each engine is compared with FP32 torch before it is used."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from rgbd_perception.engines.inference import Size

BALL_SPACING_PX = 72


def made_up_scene(size: Size) -> tuple[Tensor, Tensor]:
    """Colour and depth as stages take them: balls in the colours of fruit, before something like leaves."""
    width, height = size
    noise = torch.rand(1, 4, height // 12 + 2, width // 5 + 2, generator=torch.Generator().manual_seed(0))
    noise = F.interpolate(noise, (height, width), mode="bilinear")
    y, x = torch.arange(height)[:, None] / BALL_SPACING_PX, torch.arange(width) / BALL_SPACING_PX
    bulge = (1 - 14 * ((x % 1 - 0.5) ** 2 + (y % 1 - 0.5) ** 2)).clamp(min=0).sqrt()
    ripeness = (x.floor() + y.floor()) % 4 / 3
    skin = torch.stack([110 + 110 * ripeness, 170 - 130 * ripeness, 50 - 20 * ripeness]) * (0.6 + 0.4 * bulge)
    leaves = torch.tensor([90, 170, 70]).view(3, 1, 1) * noise[:, :1] + 25 * noise[:, 1:]
    color = torch.where(bulge > 0, skin, leaves).to(torch.uint8)
    depth_m = torch.where(bulge > 0, 0.8 - 0.03 * bulge, 0.9 + 0.3 * noise[:, :1])
    return color.permute(0, 2, 3, 1).contiguous(), depth_m

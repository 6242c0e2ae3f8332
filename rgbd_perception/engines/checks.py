"""Compares an engine with FP32 torch before it is used."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from rgbd_perception.engines.stages import Stage


def example_inputs(shapes: Sequence[tuple[int, ...]]) -> list[Tensor]:
    """Balls in the colours of fruit, before something like leaves.

    Three channels are colour and one is depth. A shape without rows is for the depth branch's predictions: all unsure.
    """
    height, width = shapes[0][2:]
    noise = torch.rand(1, 4, height // 12 + 2, width // 5 + 2, generator=torch.Generator().manual_seed(0))
    noise = F.interpolate(noise, (height, width), mode="bilinear")
    y, x = torch.arange(height)[:, None] / 72, torch.arange(width) / 72
    bulge = (1 - 14 * ((x % 1 - 0.5) ** 2 + (y % 1 - 0.5) ** 2)).clamp(min=0).sqrt()
    ripeness = (x.floor() + y.floor()) % 4 / 3
    skin = torch.stack([110 + 110 * ripeness, 170 - 130 * ripeness, 50 - 20 * ripeness]) * (0.6 + 0.4 * bulge)
    leaves = torch.tensor([90, 170, 70]).view(3, 1, 1) * noise[:, :1] + 25 * noise[:, 1:]
    color = torch.where(bulge > 0, skin, leaves).to(torch.uint8)
    depth_m = torch.where(bulge > 0, 0.8 - 0.03 * bulge, 0.9 + 0.3 * noise[:, :1])
    return [
        torch.zeros(shape) if len(shape) == 3 else color if shape[1] == 3 else F.interpolate(depth_m, shape[2:])
        for shape in shapes
    ]


@torch.no_grad()
def check(stage: Stage, example: Sequence[Tensor], engine: Callable[..., Tensor]) -> None:
    error = float(stage.error(engine(*example).float().cpu(), stage(*example).float()))
    if not error <= stage.tolerance:
        raise ArithmeticError(f"its results differ from FP32's by {error:.2f}")

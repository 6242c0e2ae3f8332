"""What the three networks share: how they state their input size, and how they see colour and depth."""

from __future__ import annotations

import math
from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

DEPTH_CHANNELS = 3


class NetworkConfig(BaseModel):
    """Everything needed to rebuild a network. Checkpoints store it, so a later preset cannot break them."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    size_step: ClassVar[int] = 32

    input_size: tuple[int, int]
    keep_aspect: bool = True

    def size_for(self, width: int, height: int) -> tuple[int, int]:
        """The input size for an image: as many pixels as `input_size`, in the image's own proportions."""
        if not self.keep_aspect:
            return self.input_size
        scale = math.sqrt(math.prod(self.input_size) / (width * height)) / self.size_step
        return self.size_step * max(1, round(width * scale)), self.size_step * max(1, round(height * scale))


class Network(nn.Module):
    """Takes colour as (B, 3, H, W) in 0 to 1, and depth as (B, 1, H, W) in metres with 0 for unknown."""

    config: NetworkConfig


def normalize_color(color: Tensor) -> Tensor:
    """The ImageNet statistics that the pretrained backbones expect."""
    mean = color.new_tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1)
    std = color.new_tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1)
    return (color - mean) / std


def encode_depth(depth_m: Tensor) -> Tensor:
    """Validity, log range and local relief. All three are 0 in a hole.

    A fruit bulges by 3 cm at a range of 1 m, too little to show in the range channel. Relief is depth less its local
    mean, which looks the same at any range.
    """
    valid = (depth_m > 0).to(depth_m.dtype)
    depth_m = depth_m.clamp(max=8.0)
    sums = upsample(F.avg_pool2d(torch.cat([depth_m, valid], 1), 4, ceil_mode=True), depth_m)
    relief = torch.tanh((depth_m - sums[:, :1] / sums[:, 1:].clamp(min=1e-3)) * 40)
    return torch.cat([valid, valid * depth_m.clamp(min=0.1).log(), valid * relief], 1)


def upsample(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, size=like.shape[-2:], mode="bilinear", align_corners=False)


def conv_bn_relu(
    in_channels: int, out_channels: int, kernel: int | tuple[int, int] = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (dilation * (rows // 2), dilation * (columns // 2))
    conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))

"""What the three networks share: how they see colour and depth."""

from __future__ import annotations

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgbd_perception.networks.cards import NetworkConfig

DEPTH_CHANNELS = 3
NEAREST_M, FARTHEST_M = 0.1, 8.0
RELIEF_WINDOW_PX, RELIEF_M = 4, 0.025


class Network(nn.Module):
    """Takes colour as (B, 3, H, W) in 0 to 1, and depth in metres with 0 for unknown, thinned by `depth_stride`."""

    config: NetworkConfig
    color_mean: Tensor
    color_std: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Buffers, because a CUDA graph cannot record the making of a tensor from numbers.
        self.register_buffer("color_mean", torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("color_std", torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1), persistent=False)

    @torch.no_grad()
    def ready_for_fp16(self) -> None:
        """Moves scale between weights so that the results stay the same, and no number leaves FP16's range."""
        for norm in self.modules():
            if isinstance(norm, nn.BatchNorm2d) and norm.running_var is not None:
                spread = (norm.running_var + norm.eps).sqrt()
                norm.weight.mul_((spread + norm.eps).sqrt() / spread)
                norm.running_var.copy_(spread)

    def normalize(self, color: Tensor) -> Tensor:
        """By the ImageNet statistics that the pretrained backbones expect."""
        return (color - self.color_mean) / self.color_std


def encode_depth(depth_m: Tensor) -> Tensor:
    """Validity, log range and local relief. All three are 0 in a hole.

    A fruit bulges by 3 cm at a range of 1 m, too little to show in the range channel. Relief is depth less its local
    mean, which looks the same at any range.
    """
    valid = (depth_m > 0).to(depth_m.dtype)
    depth_m = depth_m.clamp(max=FARTHEST_M)
    bulge = torch.tanh(relief(depth_m, RELIEF_WINDOW_PX) / RELIEF_M)
    return torch.cat([valid, valid * depth_m.clamp(min=NEAREST_M).log(), valid * bulge], 1)


def relief(depth_m: Tensor, window_px: int) -> Tensor:
    """Depth less the mean of the known depths around it."""
    valid = (depth_m > 0).to(depth_m.dtype)
    sums = upsample(F.avg_pool2d(torch.cat([depth_m, valid], 1), window_px, ceil_mode=True), depth_m)
    return depth_m - sums[:, :1] / sums[:, 1:].clamp(min=1e-3)


def load_cut_to_fit(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """From a larger form of it: the first channels and the middle of each kernel. What `weights` lacks stays."""
    fitted = module.state_dict()
    for name in fitted.keys() & weights.keys():
        weight, shape = weights[name], fitted[name].shape
        # timm stores some MLPs as 1x1 convolutions and some as linear layers.
        weight = weight.reshape(*weight.shape, 1, 1) if weight.ndim < len(shape) else weight
        for axis, length in enumerate(shape):
            weight = weight.narrow(axis, 0 if axis < 2 else (weight.shape[axis] - length) // 2, length)
        fitted[name] = weight.reshape(shape)
    module.load_state_dict(fitted)


def upsample(x: Tensor, like: Tensor) -> Tensor:
    if x.shape[2:] == like.shape[2:]:
        return x
    return F.interpolate(x, size=like.shape[-2:], mode="bilinear")


def conv_bn_relu(
    in_channels: int, out_channels: int, kernel: int | tuple[int, int] = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (dilation * (rows // 2), dilation * (columns // 2))
    conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))

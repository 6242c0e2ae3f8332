"""ConvNeXt-CMFFM: RGB-D semantic segmentation by two ConvNeXt branches that exchange features at every stage."""

from __future__ import annotations

from typing import Any, Literal

import timm
import torch
import torch.nn.functional as F
from timm.models.convnext import ConvNeXt, ConvNeXtBlock
from torch import Tensor, nn

from rgbd_perception.networks.cards import NetworkConfig
from rgbd_perception.networks.common import (
    DEPTH_CHANNELS,
    FARTHEST_M,
    Network,
    conv_bn_relu,
    encode_depth,
    load_cut_to_fit,
    relief,
    upsample,
)
from rgbd_perception.results import RICE_CLASSES


class SegmenterConfig(NetworkConfig):
    backbone: str
    """The timm ConvNeXt that gives the colour branch its first weights."""
    widths: tuple[int, int, int, int]
    color_blocks: tuple[int, int, int, int]
    depth_blocks: tuple[int, int, int, int]
    depth_kernel: int
    depth_mlp_ratio: int
    reduction: int
    """How much narrower than its input the hidden layer of a CMFFM's gates is."""
    decoder_width: int
    foldable: bool
    """BatchNorm and ReLU in place of LayerNorm and GELU: an engine folds those into INT8 convolutions."""
    output_stride: Literal[1, 2, 4]
    fusion: Literal["cmffm", "sum"] = "cmffm"
    """`sum` is the baseline that the CMFFM is compared with."""
    classes: tuple[str, ...] = RICE_CLASSES
    canopy_relief: bool = False
    """Whether the depth branch also gets each pixel's height over its wider surroundings."""
    color_kernel: int = 7
    color_mlp_ratios: tuple[int, int, int, int] = (4, 4, 4, 4)
    first_fused_stage: Literal[0, 1] = 0
    """Depth joins at this stage, counted from 0. Fusing the first, finest one takes a third of the time."""


CANOPY_WINDOW_PX, CANOPY_RELIEF_M = 32, 0.2
"""In the colour branch's pixels, about a hill of rice across; and the depth of the layer that the grain hangs in."""


def canopy_relief(depth_m: Tensor, depth_stride: int) -> Tensor:
    """Depth less its mean over about one plant; 0 in a hole. Grain is on top, and stubble has little relief at all."""
    relief_m = relief(depth_m.clamp(max=FARTHEST_M), CANOPY_WINDOW_PX // depth_stride)
    return (depth_m > 0).to(depth_m.dtype) * torch.tanh(relief_m / CANOPY_RELIEF_M)


def _pointwise_mlp(in_channels: int, hidden: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(in_channels, hidden, 1), nn.ReLU(inplace=True), nn.Conv2d(hidden, out_channels, 1))


class CMFFM(nn.Module):
    """The cross-modal feature fusion module, equations 1 to 7 of the paper."""

    def __init__(self, channels: int, fused_channels: int, reduction: int) -> None:
        super().__init__()
        both, hidden = 2 * channels, 2 * channels // reduction
        self.color_mlp = _pointwise_mlp(both, hidden, both)
        self.depth_mlp = _pointwise_mlp(both, hidden, both)
        self.spatial = _pointwise_mlp(both, hidden, 2)
        self.fuse = _pointwise_mlp(both, fused_channels, fused_channels)
        self.shortcut = nn.Conv2d(both, fused_channels, 1)
        self.lambda_c1, self.lambda_c2, self.lambda_c, self.lambda_s = (
            nn.Parameter(torch.tensor(0.5)) for _ in range(4)
        )

    def _rectify(self, own: Tensor, other: Tensor, mlp: nn.Module, spatial_weight: Tensor) -> Tensor:
        pooled = torch.cat([own.amax((2, 3), keepdim=True), own.mean((2, 3), keepdim=True)], 1)
        w1, w2 = mlp(pooled).sigmoid().chunk(2, 1)  # 1
        # Equations 2, 5 and 6, with the scalars gathered so that each full map is multiplied once.
        own_gain = 1 + self.lambda_c * self.lambda_c1 * w1 + self.lambda_s * spatial_weight
        return own * own_gain + other * (self.lambda_c * self.lambda_c2 * w2)

    def forward(self, color: Tensor, depth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Colour and depth features for the next stage, and the fused map for the decoder."""
        color_weight, depth_weight = self.spatial(torch.cat([color, depth], 1)).sigmoid().chunk(2, 1)  # 3, 4
        color_out = self._rectify(color, depth, self.color_mlp, color_weight)
        depth_out = self._rectify(depth, color, self.depth_mlp, depth_weight)
        both = torch.cat([color_out, depth_out], 1)
        return color_out, depth_out, self.fuse(both) + self.shortcut(both)  # 7


class Sum(nn.Module):
    """In place of a CMFFM: the branches exchange nothing, and the decoder gets their sum."""

    def __init__(self, channels: int, fused_channels: int, reduction: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(channels, fused_channels, 1)

    def forward(self, color: Tensor, depth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return color, depth, self.project(color + depth)


class ConvNeXtCMFFM(Network):
    """Gives class logits."""

    config: SegmenterConfig

    def __init__(self, config: SegmenterConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        widths, width = config.widths, config.decoder_width
        layers: dict[str, Any] = {"conv_mlp": True, "norm_layer": nn.BatchNorm2d, "act_layer": "relu"}
        self._layers = layers if config.foldable else {}
        color = ConvNeXt(depths=config.color_blocks, dims=widths, **self._layers)
        del color.head
        shapes = zip(config.color_blocks, widths, config.color_mlp_ratios, strict=True)
        for stage, (count, channels, ratio) in zip(color.stages, shapes, strict=True):
            stage.blocks = self._blocks(count, channels, config.color_kernel, ratio)
        if pretrained:
            load_cut_to_fit(color, timm.create_model(config.backbone, pretrained=True).state_dict())
        first = config.first_fused_stage
        fused_widths, patch = widths[first:], 4 * 2**first // config.depth_stride
        depth = ConvNeXt(DEPTH_CHANNELS, depths=(1, 1, 1, 1), dims=fused_widths + widths[:first], **self._layers)
        depth.stem[0] = nn.Conv2d(DEPTH_CHANNELS + config.canopy_relief, fused_widths[0], patch, patch)
        depth.stages = depth.stages[: len(fused_widths)]
        for stage, channels, count in zip(depth.stages, fused_widths, config.depth_blocks[first:], strict=True):
            stage.blocks = self._blocks(count, channels, config.depth_kernel, config.depth_mlp_ratio)
        # The depth stem starts quiet, or its noise would drown the pretrained colour features in the first CMFFM.
        nn.init.constant_(depth.stem.get_parameter("1.weight"), 0.1)
        self.color_stem, self.color_stages = color.stem, color.stages
        self.depth_stem, self.depth_stages = depth.stem, depth.stages
        fusion = CMFFM if config.fusion == "cmffm" else Sum
        self.fusions = nn.ModuleList(fusion(channels, width, config.reduction) for channels in fused_widths)
        self.skip_norms = nn.ModuleList(nn.BatchNorm2d(width) for _ in fused_widths)
        self.unfused_skips = nn.ModuleList(conv_bn_relu(channels, width, 1) for channels in widths[:first])
        self.decoder = nn.ModuleList(conv_bn_relu(width, width) for _ in widths[1:])
        # Each cell paints its own patch, from the decoder and from the stem, which still knows the single pixels.
        self.detail = conv_bn_relu(width + widths[0], 2 * width, 1)
        self.head = nn.Conv2d(2 * width, (4 // config.output_stride) ** 2 * len(config.classes), 1)

    @torch.no_grad()
    def ready_for_fp16(self) -> None:
        """The last fused maps run to tens of thousands before their norm."""
        for fusion, norm in zip(self.fusions, self.skip_norms, strict=True):
            if isinstance(fusion, CMFFM):
                mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
                shrink = variance.max().clamp(min=1) ** 0.25
                for weight in (*fusion.fuse[2].parameters(), *fusion.shortcut.parameters(), mean):
                    weight.div_(shrink)
                variance.div_(shrink**2)
        super().ready_for_fp16()

    def _blocks(self, count: int, channels: int, kernel: int, mlp_ratio: int) -> nn.Sequential:
        options: dict[str, Any] = self._layers | {"kernel_size": kernel, "mlp_ratio": mlp_ratio, "ls_init_value": 0.1}
        return nn.Sequential(*(ConvNeXtBlock(channels, **options) for _ in range(count)))

    def forward(self, color: Tensor, depth_m: Tensor) -> Tensor:
        return self.unfold(self.cell_logits(color, depth_m))

    def unfold(self, cells: Tensor) -> Tensor:
        return F.pixel_shuffle(cells, 4 // self.config.output_stride)

    @torch.no_grad()
    def centre_logits(self) -> None:
        """Makes each pixel's logits add up to 0, which changes no probability."""
        for weight in self.head.parameters():
            by_class = weight.unflatten(0, (len(self.config.classes), -1))
            by_class -= by_class.mean(0)

    def cell_logits(self, color: Tensor, depth_m: Tensor) -> Tensor:
        """At a quarter of the input's resolution, with each cell's pixels along the channels."""
        depth = encode_depth(depth_m)
        if self.config.canopy_relief:
            depth = torch.cat([depth, canopy_relief(depth_m, self.config.depth_stride)], 1)
        depth = self.depth_stem(depth)
        color = patches = self.color_stem(self.normalize(color))
        skips, color_stages = [], iter(self.color_stages)
        for skip in self.unfused_skips:
            color = next(color_stages)(color)
            skips.append(skip(color))
        for color_stage, depth_stage, fusion, norm in zip(
            color_stages, self.depth_stages, self.fusions, self.skip_norms, strict=True
        ):
            color, depth, fused = fusion(color_stage(color), depth_stage(depth))
            skips.append(norm(fused))
        x = skips.pop()
        for conv, skip in zip(self.decoder, reversed(skips), strict=True):
            x = conv(upsample(x, skip) + skip)
        return self.head(self.detail(torch.cat([x, patches], 1)))


PRESETS = {
    "paper": SegmenterConfig(
        input_size=(640, 480),
        backbone="convnext_large.fb_in22k_ft_in1k",
        widths=(192, 384, 768, 1536),
        color_blocks=(3, 3, 27, 3),
        depth_blocks=(3, 3, 27, 3),
        depth_kernel=7,
        depth_mlp_ratio=4,
        depth_stride=1,
        reduction=4,
        decoder_width=256,
        foldable=False,
        output_stride=4,
    ),
    "compact": SegmenterConfig(
        input_size=(416, 224),
        enlarge=False,
        backbone="convnext_atto.d2_in1k",
        widths=(40, 80, 160, 192),
        color_blocks=(1, 2, 3, 1),
        color_kernel=5,
        color_mlp_ratios=(2, 4, 4, 2),
        first_fused_stage=1,
        depth_blocks=(0, 1, 0, 0),
        depth_kernel=3,
        depth_mlp_ratio=1,
        depth_stride=4,
        reduction=8,
        decoder_width=32,
        foldable=True,
        output_stride=1,
        canopy_relief=True,
    ),
}

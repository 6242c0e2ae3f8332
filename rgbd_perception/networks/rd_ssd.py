"""RD-SSD: a colour SSD and a depth SSD whose priors meet in one NMS."""

from __future__ import annotations

import itertools
import math
from typing import Any, Literal, NamedTuple

import timm
import torch
import torch.nn.functional as F
from pydantic import field_validator
from torch import Tensor, nn

from rgbd_perception.networks.cards import NetworkConfig
from rgbd_perception.networks.color_constancy import ColorConstancy
from rgbd_perception.networks.common import (
    DEPTH_CHANNELS,
    Network,
    conv_bn_relu,
    encode_depth,
)
from rgbd_perception.networks.outputs import BOX, FRUIT, OUTPUTS, PAPER_OUTPUTS, channel_slices
from rgbd_perception.networks.priors import make_priors
from rgbd_perception.results import TOMATO_CLASSES

NO_FRUIT_LOGIT = -20.0


class DetectorConfig(NetworkConfig):
    trunk: Literal["ssd300", "mobile"]
    backbone: str
    """The timm model inside the trunk."""
    strides: tuple[int, ...]
    prior_sizes: tuple[tuple[tuple[float, float], ...], ...]
    """For each map, the width and height in input pixels of each prior of a cell."""
    refined_maps: int
    """How many of the finest maps pass an Inception block."""
    color_veto: float | None
    """If set, colour decides what depth cannot see, and depth's fruit logit exceeds colour's by this at most."""
    classes: tuple[str, ...] = TOMATO_CLASSES
    outputs: tuple[str, ...] = PAPER_OUTPUTS
    """What each prior predicts of a fruit, by the names in `outputs.OUTPUTS`."""
    color_constancy: bool = False
    light_depth: bool = False
    """The depth branch has half the width and no Inception blocks."""

    @field_validator("classes")
    @classmethod
    def _fixed(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if classes != TOMATO_CLASSES:
            raise ValueError("the detector's classes are fixed: map your own to them, under a data entry's `classes`")
        return classes

    @field_validator("outputs")
    @classmethod
    def _complete(cls, outputs: tuple[str, ...]) -> tuple[str, ...]:
        known = len(set(outputs) & set(OUTPUTS)) == len(outputs)
        if not known or "occluded" not in outputs or ("ripeness" in outputs) == ("maturity" in outputs):
            raise ValueError(f"must name occluded and either ripeness or maturity, out of {', '.join(OUTPUTS)}")
        return outputs

    @property
    def channels(self) -> int:
        return channel_slices(self.outputs)[self.outputs[-1]].stop


class RawPredictions(NamedTuple):
    priors: Tensor
    """(B, priors, channels): colour's priors, then depth's."""
    seen: Tensor
    """Whether each prior saw anything. Depth's are blind over a hole."""
    cast: Tensor | None
    """As `ColorConstancy` gives it."""


class Inception(nn.Module):
    """The refinement block: 1x3 with 3x1 in place of 3x3, dilated to three receptive fields, as a residual."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        part = channels // 4
        self.reduce = conv_bn_relu(channels, 4 * part, 1)
        self.branches = nn.ModuleList(
            nn.Sequential(*(conv_bn_relu(part, part, kernel, dilation=rate) for kernel in ((1, 3), (3, 1))))
            for rate in (1, 2, 3)
        )
        self.merge = nn.Sequential(nn.Conv2d(4 * part, channels, 1, bias=False), nn.BatchNorm2d(channels))

    def forward(self, x: Tensor) -> Tensor:
        direct, *parts = self.reduce(x).chunk(4, 1)
        fields = [branch(part) for branch, part in zip(self.branches, parts, strict=True)]
        return F.relu(x + self.merge(torch.cat([direct, *fields], 1)))


class Stages(nn.ModuleList):
    """Runs its modules in turn and returns what each gave."""

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self]


class TopDown(nn.Module):
    """Brings maps to one width and passes context from the coarse ones to the fine ones."""

    def __init__(self, widths: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(conv_bn_relu(channels, width, 1) for channels in widths)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        maps = [lateral(x) for lateral, x in zip(self.lateral, maps, strict=True)]
        for level in reversed(range(len(maps) - 1)):
            maps[level] = maps[level] + F.interpolate(maps[level + 1], scale_factor=2.0)
        return maps


Trunk = tuple[nn.Module, tuple[int, ...]]
"""A module that gives the feature maps, and their widths."""


def ssd300_trunk(backbone: str, in_channels: int, pretrained: bool) -> Trunk:
    """conv4_3, fc7 and conv8 to conv11: maps of 38, 19, 10, 5, 3 and 1."""
    vgg: Any = timm.create_model(backbone, pretrained=pretrained, in_chans=in_channels).features
    vgg[16].ceil_mode = True  # 75 to 38

    def extra(channels: int, out: int, stride: int, padding: int) -> nn.Module:
        conv = nn.Conv2d(out // 2, out, 3, stride, padding)
        return nn.Sequential(conv_bn_relu(channels, out // 2, 1), conv, nn.ReLU(inplace=True))

    fc = (nn.MaxPool2d(3, 1, 1), conv_bn_relu(512, 1024, dilation=6), conv_bn_relu(1024, 1024, 1))
    extras = (extra(1024, 512, 2, 1), extra(512, 256, 2, 1), extra(256, 256, 1, 0), extra(256, 256, 1, 0))
    return Stages([vgg[:23], nn.Sequential(*vgg[23:30], *fc), *extras]), (512, 1024, 512, 256, 256, 256)


def mobile_color_trunk(backbone: str, pretrained: bool) -> Trunk:
    net: Any = timm.create_model(backbone, pretrained=pretrained)
    stages = Stages([nn.Sequential(net.conv_stem, net.bn1, *net.blocks[:2]), net.blocks[2], net.blocks[3][:3]])
    return nn.Sequential(stages, TopDown((64, 96, 128), 64)), (64, 64, 64)


def mobile_depth_trunk(config: DetectorConfig) -> Trunk:
    """Reads depth at a half or a quarter of the resolution of colour."""
    widths = (DEPTH_CHANNELS, 8, 16) if config.depth_stride == 2 else (DEPTH_CHANNELS, 16)
    finest = nn.Sequential(*(conv_bn_relu(*pair, stride=2) for pair in itertools.pairwise(widths)))
    middle = nn.Sequential(conv_bn_relu(16, 32, stride=2), conv_bn_relu(32, 32))
    stages, width = Stages([finest, middle, conv_bn_relu(32, 32, stride=2)]), 16 if config.light_depth else 32
    return nn.Sequential(stages, TopDown((16, 32, 32), width)), (width, width, width)


class Branch(nn.Module):
    """One SSD. Gives (B, channels, priors)."""

    def __init__(self, trunk: Trunk, config: DetectorConfig, refined_maps: int) -> None:
        super().__init__()
        self.trunk, widths = trunk
        self.heads, self._channels = nn.ModuleList(), config.channels
        for level, (width, sizes) in enumerate(zip(widths, config.prior_sizes, strict=True)):
            head = nn.Conv2d(width, len(sizes) * config.channels, 3, padding=1)
            nn.init.normal_(head.weight, std=0.01)
            assert head.bias is not None
            nn.init.zeros_(head.bias)
            nn.init.constant_(head.bias[FRUIT :: config.channels], -4.6)  # 1% of priors hold a fruit
            self.heads.append(nn.Sequential(Inception(width), head) if level < refined_maps else head)

    def forward(self, x: Tensor) -> Tensor:
        maps = (head(features) for head, features in zip(self.heads, self.trunk(x), strict=True))
        return torch.cat([each.unflatten(1, (-1, self._channels)).transpose(1, 2).flatten(2) for each in maps], 2)


class RDSSD(Network):
    config: DetectorConfig

    def __init__(self, config: DetectorConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        if config.trunk == "ssd300":
            color, depth = (ssd300_trunk(config.backbone, channels, pretrained) for channels in (3, DEPTH_CHANNELS))
        else:
            color, depth = mobile_color_trunk(config.backbone, pretrained), mobile_depth_trunk(config)
        self.color = Branch(color, config, config.refined_maps)
        self.depth = Branch(depth, config, 0 if config.light_depth else config.refined_maps)
        self.color_constancy = ColorConstancy() if config.color_constancy else None

    def priors(self, width: int, height: int) -> Tensor:
        """Colour's priors and then depth's, as centre and size in input pixels."""
        return torch.from_numpy(make_priors(width, height, self.config.strides, self.config.prior_sizes)).repeat(2, 1)

    def _by_depth(self, depth_m: Tensor) -> tuple[Tensor, Tensor]:
        """What the depth branch predicts, and for each prior 1 if it saw anything, or 0 if it is over a hole."""
        config, depth = self.config, encode_depth(depth_m)
        seen = [F.max_pool2d(depth[:, :1], stride // config.depth_stride, ceil_mode=True) for stride in config.strides]
        seen = [each.flatten(2) for each, sizes in zip(seen, config.prior_sizes, strict=True) for _ in sizes]
        return self.depth(depth), torch.cat(seen, 2)

    def by_color(self, color: Tensor) -> tuple[Tensor, Tensor | None]:
        color, cast = self.color_constancy(color) if self.color_constancy else (color, None)
        return self.color(self.normalize(color)), cast

    def forward(self, color: Tensor, depth_m: Tensor) -> RawPredictions:
        """For training."""
        (by_color, cast), (by_depth, seen) = self.by_color(color), self._by_depth(depth_m)
        seen = torch.cat([torch.ones_like(seen), seen], 2)[:, 0] > 0
        return RawPredictions(torch.cat([by_color, by_depth], 2).mT, seen, cast)

    def read_depth(self, depth_m: Tensor) -> Tensor:
        """The depth branch's part of `detect`, which need not wait for a clean image. Blind priors are silenced."""
        by_depth, seen = self._by_depth(depth_m)
        box, fruit, rest = by_depth.split([FRUIT, 1, self.config.channels - FRUIT - 1], 1)
        return torch.cat([box, fruit * seen + NO_FRUIT_LOGIT * (1 - seen), rest], 1)

    def detect(self, color: Tensor, by_depth: Tensor) -> Tensor:
        """For running: both branches as (B, channels, priors), after colour's veto on what `read_depth` gave."""
        by_color, fruit = self.by_color(color)[0], slice(FRUIT, FRUIT + 1)
        if self.config.color_veto is not None:
            parts = [by_depth[:, BOX], torch.minimum(by_depth[:, fruit], by_color[:, fruit] + self.config.color_veto)]
            for name, channels in channel_slices(self.config.outputs).items():
                parts.append((by_color if OUTPUTS[name].needs_color else by_depth)[:, channels])
            by_depth = torch.cat(parts, 1)
        return torch.cat([by_color, by_depth], 2)


def _paper_prior_sizes() -> tuple[tuple[tuple[float, float], ...], ...]:
    """Equation 9, and SSD's extra square between each scale and the next."""
    scales = [300 * (0.2 + 0.7 * k / 5) for k in range(7)]
    sizes = []
    for k, count in enumerate((4, 6, 6, 6, 4, 4)):
        between = math.sqrt(scales[k] * scales[k + 1])
        ratios = (1, 2, 1 / 2, 3, 1 / 3)[: count - 1]
        sizes.append(((between, between), *((scales[k] * r**0.5, scales[k] / r**0.5) for r in ratios)))
    return tuple(sizes)


PRESETS = {
    "paper": DetectorConfig(
        input_size=(300, 300),
        keep_aspect=False,
        trunk="ssd300",
        backbone="vgg16.tv_in1k",
        strides=(8, 16, 32, 64, 100, 300),
        prior_sizes=_paper_prior_sizes(),
        refined_maps=2,
        color_veto=None,
    ),
    # At this size a Kinect V2 sees a 65 mm fruit as 47 px at 0.5 m and 16 px at 1.5 m. Close-ups need the last map.
    "compact": DetectorConfig(
        input_size=(640, 352),
        depth_stride=4,
        trunk="mobile",
        backbone="mobilenetv4_conv_small.e2400_r224_in1k",
        strides=(8, 16, 32),
        prior_sizes=(((15, 15), (25, 25)), ((40, 40), (64, 64)), ((100, 100), (160, 160))),
        refined_maps=3,
        color_veto=0.5,
        outputs=("ripeness", "occluded", "stem"),
        color_constancy=True,
        light_depth=True,
    ),
}

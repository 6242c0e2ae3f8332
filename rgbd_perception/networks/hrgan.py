"""HRGAN: a recurrent detector finds highlights, a generator takes them out, and a discriminator judges."""

from __future__ import annotations

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgbd_perception.networks.cards import NetworkConfig
from rgbd_perception.networks.common import Network, upsample
from rgbd_perception.networks.outputs import PAST_WHITE


class HighlightConfig(NetworkConfig):
    stride: int
    """The correction is this much coarser than the input."""
    mask_stride: int = 1
    """The recurrent detector and its masks are this much coarser again."""
    steps: int
    residual_blocks: int
    width: int
    lstm_kernel: int
    generator_widths: tuple[int, ...]
    generator_blocks: int = 0
    """Residual blocks at each of the generator's widths, on the way up."""
    discriminator_width: int
    norm: bool = False
    """BatchNorm, which keeps a narrow network's ReLUs alive. The recurrent steps, which share weights, have none."""
    gate: tuple[float, float] = (0.1, 0.4)
    """The correction is exactly nothing where the mask is under the first, and at full strength above the second."""


def _conv_relu(in_channels: int, out_channels: int, norm: bool, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    conv = nn.Conv2d(in_channels, out_channels, kernel, stride, min(kernel // 2, 1), bias=not norm)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels) if norm else nn.Identity(), nn.ReLU(inplace=True))


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, norm: bool) -> None:
        super().__init__()
        self.body = nn.Sequential(_conv_relu(channels, channels, norm), nn.Conv2d(channels, channels, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x + self.body(x))


def _residual_blocks(channels: int, count: int, norm: bool) -> nn.Sequential:
    return nn.Sequential(*(ResidualBlock(channels, norm) for _ in range(count)))


def _gates(conv: nn.Conv2d, x: Tensor) -> list[Tensor]:
    """`conv(x)` in four parts. Splitting the weights costs nothing once compiled; splitting the result is a copy."""
    biases = (None,) * 4 if conv.bias is None else conv.bias.chunk(4)
    return [
        F.conv2d(x, weight, bias, padding=conv.padding)
        for weight, bias in zip(conv.weight.chunk(4), biases, strict=True)
    ]


class ConvLSTM(nn.Module):
    """Equation 1. A peephole has one weight a channel, so that any image size works."""

    def __init__(self, channels: int, kernel: int = 3) -> None:
        super().__init__()
        self.from_input = nn.Conv2d(channels, 4 * channels, kernel, padding=kernel // 2)
        self.from_hidden = nn.Conv2d(channels, 4 * channels, kernel, padding=kernel // 2, bias=False)
        self.w_ci, self.w_cf, self.w_co = (nn.Parameter(torch.zeros(channels, 1, 1)) for _ in range(3))

    def forward(self, x: Tensor, state: tuple[Tensor, Tensor] | None) -> tuple[Tensor, Tensor]:
        """The next hidden and cell state. `None` is the all-zero start, whose terms are skipped."""
        i, f, c, o = _gates(self.from_input, x)
        if state is None:
            cell = i.sigmoid() * c.tanh()
        else:
            hidden, cell = state
            i, f, c, o = map(torch.add, (i, f, c, o), _gates(self.from_hidden, hidden))
            cell = (f + self.w_cf * cell).sigmoid() * cell + (i + self.w_ci * cell).sigmoid() * c.tanh()
        return (o + self.w_co * cell).sigmoid() * cell.tanh(), cell


class Generator(nn.Module):
    """An encoder-decoder with skips."""

    def __init__(self, in_channels: int, widths: tuple[int, ...], blocks: int, norm: bool) -> None:
        super().__init__()
        steps = list(itertools.pairwise(widths))
        self.entry = _conv_relu(in_channels, widths[0], norm, kernel=1)
        self.down = nn.ModuleList(_conv_relu(fine, coarse, norm, stride=2) for fine, coarse in steps)
        self.up = nn.ModuleList(_conv_relu(coarse, fine, norm) for fine, coarse in reversed(steps))
        self.blocks = nn.ModuleList(_residual_blocks(channels, blocks, norm) for channels in reversed(widths))
        self.head = nn.Conv2d(widths[0], 2, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.entry(x)]
        for down in self.down:
            skips.append(down(skips[-1]))
        x = self.blocks[0](skips.pop())
        for up, blocks, skip in zip(self.up, self.blocks[1:], reversed(skips), strict=True):
            x = blocks(upsample(up(x), skip) + skip)
        return self.head(x)


class HRGAN(Network):
    config: HighlightConfig

    def __init__(self, config: HighlightConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        width, norm = config.width, config.norm
        self.stem = _conv_relu(3, width, norm, config.stride, config.stride + 2)
        self.coarsen = _conv_relu(width, width, norm, config.mask_stride) if config.mask_stride > 1 else nn.Identity()
        self.from_mask = nn.Conv2d(1, width, 1, bias=False)
        self.blocks = _residual_blocks(width, config.residual_blocks, norm=False)
        self.lstm = ConvLSTM(width, config.lstm_kernel)
        self.to_mask = nn.Conv2d(width, 1, 1)
        self.generator = Generator(width, config.generator_widths, config.generator_blocks, norm)
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and module is not self.generator.head:
                nn.init.kaiming_normal_(module.weight, a=1)

    def forward(self, color: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The correction for `apply_correction`, and the highlight mask after each step."""
        return self.correct(color, F.avg_pool2d(color, self.config.stride))

    def correct(self, color: Tensor, cells: Tensor) -> tuple[Tensor, list[Tensor]]:
        """`forward`, for a caller that has the mean colour of each cell of the correction."""
        image = self.stem(color * 4 - 2)
        coarse = self.coarsen(image)
        masks, state = [torch.full_like(coarse[:, :1], 0.5)], None
        for _ in range(self.config.steps):
            state = self.lstm(self.blocks(coarse + self.from_mask(masks[-1])), state)
            masks.append((4 * self.to_mask(state[0])).sigmoid())
        assert state is not None
        raw = self.generator(image + upsample(self.from_mask(masks[-1]) + state[0], image))
        floor, full = self.config.gate
        strength = upsample(((masks[-1] - floor) / (full - floor)).clamp(0, 1), image)
        matte_white = cells.amin(1, keepdim=True) * (1 + raw[:, 1:] / 2)
        return torch.cat([strength * (raw[:, :1] + 1).sigmoid(), matte_white], 1), masks[1:]


def apply_correction(color: Tensor, correction: Tensor) -> Tensor:
    """Takes the highlights out of images of any size.

    A highlight mixes in white, so it shows as a rise in the darkest channel. A correction holds the level that this
    channel would have on matte skin, and how much of the excess to take. The excess is measured on the image itself, so
    a coarse correction removes a fine highlight and leaves its neighbours alone. Each channel loses in proportion to
    its distance from white, which keeps the hue: no correction can ripen a fruit.
    """
    strength, matte_white = upsample(correction, color).chunk(2, 1)
    white = color.amin(1, keepdim=True)
    return color - strength * F.relu(white - matte_white.clamp(min=0)) / (PAST_WHITE - white) * (PAST_WHITE - color)


def patch_discriminator(width: int) -> nn.Sequential:
    """Gives a logit a patch: is it from an image without highlights?"""
    layers: list[nn.Module] = []
    for channels, out in ((3, width), (width, 2 * width), (2 * width, 4 * width)):
        layers += [nn.Conv2d(channels, out, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)]
    return nn.Sequential(*layers, nn.Conv2d(4 * width, 1, 3, padding=1))


PRESETS = {
    "paper": HighlightConfig(
        input_size=(512, 424),
        stride=1,
        steps=4,
        residual_blocks=5,
        width=32,
        lstm_kernel=3,
        generator_widths=(64, 128, 256),
        discriminator_width=64,
    ),
    "compact": HighlightConfig(
        input_size=(320, 192),
        stride=4,
        mask_stride=2,
        steps=2,
        residual_blocks=1,
        width=16,
        lstm_kernel=1,
        generator_widths=(16, 32, 48),
        generator_blocks=1,
        discriminator_width=16,
        norm=True,
        gate=(0.04, 0.2),
    ),
}

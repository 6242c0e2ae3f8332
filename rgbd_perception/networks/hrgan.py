"""HRGAN: a recurrent detector finds highlights, a generator takes them out, and a discriminator judges."""

from __future__ import annotations

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgbd_perception.networks.cards import NetworkConfig
from rgbd_perception.networks.common import Network, upsample
from rgbd_perception.networks.outputs import PAST_WHITE

MASK_FLOOR, MASK_FULL = 0.1, 0.4
"""The correction is exactly nothing where the mask is under the first, and at full strength above the second."""


class HighlightConfig(NetworkConfig):
    stride: int
    """The mask and the correction are this much coarser than the input."""
    steps: int
    residual_blocks: int
    width: int
    lstm_kernel: int
    generator_widths: tuple[int, ...]
    discriminator_width: int


def _conv_relu(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(in_channels, out_channels, 3, stride, 1), nn.ReLU(inplace=True))


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_conv_relu(channels, channels), nn.Conv2d(channels, channels, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x + self.body(x))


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

    def __init__(self, in_channels: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        steps = list(itertools.pairwise(widths))
        self.entry = nn.Sequential(nn.Conv2d(in_channels, widths[0], 1), nn.ReLU(inplace=True))
        self.down = nn.ModuleList(_conv_relu(fine, coarse, stride=2) for fine, coarse in steps)
        self.up = nn.ModuleList(_conv_relu(coarse, fine) for fine, coarse in reversed(steps))
        self.head = nn.Conv2d(widths[0], 2, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.entry(x)]
        for down in self.down:
            skips.append(down(skips[-1]))
        x = skips.pop()
        for up, skip in zip(self.up, reversed(skips), strict=True):
            x = upsample(up(x), skip) + skip
        return self.head(x)


class HRGAN(Network):
    config: HighlightConfig

    def __init__(self, config: HighlightConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.stem = nn.Sequential(nn.Conv2d(3, width, config.stride + 2, config.stride, 1), nn.ReLU(inplace=True))
        self.from_mask = nn.Conv2d(1, width, 1, bias=False)
        self.blocks = nn.Sequential(*(ResidualBlock(width) for _ in range(config.residual_blocks)))
        self.lstm = ConvLSTM(width, config.lstm_kernel)
        self.to_mask = nn.Conv2d(width, 1, 1)
        self.generator = Generator(width, config.generator_widths)
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and module is not self.generator.head:
                nn.init.kaiming_normal_(module.weight, a=1)

    def forward(self, color: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The correction for `apply_correction`, and the highlight mask after each step."""
        image = self.stem(color * 4 - 2)
        masks, state = [torch.full_like(image[:, :1], 0.5)], None
        for _ in range(self.config.steps):
            state = self.lstm(self.blocks(image + self.from_mask(masks[-1])), state)
            masks.append((4 * self.to_mask(state[0])).sigmoid())
        assert state is not None
        raw = self.generator(image + self.from_mask(masks[-1]) + state[0])
        strength = ((masks[-1] - MASK_FLOOR) / (MASK_FULL - MASK_FLOOR)).clamp(0, 1)
        matte_white = F.avg_pool2d(color, self.config.stride).amin(1, keepdim=True) * (1 + raw[:, 1:] / 2)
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
        input_size=(448, 256),
        stride=4,
        steps=2,
        residual_blocks=1,
        width=16,
        lstm_kernel=1,
        generator_widths=(16, 16, 32),
        discriminator_width=16,
    ),
}

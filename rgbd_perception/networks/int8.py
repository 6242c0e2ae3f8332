"""INT8 convolutions: the range that each one's input takes, and a copy of a network that rounds to it.

NNCF 3.5 is as accurate (on the real validation photos, mAP50 0.810 against our 0.808, and spike IoU 0.730 for both) and
its graphs are no faster. But it quantizes OpenVINO's graph from images, so a robot would need calibration photos, and
a first start 4 s more for the segmenter alone. These ranges travel in the checkpoint.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor, nn

from rgbd_perception.networks.cards import Int8Range, Int8Ranges
from rgbd_perception.networks.common import Network

WEIGHT_STEPS = 63
"""Half of INT8's range: CPUs without VNNI add pairs of products in INT16, which the whole range can overflow.

Depthwise convolutions are not summed that way, and get twice as many.
"""
CLIPPED_SHARE = 2e-5
"""Of a channel's values, how many may lie outside its range. Rare peaks would make the steps coarse for the rest."""

COLOR_STEMS = ("color.trunk.0.0.0", "color_stem.0")
"""The convolutions that read `Network.normalize`'s result, in the compact detector and in the segmenter."""
HRGAN_STEM = "stem.0"

M = TypeVar("M", bound=nn.Module)


@contextmanager
def measuring(network: nn.Module) -> Iterator[Int8Ranges]:
    """Gives ranges that are filled in on leaving, from what the network was run on meanwhile."""
    names = {module: name for name, module in network.named_modules() if isinstance(module, nn.Conv2d)}
    seen: dict[str, list[Tensor]] = defaultdict(list)
    signed = set()

    def look(module: nn.Conv2d, inputs: tuple[Tensor]) -> None:
        if inputs[0].shape[2:] != (1, 1):  # A gate on pooled features costs nothing, and stays as it is.
            values = inputs[0].detach().float()
            of_rows = values.abs().amax(3).transpose(0, 1).flatten(1)  # Far quicker to rank than every value.
            peaks = of_rows.topk(1 + int(CLIPPED_SHARE * values[:, 0].numel())).values[:, -1]
            seen[names[module]].append(torch.stack([peaks, values.mean((0, 2, 3))]))
            if inputs[0].min() < 0:
                signed.add(names[module])

    ranges: Int8Ranges = {}
    hooks = [module.register_forward_pre_hook(look) for module in names]
    try:
        yield ranges
    finally:
        for hook in hooks:
            hook.remove()
    for name, rows in seen.items():
        each_peaks, each_means = torch.stack(rows, 1)
        peaks, means = each_peaks.quantile(0.75, 0), each_means.mean(0)
        peaks = peaks.clamp(min=max(peaks.quantile(0.5).item() / 4, 1e-3))  # A channel that was quiet may not stay so.
        channels = zip((-peaks if name in signed else peaks).tolist(), means.tolist(), strict=True)
        ranges[name] = [(float(f"{peak:.3g}"), float(f"{mean:.3g}")) for peak, mean in channels]


def _shrinks(weight: Tensor, peaks: Tensor) -> Tensor:
    """What to divide each input channel by, and multiply its weights by, so that a few huge ones do not set the step.

    The unevenness is shared between inputs and weights, as in SmoothQuant (Xiao et al., 2023). A depthwise kernel has a
    step of its own, so it takes it all.
    """
    if weight.shape[1] == 1:
        return peaks
    sizes = (weight.abs() / weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-8)).amax((0, 2, 3))
    return (peaks / sizes.clamp(min=0.02)).sqrt()


class _Rounded(nn.Module):
    """Rounds in floating point. An engine that sees this pattern computes in integers."""

    def __init__(self, conv: nn.Conv2d, measured: Int8Range) -> None:
        super().__init__()
        self.conv, exact = conv, conv.weight.detach()
        peaks, means = exact.new_tensor([(measured, 0)] if isinstance(measured, float) else measured).T
        self.lowest, self.highest = (-128, 127) if peaks.min() < 0 else (0, 255)
        shrinks = _shrinks(exact, peaks.abs()) if len(peaks) > 1 else torch.ones_like(peaks)
        self.step = (peaks.abs() / shrinks).max().item() / self.highest
        by_input = (-1, 1, 1, 1) if conv.groups > 1 else (1, -1, 1, 1)
        weight = exact * shrinks.view(by_input)
        steps = weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-8) / (WEIGHT_STEPS * (1 + (conv.groups > 1)))
        # Maturity is read from plain colours, so a kernel's answer to those must stay as it was. Each tap carries its
        # rounding error on to the next, and the bias takes back what the rest adds to an average input.
        sums = (weight / steps).flatten(2).cumsum(2).round()
        integers = sums.diff(dim=2, prepend=0 * sums[..., :1]).reshape(weight.shape)
        drift = ((integers * steps - weight) * (means / shrinks).view(by_input)).sum((1, 2, 3))
        self.register_buffer("gains", 1 / shrinks.view(1, -1, 1, 1))
        self.register_buffer("integers", integers.to(torch.int8).contiguous())
        self.register_buffer("steps", steps)
        self.register_buffer("bias", -drift if conv.bias is None else conv.bias.detach() - drift)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.fake_quantize_per_tensor_affine(x * self.get_buffer("gains"), self.step, 0, self.lowest, self.highest)
        weight = self.get_buffer("integers").float() * self.get_buffer("steps")
        return self.conv._conv_forward(x, weight, self.get_buffer("bias"))


@torch.no_grad()
def read_pixels_alike(network: Network, ranges: Int8Ranges, brightest: float) -> Int8Ranges:
    """Makes the first convolution's input the same function of red, green and blue. Gives the ranges that then hold.

    An engine can then quantize interleaved pixels as one flat array, and saves two reorderings of the image: 0.3 ms of
    the detector's 3. What differs between the channels moves into the convolution. Only its padding changes, from
    ImageNet's mean colour to the grey of that brightness.
    """
    ranges = dict(ranges)
    if isinstance(measured := ranges.get(HRGAN_STEM), list):
        ranges[HRGAN_STEM] = min(peak for peak, _ in measured)
    for name in ranges.keys() & COLOR_STEMS:
        conv, grey = network.get_submodule(name), network.color_mean.mean()
        assert isinstance(conv, nn.Conv2d)
        conv.weight /= network.color_std
        shift = (conv.weight * (grey - network.color_mean)).sum((1, 2, 3))
        conv.bias = nn.Parameter(shift if conv.bias is None else conv.bias + shift, requires_grad=False)
        network.color_mean, network.color_std = grey, torch.ones(())
        ranges[name] = float(grey) - brightest
    return ranges


def round_in_place(network: nn.Module, ranges: Int8Ranges) -> None:
    for name, measured in ranges.items():
        conv = network.get_submodule(name)
        assert isinstance(conv, nn.Conv2d)
        network.set_submodule(name, _Rounded(conv, measured))


def rounded(network: M, ranges: Int8Ranges) -> M:
    network = copy.deepcopy(network)
    round_in_place(network, ranges)
    return network

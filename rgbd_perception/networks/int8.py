"""Eight-bit convolutions: the range that each one's input takes, and a copy of a network that rounds to it."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

WEIGHT_STEPS = 63
"""Seven bits: CPUs without VNNI add pairs of products in 16 bits, which eight-bit weights can overflow.

Depthwise convolutions are not summed that way, and get twice as many.
"""
CLIPPED_SHARE = 2e-5
"""Of the values, how many may lie outside the range. Rare peaks would make the steps coarse for all the rest."""
LEAST_STEPS = 5
"""A typical channel must spread over this many steps. Where a few huge ones set the range, the layer is not rounded."""

Ranges = dict[str, float]
"""By convolution, the largest size of its input. It is negative where the input takes both signs."""
M = TypeVar("M", bound=nn.Module)


@contextmanager
def measuring(network: nn.Module) -> Iterator[Ranges]:
    """Gives ranges that are filled in on leaving, from what the network was run on meanwhile."""
    names = {module: name for name, module in network.named_modules() if isinstance(module, nn.Conv2d)}
    seen: dict[str, list[tuple[float, bool, float]]] = defaultdict(list)

    def look(module: nn.Conv2d, inputs: tuple[Tensor]) -> None:
        if inputs[0].shape[2:] != (1, 1):  # A gate on pooled features costs nothing, and stays as it is.
            sizes = inputs[0].detach().abs().flatten().float()
            peak = sizes.topk(1 + int(CLIPPED_SHARE * len(sizes))).values[-1]
            spread = inputs[0].float().std((0, 2, 3)).quantile(0.5)
            seen[names[module]].append((peak.item(), bool(inputs[0].min() < 0), spread.item()))

    ranges: Ranges = {}
    hooks = [module.register_forward_pre_hook(look) for module in names]
    try:
        yield ranges
    finally:
        for hook in hooks:
            hook.remove()
    for name, rows in seen.items():
        peaks, signed, spreads = np.array(rows).T
        peak = max(np.percentile(peaks, 75), 1e-3)
        if spreads.mean() >= LEAST_STEPS * peak / (127 if signed.any() else 255):
            ranges[name] = float(f"{-peak if signed.any() else peak:.4g}")


class _Rounded(nn.Module):
    """Rounds in floating point. An engine that sees this pattern computes in integers."""

    def __init__(self, conv: nn.Conv2d, peak: float) -> None:
        super().__init__()
        self.conv = conv
        self.lowest, self.highest = (-128, 127) if peak < 0 else (0, 255)
        self.step = abs(peak) / self.highest
        steps = conv.weight.detach().abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-8) / (
            WEIGHT_STEPS * (1 + (conv.groups > 1))
        )
        # Each tap carries its rounding error on to the next. A kernel's answer to a plain colour then stays as it was,
        # and maturity is read from plain colours.
        sums = (conv.weight.detach() / steps).flatten(2).cumsum(2).round()
        integers = sums.diff(dim=2, prepend=0 * sums[..., :1]).reshape(conv.weight.shape)
        self.register_buffer("integers", integers.to(torch.int8).contiguous())
        self.register_buffer("steps", steps)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.fake_quantize_per_tensor_affine(x, self.step, 0, self.lowest, self.highest)
        weight = self.get_buffer("integers").float() * self.get_buffer("steps")
        return self.conv._conv_forward(x, weight, self.conv.bias)


def rounded(network: M, ranges: Mapping[str, float]) -> M:
    network = copy.deepcopy(network)
    for name, peak in ranges.items():
        conv = network.get_submodule(name)
        assert isinstance(conv, nn.Conv2d)
        network.set_submodule(name, _Rounded(conv, peak))
    return network

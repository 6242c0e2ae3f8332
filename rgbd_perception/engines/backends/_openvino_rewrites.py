"""Enlarging and pooling in forms that OpenVINO runs quickly.

Its own fill each vector with channels. On a map of one or two, such as depth, these take a fraction of the time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

FEW_CHANNELS = 3


def _blend_weights(factor: int) -> Tensor:
    """(3, factor): the share of the pixel before, its own and the one after, in each pixel that enlarging makes."""
    offsets = (torch.arange(factor) + 0.5) / factor - 0.5
    return torch.stack([(-offsets).clamp(min=0), 1 - offsets.abs(), offsets.clamp(min=0)])


def enlarge(x: Tensor, factor: int) -> Tensor:
    """Bilinear enlarging, along the rows and then as blends of whole rows."""
    before, own, after = _blend_weights(factor)
    x = F.pad(x, (1, 1, 1, 1), mode="replicate")[..., None]
    x = (x[:, :, :, :-2] * before + x[:, :, :, 1:-1] * own + x[:, :, :, 2:] * after).flatten(3)[:, :, :, None]
    return (x[:, :, :-2] * before[:, None] + x[:, :, 1:-1] * own[:, None] + x[:, :, 2:] * after[:, None]).flatten(2, 3)


def shrink(x: Tensor, factor: int) -> Tensor:
    """Average pooling, as means of whole rows and then along them, with the rows in the place of channels."""
    rows = x.unflatten(2, (-1, factor)).mean(3).flatten(1, 2)[:, :, None]
    return F.avg_pool2d(rows, (1, factor))[:, :, 0].unflatten(1, (int(x.shape[1]), -1))


class Rewrites(torch.overrides.TorchFunctionMode):
    """While it is entered, torch calls those for maps of few channels. Their sizes must be in a whole ratio."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is F.interpolate and kwargs["mode"] == "bilinear" and args[0].shape[1] <= FEW_CHANNELS:
            x = args[0]
            factor = int(kwargs["scale_factor"] or int(kwargs["size"][0]) // int(x.shape[2]))
            return enlarge(x, factor)
        if function is F.avg_pool2d and args[0].shape[1] <= FEW_CHANNELS and args[0].shape[2] % args[1] == 0:
            return shrink(*args)
        return function(*args, **kwargs)

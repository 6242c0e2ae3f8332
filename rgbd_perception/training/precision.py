"""Precision in training: bfloat16 where it is faster, and the ranges that INT8 inference needs afterwards."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from rgbd_perception.networks import int8
from rgbd_perception.networks.cards import Int8Ranges
from rgbd_perception.training.tasks.task import Batch, Task

TOLERATED_LOSS = 1.02
"""A network whose loss grows by more than this factor in INT8 is left to run in floating point."""


@functools.cache
def has_bfloat16(device: str) -> bool:
    return torch.cuda.is_bf16_supported(False) if device == "cuda" else torch.cpu._is_avx512_bf16_supported()


def mixed_precision(network: nn.Module, device: str) -> Callable[..., Any]:
    """A way to call the network in bfloat16, if the device has it."""
    if not has_bfloat16(device):
        return network.__call__
    for module in network.modules() if device == "cpu" else ():
        if isinstance(module, nn.Conv2d) and module.groups > 1:  # In bfloat16, their gradients take ten times as long.
            exact = torch.autocast("cpu", enabled=False)(module.forward)
            module.forward = lambda x, exact=exact: exact(x.float())  # type: ignore[method-assign, assignment, misc]
    return torch.autocast(device, torch.bfloat16)(network)


@torch.no_grad()
def int8_ranges(task: Task, network: nn.Module, batches: Sequence[Batch]) -> Int8Ranges:
    """Measured on training batches. Empty if INT8 would cost accuracy."""

    with int8.measuring(network) as ranges:
        exact = task.mean_loss(network, batches)
    return ranges if task.mean_loss(int8.rounded(network, ranges), batches) <= TOLERATED_LOSS * exact else {}

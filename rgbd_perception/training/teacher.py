"""Distillation: a trained network whose answers another learns beside the labels."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks.cards import SIZE_STEP, Checkpoint, NetworkConfig
from rgbd_perception.networks.checkpoint import load_network

SHARED_FIELDS = {
    "rd_ssd": ("input_size", "strides", "prior_sizes", "outputs"),
    "convnext_cmffm": ("classes",),
}
"""Where these are the same, two networks' answers can be compared one by one."""


class Teacher:
    def __init__(self, checkpoint: Checkpoint, student: NetworkConfig, device: str) -> None:
        self._network = load_network(checkpoint).to(device, memory_format=torch.channels_last)
        config = self._network.config
        fields = SHARED_FIELDS[checkpoint.card.network]
        if differing := [name for name in fields if getattr(config, name) != getattr(student, name)]:
            raise PerceptionError(f"the teacher {checkpoint.path} has other {' and '.join(differing)} than its student")
        self._scale = math.sqrt(math.prod(config.input_size) / math.prod(student.input_size))

    @torch.no_grad()
    def __call__(self, color: Tensor, depth_m: Tensor) -> Any:
        """It sees square crops at the scale that it was trained at. `depth_m` is as large as `color`."""
        side = color.shape[2]
        if self._scale != 1:
            side = SIZE_STEP * round(side * self._scale / SIZE_STEP)
            color = F.interpolate(color, side, mode="bilinear")
        return self._network(color, F.interpolate(depth_m, side // self._network.config.depth_stride, mode="nearest"))

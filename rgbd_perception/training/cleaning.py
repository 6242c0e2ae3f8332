"""HRGAN before the network that is trained, as it stands there when frames come."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F

from rgbd_perception.networks.cards import Checkpoint, NetworkConfig
from rgbd_perception.networks.checkpoint import load_network
from rgbd_perception.networks.hrgan import apply_correction
from rgbd_perception.resources import weights_path
from rgbd_perception.training.precision import mixed_precision
from rgbd_perception.training.tasks.task import Batch

CLEANED_SHARE = 0.85
"""The rest of a batch stays as it is, for those who turn highlight removal off."""


class Cleaner:
    def __init__(self, follower: NetworkConfig, device: str) -> None:
        hrgan = load_network(Checkpoint.open(weights_path("shipped", "hrgan"), "hrgan"))
        self._scale = math.sqrt(math.prod(hrgan.config.input_size) / math.prod(follower.input_size))
        self._step = hrgan.config.stride * hrgan.config.mask_stride
        self._find_highlights = mixed_precision(hrgan.to(device, memory_format=torch.channels_last), device)

    @torch.no_grad()
    def __call__(self, batch: Batch) -> None:
        """In place."""
        count = math.ceil(CLEANED_SHARE * len(batch["color"]))
        color = batch["color"][:count]
        size = [self._step * round(side * self._scale / self._step) for side in color.shape[2:]]
        correction = self._find_highlights(F.interpolate(color, size, mode="bilinear"))[0].float()
        color.copy_(apply_correction(color.contiguous(), correction.contiguous()))

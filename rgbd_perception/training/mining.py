"""Finds what the detector takes for fruit, in images that hold none."""

from __future__ import annotations

import numpy as np
import torch

from rgbd_perception.frame import RgbdFrame, resize_color
from rgbd_perception.networks.boxes import from_offsets
from rgbd_perception.networks.outputs import BOX, FRUIT
from rgbd_perception.networks.rd_ssd import RDSSD
from rgbd_perception.training.tasks.task import as_input

LURING_SCORE = 0.25
MOST_LURES = 10
"""Of an image. They are priors and not fruit, so the likeliest things come several times."""


@torch.no_grad()
def find_lures(network: RDSSD, frame: RgbdFrame) -> np.ndarray:
    """Boxes in the frame's pixels, by colour alone."""
    size, device = network.config.size_for(*frame.size), network.color_mean.device
    color = as_input(torch.tensor(resize_color(frame.color, size), device=device)[None])
    predictions = network.by_color(color)[0][0].T.float().cpu()
    scores, likeliest = predictions[:, FRUIT].sigmoid().topk(MOST_LURES)
    likeliest = likeliest[scores > LURING_SCORE]
    scales = np.tile(np.divide(frame.size, size), 2)
    return from_offsets(predictions[likeliest, BOX], network.priors(*size)[likeliest]).numpy() * scales

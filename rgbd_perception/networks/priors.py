"""RD-SSD's priors. They are in NumPy, so that an engine can make them for a new size without torch."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np


def make_priors(
    width: int, height: int, strides: Sequence[int], sizes: Sequence[Sequence[tuple[float, float]]]
) -> np.ndarray:
    """(priors, 4) as centre and size, ordered by map, size, row and column."""
    maps = []
    for stride, cell_sizes in zip(strides, sizes, strict=True):
        columns, rows = math.ceil(width / stride), math.ceil(height / stride)
        priors = np.empty((len(cell_sizes), rows, columns, 4), np.float32)
        priors[..., 0] = (np.arange(columns) + 0.5) * width / columns
        priors[..., 1] = ((np.arange(rows) + 0.5) * height / rows)[:, None]
        priors[..., 2:] = np.array(cell_sizes)[:, None, None]
        maps.append(priors.reshape(-1, 4))
    return np.concatenate(maps)

"""Cereal canopies as they look later in the season. Labelled photos are mostly green, and rice is cut when golden."""

from __future__ import annotations

import cv2
import numpy as np

LUMA = np.array([0.299, 0.587, 0.114])
GOLD, TAN = np.array([1.0, 0.84, 0.36]), np.array([1.0, 0.78, 0.58])
"""Ripe and dead-ripe straw, as sRGB ratios."""
LEVELS = np.arange(256)
DRY_MEANS, DRY_SPREADS, MOST_STRETCH = (100, 180), (28, 52), 4
"""In grey levels: a dry canopy is bright, with dark gaps."""
PLANTS_ONLY_SHARE = 0.75


def ripen(rng: np.random.Generator, color: np.ndarray, plants: np.ndarray) -> np.ndarray:
    """Towards one golden hue, in which grain and leaves differ by shape alone.

    Mostly it is only the `plants` that turn, where there are any, and the ground keeps its colour.
    """
    tint = GOLD + rng.uniform() * (TAN - GOLD)
    dryness = min(rng.uniform(0.4, 1.3), 1)
    mix = (1 - dryness) * np.eye(3) + dryness * np.outer(tint / (tint @ LUMA), LUMA)
    measured = plants.view(np.uint8) if plants.any() else None
    mean, spread = (each.item() for each in cv2.meanStdDev(color[..., 1], mask=measured))
    dry_levels = rng.uniform(*DRY_MEANS) + (LEVELS - mean) * min(rng.uniform(*DRY_SPREADS) / (spread + 1), MOST_STRETCH)
    ripe = cv2.transform(cv2.LUT(color, (LEVELS + dryness * (dry_levels - LEVELS)).clip(0, 255).astype(np.uint8)), mix)
    if plants.any() and rng.uniform() < PLANTS_ONLY_SHARE:
        cover = cv2.blur(plants.astype(np.float32), (3, 3))
        return cv2.blendLinear(ripe, color, cover, 1 - cover)
    return ripe

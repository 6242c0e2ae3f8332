"""Cereal canopies as they look later in the season. Labelled photos are mostly green, and rice is cut when golden."""

from __future__ import annotations

import cv2
import numpy as np

LUMA = np.array([0.299, 0.587, 0.114])
GOLD, TAN = np.array([1.0, 0.84, 0.36]), np.array([1.0, 0.78, 0.58])
"""Ripe and dead-ripe straw, as sRGB ratios."""


def ripen(rng: np.random.Generator, color: np.ndarray) -> np.ndarray:
    """Towards one golden hue, in which grain and leaves differ by shape alone. Dry straw also lights its own shade."""
    tint = GOLD + rng.uniform() * (TAN - GOLD)
    dryness = min(rng.uniform(0.4, 1.15), 1)
    mix = (1 - dryness) * np.eye(3) + dryness * np.outer(tint / (tint @ LUMA), LUMA)
    curve = np.linspace(0, 1, 256) ** (1 - dryness * rng.uniform(0, 0.5))
    lifted = cv2.LUT(color, (255 * rng.uniform(0.85, 1) * curve + 0.5).astype(np.uint8))
    return cv2.transform(lifted, mix)

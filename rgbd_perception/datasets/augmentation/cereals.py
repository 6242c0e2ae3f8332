"""Cereal canopies as they look later in the season. Labelled photos are mostly green, and rice is cut when golden."""

from __future__ import annotations

import cv2
import numpy as np

from rgbd_perception.simulator.sensor import smooth_noise

LUMA = np.array([0.299, 0.587, 0.114])
GOLD, TAN = np.array([1.0, 0.84, 0.36]), np.array([1.0, 0.78, 0.58])
"""Ripe and dead-ripe straw, as sRGB ratios."""
LEVELS = np.arange(256)
DRY_MEANS, DRY_SPREADS, MOST_STRETCH = (100, 180), (28, 52), 4
"""In grey levels: a dry canopy is bright, with dark gaps."""
PLANTS_ONLY_SHARE = 0.75
FRESH_STRAW = np.array([0.92, 1.0, 0.8])
WINDROW_HALF_WIDTHS, HALF_STALKS_PX = (0.04, 0.18), (3, 14)
STALK_LAYERS, STALK_SHADES = 4, 8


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


def with_windrow(rng: np.random.Generator, color: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A band of loose straw across a square crop, and where it lies. From afar, it has the look of one huge ear."""
    side, turn = 2 * len(color), rng.uniform(0, np.pi)  # A stalk is thinner than a pixel, so it is drawn enlarged.
    along, across = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    half_px, half_stalk_px = side * rng.uniform(*WINDROW_HALF_WIDTHS), rng.uniform(*HALF_STALKS_PX)
    count = int(STALK_LAYERS * side * half_px / half_stalk_px)
    places = rng.uniform(-0.7, 0.7, (count, 1)) * side
    bends = 0.3 * half_px * np.sin(places / half_px * rng.uniform(0.5, 2))
    aside = bends + rng.triangular(-1.3, 0, 1.3, (count, 1)) * half_px
    middles = side * rng.uniform(0.3, 0.7, 2) + places * along + aside * across
    turns = rng.uniform(0, np.pi) + rng.normal(0, rng.uniform(0.3, 1.5), count)
    halves = half_stalk_px * np.column_stack([np.cos(turns), np.sin(turns)])
    stalks = np.stack([middles - halves, middles + halves], axis=1).astype(np.int32)

    shade = np.zeros((side, side), np.uint8)
    levels = np.linspace(rng.uniform(60, 170), 255, STALK_SHADES)  # Those on top get the most light.
    for level, layer in zip(levels.tolist(), np.array_split(stalks, STALK_SHADES), strict=True):
        cv2.polylines(shade, list(layer), False, (level,))
    blur_px = rng.uniform(0.3, 1.5)
    cover, light = (
        cv2.resize(cv2.GaussianBlur(each.astype(np.float32), (0, 0), blur_px), color.shape[:2])
        for each in (shade > 0, shade)
    )
    light *= rng.uniform(0.6, 1) * (1 + 0.12 * smooth_noise(rng, color.shape[:2], rng.uniform(3, 12)))
    straw = light[..., None] * rng.dirichlet((0.4, 0.4, 1)).dot([GOLD, TAN, FRESH_STRAW])
    return (straw + (1 - cover[..., None]) * color).clip(0, 255).astype(np.uint8), cover > 0.5

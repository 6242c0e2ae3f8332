"""Random training crops: zoomed, mirrored and tiled, with their labels carried along."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import fields

import numpy as np

from rgbd_perception.frame import RgbdFrame, resize_color, resize_nearest
from rgbd_perception.results import OCCLUDED_ABOVE
from rgbd_perception.training.dataset import FruitLabels, Sample

SMALLEST_SIDE_PX = 5
LEAST_SHARE_IN_CROP = 0.3
AIM_AT_FRUIT = 0.75

Draw = Callable[[], tuple[Sample, float]]
"""Gives a random sample and the scale to see it at."""


def random_crop(rng: np.random.Generator, draw: Draw, side: int) -> Sample:
    """A square crop. Where one image does not fill it, others fill the rest, so that no time goes on padding."""
    color, depth_m = np.zeros((side, side, 3), np.uint8), np.zeros((side, side), np.float32)
    clean, allowed = np.zeros_like(color), np.zeros((side, side), np.uint8)
    fruit = []
    for left, top, piece in _tile(rng, draw, 0, 0, side, side):
        width, height = piece.frame.size
        pairs = (
            (color, piece.frame.color),
            (depth_m, piece.frame.depth_m),
            (clean, piece.clean),
            (allowed, piece.allowed),
        )
        for canvas, image in pairs:
            if image is not None:
                canvas[top : top + height, left : left + width] = image
        if piece.fruit is not None:
            piece.fruit.boxes_xyxy[:] += (left, top, left, top)
            fruit.append(piece.fruit)
    columns = (np.concatenate([getattr(part, column.name) for part in fruit]) for column in fields(FruitLabels))
    return Sample(RgbdFrame(color, depth_m), FruitLabels(*columns) if fruit else None, allowed, clean)


def _tile(
    rng: np.random.Generator, draw: Draw, left: int, top: int, width: int, height: int
) -> Iterator[tuple[int, int, Sample]]:
    if width and height:
        piece = _cut(rng, *draw(), width, height)
        used_width, used_height = piece.frame.size
        yield left, top, piece
        yield from _tile(rng, draw, left + used_width, top, width - used_width, used_height)
        yield from _tile(rng, draw, left, top + used_height, width, height - used_height)


def _cut(rng: np.random.Generator, sample: Sample, scale: float, width: int, height: int) -> Sample:
    source = np.array(sample.frame.size)
    scales = scale * np.exp(rng.uniform(-0.08, 0.08, 2))
    size = np.clip(source * scales, 1, (width, height)).astype(int)
    window = np.clip(np.round(size / scales), 1, source).astype(int)
    corner = rng.integers(0, source - window + 1)
    fruit = sample.fruit
    if fruit is not None and len(fruit.boxes_xyxy) and rng.uniform() < AIM_AT_FRUIT:
        kinds = fruit.maturities.argmax(axis=1)
        rarity = 1 / np.bincount(kinds)[kinds]
        centre = rng.choice(fruit.boxes_xyxy, p=rarity / rarity.sum()).reshape(2, 2).mean(axis=0)
        corner = np.clip(centre - window * rng.uniform(0.15, 0.85, 2), 0, source - window).astype(int)
    mirror = rng.uniform() < 0.5

    def take(image: np.ndarray, resize: Callable[..., np.ndarray]) -> np.ndarray:
        part = resize(image[corner[1] :, corner[0] :][: window[1], : window[0]], tuple(size.tolist()))
        return part[:, ::-1] if mirror else part

    depth_m = sample.frame.depth_m
    return Sample(
        RgbdFrame(take(sample.frame.color, resize_color), None if depth_m is None else take(depth_m, resize_nearest)),
        None if fruit is None else _cut_fruit(fruit, corner, size / window, size, mirror),
        None if sample.allowed is None else take(sample.allowed, resize_nearest),
        None if sample.clean is None else take(sample.clean, resize_color),
    )


def _cut_fruit(
    fruit: FruitLabels, corner: np.ndarray, scales: np.ndarray, size: np.ndarray, mirror: bool
) -> FruitLabels:
    whole = (fruit.boxes_xyxy.reshape(-1, 2, 2) - corner) * scales
    inside = np.clip(whole, 0, size)
    sides = inside[:, 1] - inside[:, 0]
    share = sides.prod(axis=1) / np.maximum((whole[:, 1] - whole[:, 0]).prod(axis=1), 1e-6)
    if mirror:
        inside[..., 0] = size[0] - inside[:, ::-1, 0]
    # The crop's edge hides fruit as the image's does, and a small cut leaves the flag in doubt. An unknown flag stays
    # unknown: data that only ever said "occluded" would teach that all fruit of its kind are.
    cut = np.select([share < 1 - 1.25 * OCCLUDED_ABOVE, share < 0.92], [1, np.nan], 0)
    occluded = np.where(fruit.occluded == 0, cut, fruit.occluded)
    ignored = fruit.ignored | (share < LEAST_SHARE_IN_CROP) | (sides.min(axis=1) < SMALLEST_SIDE_PX)
    kept = (sides > 0).all(axis=1)
    return FruitLabels(inside.reshape(-1, 4)[kept], fruit.maturities[kept], occluded[kept], ignored[kept])

"""Random training crops: zoomed, mirrored and tiled, with their labels carried along."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from rgbd_perception.datasets.augmentation.occluders import SURELY_CLEAR, SURELY_HIDDEN
from rgbd_perception.datasets.samples import FruitLabels, Sample, mosaic
from rgbd_perception.frame import RgbdFrame

SMALLEST_SIDE_PX = 5
LEAST_SHARE_IN_CROP = 0.3
AIM_AT_FRUIT = 0.75
FRAMED_SIDES, BLACK_SHARE = (0.35, 0.85), 0.5
QUARTER_TURN, MIRROR = np.array([[0, 1], [-1, 0]]), np.diag([-1, 1])

Draw = Callable[[], tuple[Sample, float]]
"""Gives a random sample and the scale to see it at."""


def random_crop(rng: np.random.Generator, draw: Draw, side: int) -> Sample:
    """A square crop. Where one image does not fill it, others fill the rest, so that no time goes on padding."""
    return mosaic(list(_tile(rng, draw, 0, 0, side, side)), (side, side))


def framed_crop(rng: np.random.Generator, draw: Draw, side: int) -> Sample:
    """A smaller crop on a plain ground without depth: a lamp's patch at night, a table, or an image's padding."""
    inner = int(side * rng.uniform(*FRAMED_SIDES))
    black = rng.uniform() < BLACK_SHARE
    level = np.zeros(3) if black else np.clip(rng.uniform(30, 220) + rng.normal(0, 10, 3), 0, 255)
    ground = Sample(RgbdFrame(np.full((side, side, 3), level, np.uint8)))
    left, top = rng.integers(side - inner + 1, size=2).tolist()
    return mosaic([(0, 0, ground), (left, top, random_crop(rng, draw, inner))], (side, side))


def turned(crop: Sample, quarters: int) -> Sample:
    """A square crop, turned anticlockwise."""
    fruit, side = crop.fruit, crop.frame.size[0]
    if fruit is not None:
        for _ in range(quarters):
            x1, y1, x2, y2 = fruit.boxes_xyxy.T
            fruit = replace(fruit, boxes_xyxy=np.column_stack([y1, side - x2, y2, side - x1]))
            fruit = fruit.stems_turned(QUARTER_TURN)
    return replace(crop.mapped(lambda image, _: np.ascontiguousarray(np.rot90(image, quarters))), fruit=fruit)


def _tile(
    rng: np.random.Generator, draw: Draw, left: int, top: int, width: int, height: int
) -> Iterator[tuple[int, int, Sample]]:
    if width and height:
        piece = _cut(rng, *draw(), width, height)
        used_width, used_height = piece.frame.size
        yield left, top, piece
        yield from _tile(rng, draw, left + used_width, top, width - used_width, used_height)
        yield from _tile(rng, draw, left, top + used_height, width, height - used_height)


def _aim(rng: np.random.Generator, sample: Sample) -> np.ndarray | None:
    """Mostly a fruit, with each maturity as likely as the others, or else something that passes for one."""
    fruit = sample.fruit
    if fruit is not None and len(fruit.boxes_xyxy) and rng.uniform() < AIM_AT_FRUIT:
        kinds = fruit.maturities.argmax(axis=1)
        rarity = 1 / np.bincount(kinds)[kinds]
        return rng.choice(fruit.boxes_xyxy, p=rarity / rarity.sum())
    if sample.lures_xyxy is not None and rng.uniform() < AIM_AT_FRUIT:
        return rng.choice(sample.lures_xyxy)
    return None


def _cut(rng: np.random.Generator, sample: Sample, scale: float, width: int, height: int) -> Sample:
    source = np.array(sample.frame.size)
    scales = scale * np.exp(rng.uniform(-0.08, 0.08, 2))
    size = np.clip(source * scales, 1, (width, height)).astype(int)
    window = np.clip(np.round(size / scales), 1, source).astype(int)
    corner = rng.integers(0, source - window + 1)
    fruit = sample.fruit
    if (box := _aim(rng, sample)) is not None:
        centre = box.reshape(2, 2).mean(axis=0)
        corner = np.clip(centre - window * rng.uniform(0.15, 0.85, 2), 0, source - window).astype(int)
    mirror = rng.uniform() < 0.5

    def take(image: np.ndarray, resize: Callable[..., np.ndarray]) -> np.ndarray:
        part = resize(image[corner[1] :, corner[0] :][: window[1], : window[0]], tuple(size.tolist()))
        return cv2.flip(part, 1) if mirror else part

    cut = None if fruit is None else _cut_fruit(fruit, corner, size / window, size, mirror)
    return replace(replace(sample, owners=None).mapped(take), fruit=cut)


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
    cut = np.select([share < 1 - SURELY_HIDDEN, share < 1 - SURELY_CLEAR], [1, np.nan], 0)
    occluded = np.where(fruit.occluded == 0, cut, fruit.occluded)
    ignored = fruit.ignored | (share < LEAST_SHARE_IN_CROP) | (sides.min(axis=1) < SMALLEST_SIDE_PX)
    kept = (sides > 0).all(axis=1)
    fruit = replace(fruit, boxes_xyxy=inside.reshape(-1, 4), occluded=occluded, ignored=ignored)[kept]
    return fruit.stems_turned(MIRROR) if mirror else fruit

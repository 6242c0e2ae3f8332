"""A truss of cherry tomatoes, made of small copies of a photo's own fruit. Few photos show one from afar."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from rgbd_perception.datasets.augmentation.distractors import free_place
from rgbd_perception.datasets.samples import Sample, joined
from rgbd_perception.frame import RgbdFrame, resize_color

DIAMETERS_PX = (8, 16)
LEAST_SOURCE_PX = 18
FINE = 4
"""The truss is drawn this many times too large, and shrunk."""
STALK_COLORS = (70, 105, 45), (190, 190, 120)
SEPALS = 5


def with_truss(rng: np.random.Generator, crop: Sample) -> Sample:
    """Two rows of fruit along a stalk, half the time on a plain plate. There is no depth where it lies."""
    fruit, frame = crop.fruit, crop.frame
    assert fruit is not None and frame.depth_m is not None
    sides = fruit.boxes_xyxy[:, 2:] - fruit.boxes_xyxy[:, :2]
    whole = np.flatnonzero((fruit.occluded == 0) & ~fruit.ignored & (sides.min(axis=1) >= LEAST_SOURCE_PX))
    diameter, count = rng.uniform(*DIAMETERS_PX), int(rng.integers(4, 12))
    side = int(diameter * (0.6 * count + 2.5))
    if not len(whole) or (corner := free_place(rng, crop, side)) is None:
        return crop
    kinds = fruit.maturities[whole].argmax(axis=1)
    row = rng.choice(whole, p=(1 + 2 * kinds) / (1 + 2 * kinds).sum())  # Ripe fruit matter most.
    x1, y1, x2, y2 = fruit.boxes_xyxy[row].round().astype(int)

    angle, places = rng.uniform(0, np.pi), np.arange(count)
    along, across = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    joints = side / 2 + diameter * rng.uniform(0.5, 0.6) * (places - (count - 1) / 2)[:, None] * along
    centres = joints + diameter * (
        rng.uniform(0.45, 0.8) * (-1) ** places[:, None] * across + rng.normal(0, 0.05, (count, 2))
    )

    window = np.s_[corner[1] : corner[1] + side, corner[0] : corner[0] + side]
    canvas = cv2.resize(frame.color[window], None, fx=FINE, fy=FINE)
    if rng.uniform() < 0.5:
        canvas[:] = np.clip(rng.uniform(60, 190) + rng.normal(0, 25, 3) * (1, 0.6, 1.6), 0, 255)
    _draw(rng, canvas, frame.color[y1:y2, x1:x2], FINE * joints, FINE * centres, round(FINE * diameter))
    color, depth_m = frame.color.copy(), frame.depth_m.copy()
    color[window], depth_m[window] = resize_color(canvas, (side, side)), 0
    added = replace(
        fruit[[row] * count],
        boxes_xyxy=np.hstack([centres - diameter / 2, centres + diameter / 2]) + np.tile(corner, 2),
        occluded=np.full(count, np.nan),
        stems=np.full((count, 3), np.nan),
    )
    return replace(crop, frame=RgbdFrame(color, depth_m, name=frame.name), fruit=joined([fruit, added]))


def _draw(
    rng: np.random.Generator, canvas: np.ndarray, skin: np.ndarray, joints: np.ndarray, centres: np.ndarray, size: int
) -> None:
    skin = cv2.resize(skin, (size, size), interpolation=cv2.INTER_AREA)
    disc = np.hypot(*np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]) < 0.97
    for left, top in np.rint(centres - size / 2).astype(int).clip(0, len(canvas) - size):
        canvas[top : top + size, left : left + size][disc] = np.rot90(skin, int(rng.integers(4)))[disc]
    if rng.uniform() < 0.7:  # Otherwise the stalk is behind the fruit.
        calyxes = centres + (joints - centres) * rng.uniform(0.1, 0.6)
        turns = rng.uniform(0, 2 * np.pi, (len(centres), 1)) + np.arange(SEPALS) * 2 * np.pi / SEPALS
        tips = calyxes[:, None] + size * rng.uniform(0.15, 0.35) * np.stack([np.cos(turns), np.sin(turns)], axis=-1)
        lines = [
            np.array([calyx, tip])
            for calyx, joint, own in zip(calyxes, joints, tips, strict=True)
            for tip in (joint, *own)
        ]
        dark, pale = np.array(STALK_COLORS)
        ink = (dark + rng.uniform() * (pale - dark)).tolist()
        cv2.polylines(canvas, [line.astype(np.int32) for line in lines], False, ink, max(size // 20, 1))
        cv2.polylines(canvas, [joints.astype(np.int32)], False, ink, size // 7)

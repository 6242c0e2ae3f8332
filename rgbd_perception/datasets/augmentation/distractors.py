"""Things that are no tomatoes, put among the leaves: parts of other photos, signs, lamps, blossoms and lettering."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from rgbd_perception.datasets.samples import Sample
from rgbd_perception.frame import RgbdFrame, resize_color
from rgbd_perception.simulator.sensor import smooth_noise

SIGN_COLORS = (215, 35, 30), (235, 110, 25), (235, 195, 35), (170, 25, 35), (90, 170, 70)
BLOSSOM_COLORS = (205, 25, 35), (190, 20, 60), (230, 60, 50), (235, 150, 30), (240, 210, 50), (245, 245, 225)
PLACES_TRIED = 6

Patch = tuple[np.ndarray, np.ndarray]
"""Square pixels, and how much of each covers what is behind."""


def cut_out(rng: np.random.Generator, negative: Sample, side: int) -> Patch:
    """An oval from an image without fruit: around something that passed for one, or near its middle."""
    size = np.array(negative.frame.size)
    centre, reach = size * rng.uniform(0.35, 0.65, 2), size.min() * rng.uniform(0.15, 0.35)
    if negative.lures_xyxy is not None:
        corners = rng.choice(negative.lures_xyxy).reshape(2, 2)
        centre, reach = corners.mean(axis=0), max(np.ptp(corners, axis=0).max() * rng.uniform(0.9, 2), 4)
    (left, top), (right, bottom) = np.clip([centre - reach, centre + reach + 1], 0, size).astype(int)
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    cover = np.clip((1 - np.hypot(x, y)) * 8, 0, 1).astype(np.float32)
    return resize_color(negative.frame.color[top:bottom, left:right], (side, side)), cover


def sign(rng: np.random.Generator, side: int) -> Patch:
    """A flat plate in a fruit's colour. A round one always has a mark on it, as a plain disc could be a fruit."""
    ink = np.clip(rng.choice(SIGN_COLORS) * rng.uniform(0.7, 1.1) + rng.normal(0, 10, 3), 0, 255)
    pixels, cover = np.full((side, side, 3), ink, np.uint8), np.zeros((side, side), np.uint8)
    corners = int(rng.choice([3, 4, 4, 8, 32]))
    angles = rng.uniform(0, 2 * np.pi) + np.arange(corners) * 2 * np.pi / corners
    outline = np.column_stack([np.cos(angles), np.sin(angles) * rng.uniform(0.6, 1)]) * 0.48 + 0.5
    cv2.fillConvexPoly(cover, (outline * side).astype(np.int32), [255], cv2.LINE_AA)
    if corners > 4 or rng.uniform() < 0.5:
        mark, middle = 3 * [int(rng.choice([25, 235]))], side // 2
        if rng.uniform() < 0.3:
            cv2.circle(pixels, (middle, middle), int(side * rng.uniform(0.18, 0.3)), mark, cv2.FILLED, cv2.LINE_AA)
        text = "".join(rng.choice(list("STOPEXI-0123"), 3))
        cv2.putText(pixels, text, (side // 5, side * 3 // 5), 0, side / 95, mark, 1 + side // 25, cv2.LINE_AA)
    return pixels, cover / np.float32(255)


def lamp(rng: np.random.Generator, side: int) -> Patch:
    """A glow with a burnt-out middle and no edge."""
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    glow = np.exp(-(x**2 + y**2) * rng.uniform(5, 10))[..., None] * rng.uniform(2, 6)
    pixels = np.clip(rng.choice(SIGN_COLORS) * (1 + glow) + 50 * glow, 0, 255).astype(np.uint8)
    return pixels, np.clip(glow[..., 0] - 0.04, 0, 1).astype(np.float32)


def blossoms(rng: np.random.Generator, side: int) -> Patch:
    """Ragged, flat specks in a fruit's colour: flowers, dead leaves or litter."""
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    cell_px = rng.uniform(5, 14)
    clumps = smooth_noise(rng, (side, side), cell_px) + 0.8 * smooth_noise(rng, (side, side), rng.uniform(1.5, 3))
    cover = np.clip(2.5 * (clumps - rng.uniform(0.2, 0.9) - 2 * (x**2 + y**2) ** 2), 0, 1).astype(np.float32)
    ink = rng.choice(BLOSSOM_COLORS) * rng.uniform(0.4, 1.1) + rng.normal(0, 8, 3)
    petals = 1 + rng.uniform(0.1, 0.3) * smooth_noise(rng, (side, side), rng.uniform(1.5, 3))
    return np.clip(ink * petals[..., None], 0, 255).astype(np.uint8), cover


def lettering(rng: np.random.Generator, side: int) -> Patch:
    cover, height_px = np.zeros((side, side), np.uint8), min(rng.uniform(6, 16), side / 2)
    for bottom in np.arange(height_px, side, 1.6 * height_px).astype(int):
        text = "".join(rng.choice(list("ABDOQRSU089  "), 12))
        cv2.putText(cover, text, (0, int(bottom)), 0, height_px / 26, [255], int(rng.integers(1, 3)), cv2.LINE_AA)
    ink = rng.choice(SIGN_COLORS) * rng.uniform(0.5, 1.05)
    return np.full((side, side, 3), ink, np.uint8), cv2.GaussianBlur(cover, (3, 3), 0.7) / np.float32(255)


def with_made_up_things(rng: np.random.Generator, crop: Sample, chance: float) -> Sample:
    """One more, each time with that `chance`."""
    while rng.uniform() < chance:
        draw = (sign, lamp, blossoms, lettering)[rng.choice(4, p=(0.22, 0.1, 0.56, 0.12))]
        crop = with_patch(rng, crop, draw(rng, max(int(min(crop.frame.size) * rng.uniform(0.08, 0.35)), 8)))
    return crop


def free_place(rng: np.random.Generator, crop: Sample, side: int) -> np.ndarray | None:
    """The left and top of a square that hides no fruit, if one is found."""
    assert crop.fruit is not None
    boxes, room = crop.fruit.boxes_xyxy, np.subtract(crop.frame.size, side)
    for corner in rng.integers(0, room + 1, (PLACES_TRIED, 2)) if room.min() >= 0 else ():
        if not ((boxes[:, :2] < corner + side) & (boxes[:, 2:] > corner)).all(axis=1).any():
            return corner
    return None


def with_patch(rng: np.random.Generator, crop: Sample, patch: Patch) -> Sample:
    """Lays it where it hides no fruit, if there is such a place."""
    pixels, cover = patch
    if (corner := free_place(rng, crop, len(cover))) is None:
        return crop
    color, window = (
        crop.frame.color.copy(),
        np.s_[corner[1] : corner[1] + len(cover), corner[0] : corner[0] + len(cover)],
    )
    color[window] = cv2.blendLinear(pixels, color[window], cover, 1 - cover)
    return replace(crop, frame=RgbdFrame(color, crop.frame.depth_m, name=crop.frame.name))

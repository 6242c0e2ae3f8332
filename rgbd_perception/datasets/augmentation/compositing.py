"""What real photos lack, added to them: depth, glare, and other backgrounds."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from rgbd_perception.datasets.samples import Sample
from rgbd_perception.frame import Camera
from rgbd_perception.simulator.sensor import sense_depth, smooth_noise

FRUIT_M = 0.065


def with_depth(rng: np.random.Generator, sample: Sample) -> Sample:
    """What a Kinect might have measured: layers of foliage, deeper where it is dark, and a ball for each fruit."""
    frame, windows = sample.frame, sample.windows
    sides = [max(window.stop - window.start for window in each) for each in windows]
    range_m = rng.uniform(0.65, 1.2)
    focal_px = np.median(sides) * range_m / FRUIT_M if sides else 540.0
    cell_px = focal_px * rng.uniform(0.03, 0.12)
    light = cv2.GaussianBlur(frame.color.max(axis=2), (0, 0), 2) / np.float32(255)
    layers = 0.07 * np.round(smooth_noise(rng, frame.size, cell_px)) + 0.015 * smooth_noise(
        rng, frame.size, cell_px / 2
    )
    depth_m = (range_m + layers + rng.uniform(0.05, 0.5) * (0.7 - light)).clip(0.5).astype(np.float32)
    for row, (window, side) in enumerate(zip(windows, sides, strict=True) if sample.owners is not None else ()):
        assert sample.owners is not None
        skin = sample.owners[window] == row + 1
        y, x = (np.indices(skin.shape).T - np.array(skin.shape) / 2 + 0.5).T * 2 / side
        centre_m = np.clip(range_m * (np.median(sides) / side) ** 0.5, 0.56, 2)
        depth_m[window][skin] = (centre_m - centre_m * side / focal_px / 2 * np.sqrt((1 - x**2 - y**2).clip(0)))[skin]
    camera = Camera(*frame.size, focal_px, focal_px, frame.size[0] / 2, frame.size[1] / 2)
    return replace(sample, frame=replace(frame, depth_m=sense_depth(rng, depth_m, camera)))


def on_backdrop(rng: np.random.Generator, sample: Sample) -> Sample:
    """The fruit alone, before a crate or a cloth of any colour. Not every scene has leaves to tell the light by."""
    assert sample.owners is not None
    frame = sample.frame
    hsv = np.array([[[rng.integers(256), rng.uniform(0, 230) * (rng.uniform() < 0.7), rng.uniform(45, 230)]]], np.uint8)
    folds = 1 + 0.12 * smooth_noise(rng, frame.size, rng.uniform(8, 120))
    backdrop = cv2.convertScaleAbs(folds[..., None] * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL))
    cover = cv2.blur((sample.owners > 0).astype(np.float32), (3, 3))
    return replace(sample, frame=replace(frame, color=cv2.blendLinear(frame.color, backdrop, cover, 1 - cover)))


def _skins(sample: Sample) -> list[tuple[tuple[slice, slice], np.ndarray, np.ndarray]]:
    """For each fruit that is not tiny: its window, each pixel's place in it from -1 to 1, and how surely it is skin."""
    skins = []
    for window in sample.windows:
        height, width = sample.frame.color[window].shape[:2]
        if min(height, width) >= 8:
            place = np.linspace(-1, 1, width) + 1j * np.linspace(-1, 1, height)[:, None]
            skins.append((window, place, np.clip((0.85 - np.abs(place)) * 6, 0, 1)))
    return skins


def with_glare(rng: np.random.Generator, sample: Sample, share: float) -> Sample:
    """Adds a highlight to `share` of the fruit, as white light."""
    color = sample.frame.color.copy()
    for window, place, skin in _skins(sample):
        if rng.uniform() < share:
            offset = (place - complex(*rng.uniform(-0.45, 0.45, 2))) * np.exp(1j * rng.uniform(0, np.pi))
            spread = rng.uniform(0.08, 0.4, 2)
            gleam = (
                rng.uniform(0.2, 0.9)
                * skin
                * np.exp(-((offset.real / spread[0]) ** 2) - (offset.imag / spread[1]) ** 2)
            )
            color[window] = cv2.convertScaleAbs(np.sqrt((color[window] / 255) ** 2 + gleam[..., None]), alpha=255)
    return replace(sample, frame=replace(sample.frame, color=color))


def without_glints(sample: Sample) -> np.ndarray:
    """The photo with narrow white peaks taken off its fruit: a rough, classical highlight removal."""
    color = sample.frame.color.copy()
    for window, _, skin in _skins(sample):
        size = max(skin.shape) // 6 * 2 + 1
        peaks = cv2.morphologyEx(color[window], cv2.MORPH_TOPHAT, np.ones((size, size), np.uint8))
        # A highlight lifts blue, a tomato's darkest channel, the most. A lit leaf or stalk lifts green, and stays.
        whiteness = np.clip((peaks[..., 2] - 0.7 * peaks[..., 1].astype(np.float32) - 2) / 8, 0, 1)
        color[window] = color[window] - peaks * (whiteness * skin)[..., None]
    return color

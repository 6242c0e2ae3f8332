"""Changes of light and of depth quality that leave the labels true."""

from __future__ import annotations

import cv2
import numpy as np

from rgbd_perception.simulator.sensor import smooth_noise

NO_DEPTH_SHARE = 0.25


def relight(rng: np.random.Generator, *images: np.ndarray, strength: float = 1.0) -> list[np.ndarray]:
    """The same exposure, white balance and saturation for each image. Hue tells ripeness, so it barely moves."""
    gains = np.exp(strength * (rng.uniform(-0.35, 0.25) + rng.uniform(-0.04, 0.04, 3)))
    curve = np.linspace(0, 1, 256)[:, None, None] ** np.exp(strength * rng.uniform(-0.15, 0.15))
    table = np.clip(255 * curve * gains + 0.5, 0, 255).astype(np.uint8)
    saturation = np.exp(strength * rng.uniform(-0.2, 0.15))
    mix = saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114])
    return [cv2.LUT(cv2.transform(image, mix), table) for image in images]


def soften(rng: np.random.Generator, color: np.ndarray) -> np.ndarray:
    """Now and then out of focus, or with its highlights gone, as HRGAN will hand it over."""
    if rng.uniform() < 0.3:
        color = without_glints(color, 2 * int(rng.integers(2, 7)) + 1, rng.uniform(0.3, 1))
    return cv2.GaussianBlur(color, (0, 0), rng.uniform(0.4, 1.1)) if rng.uniform() < 0.15 else color


def without_glints(color: np.ndarray, size_px: int, strength: float | np.ndarray) -> np.ndarray:
    """Takes out white peaks that are narrower than `size_px`: a rough, classical highlight removal."""
    peaks = cv2.morphologyEx(color, cv2.MORPH_TOPHAT, np.ones((size_px, size_px), np.uint8))
    # A highlight lifts blue, a tomato's darkest channel, the most. A lit leaf or stalk lifts green, and stays.
    whiteness = np.clip((peaks[..., 2] - 0.7 * peaks[..., 1].astype(np.float32) - 2) / 8, 0, 1)
    return (color - peaks * (whiteness * strength)[..., None]).astype(np.uint8)


def glare_pair(rng: np.random.Generator, color: np.ndarray, boxes_xyxy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From a real photo: a copy with more highlights on its fruit, and one with its own roughly taken out."""
    clean, gleam = color.copy(), np.zeros(color.shape[:2], np.float32)
    for x1, y1, x2, y2 in boxes_xyxy.clip(0, 2 * color.shape[1::-1]).astype(int):
        if min(x2 - x1, y2 - y1) < 8:
            continue
        x, y = np.meshgrid(np.linspace(-1, 1, x2 - x1), np.linspace(-1, 1, y2 - y1))
        skin = np.clip((0.85 - np.hypot(x, y)) * 6, 0, 1)
        clean[y1:y2, x1:x2] = without_glints(clean[y1:y2, x1:x2], max(x2 - x1, y2 - y1) // 6 * 2 + 1, skin)
        if rng.uniform() < 0.6:
            (cx, cy), (sx, sy) = rng.uniform(-0.45, 0.45, 2), rng.uniform(0.08, 0.3, 2)
            gleam[y1:y2, x1:x2] += rng.uniform(0.2, 0.9) * skin * np.exp(-(((x - cx) / sx) ** 2) - ((y - cy) / sy) ** 2)
    return cv2.convertScaleAbs(np.sqrt((color / np.float32(255)) ** 2 + gleam[..., None]), alpha=255), clean


def degrade_depth(rng: np.random.Generator, depth_m: np.ndarray) -> np.ndarray:
    """Sometimes no depth, sometimes large holes, and always at another range."""
    if rng.uniform() < NO_DEPTH_SHARE:
        return np.zeros_like(depth_m)
    if rng.uniform() < 0.4:
        size = depth_m.shape[1], depth_m.shape[0]
        depth_m = depth_m * (smooth_noise(rng, size, rng.uniform(4, 60)) < rng.uniform(-0.5, 1.2))
    return (depth_m + (depth_m > 0) * rng.uniform(-0.1, 0.2)).clip(0).astype(np.float32)


def invented_depth(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """A rough surface with steps and holes. It says nothing of the photo."""
    steps = np.round(smooth_noise(rng, size, rng.uniform(4, 30))) * rng.uniform(0, 0.15)
    depth_m = rng.uniform(0.6, 1.6) + steps + 0.02 * smooth_noise(rng, size, 8)
    return (depth_m.clip(0.4) * (smooth_noise(rng, size, 2.5) < rng.uniform(0.2, 2))).astype(np.float32)

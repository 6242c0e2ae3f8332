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


def recolor(rng: np.random.Generator, *images: np.ndarray) -> list[np.ndarray]:
    """The same scene in other hues, as a camera with a more linear response would show it."""
    table = (255 * np.linspace(0, 1, 256) ** rng.uniform(1, 2.2) * rng.uniform(0.5, 1) + 0.5).astype(np.uint8)
    order = rng.permutation(3)
    return [cv2.LUT(np.ascontiguousarray(image[..., order]), table) for image in images]


def soften(rng: np.random.Generator, color: np.ndarray) -> np.ndarray:
    """Now and then out of focus."""
    return cv2.GaussianBlur(color, (0, 0), rng.uniform(0.4, 1.1)) if rng.uniform() < 0.12 else color


def with_holes(rng: np.random.Generator, depth_m: np.ndarray, share: float) -> np.ndarray:
    """Loses that share of the image's depth, in patches."""
    noise = smooth_noise(rng, (depth_m.shape[1], depth_m.shape[0]), rng.uniform(4, 60))
    return depth_m * (noise > (np.quantile(noise[::4, ::4], share) if share < 1 else np.inf))


def degrade_depth(rng: np.random.Generator, depth_m: np.ndarray) -> np.ndarray:
    """Sometimes no depth, sometimes large holes, and always at another range."""
    if rng.uniform() < NO_DEPTH_SHARE:
        return np.zeros_like(depth_m)
    if rng.uniform() < 0.4:
        depth_m = with_holes(rng, depth_m, rng.uniform(0.05, 0.75))
    return (depth_m + (depth_m > 0) * np.float32(rng.uniform(-0.1, 0.2))).clip(0)

"""A model of the light and the camera. Lamps, exposure and motion act on linear light, as they do in a lens."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import cv2
import numpy as np

GAMMA = 2.2
"""A gain on linear light is about its 1/GAMMA-th power on sRGB values."""
LUMA = np.array([0.299, 0.587, 0.114])
LED_GAINS, SODIUM_GAINS = (1.3, 0.5, 1.2), (1.4, 0.95, 0.25)
"""On linear RGB: the magenta of red and blue grow lights, and the orange of high-pressure sodium."""


def _to_linear(values: np.ndarray) -> np.ndarray:
    """By IEC 61966-2-1, as is `_to_srgb`."""
    return np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def _to_srgb(light: np.ndarray) -> np.ndarray:
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


_LINEAR = _to_linear(np.linspace(0, 1, 256)).astype(np.float32)
_SRGB = np.rint(255 * _to_srgb(np.linspace(0, 1, 2**14))).astype(np.uint8)


@dataclass(frozen=True)
class Shooting:
    """How a photo is taken again. The defaults change nothing."""

    gains: tuple[float, ...] = (1.0, 1.0, 1.0)
    """On linear RGB: the lamp, the white balance and the exposure together."""
    blur_px: float = 0.0
    blur_angle: float = 0.0
    tone: float = 1.0
    """A power on the sRGB values. Above 1 it gives the dark, contrasty look of an industrial camera."""
    saturation: float = 1.0
    noise: float = 0.0
    """In grey levels."""

    @property
    def cast(self) -> np.ndarray:
        """The logarithm of each sRGB channel's gain, less their mean."""
        logs = np.log(self.gains) / GAMMA * self.tone
        return logs - logs.mean()

    def apply(self, rng: np.random.Generator, color: np.ndarray) -> np.ndarray:
        if self.blur_px > 1:
            light = cv2.filter2D(cv2.LUT(color, _LINEAR), -1, _streak(self.blur_px, self.blur_angle))
            color = _SRGB.take((light.clip(0, 1) * (len(_SRGB) - 1) + 0.5).astype(np.uint16))
        if self.saturation != 1:
            color = cv2.transform(color, self.saturation * np.eye(3) + (1 - self.saturation) * LUMA)
        levels = _to_srgb((_LINEAR[:, None, None] * self.gains).clip(0, 1)) ** self.tone
        color = cv2.LUT(color, np.rint(255 * levels).astype(np.uint8))
        if self.noise:
            color = cv2.add(color, _noise(rng, color.shape) * self.noise, dtype=cv2.CV_8U)
        return color


def _noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """A random stretch of numbers that were drawn once. Drawing them afresh takes a tenth of a crop's time."""
    numbers, count = _drawn_once(), math.prod(shape)
    if count > len(numbers) // 2:
        return rng.standard_normal(shape, np.float32)
    return numbers[rng.integers(len(numbers) - count) :][:count].reshape(shape)


@functools.cache
def _drawn_once() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(2**20, np.float32)


def _streak(length_px: float, angle: float) -> np.ndarray:
    """The kernel of a straight motion."""
    reach = int(length_px / 2) + 1
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    kernel = np.clip((length_px + 1) / 2 - np.abs(along), 0, 1) * np.clip(1 - np.abs(across), 0, 1)
    return (kernel / kernel.sum()).astype(np.float32)


LIGHTS = {
    "dusk": Shooting(gains=(0.12, 0.12, 0.12), noise=5),
    "led": Shooting(gains=LED_GAINS),
    "sodium": Shooting(gains=SODIUM_GAINS),
    "blur": Shooting(blur_px=15),
}
"""To evaluate under."""


def random_shooting(
    rng: np.random.Generator, lamps: bool = True, longest_blur_px: float = 16, dusk: bool = True
) -> Shooting:
    """Mostly daylight through an ordinary camera. Without `lamps`, the light's colour barely changes.

    Leave out `dusk` for a photo that is dark already.
    """
    logs = rng.normal(0, 0.05, 3)
    if lamps:
        kind = rng.choice(["daylight", "led", "sodium", "any"], p=(0.55, 0.14, 0.14, 0.17))
        if kind == "any":  # A wrong white balance: mostly between blue shade and a low sun.
            logs += rng.normal(0, 0.35) * np.array([1, 0, -1]) + rng.normal(0, 0.15, 3)
        elif kind != "daylight":
            logs += np.log(LED_GAINS if kind == "led" else SODIUM_GAINS) * rng.uniform(0.4, 1.35) + rng.normal(
                0, 0.08, 3
            )
    dark = dusk and rng.uniform() < 0.2
    burnt = lamps and rng.uniform() < 0.12  # Red clips first, which turns a ripe fruit orange.
    logs += rng.uniform(*((-2.8, -1) if dark else (0.6, 1.4) if burnt else (-0.8, 0.6)))
    return Shooting(
        gains=tuple(np.exp(logs)),
        blur_px=rng.uniform(2, longest_blur_px) * (rng.uniform() < 0.16),
        blur_angle=rng.normal(0, 0.15) if rng.uniform() < 0.6 else rng.uniform(0, np.pi),
        tone=float(np.exp(rng.normal(0, 0.1))),
        saturation=float(np.exp(rng.uniform(-0.35, 0.2))),
        noise=rng.uniform(1, 6) * (rng.uniform() < (0.8 if dark else 0.1)),
    )

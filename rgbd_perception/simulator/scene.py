"""A world to render, and what is true of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rgbd_perception.networks.outputs import MATURITY_CUTS
from rgbd_perception.simulator.shapes import UP, Surfaces, headings, unit


@dataclass(frozen=True)
class Fruit:
    """The tomatoes of a scene, a row each."""

    skin: Surfaces
    centres_m: np.ndarray
    diameters_m: np.ndarray
    """Of the sphere with the same volume."""
    ripeness: np.ndarray
    stems: np.ndarray
    """Unit vectors from each centre towards its calyx."""

    @property
    def maturities(self) -> np.ndarray:
        return np.digitize(self.ripeness, MATURITY_CUTS)


@dataclass(frozen=True)
class Light:
    towards_sun: np.ndarray
    sun: np.ndarray
    ambient: np.ndarray
    sky: np.ndarray
    shininess: float
    haze: np.ndarray | None = None
    """The linear colour of dust or mist, if there is any."""
    visibility_m: float = 10.0
    """Over this distance, haze takes the place of 63% of a surface's light."""

    @staticmethod
    def random(rng: np.random.Generator) -> Light:
        """From overcast to hard sun, somewhere on the camera's side of the crop."""
        tint, sun = rng.uniform(0.88, 1.12, 3), rng.uniform(0.25, 1.1)
        towards_sun = headings(np.array(rng.uniform(-2.8, -0.35)), rng.uniform(0.25, 1.1))
        ambient = tint * rng.uniform(0.45, 1.05) * (1.2 - sun / 2)
        return Light(towards_sun, tint * sun, ambient, rng.uniform(0.7, 0.9) * tint, rng.uniform(25, 140))


@dataclass(frozen=True)
class Scene:
    surfaces: list[Surfaces]
    light: Light
    pose: np.ndarray = field(repr=False)
    """Where the camera starts: optical frame to world."""
    fruit: Fruit | None = None
    grain_height_m: float | None = None
    """The mean height of the rice grain."""
    truth: dict[str, Any] = field(default_factory=dict, repr=False)
    """Whatever else is known of the scene, for each line of truth.jsonl."""


def look_at(eye: np.ndarray, target: np.ndarray, roll: float = 0.0) -> np.ndarray:
    """The pose of an optical frame: z forward, x right, y down."""
    forward = unit(target - eye)
    level = unit(np.cross(forward, UP))
    right = level * np.cos(roll) + np.cross(forward, level) * np.sin(roll)
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(forward, right), forward, eye])
    return pose

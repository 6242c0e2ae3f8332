"""The space that a gripper sweeps on its way to a fruit, as the camera sees it.

                    ______________
    camera - - - - |  corridor   ( fruit )      A corridor is a cylinder that ends at the fruit's centre. It is free
             ray - -|- - - - - - -|x            if every ray through it comes out again (x) before it meets anything.
                    ‾‾‾‾‾‾‾‾‾‾‾‾‾‾
Lengths here are in gripper radii, from the fruit's centre, with z along the line of sight. In those units the rays and
their exits are the same for all fruit of a like size and distance, so they are tabulated.
"""

from __future__ import annotations

import functools

import numpy as np

from rgbd_perception.targets.geometry import sunflower

LENGTH_M = 0.15
"""The gripper's straight way in, up to the fruit's centre."""
LONGEST_SHARE = 0.45
"""Of the distance to the camera. A longer corridor would fill the image."""
TILTS_DEG = {0: 1, 15: 6, 30: 10, 45: 12}
"""How many approaches are tried at each angle from the line of sight. Steeper ones lie mostly behind the fruit."""
RAYS, WIDEST = 1536, 3.8
"""Enough that a wire of 3 mm across a corridor meets three rays or more, and wide enough for a tilted corridor."""
NEARNESS_STEP, NEAREST = 0.02, 0.4
"""Perspective is tabulated by nearness, which is the gripper's radius over the fruit's distance."""
LENGTH_STEP, LONGEST = 0.5, 6.0
LEVELS = 24
"""Depths are compared as INT8, in this many steps a radius: four times as fast as float32."""
MISSED, PASSED = -128, 127
"""In front of everything, and behind everything."""


def _approaches() -> np.ndarray:
    tilts = np.radians(np.repeat(list(TILTS_DEG), list(TILTS_DEG.values())))
    turns = np.concatenate([np.arange(count) * 2 * np.pi / count for count in TILTS_DEG.values()])
    return np.column_stack([np.sin(tilts) * np.sin(turns), np.sin(tilts) * np.cos(turns), np.cos(tilts)])


APPROACHES = _approaches()
"""Unit vectors into the fruit. The first is the line of sight."""
RAY_RADII = WIDEST * ((np.arange(RAYS, dtype=np.float32) + 0.5) / RAYS) ** 0.7
"""The rays are densest near the fruit."""
RAY_XY = sunflower(RAY_RADII).astype(np.float32)
"""Where each ray crosses the plane of the fruit's centre."""


def straight_rays(distance_m: float) -> slice:
    """The rays that can cross the corridor along the line of sight, which widens towards the camera."""
    return slice(int(np.searchsorted(RAY_RADII, 1 / (1 - min(1.2 * LENGTH_M / distance_m, LONGEST_SHARE)))))


def to_levels(z: np.ndarray) -> np.ndarray:
    return (z * LEVELS).clip(MISSED, PASSED).astype(np.int8)


def exit_levels(radii_m: np.ndarray, distances_m: np.ndarray, approaches: slice, rays: slice) -> np.ndarray:
    """The z at which each ray leaves each corridor, or MISSED, as (fruit, approach, ray)."""
    nearness = np.rint(np.minimum(radii_m / distances_m, NEAREST) / NEARNESS_STEP) * NEARNESS_STEP
    lengths = np.ceil(np.minimum(LENGTH_M / radii_m, LONGEST) / LENGTH_STEP) * LENGTH_STEP
    return np.array([_exits(*key)[approaches, rays] for key in zip(nearness.tolist(), lengths.tolist(), strict=True)])


@functools.cache
def crossings() -> np.ndarray:
    """(ray, approach): 1 where the ray crosses the corridor of a distant fruit of a usual size."""
    return (_exits(0.0, 3.0) > MISSED).T.astype(np.float32)


@functools.cache
def _exits(nearness: float, length: float) -> np.ndarray:
    """A ray is start + z * slope. It is in a corridor while within 1 of its axis, and between its two ends."""
    starts, slopes = np.vstack([RAY_XY, np.zeros(RAYS)]), np.vstack([RAY_XY * nearness, np.ones(RAYS)])
    start_along, slope_along = APPROACHES @ starts, np.maximum(APPROACHES @ slopes, 1e-3)
    # The squared distance from the axis, less 1, is a z² + 2 b z + c.
    a = np.maximum((slopes**2).sum(axis=0) - slope_along**2, 1e-9)
    b = (starts * slopes).sum(axis=0) - start_along * slope_along
    c = (starts**2).sum(axis=0) - start_along**2 - 1
    root = np.sqrt(np.maximum(b**2 - a * c, 0))
    length = min(length, LONGEST_SHARE / max(nearness, 1e-9))
    enters = np.maximum((-b - root) / a, (-length - start_along) / slope_along)
    leaves = np.minimum((-b + root) / a, -start_along / slope_along)
    return to_levels(np.where(enters < leaves, leaves, -np.inf))

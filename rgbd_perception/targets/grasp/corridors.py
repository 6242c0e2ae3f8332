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
import math

import numpy as np

from rgbd_perception.targets.geometry import sunflower

LENGTH_M = 0.15
"""The gripper's straight way in, up to the fruit's centre."""
NEAREST_M = 0.23
"""From nearer than this, the corridor begins too near to the camera to have depth."""
TILTS_DEG = {0: 1, 12: 6, 24: 12, 35: 16, 45: 20, 55: 24}
"""How many approaches are tried at each angle from the line of sight. Steeper ones lie mostly behind the fruit."""
RAYS, WIDEST = 2048, 7.0
"""Enough that a wire of 3 mm across a corridor meets several rays, and wide enough for a tilted corridor."""
RIM_RAYS = 34
"""The outermost, which go all the way round."""
FEW_RAYS = slice(None, None, 5)
"""Enough to measure a share of them."""
NEARNESS_STEP, NEAREST = 0.02, 0.4
"""Perspective is tabulated by nearness, which is the gripper's radius over the fruit's distance."""
LENGTH_STEP, LONGEST = 0.5, 9.0
LEVELS = 64
"""Depths are compared as 16-bit integers, in this many steps a radius."""
FAR = 100.0
"""A ray that misses a corridor counts as leaving it so far in front of everything."""
DEEPEST = 0.85
"""No corridor reaches further than this behind the fruit's centre."""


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


def clearances(ends: np.ndarray, nearness: np.ndarray, radii_m: np.ndarray, enough: float) -> np.ndarray:
    """(fruit, approach): how far past the corridor the nearest of its rays ends, up to `enough`; negative if blocked.

    `ends` is the z at which each of (fruit, ray) ends.
    """
    matters, levels = ends < DEEPEST + enough, _to_levels(np.minimum(ends, FAR))
    found = np.empty((len(ends), len(APPROACHES)), np.int16)
    for fruit, (near, radius_m) in enumerate(zip(nearness.tolist(), radii_m.tolist(), strict=True)):
        exits = _exits(
            round(min(near, NEAREST) / NEARNESS_STEP) * NEARNESS_STEP,
            math.ceil(min(LENGTH_M / radius_m, LONGEST) / LENGTH_STEP) * LENGTH_STEP,
        )
        (rays,) = matters[fruit].nonzero()
        gaps = levels[fruit].take(rays)[:, None] - exits.take(rays, axis=0)
        found[fruit] = np.minimum.reduce(gaps, initial=int(enough * LEVELS))
        # A corridor that reaches the outermost rays may go on past them, unseen.
        found[fruit, np.maximum.reduce(exits[-RIM_RAYS:]) > -FAR * LEVELS] = -LEVELS
    return found / LEVELS


def nearest_view_m(radii_m: np.ndarray, view_limits: np.ndarray) -> np.ndarray:
    """From how near the image still holds the line of sight's corridor, whose length is rounded up."""
    return np.maximum(LENGTH_M + radii_m * (LENGTH_STEP + 1 / np.abs(view_limits).min()), NEAREST_M)


def _to_levels(z: np.ndarray) -> np.ndarray:
    return (z * LEVELS).astype(np.int16)


@functools.cache
def crossings() -> np.ndarray:
    """(ray, approach): 1 where one of FEW_RAYS crosses the corridor of a distant fruit of a usual size."""
    return (_exits(0.0, 3.0)[FEW_RAYS] > -FAR * LEVELS).astype(np.float32)


@functools.cache
def _exits(nearness: float, length: float) -> np.ndarray:
    """(ray, approach): the level at which the ray leaves the corridor.

    A ray is start + z * slope. It is in a corridor while within 1 of its axis, and between its two ends.
    """
    starts = np.vstack([RAY_XY, np.zeros(RAYS)], dtype=np.float32)
    slopes = np.vstack([RAY_XY * nearness, np.ones(RAYS)], dtype=np.float32)
    axes = APPROACHES.astype(np.float32)
    start_along, slope_along = axes @ starts, np.maximum(axes @ slopes, 1e-3)
    # The squared distance from the axis, less 1, is a z² + 2 b z + c.
    a = np.maximum((slopes**2).sum(axis=0) - slope_along**2, 1e-9)
    b = (starts * slopes).sum(axis=0) - start_along * slope_along
    c = (starts**2).sum(axis=0) - start_along**2 - 1
    root = np.sqrt(np.maximum(b**2 - a * c, 0))
    length = min(length, LENGTH_M / NEAREST_M / max(nearness, 1e-9))  # Rounding up must not reach the camera.
    enters = np.maximum((-b - root) / a, (-length - start_along) / slope_along)
    leaves = np.minimum((-b + root) / a, -start_along / slope_along)
    return _to_levels(np.where(enters < leaves, leaves, -FAR)).T.copy()

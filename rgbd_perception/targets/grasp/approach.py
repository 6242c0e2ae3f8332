"""A free way in to each target, the gripper's pose at its end, and the order in which to pick."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import Tomatoes
from rgbd_perception.targets.geometry import lengths, sight_frames, unit
from rgbd_perception.targets.grasp import corridors
from rgbd_perception.targets.grasp.corridors import APPROACHES, RAY_RADII, RAY_XY
from rgbd_perception.targets.probe import OUT_OF_VIEW, depth_along

NOISE_M, CALYX_RADII = 0.005, 0.3
"""What lies within the larger of these of the skin is the fruit's own: depth noise, or its calyx."""
SHADOW_M = 0.04
"""Beside each thing, a depth camera leaves a shadow on what lies behind it, narrower than its baseline. A ray without
depth is in such a shadow if there is depth within this distance on its left, and also on its right."""
MOST_HOLES, MOST_UNKNOWN = 0.3, 0.8
"""Of a corridor's rays beside the fruit, the share that may lack depth outside shadows, and the share in all."""
HOLE_STEP = 5
"""Every fifth ray is enough to measure those shares."""
NEIGHBOUR_GAP_M = 0.03
"""Fruit with less than this between their skins are neighbours on a truss."""


def find_approaches(targets: Tomatoes, frame: RgbdFrame, margin_m: float) -> np.ndarray:
    """For fruit in the optical frame, the free approach that is nearest to the line of sight, or NaN."""
    frames, distances_m = sight_frames(targets.positions_m), lengths(targets.positions_m)
    radii_m, skins_m = targets.diameters_m / 2 + margin_m, np.fmax(targets.spans_m, targets.diameters_m) / 2
    fruit = frames, distances_m, radii_m, skins_m + np.maximum(NOISE_M, CALYX_RADII * skins_m)
    chosen = np.zeros(len(targets), int)
    found = _free(frame, *fruit, approaches=slice(1), rays=corridors.straight_rays(distances_m.min()))[:, 0]
    if not found.all():
        blocked = ~found
        free = _free(frame, *(column[blocked] for column in fruit), approaches=slice(None), rays=slice(None))
        # Among equal tilts, the approach in the middle of the free ones is the furthest from the obstacles.
        middle = (free @ APPROACHES) @ APPROACHES.T / np.maximum(free.sum(axis=1, keepdims=True), 1)
        chosen[blocked] = np.where(free, APPROACHES[:, 2] + middle, -np.inf).argmax(axis=1)
        found[blocked] = free.any(axis=1)
    return np.where(found[:, None], (frames @ APPROACHES[chosen, :, None])[..., 0], np.nan)


def _free(
    frame: RgbdFrame,
    frames: np.ndarray,
    distances_m: np.ndarray,
    radii_m: np.ndarray,
    own_m: np.ndarray,
    *,
    approaches: slice,
    rays: slice,
) -> np.ndarray:
    """(fruit, approach), for grippers of `radii_m`. What lies within `own_m` of a centre is that fruit itself."""
    nearness, own_radii = np.array([radii_m / distances_m, own_m / radii_m], np.float32)[..., None]
    frames = frames.astype(np.float32)
    directions = (frames[..., :2] * nearness[..., None]) @ RAY_XY[:, rays] + frames[..., 2:]
    depth_m = depth_along(frame, directions)

    # Where each ray ended: as a share of the way to the centre's plane, and then in gripper radii from that plane.
    way = depth_m / np.maximum(directions[:, 2] * distances_m.astype(np.float32)[:, None], np.float32(1e-3))
    z = (way - 1) / nearness
    own, unknown = (way * RAY_RADII[rays]) ** 2 + z**2 < own_radii**2, depth_m == 0
    ends = corridors.to_levels(z)
    ends[own | unknown] = corridors.PASSED
    ends[depth_m == OUT_OF_VIEW] = corridors.MISSED
    free = ~(ends[:, None] < corridors.exit_levels(radii_m, distances_m, approaches, rays)).any(axis=2)

    few, crossings = np.s_[..., ::HOLE_STEP], corridors.crossings()[rays, approaches][::HOLE_STEP]
    beside, without_depth = np.array([~own[few], unknown[few]], np.float32) @ crossings
    free &= without_depth <= MOST_UNKNOWN * beside
    if (rows := (free & (without_depth > MOST_HOLES * beside)).any(axis=1)).any():
        holes = unknown[few][rows] & ~_in_shadow(directions[few][rows], distances_m[rows], frame)
        free[rows] &= holes.astype(np.float32) @ crossings <= MOST_HOLES * beside[rows]
    return free


def _in_shadow(directions: np.ndarray, distances_m: np.ndarray, frame: RgbdFrame) -> np.ndarray:
    """Whether each of (fruit, xyz, ray) has depth on both sides of it, along the image's rows as a baseline lies."""
    beside = np.repeat(directions[:, :, None], 4, axis=2)
    beside[:, 0] += (SHADOW_M / distances_m[:, None] * (-1, -0.5, 0.5, 1))[..., None].astype(np.float32)
    known = depth_along(frame, beside.reshape(len(beside), 3, -1)).reshape(len(beside), 4, -1) > 0
    return (known[:, 0] | known[:, 1]) & (known[:, 2] | known[:, 3])


def picking_order(targets: Tomatoes, fruit: Tomatoes) -> np.ndarray:
    """Rows of `targets`, which are among `fruit`: the fewest failures first, then the fewest neighbours.

    The outer fruit of a truss have the fewest, and picking them opens the way to the rest. Ties keep their order.
    """
    gaps_m = cdist(targets.positions_m, fruit.positions_m) - (targets.diameters_m[:, None] + fruit.diameters_m) / 2
    return np.lexsort(((gaps_m < NEIGHBOUR_GAP_M).sum(axis=1), targets.failures))


def grasp_rotations(tomatoes: Tomatoes) -> np.ndarray:
    """(N, 3, 3), with z along the approach and x as near to the stem as that allows.

    Where the stem is unknown or along the approach, x is towards the frame's z or else its -y: up, in a robot's
    frame and in an optical frame.
    """
    z = tomatoes.approaches
    x = np.full_like(z, np.nan)
    for wanted, least_sine in ((tomatoes.stems, 0.1), ((0, 0, 1), 0.6), ((0, -1, 0), 0.0)):
        across = wanted - z * (z * wanted).sum(axis=1, keepdims=True)
        usable = np.isnan(x[:, 0]) & (lengths(across) > least_sine)
        x[usable] = unit(across[usable])
    return np.stack([x, np.cross(z, x), z], axis=2)

"""A free way in to each target, the gripper's pose at its end, and the order in which to pick."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import Tomatoes
from rgbd_perception.targets import corridors
from rgbd_perception.targets.corridors import APPROACHES, RAY_RADII, RAY_XY
from rgbd_perception.targets.geometry import lengths, sight_frames, unit
from rgbd_perception.targets.probe import OUT_OF_VIEW, depth_along

CALYX_M = 0.005
"""What lies this near to the skin is the fruit's own calyx, or depth noise."""
STALK_M, STALK_LEVEL, MOST_STALK = 0.03, 0.35, 0.1
"""The fruit's own stalk is no obstacle. It is within STALK_M of the skin, within STALK_LEVEL gripper radii of the
centre's depth, on the stem's side if that is known, and it covers less than MOST_STALK of the gripper's outline."""
MOST_UNKNOWN = 0.35
"""The share of a corridor's rays, beside the fruit, that may lack depth. Every depth camera leaves a shadow beside a
fruit, where the hidden surface is behind it: about 27% of those rays on a Kinect V2."""
NEIGHBOUR_GAP_M = 0.03
"""Fruit with less than this between their skins are neighbours on a truss."""
RAYS_IN_OUTLINE = int((RAY_RADII < 1).sum())


def find_approaches(targets: Tomatoes, frame: RgbdFrame, margin_m: float) -> np.ndarray:
    """For fruit in the optical frame, the free approach that is nearest to the line of sight, or NaN."""
    chosen = np.zeros(len(targets), int)
    found = _free(targets, frame, margin_m, slice(1), slice(corridors.STRAIGHT_RAYS))[:, 0]
    if not found.all():
        blocked = ~found
        free = _free(targets[blocked], frame, margin_m, slice(None), slice(None))
        # Among equal tilts, the approach in the middle of the free ones is the furthest from the obstacles.
        middle = (free @ APPROACHES) @ APPROACHES.T / np.maximum(free.sum(axis=1, keepdims=True), 1)
        chosen[blocked] = np.where(free, APPROACHES[:, 2] + middle, -np.inf).argmax(axis=1)
        found[blocked] = free.any(axis=1)
    approaches = (sight_frames(targets.positions_m) @ APPROACHES[chosen, :, None])[..., 0]
    return np.where(found[:, None], approaches, np.nan)


def _free(targets: Tomatoes, frame: RgbdFrame, margin_m: float, approaches: slice, rays: slice) -> np.ndarray:
    """(fruit, approach). Lengths without a unit are in gripper radii, as in corridors.py."""
    radii_m = (targets.diameters_m / 2 + margin_m).astype(np.float32)[:, None]
    nearness = radii_m / lengths(targets.positions_m).astype(np.float32)[:, None]
    frames = sight_frames(targets.positions_m).astype(np.float32)
    directions = (frames[..., :2] * nearness[..., None]) @ RAY_XY[:, rays] + frames[..., 2:]
    depth_m = depth_along(frame, directions)

    # Where each ray ended, from the fruit's centre. What is out of view counts as in front of everything.
    scale = depth_m / np.maximum(directions[:, 2], np.float32(1e-3)) * (nearness / radii_m)  # 1 at the centre's depth.
    z = (scale - 1) / nearness
    squared_distance = (scale * RAY_RADII[rays]) ** 2 + z**2
    skin = (np.fmax(targets.spans_m, targets.diameters_m) / 2).astype(np.float32)[:, None] / radii_m
    own = squared_distance < (skin + CALYX_M / radii_m) ** 2
    stems_xy = np.nan_to_num((targets.stems[:, None] @ frames)[:, 0, :2]).astype(np.float32)
    stalk = (squared_distance < (skin + STALK_M / radii_m) ** 2) & (np.abs(z) < STALK_LEVEL) & ~own
    stalk &= stems_xy @ RAY_XY[:, rays] >= 0
    stalk &= stalk[:, :RAYS_IN_OUTLINE].mean(axis=1, keepdims=True) < MOST_STALK
    unknown = depth_m == 0
    z[own | stalk | unknown] = np.inf
    z[depth_m == OUT_OF_VIEW] = -np.inf
    hit = (corridors.to_levels(z)[:, None] < corridors.exit_levels(nearness[:, 0], approaches, rays)).any(axis=2)

    crossing, beside = corridors.crossings()[rays, approaches], ~own
    return ~hit & ((unknown.astype(np.float32) @ crossing) <= MOST_UNKNOWN * (beside.astype(np.float32) @ crossing))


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

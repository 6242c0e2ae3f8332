"""A free way in to each target, the gripper's pose at its end, and the order in which to pick."""

from __future__ import annotations

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import Tomatoes
from rgbd_perception.targets.geometry import distances, dots, lengths, sight_frames, unit
from rgbd_perception.targets.grasp import corridors
from rgbd_perception.targets.grasp.corridors import APPROACHES, FEW_RAYS, RAY_RADII, RAY_XY
from rgbd_perception.targets.locate.samples import skin_likeness
from rgbd_perception.targets.probe import OUT_OF_VIEW, depth_along, look_up, pixels_of

NOISE_M = 0.002
"""Whatever lies this near to the fruit's sphere is the fruit."""
BULGE_M, BULGE_RADII = 0.005, 0.3
"""So is what has the colour of its skin, up to the larger of these past its longest radius."""
SKIN_RAYS = int(np.searchsorted(RAY_RADII, 1.3))
"""Only so many rays, the innermost, can meet the skin."""
OUT_OF_VIEW_Z = -corridors.FAR / 2
"""A ray outside the image counts as ending here, in front of any corridor that it crosses."""
ENOUGH_CLEARANCE = 0.5
"""In gripper radii. More room than this past the fingertips does not make an approach better."""
SURE_CLEARANCE = 0.1
"""With this much, the line of sight is free in spite of noise."""
CLEARANCE_WORTH = 2.0
"""What a gripper radius of clearance is worth against the cosine of the tilt."""
SHADOW_M = 0.04
"""Beside each thing, a depth camera leaves a shadow on what lies behind it, narrower than its baseline. A ray without
depth is in such a shadow if there is depth within this distance on its left, and also on its right."""
_SHADOW_STEPS_M = SHADOW_M * np.array([-1, -0.5, 0.5, 1], np.float32)
MOST_HOLES, MOST_UNKNOWN = 0.3, 0.8
"""Of a corridor's rays beside the fruit, the share that may lack depth outside shadows, and the share in all."""
NEIGHBOUR_GAP_M = 0.03
"""Fruit with less than this between their skins are neighbours on a truss."""


def find_approaches(
    targets: Tomatoes, frame: RgbdFrame, margin_m: float, earlier: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For fruit in the optical frame: the best free approach or NaN, and whether this frame shows all of it free.

    The line of sight is best, as the fruit hides a part of every other corridor. Next is the approach in `earlier`
    (NaN for none), which another view has shown free, while nothing is seen in it. Failing that, the best has room to
    spare, is little tilted, and lies in the middle of the free ones, far from the obstacles.
    """
    frames, radii_m = sight_frames(targets.positions_m), targets.diameters_m / 2 + margin_m
    clearances, free, way, ends = _look_along_corridors(targets, frames, frame, radii_m)
    counts = free.sum(axis=1, keepdims=True)
    middles = free @ APPROACHES / np.maximum(counts, 1)
    merits = CLEARANCE_WORTH * clearances + APPROACHES[:, 2] + middles @ APPROACHES.T
    straight_in, seen_free = free[:, 0] & (clearances[:, 0] >= SURE_CLEARANCE), counts[:, 0] > 0
    merits[straight_in, 0] = np.inf
    chosen = np.where(counts > 0, APPROACHES[np.where(free, merits, -np.inf).argmax(axis=1)], np.nan)

    if len(rows := (np.isfinite(earlier[:, 0]) & ~straight_in).nonzero()[0]):
        axes = dots(earlier[rows], frames[rows])
        # One that has become tight gives way to any other. With no other, it is not withdrawn for noise.
        least = np.where(seen_free[rows], SURE_CLEARANCE, -NOISE_M / radii_m[rows])
        stands = _clearances_along(axes, way[rows], ends[rows], radii_m[rows, None]) > least
        rows, axes = rows[stands], axes[stands]
        chosen[rows], seen_free[rows] = axes, free[rows, (axes @ APPROACHES.T).argmax(axis=1)]
    return (frames @ chosen[..., None])[..., 0], seen_free


def _clearances_along(axes: np.ndarray, way: np.ndarray, ends: np.ndarray, radii_m: np.ndarray) -> np.ndarray:
    """Of one corridor a fruit, by the points that were measured: what is hidden or has no depth does not count."""
    measured = np.isfinite(ends) & (ends != OUT_OF_VIEW_Z)
    z = np.where(measured, ends, corridors.FAR)
    before = -(axes[:, :2] @ RAY_XY * way + axes[:, 2:] * z)
    aside_squared = (way * RAY_RADII) ** 2 + z**2 - before**2
    inside = (before < corridors.LENGTH_M / radii_m) & (aside_squared < (1 - NOISE_M / radii_m) ** 2)
    return np.where(inside, -before, np.inf).min(axis=1)


def _look_along_corridors(
    targets: Tomatoes, frames: np.ndarray, frame: RgbdFrame, radii_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The clearance of each (fruit, approach) for grippers of `radii_m`, whether it is free, and where rays ended."""
    assert frame.depth_m is not None and frame.camera is not None
    distances_m = lengths(targets.positions_m).astype(np.float32)[:, None]
    nearness, frames = radii_m.astype(np.float32)[:, None] / distances_m, frames.astype(np.float32)
    directions = (frames[..., :2] * nearness[..., None]) @ RAY_XY + frames[..., 2:]
    u, v = pixels_of(frame.camera, directions)
    depth_m = look_up(frame.depth_m, u, v)

    # Where each ray ended: as a share of the way to the centre's plane, and then in gripper radii from that plane.
    way = depth_m / np.maximum(directions[:, 2] * distances_m, 1e-3)
    ends, inner = (way - 1) / nearness, np.s_[:, :SKIN_RAYS]
    from_centre_m = np.sqrt((way[inner] * RAY_RADII[:SKIN_RAYS]) ** 2 + ends[inner] ** 2) * radii_m[:, None]
    own, unknown = np.zeros(ends.shape, bool), depth_m == 0
    own[inner] = _is_own(targets, from_centre_m, look_up(frame.color, u[inner], v[inner]))
    ends = np.where(own | unknown, np.inf, np.where(depth_m == OUT_OF_VIEW, OUT_OF_VIEW_Z, ends))
    clearances = corridors.clearances(ends, nearness[:, 0], radii_m, ENOUGH_CLEARANCE)

    crossings, unknown = corridors.crossings(), unknown[:, FEW_RAYS]
    beside, without_depth = np.array([~own[:, FEW_RAYS], unknown], np.float32) @ crossings
    free = (clearances >= 0) & (without_depth <= MOST_UNKNOWN * beside)
    if len(rows := (free & (without_depth > MOST_HOLES * beside)).any(axis=1).nonzero()[0]):
        holes = unknown[rows] & ~_in_shadow(directions[rows, :, FEW_RAYS], distances_m[rows], frame)
        free[rows] &= holes.astype(np.float32) @ crossings <= MOST_HOLES * beside[rows]
    return clearances, free, way, ends


def _is_own(targets: Tomatoes, from_centre_m: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Which of (fruit, ray) end on the fruit itself. Colour tells a leaf or a stalk that lies on a ripe fruit."""
    radii_m = targets.diameters_m[:, None] / 2
    longest_m = np.fmax(targets.spans_m[:, None] / 2, radii_m)
    bulges = from_centre_m < longest_m + np.maximum(BULGE_M, BULGE_RADII * longest_m)
    return (from_centre_m < radii_m + NOISE_M) | (bulges & (skin_likeness(colors, targets.maturity_probs[:, 2]) > 0.5))


def _in_shadow(directions: np.ndarray, distances_m: np.ndarray, frame: RgbdFrame) -> np.ndarray:
    """Whether each of (fruit, xyz, ray) has depth on both sides of it, along the image's rows as a baseline lies."""
    beside = directions[:, :, None].repeat(len(_SHADOW_STEPS_M), axis=2)
    beside[:, 0] += (_SHADOW_STEPS_M / distances_m)[..., None]
    known = depth_along(frame, beside.reshape(len(beside), 3, -1)).reshape(len(beside), 4, -1) > 0
    return (known[:, 0] | known[:, 1]) & (known[:, 2] | known[:, 3])


def picking_order(targets: Tomatoes, fruit: Tomatoes) -> np.ndarray:
    """Rows of `targets`, which are among `fruit`: the fewest failures first, then the fewest neighbours.

    The outer fruit of a truss have the fewest, and picking them opens the way to the rest. Ties keep their order.
    """
    gaps_m = distances(targets.positions_m, fruit.positions_m) - (targets.diameters_m[:, None] + fruit.diameters_m) / 2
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

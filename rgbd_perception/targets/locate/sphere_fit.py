"""The sphere that fits a fruit's box and the depth inside it.

              side plane
    camera <=====================( centre )      The box's planes touch the sphere: direction and angular size.
              side plane        skin             The samples that lie on its skin give the range.

Samples in front of the skin are leaves, and those behind it are background. The constants were chosen on simulated
rows with Kinect V2 noise, and checked on real Azure Kinect depth.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_perception.targets.geometry import dots, lengths, unit
from rgbd_perception.targets.locate.samples import GRID, GRID_UV, BoxSamples

DIAMETER_RANGE_M = (0.015, 0.16)
"""From a currant tomato to the largest beef tomato."""
SKIN_M = 0.005
"""How far from the sphere a sample may lie and still be skin: sensor noise, and fruit that are not quite round."""
VOTE_TOLERANCE_M = 3 * SKIN_M
FIT_TOLERANCES_M = (3 * SKIN_M, 1.7 * SKIN_M)
"""One for each round of the fit. A sample further than this from the skin has no say."""
BEHIND_PENALTY = 0.3
"""Anything may be in front of a fruit, but a ray that ends behind its skin takes this much from its votes."""
SIDE_WEIGHT = 10.0
"""A side of the box weighs as much as this many depth samples."""
OCCLUDED_SIDE_SHARE = 0.03
"""The share of that weight which keeps an occluded fruit from reaching past a side."""
TOUCHING_M = 1e-5
"""The first guess touches two sides exactly; rounding must not decide that it reaches past them."""
DAMPING = 0.05 * np.eye(4, dtype=np.float32)
"""Keeps the normal equations solvable when no sample is on the skin."""
NEAREST_M = 0.05

CENTRALITY = np.clip(1.15 - 4 * ((GRID_UV - 0.5) ** 2).sum(axis=0), 0, 1)
"""1 in the middle of the box, and 0 in its corners, where there is no fruit."""
CANDIDATES = np.flatnonzero(CENTRALITY > 0.2)[::4]
"""The samples whose votes stand for election."""


@dataclass(frozen=True)
class Spheres:
    centres_m: np.ndarray
    radii_m: np.ndarray
    covariances_m2: np.ndarray
    """Of the centre, from the fit alone."""


def fit_spheres(samples: BoxSamples, occluded_probs: np.ndarray) -> Spheres:
    """A vote for the distance, then robust Gauss-Newton on centre and radius together."""
    axes, sines = _cones(samples.side_normals)
    distances_m = _vote_on_distance(samples, axes, sines)
    centres_m, radii_m = axes * distances_m, sines * distances_m

    points_m = samples.directions * samples.ranges_m[:, None]
    # An occluded fruit may reach past any side of its box, and every fruit past the image's edge.
    overhang_weights = SIDE_WEIGHT * ~samples.cut_sides * (1 - (1 - OCCLUDED_SIDE_SHARE) * occluded_probs[:, None])
    overhang_weights = overhang_weights.astype(np.float32)
    # The unknowns are x, y, z and the radius. Each error grows along its normal, and shrinks with the radius.
    jacobian = np.empty((len(axes), 4, GRID**2 + 4), np.float32)
    jacobian[:, :3, GRID**2 :], jacobian[:, 3] = samples.side_normals, -1
    for tolerance_m in FIT_TOLERANCES_M:
        normals, skin_errors_m, skin_weights = _skin_errors(centres_m, radii_m, points_m, tolerance_m)
        side_errors_m, side_weights = _side_errors(centres_m, radii_m, samples.side_normals, overhang_weights)
        jacobian[:, :3, : GRID**2] = normals
        weighted = jacobian * np.concatenate([samples.weights * skin_weights, side_weights], axis=1)[:, None]
        errors_m = np.concatenate([skin_errors_m, side_errors_m], axis=1)
        inverse = np.linalg.inv((weighted @ jacobian.swapaxes(1, 2) + DAMPING).astype(float))
        step_m = (inverse @ (weighted @ errors_m[..., None]))[..., 0].astype(np.float32)
        centres_m, radii_m = centres_m - step_m[:, :3], np.maximum(radii_m - step_m[:, 3:], 1e-3)
        centres_m[:, 2] = np.maximum(centres_m[:, 2], 1e-3)
    return Spheres(centres_m, radii_m[:, 0], SKIN_M**2 * inverse[:, :3, :3])


def _cones(side_normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cone that fills each box along its longer side: its axis, and the sine of its half angle."""
    bisectors = side_normals[..., :2] - side_normals[..., 2:]  # Normals of the planes midway between opposite sides.
    axes = np.empty((len(side_normals), 3), np.float32)
    axes[:, :2], axes[:, 2] = -bisectors[:, 2] / bisectors.diagonal(axis1=1, axis2=2), 1
    axes = unit(axes)
    return axes, np.maximum(dots(axes, side_normals).max(axis=1, keepdims=True), 1e-4)


def _vote_on_distance(samples: BoxSamples, axes: np.ndarray, sines: np.ndarray) -> np.ndarray:
    """Each sample votes for the distance at which a sphere that fills the cone would have it on its skin."""
    cosines = dots(axes, samples.directions)
    range_at_1_m = cosines - np.sqrt(np.maximum(sines**2 - 1 + cosines**2, 0))
    votes_m = samples.ranges_m / np.maximum(range_at_1_m, 0.05)
    candidates_m = votes_m.take(CANDIDATES, axis=1)
    behind = (votes_m / VOTE_TOLERANCE_M)[:, None] - (candidates_m / VOTE_TOLERANCE_M)[..., None]
    # Agreement falls from 1 to 0 in front of a candidate, and on to the penalty behind it.
    agreement = np.maximum(1 - np.abs(behind), np.float32(-BEHIND_PENALTY) * (behind > 0))
    support = (agreement @ (samples.weights * CENTRALITY)[..., None])[..., 0]
    support[(candidates_m <= 0) | (2 * sines * candidates_m > DIAMETER_RANGE_M[1])] = -np.inf
    return np.maximum(candidates_m[np.arange(len(axes)), support.argmax(axis=1), None], NEAREST_M)


def _skin_errors(
    centres_m: np.ndarray, radii_m: np.ndarray, points_m: np.ndarray, tolerance_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Normals, errors and weights. Each sample should be one radius from the centre, on the side facing the camera."""
    to_centre = centres_m[..., None] - points_m
    distances_m = lengths(to_centre) + 1e-9
    errors_m = distances_m - radii_m
    tukey = np.maximum(1 - (errors_m / tolerance_m) ** 2, 0) ** 2
    facing = dots(centres_m, to_centre) > 0
    return to_centre / distances_m[:, None], errors_m, facing * tukey


def _side_errors(
    centres_m: np.ndarray, radii_m: np.ndarray, side_normals: np.ndarray, overhang_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each side's plane should be one radius from the centre. A sphere must fill its box, but may reach past it."""
    errors_m = dots(centres_m, side_normals) - radii_m
    overhangs = overhang_weights / (1 + (errors_m / SKIN_M) ** 2)  # Cauchy's weight.
    return errors_m, np.where(errors_m > -TOUCHING_M, SIDE_WEIGHT, overhangs)

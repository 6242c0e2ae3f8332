"""A fruit's centre, diameter and covariance, from its box and the depth inside it.

The fruit is taken as a sphere. Its box gives four planes through the camera that touch it, and so its direction and
angular size; the depth samples that lie on its skin give the range. Samples in front of it are leaves, and those behind
it are background. All fruit are solved together, in arrays of (fruit, coordinate, sample).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import OCCLUDED_ABOVE, Tomatoes

GRID = 10
"""Depth is sampled on this many rows and columns in each box."""
DIAMETER_RANGE_M = (0.015, 0.16)
LEAST_SKIN_SAMPLES = 9
SKIN_M = 0.005
"""How far from the sphere a sample may lie and still be skin: sensor noise, and fruit that are not quite round."""
TOLERANCES_M = (3 * SKIN_M, 1.7 * SKIN_M)
"""One for each round of the fit."""
SIDE_WEIGHT = 10.0
"""A side of the box weighs as much as this many depth samples."""
LEAST_BULGE = 0.3
"""Real depth cameras flatten a fruit, so it need show only this share of its sphere's curvature."""

_STEPS = (np.arange(GRID, dtype=np.float32) + 0.5) / GRID
_SAMPLES = np.stack(np.meshgrid(_STEPS, _STEPS)).reshape(2, -1)
_SIDES = np.array([(0, 0.5, 1, 0.5), (0.5, 0, 0.5, 1)], np.float32)  # Left, top, right, bottom.
_CENTRALITY = np.clip(1.15 - 4 * ((_SAMPLES - 0.5) ** 2).sum(axis=0), 0, 1)
_CANDIDATES = np.flatnonzero(_CENTRALITY > 0.2)[::4]
_DAMPING = 0.05 * np.eye(4, dtype=np.float32)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ncs,ncs->ns", vectors, vectors))


def _ramp(values: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(values, 0), 1)


def locate(tomatoes: Tomatoes, frame: RgbdFrame) -> Tomatoes:
    """Adds positions in the optical frame. A fruit whose depth does not show a fruit keeps NaN."""
    assert frame.depth_m is not None and frame.camera is not None
    if not len(tomatoes):
        return tomatoes
    boxes, last = tomatoes.boxes_xyxy.astype(np.float32), np.array(frame.size, np.float32) - 1
    corners, sizes = boxes[:, :2, None], boxes[:, 2:, None] - boxes[:, :2, None]
    pixels = np.floor(np.minimum(np.maximum(corners + _SAMPLES * sizes, 0), last[:, None]))
    flat = pixels[:, 1].astype(np.intp) * frame.size[0] + pixels[:, 0].astype(np.intp)
    depth_m, colors = frame.depth_m.take(flat), frame.color.reshape(-1, 3).take(flat, axis=0)
    rays = frame.camera.rays(np.concatenate([pixels, corners + _SIDES * sizes - 0.5], axis=2).swapaxes(1, 2))
    rays, planes = np.ascontiguousarray(rays[:, :-4].swapaxes(1, 2)), _side_planes(rays[:, -4:])
    lengths = _lengths(rays)
    directions, ranges_m = rays / lengths[:, None], depth_m * lengths
    likeness = (depth_m > 0) * _skin_likeness(colors, tomatoes.maturity_probs)
    cut = np.concatenate([boxes[:, :2] < 1.5, boxes[:, 2:] > last - 0.5], axis=1)
    # An occluded fruit may reach past any side of its box, and every fruit past the image's edge.
    overhang_weights = SIDE_WEIGHT * ~cut * (1 - 0.97 * tomatoes.occluded_probs[:, None])

    spheres = _first_guess(directions, ranges_m, likeness, planes)
    spheres, information = _refine(spheres, rays * depth_m[:, None], likeness, planes, overhang_weights)
    trusted, hidden = _judge(spheres, directions, ranges_m, likeness, planes)
    evidence = np.clip(10 * (hidden - OCCLUDED_ABOVE), -2, 4)
    occluded = expit(logit(tomatoes.occluded_probs.clip(1e-4, 1 - 1e-4)) + evidence)

    known = np.where(trusted, 1.0, np.nan)[:, None]
    return replace(
        tomatoes,
        positions_m=spheres[:, :3] * known,
        diameters_m=2 * spheres[:, 3] * known[:, 0],
        covariances_m2=_covariances(spheres.astype(float), information.astype(float), occluded) * known[:, None],
        occluded_probs=np.where(trusted, occluded, tomatoes.occluded_probs),
    )


def _skin_likeness(colors: np.ndarray, maturity_probs: np.ndarray) -> np.ndarray:
    """On a ripe fruit, what is green is a leaf. On any other, colour cannot tell."""
    red, green = colors[..., 0].astype(np.float32), colors[..., 1].astype(np.float32)
    leafiness = _ramp(1 - 12 * (red - green) / (red + green + 10))
    return 1 - 0.98 * maturity_probs[:, 2:].astype(np.float32) * leafiness


def _side_planes(side_rays: np.ndarray) -> np.ndarray:
    """Inward unit normals of the planes through the camera and each side of the box."""
    planes = np.zeros((len(side_rays), 3, 4), np.float32)
    planes[:, 0, ::2], planes[:, 2, ::2] = 1, -side_rays[:, ::2, 0]
    planes[:, 1, 1::2], planes[:, 2, 1::2] = 1, -side_rays[:, 1::2, 1]
    planes[..., 2:] *= -1
    return planes / _lengths(planes)[:, None]


def _first_guess(directions: np.ndarray, ranges_m: np.ndarray, likeness: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Spheres as x, y, z, radius. Each sample votes for the distance at which it would be skin."""
    halfway = planes[..., :2] - planes[..., 2:]
    axis = np.ones((len(planes), 3), np.float32)
    axis[:, :2] = -halfway[:, 2] / halfway[:, :2].sum(axis=1)
    axis /= _lengths(axis[..., None])
    sine = np.maximum((axis[:, None] @ planes).max(axis=2), 1e-4)
    cosine = (axis[:, None] @ directions)[:, 0]
    votes_m = ranges_m / np.maximum(cosine - np.sqrt(np.maximum(sine**2 - 1 + cosine**2, 0)), 0.05)
    candidates_m = votes_m[:, _CANDIDATES]
    behind = (votes_m[:, None] - candidates_m[..., None]) * np.float32(1 / (3 * SKIN_M))
    # Anything may be in front of a fruit, but a ray that ends behind it speaks against it: that is a leaf's mark.
    agreement = np.maximum(1 - np.abs(behind), np.float32(-0.3) * (behind > 0))
    support = (agreement @ (likeness * _CENTRALITY)[..., None])[..., 0]
    support[(candidates_m <= 0) | (2 * sine * candidates_m > DIAMETER_RANGE_M[1])] = -np.inf
    distance_m = candidates_m[np.arange(len(axis)), support.argmax(axis=1), None]
    return np.concatenate([axis, sine], axis=1) * np.maximum(distance_m, 0.05)


def _refine(
    spheres: np.ndarray, points: np.ndarray, likeness: np.ndarray, planes: np.ndarray, overhang_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Robust Gauss-Newton on the distances of the samples to the skin, and of the sphere to the box's planes."""
    count, samples = likeness.shape
    # Four rows of derivatives and one of errors, so that one product gives both sides of the normal equations.
    system, weights = np.full((count, 5, samples + 4), -1, np.float32), np.empty((count, 1, samples + 4), np.float32)
    system[:, :3, samples:] = planes
    for tolerance_m in TOLERANCES_M:
        inward = spheres[:, :3, None] - points
        distance = _lengths(inward) + 1e-9
        system[:, :3, :samples] = inward / distance[:, None]
        system[:, 4, :samples] = off_skin = distance - spheres[:, 3:]
        system[:, 4, samples:] = off_side = (spheres[:, None] @ system[:, :4, samples:])[:, 0]
        facing = (spheres[:, None, :3] @ inward)[:, 0] > 0
        weights[:, 0, :samples] = likeness * facing * np.maximum(1 - (off_skin / tolerance_m) ** 2, 0) ** 2
        weights[:, 0, samples:] = np.where(off_side > 0, SIDE_WEIGHT, overhang_weights / (1 + (off_side / SKIN_M) ** 2))
        normal = (system[:, :4] * weights) @ system.swapaxes(1, 2)
        information = normal[..., :4] + _DAMPING
        spheres = spheres - np.linalg.solve(information, normal[..., 4:])[..., 0]
        spheres[:, 2:] = np.maximum(spheres[:, 2:], 1e-3)
    return spheres, information


def _judge(
    spheres: np.ndarray, directions: np.ndarray, ranges_m: np.ndarray, likeness: np.ndarray, planes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether the depth bears out each sphere, and the share of its outline that is hidden."""
    centres, radii = spheres[:, None, :3], spheres[:, 3:]
    along = (centres @ directions)[:, 0]
    off_centre = ((centres**2).sum(axis=2) - along**2) / radii**2
    bulge_m = radii * np.sqrt(np.maximum(1 - off_centre, 0))
    gap_m = ranges_m - along + bulge_m  # How far past the sphere's skin each ray went.
    inside = (ranges_m > 0) & (off_centre < 0.85)
    fruit_like = inside & (likeness > 0.3)
    skin = (fruit_like & (np.abs(gap_m) < 2 * SKIN_M)).sum(axis=1)
    trusted = (
        (skin >= LEAST_SKIN_SAMPLES)
        & ((inside & (gap_m > 1.2 * radii)).sum(axis=1) < 0.3 * skin)
        & (2 * radii[:, 0] > DIAMETER_RANGE_M[0])
        & (2 * radii[:, 0] < DIAMETER_RANGE_M[1])
        & (_share_of_bulge(bulge_m, gap_m, fruit_like & (np.abs(gap_m) < 0.3 * radii + 2 * SKIN_M)) > LEAST_BULGE)
    )
    # The box holds all that shows of the fruit, so the part of the outline outside it is hidden too.
    box_area = (centres @ (planes[..., :2] + planes[..., 2:])).prod(axis=(1, 2))
    boxed = np.minimum((off_centre < 1).sum(axis=1) * box_area / (GRID**2 * np.pi * radii[:, 0] ** 2), 1)
    bare = (fruit_like & (gap_m > -2 * SKIN_M)).sum(axis=1) / np.maximum(inside.sum(axis=1), 1)
    return trusted, 1 - boxed * bare


def _share_of_bulge(bulge_m: np.ndarray, gap_m: np.ndarray, near_skin: np.ndarray) -> np.ndarray:
    """How much of the sphere's curve the samples show beyond a tilted plane: 1 on a ball, 0 on a leaf or wall.

    It is the low end of what the samples allow, so that noise on a flat thing does not pass for a curve.
    """
    terms = np.ones((len(gap_m), 5, GRID**2))
    terms[:, 1:3], terms[:, 3], terms[:, 4] = _SAMPLES, bulge_m, bulge_m - gap_m
    # Cholesky's last two rows hold the sphere's curve and the measured one, each with the plane taken out.
    factor = np.linalg.cholesky((terms * near_skin[:, None]) @ terms.swapaxes(1, 2) + 1e-9 * np.eye(5))
    scatter = factor[:, 4, 4] / np.sqrt(np.maximum(near_skin.sum(axis=1) - 4, 1))
    return (factor[:, 4, 3] - 2 * scatter) / factor[:, 3, 3]


def _covariances(spheres: np.ndarray, information: np.ndarray, occluded: np.ndarray) -> np.ndarray:
    """The fit's own uncertainty, and what no number of samples removes: fruit that are not round, and range bias."""
    sight = spheres[:, :3, None] / _lengths(spheres[:, :3, None])[:, None]
    floor = (spheres[:, 3] * (0.03 + 0.04 * occluded))[:, None, None] ** 2
    return SKIN_M**2 * np.linalg.inv(information)[:, :3, :3] + floor * (np.eye(3) + 2 * sight * sight.swapaxes(1, 2))

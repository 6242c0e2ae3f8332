"""A fruit's centre, diameter and covariance, from its box and the depth inside it.

The fruit is taken as a sphere. Its box gives four planes through the camera that touch it, and so its direction and
angular size; the depth samples that lie on its skin give the range. Samples in front of it are leaves, and those behind
it are background. All fruit are solved together, as arrays.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import OCCLUDED_ABOVE, Tomatoes

GRID = 11
"""Depth is sampled on this many rows and columns in each box."""
DIAMETER_RANGE_M = (0.015, 0.16)
LEAST_SKIN_SAMPLES = 10
ITERATIONS = 3
SKIN_M = 0.005
"""How far from the sphere a sample may lie and still be skin: sensor noise, and fruit that are not quite round."""
SIDE_WEIGHT = 14.0
"""A side of the box weighs as much as this many depth samples."""

_STEPS = (np.arange(GRID, dtype=np.float32) + 0.5) / GRID
_SAMPLES = np.stack(np.meshgrid(_STEPS, _STEPS), axis=-1).reshape(-1, 2)
_SIDES = np.array([(0, 0.5), (0.5, 0), (1, 0.5), (0.5, 1)], np.float32)  # Left, top, right, bottom.
_CENTRALITY = np.clip(1.15 - 4 * ((_SAMPLES - 0.5) ** 2).sum(axis=1), 0, 1)
_PLANE_TERMS = np.column_stack([_SAMPLES - 0.5, np.ones(GRID**2, np.float32)])


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i", a, b)


def locate(tomatoes: Tomatoes, frame: RgbdFrame) -> Tomatoes:
    """Adds positions in the optical frame. A fruit whose depth does not show a fruit keeps NaN."""
    assert frame.depth_m is not None and frame.camera is not None
    if not len(tomatoes):
        return tomatoes
    boxes = tomatoes.boxes_xyxy.astype(np.float32)
    corners, sizes = boxes[:, None, :2], boxes[:, None, 2:] - boxes[:, None, :2]
    pixels = np.clip(corners + _SAMPLES * sizes, 0, np.array(frame.size, np.float32) - 1).astype(np.intp)
    rays = frame.camera.rays(pixels.astype(np.float32))
    depth_m = frame.depth_m[pixels[..., 1], pixels[..., 0]]
    points = rays * depth_m[..., None]
    directions = rays / np.sqrt(_dot(rays, rays))[..., None]
    likeness = (depth_m > 0) * _skin_likeness(frame.color[pixels[..., 1], pixels[..., 0]], tomatoes.maturity_probs)
    planes = _side_planes(frame.camera.rays(corners + _SIDES * sizes - 0.5))
    cut = np.concatenate([boxes[:, :2] < 1.5, boxes[:, 2:] > np.array(frame.size) - 1.5], axis=1)

    spheres = _first_guess(points, directions, likeness, planes)
    spheres, information = _refine(spheres, points, likeness, planes, cut, tomatoes.occluded_probs)
    centres, radii = spheres[:, :3], spheres[:, 3:]

    # Where each ray should meet the sphere, against where its depth says that it stopped.
    along = (directions @ centres[..., None])[..., 0]
    off_centre = (_dot(centres, centres)[:, None] - along**2) / radii**2
    gap_m = np.sqrt(_dot(points, points)) - along + radii * np.sqrt(np.clip(1 - off_centre, 0, 1))
    inside = (depth_m > 0) & (off_centre < 0.85)
    skin = inside & (np.abs(gap_m) < 2 * SKIN_M) & (likeness > 0.3)
    seen_through = (inside & (gap_m > 0.6 * radii)).sum(axis=1)
    skin_count = skin.sum(axis=1)
    trusted = (
        (skin_count >= LEAST_SKIN_SAMPLES)
        & (seen_through < 0.3 * skin_count)
        & (2 * radii[:, 0] > DIAMETER_RANGE_M[0])
        & (2 * radii[:, 0] < DIAMETER_RANGE_M[1])
        & _bulges(depth_m, gap_m, inside & (np.abs(gap_m) < 0.5 * radii) & (likeness > 0.3))
    )

    # The box holds all that shows of the fruit, so the part of the outline outside it is hidden too.
    box_area = _dot(planes[:, :2] + planes[:, 2:], centres[:, None]).prod(axis=1)
    boxed = np.minimum((off_centre < 1).mean(axis=1) * box_area / (np.pi * radii[:, 0] ** 2), 1)
    covered = (inside & ((gap_m < -2 * SKIN_M) | (likeness < 0.3))).sum(axis=1) / np.maximum(inside.sum(axis=1), 1)
    hidden = 1 - boxed * (1 - covered)
    sharpened = expit(
        logit(tomatoes.occluded_probs.clip(1e-4, 1 - 1e-4)) + np.clip(10 * (hidden - OCCLUDED_ABOVE), -2, 4)
    )

    unknown = np.where(trusted, 1.0, np.nan)
    return replace(
        tomatoes,
        positions_m=centres * unknown[:, None],
        diameters_m=2 * radii[:, 0] * unknown,
        covariances_m2=_covariances(spheres, information, sharpened) * unknown[:, None, None],
        occluded_probs=np.where(trusted, sharpened, tomatoes.occluded_probs),
    )


def _skin_likeness(colors: np.ndarray, maturity_probs: np.ndarray) -> np.ndarray:
    """On a ripe fruit, what is green is a leaf. On any other, colour cannot tell."""
    red, green = colors[..., 0].astype(np.float32), colors[..., 1]
    leafiness = np.clip(1 - 12 * (red - green) / (red + green + 10), 0, 1)
    return 1 - 0.98 * maturity_probs[:, 2:].astype(np.float32) * leafiness


def _side_planes(side_rays: np.ndarray) -> np.ndarray:
    """Inward unit normals of the planes through the camera and each side of the box."""
    planes = np.zeros_like(side_rays)
    planes[:, ::2, 0], planes[:, ::2, 2] = 1, -side_rays[:, ::2, 0]
    planes[:, 1::2, 1], planes[:, 1::2, 2] = 1, -side_rays[:, 1::2, 1]
    planes[:, 2:] *= -1
    return planes / np.sqrt(_dot(planes, planes))[..., None]


def _first_guess(points: np.ndarray, directions: np.ndarray, likeness: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Spheres as x, y, z, radius. Each sample votes for the range at which it would be skin."""
    axis = np.cross(planes[:, 0] - planes[:, 2], planes[:, 1] - planes[:, 3])
    axis /= np.sqrt(_dot(axis, axis))[:, None] + 1e-12
    sine = np.maximum(_dot(planes, axis[:, None]).max(axis=1, keepdims=True), 1e-4)
    cosine = (directions @ axis[..., None])[..., 0]
    ranges = np.sqrt(_dot(points, points)) / np.maximum(cosine - np.sqrt(np.maximum(sine**2 - 1 + cosine**2, 0)), 0.05)
    candidates = ranges[:, ::4]
    agreement = np.maximum(1 - np.abs(candidates[..., None] - ranges[:, None]) / np.float32(3 * SKIN_M), 0)
    support = (agreement @ (likeness * _CENTRALITY)[..., None])[..., 0]
    support *= (candidates > 0) & (2 * sine * candidates < DIAMETER_RANGE_M[1])
    distance = np.take_along_axis(candidates, support.argmax(axis=1)[:, None], axis=1)
    return np.concatenate([axis, sine], axis=1) * np.maximum(distance, 0.05)


def _refine(
    spheres: np.ndarray,
    points: np.ndarray,
    likeness: np.ndarray,
    planes: np.ndarray,
    cut: np.ndarray,
    occluded: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Robust Gauss-Newton on the distances of the samples to the skin, and of the sphere to the box's planes.

    An occluded fruit may reach past a side of its box, but none stops short of one.
    """
    count, samples = likeness.shape
    jacobian = np.full((count, samples + 4, 4), -1, np.float32)
    jacobian[:, samples:, :3] = planes
    overhang_weight = SIDE_WEIGHT * ~cut * (1 - 0.97 * np.clip(2 * occluded[:, None], 0, 1))
    for tolerance in np.linspace(2.5, 1.5, ITERATIONS, dtype=np.float32) * SKIN_M:
        inward = spheres[:, None, :3] - points
        distance = np.sqrt(_dot(inward, inward)) + 1e-9
        jacobian[:, :samples, :3] = inward / distance[..., None]
        off_skin = distance - spheres[:, 3:]
        off_side = (jacobian[:, samples:] @ spheres[..., None])[..., 0]
        facing = _dot(inward, spheres[:, None, :3]) > 0
        weights = np.concatenate(
            [
                likeness * facing * np.maximum(1 - (off_skin / tolerance) ** 2, 0) ** 2,
                np.where(off_side > 0, SIDE_WEIGHT, overhang_weight / (1 + (off_side / SKIN_M) ** 2)),
            ],
            axis=1,
            dtype=np.float32,
        )
        weighted = (jacobian * weights[..., None]).transpose(0, 2, 1)
        information = weighted @ jacobian + np.float32(0.05) * np.eye(4, dtype=np.float32)
        errors = np.concatenate([off_skin, off_side], axis=1)
        spheres = spheres - np.linalg.solve(information, weighted @ errors[..., None])[..., 0]
        spheres[:, 2:] = np.maximum(spheres[:, 2:], 1e-3)
    return spheres, information


def _bulges(depth_m: np.ndarray, gap_m: np.ndarray, near_skin: np.ndarray) -> np.ndarray:
    """False where a plane explains the samples far better than the sphere does: a leaf or a wall."""
    terms = _PLANE_TERMS * near_skin[..., None]
    level = (depth_m * near_skin).sum(axis=1, keepdims=True) / np.maximum(near_skin.sum(axis=1, keepdims=True), 1)
    relief = ((depth_m - level) * near_skin).astype(np.float32)
    transposed = terms.transpose(0, 2, 1)
    plane = np.linalg.solve(transposed @ terms + 1e-4 * np.eye(3), transposed @ relief[..., None])
    off_plane = (terms @ plane)[..., 0] - relief
    return _dot(off_plane, off_plane) > 0.5 * _dot(gap_m * near_skin, gap_m)


def _covariances(spheres: np.ndarray, information: np.ndarray, occluded: np.ndarray) -> np.ndarray:
    """The fit's own uncertainty, and what no number of samples removes: fruit that are not round, and range bias."""
    centres, radii = spheres[:, :3].astype(float), spheres[:, 3].astype(float)
    sight = centres[:, :, None] * centres[:, None] / _dot(centres, centres)[:, None, None]
    floor = (radii * (0.025 + 0.03 * occluded))[:, None, None] ** 2 * (np.eye(3) + 2 * sight)
    return SKIN_M**2 * np.linalg.inv(information.astype(float))[:, :3, :3] + floor

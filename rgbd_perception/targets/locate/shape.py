"""A fruit's shape: the sphere that was fitted or, for plum and beef fruit, an ellipsoid.

Seen from anywhere, an ellipsoid has an ellipse for its outline, and a depth of

    centre + tilt · (u, v) - thickness * bulge,     where bulge = sqrt(1 - (distance from the middle / outline)²).

The box gives the outline, where nothing hides its sides. A linear regression of the depth samples then gives the rest.
Its thickness also tells a fruit from a flat thing. Constants were chosen on the simulator's four varieties.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_perception.targets.geometry import dots, lengths, unit
from rgbd_perception.targets.locate.samples import BoxSamples
from rgbd_perception.targets.locate.sphere_fit import SKIN_M, Spheres

RIM = 0.85
"""Past this squared share of the outline, a sample is on the rim, where depth mixes fruit and background."""
LEAST_SKIN_WEIGHT = 0.3
COVERED_RADII = 0.4
"""A side of the box is covered if what lies just outside it is this far in front of the centre."""
OBLONG = (0.15, 0.3)
"""As the log of the ratio of two axes: up to the first a fruit is a sphere, and from the second an ellipsoid."""
CLEAN_DEPTH = (0.06, 0.09)
"""The thickness's standard error, in radii, up to which depth is trusted with the shape, and from which it is not.
Outdoors, an Azure Kinect gave true spheres 1.7 times their thickness, with errors of 0.1 and more."""
SHAPED_FROM_M = (0.032, 0.04)
"""Nor is it trusted on smaller fruit: a RealSense gave round cherry tomatoes 0.2 to 1.9 times their thickness."""
LEAST_THICKNESS = ((0.07, 0.09), (0.9, 0.55))
"""By diameter, as a share of the outline's shorter radius. Only large fruit are squat; cameras flatten the rest."""
MOST_THICKNESS = 1.5
SHAPE_DOUBT = 0.45
"""The centres of the sphere, the chosen ellipsoid and the measured one differ. This share of that is an error."""


@dataclass(frozen=True)
class Shapes:
    centres_m: np.ndarray
    radii_m: np.ndarray
    """Of the sphere with the same volume."""
    spans_m: np.ndarray
    doubts_m2: np.ndarray
    """The variance of the centre along the line of sight that comes of not knowing the shape."""
    curvatures: np.ndarray
    """The measured thickness over the outline's radius: 1 on a ball, and 0 on a leaf or a wall."""
    curvature_errors: np.ndarray
    """Its standard error."""
    oblong: np.ndarray
    whole: np.ndarray
    """Whether the fruit really ends at all four sides of its box."""
    off_centre: np.ndarray
    """(fruit, sample): the squared share of the way from the middle to the outline."""
    past_skin_m: np.ndarray
    """(fruit, sample): how far past the skin the ray ended; negative if something is in front."""


def find_shapes(samples: BoxSamples, spheres: Spheres, occluded_probs: np.ndarray) -> Shapes:
    centres_m, radii_m = spheres.centres_m, spheres.radii_m[:, None]
    distances_m = lengths(centres_m)[:, None]
    sights = centres_m / distances_m
    cosines = dots(sights, samples.directions)
    off_centre = distances_m**2 * (1 - cosines**2) / radii_m**2
    skin_m = distances_m * cosines - radii_m * np.sqrt(np.maximum(1 - off_centre, 0))
    past_skin_m = samples.ranges_m - skin_m
    near_skin = (samples.weights > LEAST_SKIN_WEIGHT) & (np.abs(past_skin_m) < 0.3 * radii_m + 2 * SKIN_M)

    # u and v run from -1 to 1 between opposite sides of the outline.
    across = unit(samples.side_normals[..., :2] - samples.side_normals[..., 2:])
    open_pairs = _open_pairs(samples, distances_m - COVERED_RADII * radii_m, occluded_probs)
    to_sides_m = dots(centres_m, samples.side_normals)
    halves_m = np.where(open_pairs, np.maximum(to_sides_m[:, :2] + to_sides_m[:, 2:], 1e-3) / 2, radii_m)
    middles_m = np.where(open_pairs, 0, dots(centres_m, across))
    uv = (across.swapaxes(1, 2) @ samples.directions * skin_m[:, None] - middles_m[..., None]) / halves_m[..., None]
    skew = (across[..., 0] * across[..., 1]).sum(axis=1, keepdims=True)
    slant = np.where(open_pairs.all(axis=1, keepdims=True), _slant(uv, near_skin), skew)
    off_middle = (uv[:, 0] ** 2 - 2 * slant * uv[:, 0] * uv[:, 1] + uv[:, 1] ** 2) / (1 - slant**2)
    bulge = np.sqrt(np.maximum(1 - off_middle, 0))

    used = near_skin & (off_middle < RIM)
    depths_m = samples.ranges_m * cosines - distances_m
    terms = np.concatenate([np.ones_like(bulge)[:, None], uv, -bulge[:, None]], axis=1)
    coefficients_m, error_m = _regress(terms, depths_m, used)
    measured_m, tilts_m = coefficients_m[:, 3], lengths(coefficients_m[:, 1:3])

    # As far as depth is not trusted, the shape is what the box alone says.
    size_m = np.sqrt(halves_m.prod(axis=1))
    trust = np.interp(error_m / size_m, CLEAN_DEPTH, (1, 0)) * np.interp(2 * size_m, SHAPED_FROM_M, (0, 1))
    long_m, short_m = _semi_axes(halves_m, skew[:, 0] + trust * (slant - skew)[:, 0], skew[:, 0])
    outline_m, tilts_m = np.sqrt(long_m * short_m), trust * tilts_m
    least_m = short_m * np.interp(2 * long_m, *LEAST_THICKNESS)
    thickness_m = np.clip(outline_m + trust * (measured_m - outline_m), least_m, MOST_THICKNESS * outline_m)
    mean_bulge = (bulge * used).sum(axis=1) / np.maximum(used.sum(axis=1), 1)
    deeper_m = coefficients_m[:, 0] + (thickness_m - measured_m) * mean_bulge

    oblong = np.maximum.reduce([np.log(long_m / short_m), np.abs(np.log(thickness_m / outline_m)), tilts_m / outline_m])
    weight = np.interp(oblong, OBLONG, (0, 1)) * open_pairs.any(axis=1)
    beside_m = (across @ (middles_m - dots(centres_m, across))[..., None])[..., 0]
    scale = 1 + deeper_m / distances_m[:, 0]
    radius_m = np.cbrt(long_m * short_m * scale**2 * thickness_m)
    span_m = 2 * np.maximum(long_m, np.hypot(thickness_m, tilts_m))
    is_oblong = weight[:, None] > 0.5
    return Shapes(
        centres_m=centres_m + weight[:, None] * (beside_m + deeper_m[:, None] * sights),
        radii_m=spheres.radii_m + weight * (radius_m - spheres.radii_m),
        spans_m=2 * spheres.radii_m + weight * (span_m - 2 * spheres.radii_m),
        doubts_m2=SHAPE_DOUBT**2 * (deeper_m**2 + ((measured_m - thickness_m) * mean_bulge) ** 2) + weight * error_m**2,
        curvatures=measured_m / short_m,
        curvature_errors=error_m / short_m,
        oblong=is_oblong[:, 0],
        whole=open_pairs.all(axis=1),
        off_centre=np.where(is_oblong, off_middle, off_centre),
        past_skin_m=np.where(is_oblong, depths_m - dots(coefficients_m, terms), past_skin_m),
    )


def _open_pairs(samples: BoxSamples, cover_m: np.ndarray, occluded_probs: np.ndarray) -> np.ndarray:
    """Whether the fruit really ends at its box's left and right, and at its top and bottom."""
    unknown = samples.outside_m == 0
    covers = np.where(unknown, occluded_probs[:, None, None], samples.outside_m < cover_m[..., None])
    closed = (covers.sum(axis=2) > covers.shape[2] / 2) | samples.cut_sides
    return ~(closed[:, :2] | closed[:, 2:])


def _slant(uv: np.ndarray, on_fruit: np.ndarray) -> np.ndarray:
    """The correlation of u and v inside the outline. A long fruit at an angle leaves two corners of its box empty."""
    u, v = uv[:, 0] * on_fruit, uv[:, 1] * on_fruit
    uu, vv, both = (np.einsum("ns,ns->n", *pair)[:, None] for pair in ((u, u), (v, v), (u, v)))
    return np.clip(both / np.sqrt(uu * vv + 1e-9), -0.7, 0.7)


def _semi_axes(halves_m: np.ndarray, slant: np.ndarray, skew: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the outline, longer first. `skew` is the cosine between u and v, which is not 0 in a corner of the image."""
    width_m, height_m = halves_m.T
    sum_m2 = (width_m**2 + height_m**2 - 2 * skew * slant * width_m * height_m) / (1 - skew**2)
    product_m2 = width_m * height_m * np.sqrt((1 - slant**2) / (1 - skew**2))
    plus_m, minus_m = np.sqrt(sum_m2 + 2 * product_m2), np.sqrt(np.maximum(sum_m2 - 2 * product_m2, 0))
    return (plus_m + minus_m) / 2, np.maximum((plus_m - minus_m) / 2, 1e-6)


def _regress(terms: np.ndarray, values: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least squares of `values` on (fruit, term, sample): the coefficients, and the last one's standard error."""
    terms, values = (terms * used[:, None]).astype(float), np.where(used, values, 0).astype(float)
    inverse = np.linalg.inv(terms @ terms.swapaxes(1, 2) + 1e-6 * np.eye(terms.shape[1]))
    coefficients = (inverse @ (terms @ values[..., None]))[..., 0]
    residuals = values - dots(coefficients, terms)
    variance = (lengths(residuals) ** 2 + 1e-9) / np.maximum(used.sum(axis=1) - terms.shape[1], 1)
    return coefficients, np.sqrt(variance * np.abs(inverse[:, -1, -1]))

"""A fruit's shape: the sphere that was fitted or, for plum and beef fruit, an ellipsoid.

Seen from anywhere, an ellipsoid has an ellipse for its outline, and a depth of

    centre + tilt · (u, v) - thickness * bulge,     where bulge = sqrt(1 - (distance from the middle / outline)²).

The box gives the outline, where nothing hides its sides. A linear regression of the depth samples then gives the rest.
Its thickness also tells a fruit from a flat thing. Constants were chosen on the simulator's four varieties.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_perception.targets.geometry import between, dots, lengths, ramp, unit
from rgbd_perception.targets.locate.samples import BoxSamples
from rgbd_perception.targets.locate.sphere_fit import SKIN_M, Spheres

RIM = 0.85
"""Past this squared share of the outline, a sample is on the rim, where depth mixes fruit and background."""
LEAST_SKIN_WEIGHT = 0.3
NEAR_SKIN_RADII = 0.3
"""How far from the sphere, beyond noise, the skin of an oblong fruit may lie."""
MOST_SLANT = 0.7
"""That of a fruit 2.4 times as long as wide, across its box's diagonal."""
COVERED_RADII = 0.4
"""A side of the box is covered if what lies just outside it is this far in front of the centre."""
OBLONG = (0.17, 0.3)
"""Elongations: up to the first a fruit is a sphere, and from the second an ellipsoid."""
CLEAN_DEPTH = (0.06, 0.09)
"""The thickness's standard error, in radii, up to which depth is trusted with the shape, and from which it is not.
Outdoors, an Azure Kinect gave true spheres 1.7 times their thickness, with errors of 0.1 and more."""
SHAPED_FROM_M = (0.032, 0.04)
"""Nor is it trusted on smaller fruit: a RealSense gave round cherry tomatoes 0.2 to 1.9 times their thickness."""
LEAST_THICKNESS, SQUAT_BY, SQUAT_FROM_M = 0.9, 0.35, (0.07, 0.09)
"""As a share of the outline's shorter radius, and how much less it is in wide fruit. Cameras flatten the rest."""
MOST_THICKNESS = 1.5
ELLIPSOID_ERROR = 0.08
"""The standard error of an ellipsoid's centre, in radii."""
WIDE_SPHERE_ERROR, WIDE_FROM_M, NOT_QUITE_ROUND = 0.13, (0.06, 0.08), (0.06, 0.12)
"""That of a sphere's, if it is so wide and so elongated: it may be a beef fruit whose flat side is hidden."""
RIDGE = 1e-6 * np.eye(4)
"""Keeps the regression solvable when no sample is on the fruit."""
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
    fills_box: np.ndarray
    """Whether it is an ellipsoid that ends at all four sides of its box."""
    off_centre: np.ndarray
    """(fruit, sample): the squared share of the way from the middle to the outline."""
    past_skin_m: np.ndarray
    """(fruit, sample): how far past the skin the ray ended; negative if something is in front."""


@dataclass(frozen=True)
class Outlines:
    """An ellipse for each fruit. u and v run from -1 to 1 between its left and right, and its top and bottom."""

    halves_m: np.ndarray
    """Half its width and height: the box's or, where a side is covered, the sphere's."""
    beside_m: np.ndarray
    """From the sphere's centre to the ellipse's."""
    skews: np.ndarray
    """The cosine between the directions of u and v, which is not 0 in a corner of the image."""
    slants: np.ndarray
    """The correlation of u and v on the fruit. For a ball it is the skew; a long fruit at an angle has more."""
    uv: np.ndarray
    off_centre: np.ndarray


@dataclass(frozen=True)
class Ellipsoids:
    deeper_m: np.ndarray
    """How much further the centre is than the sphere's."""
    radii_m: np.ndarray
    spans_m: np.ndarray
    elongations: np.ndarray
    """0 for a ball; about the log of the ratio of its longest axis to its shortest."""
    unexplained_m: np.ndarray
    """How much further still the centre would be, were the measured thickness taken at its word."""
    curvatures: np.ndarray
    curvature_errors: np.ndarray
    past_skin_m: np.ndarray


def find_shapes(samples: BoxSamples, spheres: Spheres, occluded_probs: np.ndarray) -> Shapes:
    """The sphere, blended into the ellipsoid as far as the fruit is oblong."""
    radii_m, distances_m = spheres.radii_m[:, None], lengths(spheres.centres_m)[:, None]
    sights = spheres.centres_m / distances_m
    cosines = dots(sights, samples.directions)
    off_centre = distances_m**2 * (1 - cosines**2) / radii_m**2
    skin_m = distances_m * cosines - radii_m * np.sqrt(np.maximum(1 - off_centre, 0))
    past_skin_m = samples.ranges_m - skin_m
    on_fruit = (samples.weights > LEAST_SKIN_WEIGHT) & (np.abs(past_skin_m) < NEAR_SKIN_RADII * radii_m + 2 * SKIN_M)

    open_pairs = _open_pairs(samples, distances_m - COVERED_RADII * radii_m, occluded_probs)
    outlines = _outlines(samples, spheres, open_pairs, skin_m, on_fruit)
    ellipsoids = _ellipsoids(outlines, samples.ranges_m * cosines - distances_m, on_fruit, distances_m[:, 0])

    weights = ramp(ellipsoids.elongations, OBLONG) * open_pairs.any(axis=1)
    oblong = weights > 0.5
    gaps_m2 = ellipsoids.deeper_m**2 + ellipsoids.unexplained_m**2
    maybe_beef = ramp(2 * spheres.radii_m, WIDE_FROM_M) * ramp(ellipsoids.elongations, NOT_QUITE_ROUND)
    wide_m2 = maybe_beef * (WIDE_SPHERE_ERROR * spheres.radii_m) ** 2
    shape_m2 = wide_m2 + weights * ((ELLIPSOID_ERROR * ellipsoids.radii_m) ** 2 - wide_m2)
    return Shapes(
        centres_m=spheres.centres_m + weights[:, None] * (outlines.beside_m + ellipsoids.deeper_m[:, None] * sights),
        radii_m=spheres.radii_m + weights * (ellipsoids.radii_m - spheres.radii_m),
        spans_m=2 * spheres.radii_m + weights * (ellipsoids.spans_m - 2 * spheres.radii_m),
        doubts_m2=SHAPE_DOUBT**2 * gaps_m2 + shape_m2,
        curvatures=ellipsoids.curvatures,
        curvature_errors=ellipsoids.curvature_errors,
        fills_box=oblong & open_pairs[:, 0] & open_pairs[:, 1],
        off_centre=np.where(oblong[:, None], outlines.off_centre, off_centre),
        past_skin_m=np.where(oblong[:, None], ellipsoids.past_skin_m, past_skin_m),
    )


def _outlines(
    samples: BoxSamples, spheres: Spheres, open_pairs: np.ndarray, skin_m: np.ndarray, on_fruit: np.ndarray
) -> Outlines:
    across = unit(samples.side_normals[..., :2] - samples.side_normals[..., 2:])  # The directions of u and v.
    to_sides_m, sphere_middles_m = dots(spheres.centres_m, samples.side_normals), dots(spheres.centres_m, across)
    box_halves_m = np.maximum(to_sides_m[:, :2] + to_sides_m[:, 2:], 1e-3) / 2
    halves_m, middles_m = np.where(open_pairs, box_halves_m, spheres.radii_m[:, None]), sphere_middles_m * ~open_pairs
    uv = (across.swapaxes(1, 2) @ samples.directions * skin_m[:, None] - middles_m[..., None]) / halves_m[..., None]

    moments = (uv * on_fruit[:, None]) @ uv.swapaxes(1, 2)
    correlations = between(
        moments[:, 0, 1] / np.sqrt(moments[:, 0, 0] * moments[:, 1, 1] + 1e-9), -MOST_SLANT, MOST_SLANT
    )
    skews = (across[..., 0] * across[..., 1]).sum(axis=1)
    slants = np.where(open_pairs[:, 0] & open_pairs[:, 1], correlations, skews)
    u, v = uv[:, 0], uv[:, 1]
    off_centre = (u**2 - 2 * slants[:, None] * u * v + v**2) / (1 - slants[:, None] ** 2)
    beside_m = (across @ (middles_m - sphere_middles_m)[..., None])[..., 0]
    return Outlines(halves_m, beside_m, skews, slants, uv, off_centre)


def _ellipsoids(outlines: Outlines, depths_m: np.ndarray, on_fruit: np.ndarray, distances_m: np.ndarray) -> Ellipsoids:
    """`depths_m` is along the line of sight, from the sphere's centre."""
    bulge, used = np.sqrt(np.maximum(1 - outlines.off_centre, 0)), on_fruit & (outlines.off_centre < RIM)
    terms = np.empty((len(bulge), 4, bulge.shape[1]), np.float32)
    terms[:, 0], terms[:, 1:3], terms[:, 3] = 1, outlines.uv, -bulge
    coefficients_m, residuals_m, error_m = _regress(terms, depths_m, used)
    centre_m, tilt_m, measured_m = coefficients_m[:, 0], lengths(coefficients_m[:, 1:3]), coefficients_m[:, 3]

    # As far as depth is not trusted, the shape is what the box alone says.
    size_m = np.sqrt(outlines.halves_m[:, 0] * outlines.halves_m[:, 1])
    trust = (1 - ramp(error_m / size_m, CLEAN_DEPTH)) * ramp(2 * size_m, SHAPED_FROM_M)
    slants = outlines.skews + trust * (outlines.slants - outlines.skews)
    long_m, short_m = _semi_axes(outlines.halves_m, slants, outlines.skews)
    outline_m, tilt_m = np.sqrt(long_m * short_m), trust * tilt_m
    least_m = short_m * (LEAST_THICKNESS - SQUAT_BY * ramp(2 * long_m, SQUAT_FROM_M))
    thickness_m = between(outline_m + trust * (measured_m - outline_m), least_m, MOST_THICKNESS * outline_m)

    # With another thickness than the measured one, the centre moves so that the skin stays where it was seen.
    unexplained_m = (measured_m - thickness_m) * (bulge * used).sum(axis=1) / np.maximum(used.sum(axis=1), 1)
    deeper_m = centre_m - unexplained_m
    departures = np.array([np.log(long_m / short_m), np.log(thickness_m / outline_m), tilt_m / outline_m])
    return Ellipsoids(
        deeper_m=deeper_m,
        radii_m=np.cbrt((outline_m * (1 + deeper_m / distances_m)) ** 2 * thickness_m),
        spans_m=2 * np.maximum(long_m, np.hypot(thickness_m, tilt_m)),
        elongations=lengths(departures.T),
        unexplained_m=unexplained_m,
        curvatures=measured_m / short_m,
        curvature_errors=error_m / short_m,
        past_skin_m=residuals_m,
    )


def _open_pairs(samples: BoxSamples, cover_m: np.ndarray, occluded_probs: np.ndarray) -> np.ndarray:
    """Whether the fruit really ends at its box's left and right, and at its top and bottom."""
    unknown = samples.outside_m == 0
    covers = np.where(unknown, occluded_probs[:, None, None], samples.outside_m < cover_m[..., None])
    closed = (covers.sum(axis=2) > covers.shape[2] / 2) | samples.cut_sides
    return ~(closed[:, :2] | closed[:, 2:])


def _semi_axes(halves_m: np.ndarray, slant: np.ndarray, skew: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the outline, longer first."""
    width_m, height_m = halves_m[:, 0], halves_m[:, 1]
    sum_m2 = (width_m**2 + height_m**2 - 2 * skew * slant * width_m * height_m) / (1 - skew**2)
    product_m2 = width_m * height_m * np.sqrt((1 - slant**2) / (1 - skew**2))
    plus_m, minus_m = np.sqrt(sum_m2 + 2 * product_m2), np.sqrt(np.maximum(sum_m2 - 2 * product_m2, 0))
    return (plus_m + minus_m) / 2, np.maximum((plus_m - minus_m) / 2, 1e-6)


def _regress(terms: np.ndarray, values: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Least squares on (fruit, term, sample): the coefficients, the residuals, and the last one's standard error."""
    weighted = (terms * used[:, None]).astype(float)
    inverse = np.linalg.inv(weighted @ weighted.swapaxes(1, 2) + RIDGE)
    coefficients = (inverse @ (weighted @ values[..., None]))[..., 0]
    residuals = values - dots(coefficients.astype(np.float32), terms)
    variance = ((residuals**2 * used).sum(axis=1) + 1e-9) / np.maximum(used.sum(axis=1) - terms.shape[1], 1)
    return coefficients, residuals, np.sqrt(variance * np.abs(inverse[:, -1, -1]))

"""A fruit's centre, diameter and covariance: fit a sphere, then check that the depth really shows one."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import OCCLUDED_ABOVE, Tomatoes
from rgbd_perception.targets.geometry import dots, unit
from rgbd_perception.targets.samples import GRID, GRID_UV, BoxSamples, sample_boxes
from rgbd_perception.targets.sphere_fit import DIAMETER_RANGE_M, SKIN_M, Spheres, fit_spheres

LEAST_SKIN_SAMPLES = 9
RIM = 0.85
"""Past this squared share of the radius, a sample is on the rim, where depth mixes fruit and background."""
LEAST_SKIN_WEIGHT = 0.3
THROUGH_RADII = 1.2
"""A ray that ends this many radii behind the skin went through the fruit."""
MOST_THROUGH = 0.3
"""Such rays allowed for each sample on the skin."""
LEAST_BULGE = 0.3
"""Real depth cameras flatten a fruit, so it need show only this share of its sphere's curvature."""
SLIVER = 0.45
LOG_ODDS_PER_HIDDEN, LOG_ODDS_RANGE = 10, (-2, 4)
"""How the measured hidden share moves the detector's odds that a fruit is occluded."""
SHAPE_ERROR, OCCLUDED_SHAPE_ERROR = 0.03, 0.04
"""The centre's standard error in radii that no number of samples removes, and what occlusion adds. Both are set so
that the 95% ellipsoid holds the simulator's true centres."""


@dataclass(frozen=True)
class Rays:
    """How each sample's ray meets its fruit's sphere, as (fruit, sample)."""

    in_outline: np.ndarray
    inside: np.ndarray
    """It has depth, and is clear of the rim."""
    fruit_like: np.ndarray
    """Inside, and of a colour that the skin could have."""
    bulge_m: np.ndarray
    """How far the skin stands out towards the camera there."""
    past_skin_m: np.ndarray
    """How far past the skin the ray ended; negative if something is in front."""


def locate(tomatoes: Tomatoes, frame: RgbdFrame) -> Tomatoes:
    """Adds positions in the optical frame. A fruit whose depth does not show a fruit keeps NaN."""
    if not len(tomatoes):
        return tomatoes
    samples = sample_boxes(tomatoes, frame)
    spheres = fit_spheres(samples, tomatoes.occluded_probs)
    rays = _cast(samples, spheres)
    trusted = _shows_a_fruit(rays, spheres.radii_m) & ~_is_sliver(tomatoes.boxes_xyxy, samples.cut_sides)
    evidence = np.clip(LOG_ODDS_PER_HIDDEN * (_hidden_share(rays, samples, spheres) - OCCLUDED_ABOVE), *LOG_ODDS_RANGE)
    occluded_probs = expit(logit(tomatoes.occluded_probs.clip(1e-4, 1 - 1e-4)) + evidence)
    return replace(
        tomatoes,
        positions_m=np.where(trusted[:, None], spheres.centres_m.astype(float), np.nan),
        diameters_m=np.where(trusted, 2 * spheres.radii_m.astype(float), np.nan),
        covariances_m2=np.where(trusted[:, None, None], _covariances(spheres, occluded_probs), np.nan),
        occluded_probs=np.where(trusted, occluded_probs, tomatoes.occluded_probs),
    )


def depth_unit_fault(tomatoes: Tomatoes, frame: RgbdFrame) -> str | None:
    """Names the cause when no fruit is located because, by its depth, none has the size of a tomato."""
    assert frame.camera is not None
    if len(tomatoes) < 2 or tomatoes.located.any():
        return None
    ranges_m = sample_boxes(tomatoes, frame).ranges_m
    has_depth = (ranges_m > 0).mean(axis=1) > 0.5
    if has_depth.sum() < 2:
        return None
    sides_px = (tomatoes.boxes_xyxy[:, 2:] - tomatoes.boxes_xyxy[:, :2]).max(axis=1)[has_depth]
    widths_m = sides_px / frame.camera.fx * np.nanmedian(np.where(ranges_m > 0, ranges_m, np.nan)[has_depth], axis=1)
    if not DIAMETER_RANGE_M[0] <= (width_m := np.median(widths_m)) <= DIAMETER_RANGE_M[1]:
        return (
            f"by their depth the fruit would be {width_m:.3g} m wide, so depth is not in millimetres (16UC1) or "
            "metres (32FC1): set the driver's depth unit"
        )
    return None


def _cast(samples: BoxSamples, spheres: Spheres) -> Rays:
    centres_m, radii_m = spheres.centres_m, spheres.radii_m[:, None]
    along_m = dots(centres_m, samples.directions)
    off_centre = ((centres_m**2).sum(axis=1, keepdims=True) - along_m**2) / radii_m**2  # Squared, in radii.
    bulge_m = radii_m * np.sqrt(np.maximum(1 - off_centre, 0))
    inside = (samples.ranges_m > 0) & (off_centre < RIM)
    fruit_like = inside & (samples.weights > LEAST_SKIN_WEIGHT)
    return Rays(off_centre < 1, inside, fruit_like, bulge_m, samples.ranges_m - (along_m - bulge_m))


def _shows_a_fruit(rays: Rays, radii_m: np.ndarray) -> np.ndarray:
    on_skin = (rays.fruit_like & (np.abs(rays.past_skin_m) < 2 * SKIN_M)).sum(axis=1)
    through = (rays.inside & (rays.past_skin_m > THROUGH_RADII * radii_m[:, None])).sum(axis=1)
    fruit_sized = (2 * radii_m > DIAMETER_RANGE_M[0]) & (2 * radii_m < DIAMETER_RANGE_M[1])
    near_skin = rays.fruit_like & (np.abs(rays.past_skin_m) < LEAST_BULGE * radii_m[:, None] + 2 * SKIN_M)
    slope, standard_error = _regress_bulge(rays, near_skin)
    # The low end of what the samples allow, so that noise on a flat thing does not pass for a curve.
    curved = slope - 2 * standard_error > LEAST_BULGE
    return (on_skin >= LEAST_SKIN_SAMPLES) & (through < MOST_THROUGH * on_skin) & fruit_sized & curved


def _is_sliver(boxes_xyxy: np.ndarray, cut_sides: np.ndarray) -> np.ndarray:
    """Whether the image's edge leaves so little of a fruit that its box says nothing of its size."""
    sides = boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]
    return ((cut_sides[:, :2] ^ cut_sides[:, 2:]) & (sides < SLIVER * sides[:, ::-1])).any(axis=1)


def _regress_bulge(rays: Rays, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least squares of: measured bulge = a tilted plane + slope * the sphere's bulge.

    The slope is 1 on a ball, and 0 on a leaf or a wall. Returns it and its standard error.
    """
    terms = np.ones((len(used), 4, GRID**2))
    terms[:, 1:3], terms[:, 3] = GRID_UV, rays.bulge_m
    terms *= used[:, None]
    measured_m = (rays.bulge_m - rays.past_skin_m) * used
    inverse = np.linalg.inv(terms @ terms.swapaxes(1, 2) + 1e-9 * np.eye(4))
    coefficients = (inverse @ (terms @ measured_m[..., None]))[..., 0]
    residuals_m = measured_m - dots(coefficients, terms)
    variance_m2 = ((residuals_m**2).sum(axis=1) + 1e-9) / np.maximum(used.sum(axis=1) - 4, 1)
    return coefficients[:, 3], np.sqrt(variance_m2 * np.abs(inverse[:, 3, 3]))


def _hidden_share(rays: Rays, samples: BoxSamples, spheres: Spheres) -> np.ndarray:
    """The box holds all that shows of the fruit, so its outline is hidden outside the box, and where covered."""
    left, top, right, bottom = dots(spheres.centres_m, samples.side_normals).T
    outline_in_box_m2 = rays.in_outline.mean(axis=1) * (left + right) * (top + bottom)
    boxed = np.minimum(outline_in_box_m2 / (np.pi * spheres.radii_m**2), 1)
    uncovered = rays.fruit_like & (rays.past_skin_m > -2 * SKIN_M)
    return 1 - boxed * uncovered.sum(axis=1) / np.maximum(rays.inside.sum(axis=1), 1)


def _covariances(spheres: Spheres, occluded_probs: np.ndarray) -> np.ndarray:
    """The fit's own, plus a floor for fruit that are not round, which is three times as large along the ray."""
    sight = unit(spheres.centres_m.astype(float))
    floor_m = spheres.radii_m * (SHAPE_ERROR + OCCLUDED_SHAPE_ERROR * occluded_probs)
    return spheres.covariances_m2 + floor_m[:, None, None] ** 2 * (np.eye(3) + 2 * sight[:, :, None] * sight[:, None])

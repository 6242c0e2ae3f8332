"""A fruit's centre, diameter and covariance: fit a shape, then check that the depth really shows a fruit."""

from __future__ import annotations

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import OCCLUDED_ABOVE, Tomatoes
from rgbd_perception.targets.geometry import IDENTITY, between, dots, lengths, sight_frames, unit
from rgbd_perception.targets.locate.samples import GRID, BoxSamples, sample_boxes
from rgbd_perception.targets.locate.shape import LEAST_SKIN_WEIGHT, RIM, Shapes, find_shapes
from rgbd_perception.targets.locate.sphere_fit import DIAMETER_RANGE_M, SKIN_M, Spheres, fit_spheres
from rgbd_perception.targets.probe import depth_along

LEAST_SKIN_SAMPLES = 9
THROUGH_RADII, MOST_THROUGH = 1.2, 0.3
"""A ray that ends so many radii behind the skin went through the fruit. So many may, for each on the skin."""
LEAST_CURVATURE = 0.3
"""Real depth cameras flatten a fruit, so it need show only this share of a ball's curvature."""
SMALL_M, LEAST_SMALL_CURVATURE = 0.04, 0.15
"""A stereo camera smooths a smaller fruit almost into a plateau. It needs less curvature if it also stands out."""
RING_RADII, LEAST_STANDING_OUT = 1.9, 0.3
"""It stands out if that share of a ring of so many radii lies half a radius or more behind its front."""
_RING_XY = RING_RADII * np.array([f(np.linspace(0, 2 * np.pi, 24, endpoint=False)) for f in (np.cos, np.sin)])
SLIVER = 0.45
"""A box at the image's edge that is thinner than this share of its length says nothing of the fruit's size."""
LOG_ODDS_PER_HIDDEN, LOG_ODDS_RANGE = 10, (-2, 4)
"""How the measured hidden share moves the detector's odds that a fruit is occluded."""
CENTRE_ERROR, OCCLUDED_CENTRE_ERROR = 0.03, 0.04
"""The centre's standard error in radii that no number of samples removes, and what occlusion adds. Both are set so
that the 95% ellipsoid holds the simulator's true centres."""


def locate(tomatoes: Tomatoes, frame: RgbdFrame) -> Tomatoes:
    """Adds positions in the optical frame. A fruit whose depth does not show a fruit keeps NaN."""
    if not len(tomatoes):
        return tomatoes
    samples = sample_boxes(tomatoes, frame)
    spheres = fit_spheres(samples, tomatoes.occluded_probs)
    shapes = find_shapes(samples, spheres, tomatoes.occluded_probs)
    inside = (samples.ranges_m > 0) & (shapes.off_centre < RIM)
    fruit_like = inside & (samples.weights > LEAST_SKIN_WEIGHT)

    trusted = _is_solid(shapes, inside, fruit_like) & ~_is_sliver(tomatoes.boxes_xyxy, samples.cut_sides)
    trusted &= (2 * shapes.radii_m > DIAMETER_RANGE_M[0]) & (2 * shapes.radii_m < DIAMETER_RANGE_M[1])
    trusted &= _is_curved(shapes, trusted, frame)
    hidden = _hidden_share(shapes, samples, inside, fruit_like)
    occluded_probs = _with_evidence(tomatoes.occluded_probs, hidden)
    known = np.where(trusted, 1.0, np.nan)
    return tomatoes.with_columns(
        positions_m=shapes.centres_m * known[:, None],
        diameters_m=2 * shapes.radii_m * known,
        spans_m=shapes.spans_m * known,
        covariances_m2=_covariances(spheres, shapes, occluded_probs) * known[:, None, None],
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


def _is_solid(shapes: Shapes, inside: np.ndarray, fruit_like: np.ndarray) -> np.ndarray:
    """Enough rays end on the skin, and few pass through."""
    on_skin = (fruit_like & (np.abs(shapes.past_skin_m) < 2 * SKIN_M)).sum(axis=1)
    through = (inside & (shapes.past_skin_m > THROUGH_RADII * shapes.radii_m[:, None])).sum(axis=1)
    return (on_skin >= LEAST_SKIN_SAMPLES) & (through < MOST_THROUGH * on_skin)


def _is_sliver(boxes_xyxy: np.ndarray, cut_sides: np.ndarray) -> np.ndarray:
    sides = boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]
    return ((cut_sides[:, :2] ^ cut_sides[:, 2:]) & (sides < SLIVER * sides[:, ::-1])).any(axis=1)


def _is_curved(shapes: Shapes, candidates: np.ndarray, frame: RgbdFrame) -> np.ndarray:
    """By the low end of what the samples allow, so that noise on a flat thing does not pass for a curve."""
    surely = shapes.curvatures - 2 * shapes.curvature_errors
    curved = surely > LEAST_CURVATURE
    smoothed = candidates & ~curved & (2 * shapes.radii_m < SMALL_M)
    smoothed &= (surely > 0) & (shapes.curvatures > LEAST_SMALL_CURVATURE)
    if smoothed.any():
        curved[smoothed] = _stands_out(shapes.centres_m[smoothed], shapes.radii_m[smoothed], frame)
    return curved


def _stands_out(centres_m: np.ndarray, radii_m: np.ndarray, frame: RgbdFrame) -> np.ndarray:
    """Opposite points of the ring are averaged, which takes out the slant of a wall."""
    ring_m = centres_m[..., None] + sight_frames(centres_m)[..., :2] @ _RING_XY * radii_m[:, None, None]
    depth_m = depth_along(frame, ring_m)
    past_m = np.where(depth_m > 0, (depth_m / ring_m[:, 2] - 1) * lengths(centres_m)[:, None], np.nan)
    past_radii = (past_m / radii_m[:, None]).reshape(len(centres_m), 2, -1)
    return (past_radii.mean(axis=1) > -0.5).mean(axis=1) > LEAST_STANDING_OUT


def _hidden_share(shapes: Shapes, samples: BoxSamples, inside: np.ndarray, fruit_like: np.ndarray) -> np.ndarray:
    """The box holds all that shows of the fruit, so its outline is hidden outside the box, and where covered."""
    to_sides_m = dots(shapes.centres_m, samples.side_normals)
    sides_m = to_sides_m[:, :2] + to_sides_m[:, 2:]
    outline_in_box_m2 = (shapes.off_centre < 1).sum(axis=1) / GRID**2 * sides_m[:, 0] * sides_m[:, 1]
    boxed = np.minimum(outline_in_box_m2 / (np.pi * shapes.radii_m**2), 1)
    boxed[shapes.fills_box] = 1
    uncovered = fruit_like & (shapes.past_skin_m > -2 * SKIN_M)
    return 1 - boxed * uncovered.sum(axis=1) / np.maximum(inside.sum(axis=1), 1)


def _with_evidence(occluded_probs: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    probs = between(occluded_probs, 1e-4, 1 - 1e-4)
    odds = probs / (1 - probs) * np.exp(between(LOG_ODDS_PER_HIDDEN * (hidden - OCCLUDED_ABOVE), *LOG_ODDS_RANGE))
    return odds / (1 + odds)


def _covariances(spheres: Spheres, shapes: Shapes, occluded_probs: np.ndarray) -> np.ndarray:
    """The fit's own, a floor that is three times as large along the line of sight, and the doubt about the shape."""
    sights = unit(shapes.centres_m.astype(float))
    floor_m2 = (shapes.radii_m * (CENTRE_ERROR + OCCLUDED_CENTRE_ERROR * occluded_probs)) ** 2
    across_m2, along_m2 = floor_m2 + shapes.doubts_m2 / 4, 2 * floor_m2 + shapes.doubts_m2
    along = sights[:, :, None] * sights[:, None]
    return spheres.covariances_m2 + across_m2[:, None, None] * IDENTITY + along_m2[:, None, None] * along

"""The error of the camera's mount, of its stamps and of its depth scale, from a recording of fruit.

A fruit at p in the optical frame is at  TF(stamp + time offset) · correction · (depth scale * p)  in the fixed frame.
The right correction, offset and scale are those with which every fruit stays in one place. A motion cannot show all
of them: without a turn, for one, any position of the camera serves. Such parts are named, and left as they were.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation, RotationSpline

from rgbd_perception.errors import PerceptionError
from rgbd_perception.results import Tomatoes
from rgbd_perception.targets.geometry import lengths, moved
from rgbd_perception.targets.track.motion import rigid

AXES = ("x axis (right)", "y axis (down)", "z axis (forward)")
PARTS = (
    *(f"the rotation about the camera's {axis}" for axis in AXES),
    *(f"the position along the camera's {axis}" for axis in AXES),
    "the time offset",
    "the depth scale",
)
TYPICAL_ERRORS = np.array([*3 * [np.radians(5)], *3 * [0.05], 0.1, 0.1])
"""The unit in which each part is solved for: radians, metres, seconds, and the log of the scale."""
LEAST_EFFECT_M = 0.0015
"""The motion shows a part if its typical error would scatter the fruit by this much, which is about their noise."""
UNSHOWN_SHARE = 0.15
"""A part is named if this share of it lies in the directions that the motion does not show."""
OUTLIER_M = 0.005
LEAST_FRUIT, LEAST_SIGHTINGS, MOST_SIGHTINGS = 3, 5, 4000


class View(NamedTuple):
    stamp_ns: int
    fixed_pose: np.ndarray
    """From the optical frame to the fixed frame, by TF."""
    tomatoes: Tomatoes
    """In the optical frame, with the ids of a tracker that was not given TF."""


@dataclass(frozen=True)
class MountEstimate:
    correction: np.ndarray
    """The true pose is `fixed_pose @ correction`."""
    time_offset_s: float
    """To be added to the images' stamps."""
    depth_scale: float
    """Depth is to be multiplied by it. Odometry of the wrong scale shows here too."""
    scatter_before_m: float
    """The median distance of a sighting from its fruit's mean place in the fixed frame."""
    scatter_after_m: float
    unobservable: list[str]
    """Those of PARTS that this motion cannot show."""


def estimate_mount(views: Iterable[View]) -> MountEstimate:
    straying_m = _straying(sorted({view.stamp_ns: view for view in views}.values(), key=lambda view: view.stamp_ns))

    def fit(directions: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best errors that lie along `directions`, and the Jacobian there for one sighting."""

        def residuals_m(amounts: np.ndarray) -> np.ndarray:
            # The slight pull towards no error keeps what the motion does not show from running off.
            return np.concatenate([straying_m(amounts @ directions).ravel(), LEAST_EFFECT_M * amounts])

        best = least_squares(residuals_m, directions @ start, loss="soft_l1", f_scale=OUTLIER_M, max_nfev=40)
        return best.x @ directions, best.jac / np.sqrt(len(best.fun) / 3)

    errors, jacobian = fit(np.eye(len(PARTS)), np.zeros(len(PARTS)))
    _, effects_m, directions = np.linalg.svd(jacobian, full_matrices=False)
    shown = effects_m > LEAST_EFFECT_M
    errors = fit(directions[shown], errors)[0] if shown.any() else np.zeros(len(PARTS))
    unshown_shares = (directions[~shown] ** 2).sum(axis=0)
    return MountEstimate(
        *_in_units(errors),
        scatter_before_m=float(np.median(lengths(straying_m(np.zeros(len(PARTS)))))),
        scatter_after_m=float(np.median(lengths(straying_m(errors)))),
        unobservable=[part for part, share in zip(PARTS, unshown_shares, strict=True) if share > UNSHOWN_SHARE],
    )


def _in_units(errors: np.ndarray) -> tuple[np.ndarray, float, float]:
    values = errors * TYPICAL_ERRORS
    return rigid(values[:3], values[3:6]), float(values[6]), float(np.exp(values[7]))


def _straying(views: list[View]) -> Callable[[np.ndarray], np.ndarray]:
    """A function from the errors of PARTS to how far each sighting lies from its fruit's mean place."""
    frames, fruit, points_m = _sightings(views)
    times_s = np.array([view.stamp_ns - views[0].stamp_ns for view in views]) / 1e9
    poses = np.array([view.fixed_pose for view in views])
    rotation_at = RotationSpline(times_s, Rotation.from_matrix(poses[:, :3, :3]))
    position_at = make_interp_spline(times_s, poses[:, :3, 3], k=1)
    counts = np.bincount(fruit)

    def straying_m(errors: np.ndarray) -> np.ndarray:
        correction, offset_s, scale = _in_units(errors)
        true_times_s = (times_s + offset_s).clip(0, times_s[-1])
        turned_m = rotation_at(true_times_s).as_matrix()[frames] @ moved(scale * points_m, correction)[..., None]
        places_m = turned_m[..., 0] + position_at(true_times_s)[frames]
        means_m = np.column_stack([np.bincount(fruit, coordinate) / counts for coordinate in places_m.T])
        return (places_m - means_m[fruit]) / scale  # Or else shrinking the world would shrink the noise.

    return straying_m


def _sightings(views: list[View]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each clear sighting of a fruit that was followed for a while: its frame, its fruit and its position."""
    clear = [view.tomatoes[view.tomatoes.located & ~view.tomatoes.occluded] for view in views] or [Tomatoes()]
    frames = np.repeat(np.arange(len(clear)), [len(tomatoes) for tomatoes in clear])
    ids = np.concatenate([tomatoes.ids for tomatoes in clear])
    _, fruit, counts = np.unique(ids, return_inverse=True, return_counts=True)
    kept = np.flatnonzero((counts[fruit] >= LEAST_SIGHTINGS) & (ids != ""))
    if (followed := len(set(fruit[kept]))) < LEAST_FRUIT:
        raise PerceptionError(
            f"{followed} fruit were followed for {LEAST_SIGHTINGS} frames, and the mount needs {LEAST_FRUIT}: "
            "record some seconds in which the camera moves and turns with several fruit in clear view"
        )
    kept = np.random.default_rng(0).permutation(kept)[:MOST_SIGHTINGS]
    points_m = np.concatenate([tomatoes.positions_m for tomatoes in clear])
    return frames[kept], np.unique(fruit[kept], return_inverse=True)[1], points_m[kept]

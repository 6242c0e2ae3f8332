"""Which fruit to offer to the arm, and why not the others."""

from __future__ import annotations

import numpy as np

from rgbd_perception.results import MATURITIES, Tomatoes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.targets.geometry import lengths
from rgbd_perception.targets.track.sightings import ripeness_of

SURELY_RIPE = 0.85
"""Picking cannot be undone, so over a fruit's track "likeliest class" is not enough."""
LIKELY_RIPE = 0.5
"""What this frame alone must say."""


def why_not(
    tracked: Tomatoes, seen_now: Tomatoes, from_arm_m: np.ndarray, settings: PipelineSettings, fault: bool
) -> np.ndarray:
    """The first reason against each fruit, or "".

    `seen_now` is the same fruit as this frame alone shows them. `from_arm_m` is their positions in `reach_frame`.
    """
    never = np.zeros(len(tracked), bool)
    outside = never
    if settings.workspace.strip():
        low_m, high_m = np.array(settings.workspace.split(), float).reshape(2, 3)
        outside = ((from_arm_m < low_m) | (from_arm_m > high_m)).any(axis=1)
    reasons = {
        "unripe": ~(_ripe(tracked, settings, SURELY_RIPE) & _ripe(seen_now, settings, LIKELY_RIPE)),
        "no position": ~tracked.located,
        "fault": ~never if fault else never,
        "failed": tracked.failures >= settings.max_attempts,
        "out of reach": lengths(from_arm_m) > settings.reach,
        "outside workspace": outside,
        "occluded": tracked.occluded,
        "not tracked": tracked.ids == "",
        "unsteady": ~tracked.steady,
        "": ~never,
    }
    return np.array(list(reasons))[np.array(list(reasons.values())).argmax(axis=0)]


def _ripe(tomatoes: Tomatoes, settings: PipelineSettings, least_probability: float) -> np.ndarray:
    if settings.min_ripeness is not None:
        return ripeness_of(tomatoes) >= settings.min_ripeness
    return tomatoes.maturity_probs[:, MATURITIES.index(settings.pick_maturity) :].sum(axis=1) >= least_probability

"""Fruit in the robot's frame, and which of them to pick."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rgbd_perception.results import MATURITIES, Tomatoes

SURELY_RIPE = 0.85
"""Picking cannot be undone, so "likeliest class" is not enough."""


def transformed(tomatoes: Tomatoes, pose: np.ndarray | None) -> Tomatoes:
    if pose is None:
        return tomatoes
    rotation = pose[:3, :3]
    return replace(
        tomatoes,
        positions_m=tomatoes.positions_m @ rotation.T + pose[:3, 3],
        covariances_m2=rotation @ tomatoes.covariances_m2 @ rotation.T,
    )


def pick_targets(tomatoes: Tomatoes, reach_m: float, least_maturity: str) -> Tomatoes:
    """Ripe, unoccluded, steadily tracked fruit within reach of the origin, nearest first."""
    distances_m = np.linalg.norm(tomatoes.positions_m, axis=1)
    ripe = tomatoes.maturity_probs[:, MATURITIES.index(least_maturity) :].sum(axis=1) >= SURELY_RIPE
    rows = np.flatnonzero(ripe & ~tomatoes.occluded & tomatoes.steady & (distances_m <= reach_m))
    return tomatoes[rows[distances_m[rows].argsort()]]

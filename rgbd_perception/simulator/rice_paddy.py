"""A paddy of rice hills at y > 0, seen from a harvester at its edge."""

from __future__ import annotations

import numpy as np

from rgbd_perception.results import SPIKE, STRAW
from rgbd_perception.simulator.scene import Light, Scene, look_at
from rgbd_perception.simulator.shapes import Surfaces, arcs, blades, headings, shades, sheet, tubes, unit

STRAW_COLORS = (0.27, 0.52, 0.20), (0.66, 0.66, 0.27)
GRAIN_COLORS = (0.72, 0.78, 0.38), (0.88, 0.72, 0.36)
BRANCHES, GRAINS = 5, 7


def rice_paddy(rng: np.random.Generator, travel_m: float = 0.0, distance_m: float | None = None) -> Scene:
    """From a few clusters to a closed canopy, seen from anywhere between level and steeply above."""
    spacing, half_width = rng.uniform(0.2, 0.27), rng.uniform(0.35, 1.2)
    x, y = np.meshgrid(np.arange(-half_width, travel_m + half_width, spacing), np.arange(rng.integers(1, 6)) * spacing)
    hills = np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)])
    roots = np.repeat(hills, rng.integers(9, 17, len(hills)), axis=0)
    count, height_m = len(roots), rng.uniform(0.7, 1.0)
    roots[:, :2] += rng.normal(0, 0.018, (count, 2))
    azimuth = rng.uniform(0, 2 * np.pi, count)
    lean = headings(azimuth, rng.uniform(1.38, 1.56, count))
    culms = arcs(roots, lean, height_m * rng.normal(1, 0.05, count), np.full(count, 0.25), 8)
    straw = Surfaces(tubes(culms, 0.0022, 3), shades(rng, *STRAW_COLORS, count), STRAW), _leaves(rng, culms)
    axes, grain = _spikes(rng, culms[:, -1], azimuth)
    surfaces = [
        *straw,
        axes,
        grain,
        Surfaces(
            sheet((-30, -30, 0), (travel_m + 60, 0, 0), (0, 60, 0)),
            shades(rng, (0.2, 0.17, 0.12), (0.55, 0.47, 0.34), 1),
            mottle=0.45,
        ),
    ]
    distance_m = rng.uniform(0.6, 1.3) if distance_m is None else distance_m
    target = np.array([0, rng.uniform(0, y.max() / 3 + 0.01), height_m * rng.uniform(0.8, 1)])
    eye = target + distance_m * headings(np.array(-np.pi / 2 + rng.normal(0, 0.2)), rng.uniform(0.05, 1.2))
    grain_height_m = float(grain.points[..., 2].mean())
    return Scene(surfaces, Light.random(rng), look_at(eye, target, rng.normal(0, 0.04)), grain_height_m=grain_height_m)


def _leaves(rng: np.random.Generator, culms: np.ndarray) -> Surfaces:
    starts = culms[:, [2, 4, 5, 6]].reshape(-1, 3)
    count = len(starts)
    azimuth = rng.uniform(0, 2 * np.pi, count)
    outward = headings(azimuth, rng.uniform(0.85, 1.45, count))
    midribs = arcs(starts, outward, rng.uniform(0.2, 0.38, count), rng.exponential(0.6, count), 7)
    half_widths = rng.uniform(0.005, 0.009, (count, 1)) * np.array([0.5, 0.9, 1, 1, 0.85, 0.55, 0.05])
    facing = headings(azimuth + np.pi + rng.normal(0, 0.6, count), 0.6)
    points = blades(midribs, half_widths, facing, np.array([-1.0, 0.0, 1.0]))
    return Surfaces(points, shades(rng, *STRAW_COLORS, count), STRAW, gloss=0.15)


def _spikes(rng: np.random.Generator, necks: np.ndarray, azimuth: np.ndarray) -> list[Surfaces]:
    """Each spike is a drooping axis with branches, and each branch a string of grains."""
    count = len(necks)
    droop = rng.uniform(1.3, 3.2) * rng.uniform(0.7, 1.3, count)
    axes = arcs(necks, headings(azimuth, 1.0), rng.uniform(0.13, 0.2, count), droop, BRANCHES + 2)
    color = shades(rng, *GRAIN_COLORS, count)

    total, knots = count * BRANCHES, 2 * GRAINS + 1
    directions = unit(unit(np.diff(axes, axis=1)[:, 1:].reshape(-1, 3)) + rng.normal(0, 0.16, (total, 3)))
    lengths = rng.uniform(0.06, 0.095, total)
    branches = arcs(axes[:, 1:-1].reshape(-1, 3), directions, lengths, np.full(total, 0.9), knots)
    branches += rng.normal(0, 0.0009, branches.shape)
    plump = np.arange(knots) % 2
    grain_color = (
        np.repeat(color, BRANCHES, axis=0) * (0.7 + plump * rng.uniform(0.25, 0.5, (total, knots)))[..., None, None]
    )
    return [
        Surfaces(tubes(axes, 0.0013, 3), color, SPIKE),
        Surfaces(tubes(branches, 0.0018 + 0.0024 * plump, 3), grain_color, SPIKE, gloss=0.05),
    ]

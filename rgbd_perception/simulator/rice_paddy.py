"""A rice field at harvest, seen from a combine that drives along x. The ground is at z = 0."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.simulator import rice_plants
from rgbd_perception.simulator.scene import Light, Scene, look_at
from rgbd_perception.simulator.sensor import KINECT_V2, smooth_noise
from rgbd_perception.simulator.shapes import UP, Surfaces, headings, shades, sheet, unit

WEATHERS = {"day": 0.45, "low sun": 0.15, "dusk": 0.2, "dust": 0.2}
"""With the share of scenes that has each."""
FIELD_RADIUS_M = 4.6
"""Nothing grows further from the camera's path than this, which is past the depth camera's range."""
LONGEST_PASS_M = 20
"""Each metre takes up to half a million triangles."""
TILLERS_PER_M2 = (230, 360)
TRUTH_CELL_M = 0.25
LODGED_BELOW = 0.7
"""A tiller is lodged when its neck is lower than this share of its length: it leans by more than 45°."""
GRAIN_PERCENTILES = (5, 95)
"""The bottom and the top of a cell's grain. The very lowest grain is one stray panicle's."""
LEAST_PANICLES = 2
"""A cell with less grain than this has no bottom or top."""
LEAST_STAND = 0.25
"""A cell counts as cut if it has less than this share of a full cell's crop over it."""


def rice_paddy(
    rng: np.random.Generator, travel_m: float = 0.0, distance_m: float | None = None, weather: str | None = None
) -> Scene:
    """Green to dead ripe, mostly with a cut edge, often with lodged patches.

    `distance_m` is from the camera to the canopy, along its axis. `weather` is one of WEATHERS.
    """
    if travel_m > LONGEST_PASS_M:
        raise PerceptionError(
            f"a pass of {travel_m:.0f} m over rice is longer than the {LONGEST_PASS_M} m that can be simulated: "
            "take more scenes with fewer frames each, or a lower speed"
        )
    if weather is not None and weather not in WEATHERS:
        raise PerceptionError(f"weather '{weather}' is not one of {', '.join(WEATHERS)}")
    height_m, ripeness = rng.uniform(0.72, 1.05), rng.beta(1.8, 1)
    pitch = rng.uniform(0.65, 1.2)
    above_m = rng.uniform(0.6, 1.35) if distance_m is None else distance_m * np.sin(pitch)
    eye = np.array([0, 0, height_m + above_m])
    forward = headings(np.array(rng.normal(0, 0.2) if rng.uniform() < 0.85 else rng.uniform(-1.6, 1.6)), -pitch)
    pose = look_at(eye, eye + forward, rng.normal(0, 0.03))

    density = rng.uniform(*TILLERS_PER_M2)
    hills, per_hill = _hills(rng, pose, travel_m, height_m, density)
    # One half of the field is cut already, and at a headland so is what lies across the way.
    side, edge_m = rng.choice((-1, 1)), rng.uniform(-0.7, 0.3) if rng.uniform() < 0.75 else -np.inf
    into_crop_m = side * hills[:, 1] - edge_m + rng.normal(0, 0.03) * hills[:, 0]
    uncut = (into_crop_m > 0) & (hills[:, 0] < (travel_m + rng.uniform(1.3, 2.5) if rng.uniform() < 0.15 else np.inf))

    def tillers(chosen: np.ndarray) -> np.ndarray:
        roots = np.repeat(hills[chosen], per_hill, axis=0)
        return roots + rng.normal(0, 0.02, roots.shape) * (1, 1, 0)

    roots = tillers(uncut)
    # Tillers differ in length, and so do parts of a field.
    waves = np.sin(roots[:, :2] @ rng.normal(0, 1.5, (2, 3)) + rng.uniform(0, 2 * np.pi, 3)).sum(axis=1)
    lengths_m = height_m * (rng.normal(1, 0.045, len(roots)) + 0.025 * waves)
    crop = rice_plants.stand(rng, roots, lengths_m, _leans(rng, roots, travel_m), ripeness)
    surfaces = [crop.culms, crop.leaves, crop.grain, *_ground(rng, travel_m)]
    if not uncut.all():
        surfaces += _aftermath(rng, tillers(~uncut), edge_m * side - side * rng.uniform(0.7, 1.4), ripeness)
    weedy = hills[rng.integers(len(hills), size=1 + int(rng.exponential(0.06) * len(hills)))]
    surfaces.append(rice_plants.weeds(rng, weedy + rng.normal(0, 0.1, weedy.shape) * (1, 1, 0)))

    weather = weather or str(rng.choice(list(WEATHERS), p=list(WEATHERS.values())))
    truth = {"weather": weather, "canopy": _canopy_truth(crop, lengths_m, density)}
    grain_height_m = float(crop.grain.points[..., 2].mean())
    return Scene(surfaces, _light(rng, weather), pose, grain_height_m=grain_height_m, truth=truth)


def _hills(
    rng: np.random.Generator, pose: np.ndarray, travel_m: float, height_m: float, density: float
) -> tuple[np.ndarray, int]:
    """The hills in or near the camera's view at some point of its pass, and how many tillers each has."""
    in_row_m, between_rows_m = rng.uniform(0.14, 0.22), rng.uniform(0.24, 0.33)
    x, y = np.meshgrid(
        np.arange(-FIELD_RADIUS_M, travel_m + FIELD_RADIUS_M, in_row_m),
        np.arange(-FIELD_RADIUS_M, FIELD_RADIUS_M, between_rows_m) + rng.uniform(0, between_rows_m),
    )
    hills = np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)])
    half_view = np.array([KINECT_V2.cx / KINECT_V2.fx, KINECT_V2.cy / KINECT_V2.fy])
    margin_m = 0.45  # Plants outside the view lean and cast shadows into it, and the camera sways or pans.
    wanted = np.zeros(len(hills), bool)
    for driven_m in np.linspace(0, travel_m, 2 + int(travel_m)):
        for z in (0, height_m):
            points = (hills - pose[:3, 3] + (-driven_m, 0, z)) @ pose[:3, :3]
            inside = (np.abs(points[:, :2]) < half_view * points[:, 2:] + margin_m).all(axis=1)
            wanted |= inside & (np.hypot(hills[:, 0] - driven_m, hills[:, 1]) < FIELD_RADIUS_M)
    return hills[wanted], round(density * in_row_m * between_rows_m)


def _leans(rng: np.random.Generator, roots: np.ndarray, travel_m: float) -> np.ndarray:
    """The direction of each culm: nearly upright, except in patches that one wind has laid down."""
    count, wind = len(roots), rng.uniform(0, 2 * np.pi)
    lodging = np.zeros(count)
    for _ in range(rng.poisson(0.7 + 0.25 * travel_m)):
        centre, radii_m = rng.uniform((0.5, -1, 0), (travel_m + 2.5, 1, 0)), rng.uniform(0.8, 1.8, 3)
        # A tiller falls only where those that it would fall on have fallen too.
        outside = np.maximum(
            *(
                np.linalg.norm((roots + step * headings(np.array(wind), 0) - centre) / radii_m, axis=1)
                for step in (0, 0.6)
            )
        )
        lodging = np.maximum(lodging, np.clip((1 - outside) * radii_m.mean() / 0.25, 0, 1))
    upright = headings(rng.uniform(0, 2 * np.pi, count), rng.uniform(1.38, 1.56, count))
    fallen = headings(wind + rng.normal(0, 0.2, count), rng.uniform(0.25, 0.45) + rng.normal(0, 0.03, count))
    return unit(upright + lodging[:, None] * (fallen - upright))


def _ground(rng: np.random.Generator, travel_m: float) -> list[Surfaces]:
    """Uneven soil, from dry and pale to wet and nearly black. In a wet field, water stands in the hollows."""
    reach_m, step_m = FIELD_RADIUS_M + 1, 0.08
    x, y = np.meshgrid(np.arange(-reach_m, travel_m + reach_m, step_m), np.arange(-reach_m, reach_m, step_m))
    size, wetness = (x.shape[1], x.shape[0]), rng.uniform()
    z = 0.012 * smooth_noise(rng, size, 7) + 0.005 * smooth_noise(rng, size, 1.5)
    tone = shades(rng, (0.42, 0.4, 0.36), (0.6, 0.48, 0.33), 1) * (1.1 - 0.8 * wetness)
    soil = Surfaces(np.stack([x, y, z], -1)[None], tone * (1 + 8 * z[..., None]), gloss=0.3 * wetness, mottle=0.4)
    # The sheet is the water, or else lies out of sight under the soil; past the soil it reaches the horizon.
    level_m = rng.uniform(-0.015, 0.005) if wetness > 0.7 else -0.08
    plane = sheet((-60, -60, level_m), (travel_m + 120, 0, 0), (0, 120, 0))
    if wetness > 0.7:
        return [soil, Surfaces(plane, shades(rng, (0.2, 0.2, 0.17), (0.6, 0.65, 0.7), 1), gloss=1, mottle=0.04)]
    return [soil, Surfaces(plane, tone, mottle=0.4)]


def _aftermath(rng: np.random.Generator, roots: np.ndarray, windrow_y_m: float, ripeness: float) -> list[Surfaces]:
    """Stubble, straw that is strewn thinly or thickly over it, and the windrow that the last pass dropped."""
    strewn = roots[rng.integers(len(roots), size=1 + int(len(roots) * rng.uniform(0.5, 2.2) ** 2))]
    strewn = strewn + rng.normal(0, 0.08, strewn.shape) * (1, 1, 0) + UP * rng.uniform(0, 0.1, (len(strewn), 1))
    count = int(np.ptp(roots[:, 0]) * rng.uniform(300, 2000)) + 1
    across = rng.normal(0, 0.13, count)
    heights_m = rng.uniform(0.05, 0.25, count) * np.exp(-((across / 0.25) ** 2))
    windrow = np.column_stack(
        [rng.choice(roots[:, 0], count) + rng.normal(0, 0.1, count), windrow_y_m + across, heights_m]
    )
    surfaces = [
        rice_plants.stubble(rng, roots, ripeness),
        rice_plants.loose_straw(rng, strewn, ripeness, rng.uniform(0.001, 0.003)),
    ]
    if np.isfinite(windrow_y_m) and rng.uniform() < 0.6:
        surfaces.append(rice_plants.loose_straw(rng, windrow, ripeness - rng.uniform(0, 0.5), 0.003))
    return surfaces


def _light(rng: np.random.Generator, weather: str) -> Light:
    """The sun is on any side. A dense canopy shades itself, so a camera exposes it more than a tomato row."""
    light = Light.random(rng)
    towards_sun = headings(np.array(rng.uniform(0, 2 * np.pi)), rng.uniform(0.6, 1.3))
    light = replace(light, towards_sun=towards_sun, ambient=light.ambient * rng.uniform(1.1, 1.7))
    if weather == "low sun":
        low = unit(towards_sun * (1, 1, 0) + UP * rng.uniform(0.1, 0.35))
        return replace(
            light, towards_sun=low, sun=rng.uniform(0.9, 1.6) * np.array([1, 0.78, 0.5]), ambient=0.6 * light.ambient
        )
    if weather == "dusk":
        glow = np.exp(rng.uniform(np.log(0.006), np.log(0.04))) * np.array([rng.uniform(0.7, 1.1), 0.9, 1.2])
        return replace(light, sun=0 * light.sun, ambient=glow, sky=4 * glow)
    if weather == "dust":
        haze = rng.uniform(0.35, 0.7) * np.array([1, 0.85, rng.uniform(0.55, 0.75)])
        return replace(light, sun=0.4 * light.sun, haze=haze, visibility_m=rng.uniform(0.7, 1.8))
    return light


def _canopy_truth(crop: rice_plants.Stand, lengths_m: np.ndarray, density: float) -> dict[str, Any]:
    """The cells that have crop over them, as [column, row, state, bottom_m, top_m]. All other cells are cut.

    A standing tiller counts where its grain hangs, and a lodged one all along its culm. Hidden grain counts too.
    """
    culms = crop.culms.points.mean(axis=2)
    grain = crop.grain.points.mean(axis=2)[:, 1:].reshape(len(culms), -1, 3)
    lodged = culms[:, -1, 2] < LODGED_BELOW * lengths_m
    corner = np.floor(np.minimum(culms.min((0, 1)), grain.min((0, 1)))[:2] / TRUTH_CELL_M).astype(int)
    shape = np.floor(np.maximum(culms.max((0, 1)), grain.max((0, 1)))[:2] / TRUTH_CELL_M).astype(int) - corner + 1

    def cells(points: np.ndarray) -> np.ndarray:
        places = np.floor(points[..., :2].reshape(-1, 2) / TRUTH_CELL_M).astype(int) - corner
        return np.ravel_multi_index(tuple(places.T), shape)

    full_cell = density * TRUTH_CELL_M**2
    upright = np.bincount(cells(grain[~lodged]), minlength=shape.prod()) / grain.shape[1] / full_cell
    fallen = np.bincount(cells(culms[lodged]), minlength=shape.prod()) / culms.shape[1] / full_cell
    grain_cells, grain_z = cells(grain), grain[..., 2].ravel()
    rows = []
    for cell in np.flatnonzero(upright + fallen >= LEAST_STAND):
        heights_m = grain_z[grain_cells == cell]
        has_grain = len(heights_m) >= LEAST_PANICLES * grain.shape[1]
        span = np.percentile(heights_m, GRAIN_PERCENTILES).round(3).tolist() if has_grain else [None, None]
        state = "standing" if upright[cell] >= min(fallen[cell], LEAST_STAND) else "lodged"
        rows.append([*(corner + np.unravel_index(cell, shape)).tolist(), state, *span])
    return {"cell_m": TRUTH_CELL_M, "cells": rows}

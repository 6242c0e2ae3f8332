"""A greenhouse row of tomato plants in the plane y = 0, seen from negative y."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_perception.simulator.scene import Fruit, Light, Scene, look_at
from rgbd_perception.simulator.shapes import (
    UP,
    Surfaces,
    arcs,
    blades,
    headings,
    shades,
    sheet,
    tubes,
    unit,
    unit_sphere,
)

LEAF_COLORS = (0.16, 0.36, 0.17), (0.40, 0.55, 0.20)
STEM_COLORS = (0.30, 0.45, 0.18), (0.52, 0.60, 0.30)
MARGIN_M = 2.2
"""Plants reach this far past the camera's path, which fills its view."""


def tomato_row(rng: np.random.Generator, travel_m: float = 0.0, distance_m: float | None = None) -> Scene:
    """A row that is long enough for the camera to travel `travel_m` along x, at `distance_m` from the fruit."""
    span = (-MARGIN_M, travel_m + MARGIN_M)
    x = np.arange(*span, rng.uniform(0.3, 0.42))
    roots = np.column_stack([x + rng.normal(0, 0.04, len(x)), rng.normal(0, 0.04, len(x)), np.zeros(len(x))])
    lean = UP + rng.normal(0, 0.07, roots.shape) * (1, 0.4, 0)
    stems = roots[:, None] + lean[:, None] * np.linspace(0, 2.4, 41)[:, None]
    stems += rng.normal(0, 0.004, stems.shape)

    fruit, stalks = _trusses(rng, stems)
    surfaces = [Surfaces(tubes(stems, 0.007), shades(rng, *STEM_COLORS, len(stems))), *stalks]
    surfaces += _foliage(rng, stems, span) + _greenhouse(rng, span)

    distance_m = rng.uniform(0.55, 1.35) if distance_m is None else distance_m
    target = np.array([0, -0.09, rng.uniform(0.85, 1.15)])
    eye = target + distance_m * headings(np.array(-np.pi / 2 + rng.normal(0, 0.1)), rng.normal(0.05, 0.12))
    return Scene(surfaces, Light.random(rng), look_at(eye, target, rng.normal(0, 0.04)), fruit)


def _trusses(rng: np.random.Generator, stems: np.ndarray) -> tuple[Fruit, list[Surfaces]]:
    nodes = np.concatenate([stem[rng.integers(7, 12) : 27 : rng.integers(4, 7)] for stem in stems])
    count = len(nodes)
    outward = headings(rng.uniform(-2.8, -0.35, count), 0.3)
    trusses = arcs(nodes, outward, rng.uniform(0.14, 0.24, count), rng.uniform(1.2, 2.6, count), 9)

    joints = trusses[:, 3:].reshape(-1, 3)
    diameters = np.clip(rng.uniform(0.052, 0.072) * rng.normal(1, 0.12, len(joints)), 0.035, 0.09)
    hang = headings(rng.uniform(0, 2 * np.pi, len(joints)), rng.uniform(-1.3, -0.3, len(joints)))
    centres = joints + hang * (diameters[:, None] / 2 + 0.018)
    kept: list[int] = []
    for index in rng.permutation(len(joints))[: int(0.7 * len(joints))]:  # Fruit may touch, but not overlap.
        if (np.linalg.norm(centres[kept] - centres[index], axis=1) > 0.51 * (diameters[kept] + diameters[index])).all():
            kept.append(index)
    ripeness = (np.repeat(rng.uniform(-0.6, 1.8, count), 6) + rng.normal(0, 0.3, len(joints)))[kept]
    joints, diameters, hang, centres = joints[kept], diameters[kept], hang[kept], centres[kept]

    side = unit(np.cross(hang, rng.normal(size=hang.shape)))
    axes = np.stack([side, np.cross(side, hang), -hang], axis=1)
    squat = rng.uniform(0.86, 1.0, len(kept))
    radii = (diameters / 2 / np.cbrt(squat))[:, None] * np.column_stack([np.ones((len(kept), 2)), squat])
    sphere = unit_sphere(15, 25)
    points = centres[:, None, None] + np.einsum("rci,ni,nij->nrcj", sphere, radii, axes)
    color, red_shares = _ripen(rng, sphere, ripeness)
    fruit = Fruit(Surfaces(points, color, gloss=1.0, mottle=0.04), centres, diameters, red_shares)

    tops = centres - hang * radii[:, 2:]
    pedicels = tops[:, None] + (joints - tops)[:, None] * np.linspace(0, 1, 3)[:, None]
    star = headings(np.arange(5) * 2 * np.pi / 5, 0.0)
    sepal_count = 5 * len(kept)
    sepal_lengths = np.repeat(diameters, 5) * rng.uniform(0.25, 0.42, sepal_count)
    sepal_starts = np.repeat(tops - 0.001 * hang, 5, axis=0)
    sepals = arcs(sepal_starts, (star @ axes).reshape(-1, 3), sepal_lengths, np.full(sepal_count, 0.2), 3)
    sepal_widths = np.array([0.003, 0.0025, 0.0003])
    return fruit, [
        Surfaces(tubes(trusses, 0.003), shades(rng, *STEM_COLORS, count)),
        Surfaces(tubes(pedicels, 0.002), shades(rng, *STEM_COLORS, len(kept))),
        Surfaces(
            blades(sepals, sepal_widths, np.repeat(-hang, 5, axis=0), np.array([-1.0, 1.0])),
            shades(rng, *LEAF_COLORS, sepal_count),
        ),
    ]


def _ripen(rng: np.random.Generator, sphere: np.ndarray, ripeness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Skin colours, and the share of each skin that has turned. Colour spreads from the blossom end to the stalk."""
    count = len(ripeness)
    ends = Rotation.from_rotvec(rng.normal(0, 0.3, (count, 3))).apply(-UP)
    # Equal steps along a sphere's axis cut off equal areas, so `ripeness` from 0 to 1 is the share that has turned.
    lead = (ripeness[:, None, None] - (1 - np.einsum("rci,ni->nrc", sphere, ends)) / 2)[..., None]
    green = shades(rng, (0.36, 0.55, 0.20), (0.62, 0.74, 0.38), count)
    orange = shades(rng, (0.88, 0.60, 0.16), (0.84, 0.48, 0.30), count)
    red = shades(rng, (0.86, 0.17, 0.06), (0.74, 0.15, 0.16), count)
    turned = np.clip(0.5 + lead / 0.5, 0, 1)
    deepened = np.clip((ripeness[:, None, None, None] - 0.7) / 0.3, 0, 1) * np.clip(0.75 + lead, 0, 1)
    return green * (1 - turned) + (orange * (1 - deepened) + red * deepened) * turned, np.clip(ripeness, 0, 1)


def _leaflets(rng: np.random.Generator, starts: np.ndarray, directions: np.ndarray, length_m: float) -> Surfaces:
    count, knots = len(starts), 11
    lengths = length_m * rng.uniform(0.6, 1.3, count)
    along = np.linspace(0, 1, knots)
    outline = np.sin(np.pi * along**0.7).clip(0.03) * (1 + 0.16 * (-1) ** np.arange(knots))
    half_widths = (lengths * rng.uniform(0.19, 0.3, count))[:, None] * outline * rng.uniform(0.85, 1.15, (count, knots))
    midribs = arcs(starts, directions, lengths, rng.uniform(0.3, 1.6, count), knots)
    facing = rng.normal((0, -0.7, 0.6), 0.5, (count, 3))
    points = blades(midribs, half_widths, facing, np.array([-1, -0.15, 0, 0.15, 1]))
    points += rng.normal(0, length_m / 90, points.shape)
    veins = np.array([1, 0.95, 1.25, 0.95, 1])[:, None]
    return Surfaces(points, shades(rng, *LEAF_COLORS, count) * veins, gloss=0.12)


def _foliage(rng: np.random.Generator, stems: np.ndarray, span: tuple[float, float]) -> list[Surfaces]:
    """Compound leaves on the plants, and two hedges of leaflets for the rows behind."""
    nodes = stems[:, 6:].reshape(-1, 3)
    nodes = nodes[rng.uniform(size=len(nodes)) < rng.uniform(0.35, 0.85)]
    count = len(nodes)
    outward = headings(rng.normal(np.pi / 2, rng.uniform(1.4, 2.2), count), rng.uniform(0, 0.7, count))
    petioles = arcs(nodes, outward, rng.uniform(0.16, 0.3, count), rng.uniform(0.6, 1.8, count), 7)
    side = np.cross(outward, UP)[:, None] * np.array([1, -1, 1, -1, 1, -1, 0])[:, None]
    directions = unit(side + 0.5 * outward[:, None] + rng.normal(0, 0.25, side.shape)).reshape(-1, 3)
    surfaces = [
        Surfaces(tubes(petioles, 0.0022, 3), shades(rng, *STEM_COLORS, count)),
        _leaflets(rng, petioles[:, [2, 2, 4, 4, 5, 5, 6]].reshape(-1, 3), directions, rng.uniform(0.07, 0.1)),
    ]
    for near, far, length_m, margin in ((0.15, 0.5, 0.1, 0.3), (1.0, 1.5, 0.17, 1.0)):
        low, high = (span[0] - margin, near, 0.25), (span[1] + margin, far, 2.5)
        count = int(rng.uniform(40, 400) * (high[0] - low[0]))
        surfaces.append(_leaflets(rng, rng.uniform(low, high, (count, 3)), unit(rng.normal(size=(count, 3))), length_m))
    return surfaces


def _greenhouse(rng: np.random.Generator, span: tuple[float, float]) -> list[Surfaces]:
    start, length = span[0] - 8, span[1] - span[0] + 16
    posts = np.array([[(x, 0.8, 0), (x, 0.8, 3)] for x in np.arange(span[0] + rng.uniform(), span[1], 1.4)])
    pipes = np.array([[(start, 0.1, z), (start + length, 0.1, z)] for z in rng.uniform(0.1, 0.6, 2)])
    floor = sheet((start, -4, 0), (length, 0, 0), (0, 12, 0))
    wall = sheet((start, rng.uniform(1.7, 5), 0), (length, 0, 0), (0, 0, rng.uniform(1.5, 5)))
    return [
        Surfaces(tubes(np.concatenate([posts, pipes]), 0.025, 8), np.full(3, rng.uniform(0.5, 0.9)), gloss=0.3),
        Surfaces(floor, shades(rng, (0.35, 0.27, 0.2), (0.8, 0.8, 0.78), 1), mottle=0.3),
        Surfaces(wall, shades(rng, (0.15, 0.27, 0.13), (0.9, 0.92, 0.9), 1), mottle=0.3),
    ]

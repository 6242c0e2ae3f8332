"""A greenhouse row of tomato plants in the plane y = 0, seen from negative y."""

from __future__ import annotations

import numpy as np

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
)
from rgbd_perception.simulator.trusses import LEAF_COLORS, STEM_COLORS, VARIETIES, grow_trusses

MARGIN_M = 2.2
"""Plants reach this far past the camera's path, which fills its view."""
WRIST_RANGE_M = (0.08, 0.4)


def tomato_row(
    rng: np.random.Generator,
    travel_m: float = 0.0,
    distance_m: float | None = None,
    variety: str = "round",
    wrist: bool = False,
) -> Scene:
    """A row that is long enough for the camera to travel `travel_m` along x, at `distance_m` from the fruit.

    `variety` is one of VARIETIES, or `mixed` for any of them. A `wrist` camera is on its way in to one fruit.
    """
    variety = str(rng.choice(list(VARIETIES))) if variety == "mixed" else variety
    span = (-MARGIN_M, travel_m + MARGIN_M)
    x = np.arange(*span, rng.uniform(0.3, 0.42))
    roots = np.column_stack([x + rng.normal(0, 0.04, len(x)), rng.normal(0, 0.04, len(x)), np.zeros(len(x))])
    lean = UP + rng.normal(0, 0.07, roots.shape) * (1, 0.4, 0)
    stems = roots[:, None] + lean[:, None] * np.linspace(0, 2.4, 41)[:, None]
    stems += rng.normal(0, 0.004, stems.shape)

    fruit, stalks = grow_trusses(rng, stems, VARIETIES[variety])
    surfaces = [Surfaces(tubes(stems, 0.007), shades(rng, *STEM_COLORS, len(stems))), *stalks]
    surfaces += _foliage(rng, stems, span) + _greenhouse(rng, span)

    distance_m = rng.uniform(0.55, 1.35) if distance_m is None else distance_m
    target = np.array([0, -0.09, rng.uniform(0.85, 1.15)])
    eye = target + distance_m * headings(np.array(-np.pi / 2 + rng.normal(0, 0.1)), rng.normal(0.05, 0.12))
    light, pose = Light.random(rng), look_at(eye, target, rng.normal(0, 0.04))
    return Scene(surfaces, light, _wrist_pose(rng, fruit) if wrist else pose, fruit)


def _wrist_pose(rng: np.random.Generator, fruit: Fruit) -> np.ndarray:
    """Near one of the outermost fruit in the middle of the row, at any roll."""
    middle = np.flatnonzero(np.abs(fruit.centres_m[:, 0]) < MARGIN_M / 2)
    centre = fruit.centres_m[rng.choice(middle[fruit.centres_m[middle, 1].argsort()[: 1 + len(middle) // 4]])]
    distance_m = np.exp(rng.uniform(*np.log(WRIST_RANGE_M)))
    eye = centre + distance_m * headings(np.array(-np.pi / 2 + rng.normal(0, 0.4)), rng.uniform(-0.6, 0.5))
    return look_at(eye, centre + rng.normal(0, 0.15 * distance_m, 3), rng.normal(0, 0.6))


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

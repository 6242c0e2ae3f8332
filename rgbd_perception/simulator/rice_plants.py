"""Rice plants, and what a combine leaves of them. A field has thousands of tillers, so each has few triangles."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_perception.results import BACKGROUND, SPIKE, STRAW
from rgbd_perception.simulator.shapes import Surfaces, arcs, blades, headings, tubes, unit

# sRGB, from heading to dead ripe. Grain turns gold before the leaves do, and in the end both are tan.
LEAF_COLORS = (0.25, 0.5, 0.2), (0.48, 0.6, 0.22), (0.72, 0.7, 0.28), (0.82, 0.68, 0.36), (0.84, 0.68, 0.48)
GRAIN_COLORS = (0.68, 0.76, 0.4), (0.8, 0.76, 0.38), (0.86, 0.73, 0.36), (0.85, 0.67, 0.38), (0.84, 0.66, 0.45)
BRANCHES, KNOTS = 4, 12
"""Of a panicle, and along each branch."""
FLAT = np.array([-1.0, 1.0])
"""A blade that is one quad wide."""


@dataclass(frozen=True)
class Stand:
    """Uncut tillers, a row each."""

    culms: Surfaces
    leaves: Surfaces
    grain: Surfaces
    """BRANCHES rows for each tiller."""


def _colors(rng: np.random.Generator, stages: tuple[tuple[float, ...], ...], ripeness: np.ndarray) -> np.ndarray:
    """A colour for each grid. Ripeness runs from 0 to 1 through `stages`."""
    places = np.linspace(0, 1, len(stages))
    colors = np.column_stack([np.interp(ripeness, places, channel) for channel in np.transpose(stages)])
    return (colors * rng.uniform(0.85, 1.15, (len(colors), 1)))[:, None, None]


def _any_way(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.uniform(0, 2 * np.pi, count)


def stand(
    rng: np.random.Generator, roots: np.ndarray, heights_m: np.ndarray, leans: np.ndarray, ripeness: float
) -> Stand:
    """`leans` are the unit vectors along which the culms set out."""
    count = len(roots)
    culms = arcs(roots, leans, heights_m, np.full(count, 0.12), 5)
    culms[..., 2] = np.abs(culms[..., 2])  # A fallen culm rests on the ground.
    # Culms stay green for longer than leaves.
    color = _colors(rng, LEAF_COLORS, ripeness + rng.normal(-0.1, 0.15, count))
    stems = Surfaces(tubes(culms, 0.0026, 3), color, STRAW)
    return Stand(stems, _leaves(rng, culms, leans, ripeness), _panicles(rng, culms[:, -1], leans, ripeness))


def _leaves(rng: np.random.Generator, culms: np.ndarray, leans: np.ndarray, ripeness: float) -> Surfaces:
    """Three to a tiller. In some varieties the flag leaf stands over the grain; dry leaves are narrow, and hang."""
    nodes = np.stack([culms[:, 2], culms[:, 3], culms[:, 3] + rng.uniform(0, 0.7) * (culms[:, 4] - culms[:, 3])], 1)
    count = 3 * len(culms)
    azimuth = _any_way(rng, count)
    outward = unit(np.repeat(leans, 3, axis=0) + rng.uniform(0.1, 0.8, (count, 1)) * headings(azimuth, 0))
    dryness = np.clip(2.5 * ripeness - 1.5, 0, 1)
    droop = rng.exponential(rng.uniform(0.3, 0.9) + 2.5 * dryness, count)
    midribs = arcs(nodes.reshape(-1, 3), outward, rng.uniform(0.2, 0.38, count), droop, 5)
    half_widths = rng.uniform(0.005, 0.009, (count, 1)) * (1 - 0.45 * dryness) * np.array([0.5, 1, 1, 0.7, 0.08])
    facing = headings(azimuth + np.pi + rng.normal(0, 0.6, count), 0.6)
    color = _colors(rng, LEAF_COLORS, ripeness + rng.normal(0, rng.uniform(0.05, 0.22), count))
    return Surfaces(blades(midribs, half_widths, facing, FLAT), color, STRAW, gloss=0.12)


def _panicles(rng: np.random.Generator, necks: np.ndarray, leans: np.ndarray, ripeness: float) -> Surfaces:
    """Branches that arch from the neck and droop as they fill. Each is a string of light and dark clusters of grain."""
    count, total = len(necks), len(necks) * BRANCHES
    outward = unit(leans + 0.7 * headings(_any_way(rng, count), 0))
    directions = unit(np.repeat(outward, BRANCHES, axis=0) + rng.normal(0, 0.14, (total, 3)))
    droop = np.repeat(rng.uniform(1.6, 3.2 + 7 * ripeness**2) * rng.uniform(0.7, 1.3, count), BRANCHES)
    lengths = np.outer(rng.uniform(0.17, 0.24, count), np.linspace(0.7, 1, BRANCHES)).ravel()
    branches = arcs(np.repeat(necks, BRANCHES, axis=0), directions, lengths, droop, KNOTS)
    branches += rng.normal(0, 0.002, branches.shape)
    branches[..., 2] = np.abs(branches[..., 2])
    taper = np.interp(np.linspace(0, 1, KNOTS), (0, 0.25, 0.9, 1), (0.25, 1, 1, 0.5))
    radii = rng.uniform(0.0033, 0.0055) * rng.uniform(0.45, 1.4, (total, KNOTS)) * taper
    color = np.repeat(_colors(rng, GRAIN_COLORS, ripeness + rng.normal(0, 0.1, count)), BRANCHES, axis=0)
    speckle = rng.uniform(0.72, 1.2, (total, KNOTS, 4, 1))
    return Surfaces(tubes(branches, radii, 3), color * speckle, SPIKE, gloss=0.03, mottle=0.22)


def stubble(rng: np.random.Generator, roots: np.ndarray, ripeness: float) -> Surfaces:
    """Cut culms. They are background: nothing of them is left to harvest."""
    count = len(roots)
    leans = headings(_any_way(rng, count), rng.uniform(1.3, 1.56, count))
    culms = arcs(roots, leans, rng.uniform(0.1, 0.28) * rng.normal(1, 0.08, count), np.zeros(count), 2)
    color = _colors(rng, LEAF_COLORS, max(ripeness - rng.uniform(0, 0.5), 0.35) + rng.normal(0, 0.15, count))
    return Surfaces(tubes(culms, rng.uniform(0.003, 0.006), 3), color * rng.uniform(0.65, 1), BACKGROUND)


def loose_straw(rng: np.random.Generator, starts: np.ndarray, ripeness: float, half_width_m: float) -> Surfaces:
    """Curled pieces that lie any way."""
    count = len(starts)
    azimuth = _any_way(rng, count)
    outward = headings(azimuth, rng.uniform(0, 0.6, count))
    pieces = arcs(starts, outward, rng.uniform(0.1, 0.4, count), rng.uniform(0.3, 1.5, count), 4)
    pieces[:, 2:, :2] += rng.normal(0, 0.02, (count, 1, 2))
    color = _colors(rng, LEAF_COLORS, max(ripeness, 0.4) + rng.normal(0, 0.2, count)) * rng.uniform(0.6, 1)
    pale = rng.uniform(0, 0.5)
    half_widths = half_width_m * rng.uniform(0.5, 1.5, (count, 1)) * np.ones(4)
    return Surfaces(blades(pieces, half_widths, headings(azimuth, 1.4), FLAT), color * (1 - pale) + 0.7 * pale)


def weeds(rng: np.random.Generator, places: np.ndarray) -> Surfaces:
    """A rosette of broad green leaves at each place."""
    starts = np.repeat(places, 9, axis=0)
    count = len(starts)
    azimuth = _any_way(rng, count)
    outward = headings(azimuth, rng.uniform(0.3, 1.3, count))
    midribs = arcs(starts, outward, rng.uniform(0.06, 0.2, count), rng.uniform(0.3, 1.2, count), 5)
    half_widths = rng.uniform(0.01, 0.025, (count, 1)) * np.array([0.1, 0.3, 1, 0.9, 0.1])
    color = _colors(rng, LEAF_COLORS, rng.uniform(0, 0.2, count))
    return Surfaces(blades(midribs, half_widths, headings(azimuth + np.pi, 1.0), FLAT), color, gloss=0.2)

"""Trusses of tomatoes: the fruit of each variety, with their stalks and calyxes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_perception.networks.outputs import MATURITY_CUTS
from rgbd_perception.simulator.scene import Fruit
from rgbd_perception.simulator.shapes import UP, Surfaces, arcs, blades, headings, shades, tubes, unit, unit_sphere

LEAF_COLORS = (0.16, 0.36, 0.17), (0.40, 0.55, 0.20)
STEM_COLORS = (0.30, 0.45, 0.18), (0.52, 0.60, 0.30)
BARE_KNOTS = 3
"""A truss carries no fruit this near to the stem."""
SEPALS = 5
RIBS = 6
TURNED_SHARES = (-0.6, 0.3, 0.9, 1.5)
"""The share of the skin that has turned, at ripeness 0, at the two maturity cuts and at 1. It runs on past 0 and 1."""


@dataclass(frozen=True)
class Variety:
    diameters_m: tuple[float, float]
    """The range of a row's mean diameter."""
    limits_m: tuple[float, float]
    lengths: tuple[float, float]
    """The range of a fruit's length from calyx to blossom end, as a share of its width."""
    joints: int
    """Places for a fruit on a truss."""
    pedicel_m: float
    rib_depth: float = 0.0


VARIETIES = {
    "round": Variety((0.052, 0.072), (0.035, 0.09), (0.86, 1.0), joints=6, pedicel_m=0.018),
    "cherry": Variety((0.024, 0.034), (0.018, 0.042), (0.92, 1.15), joints=16, pedicel_m=0.014),
    "plum": Variety((0.042, 0.058), (0.032, 0.07), (1.35, 2.0), joints=7, pedicel_m=0.03),
    "beef": Variety((0.075, 0.092), (0.06, 0.11), (0.6, 0.78), joints=4, pedicel_m=0.012, rib_depth=0.03),
}


def grow_trusses(rng: np.random.Generator, stems: np.ndarray, variety: Variety) -> tuple[Fruit, list[Surfaces]]:
    """The fruit, and the stalks and calyxes that hold them."""
    nodes = np.concatenate([stem[rng.integers(7, 12) : 27 : rng.integers(4, 7)] for stem in stems])
    count = len(nodes)
    outward = headings(rng.uniform(-2.8, -0.35, count), 0.3)
    lengths_m, droop = rng.uniform(0.14, 0.24, count), rng.uniform(1.2, 2.6, count)
    trusses = arcs(nodes, outward, lengths_m, droop, BARE_KNOTS + variety.joints)

    joints = trusses[:, BARE_KNOTS:].reshape(-1, 3)
    diameters = np.clip(rng.uniform(*variety.diameters_m) * rng.normal(1, 0.12, len(joints)), *variety.limits_m)
    hang = headings(rng.uniform(0, 2 * np.pi, len(joints)), rng.uniform(-1.3, -0.3, len(joints)))
    centres = joints + hang * (diameters[:, None] / 2 + variety.pedicel_m)
    kept: list[int] = []
    for index in rng.permutation(len(joints))[: int(0.7 * len(joints))]:  # Fruit may touch, but not overlap.
        if (np.linalg.norm(centres[kept] - centres[index], axis=1) > 0.51 * (diameters[kept] + diameters[index])).all():
            kept.append(index)
    turned = (np.repeat(rng.uniform(-0.6, 1.8, count), variety.joints) + rng.normal(0, 0.3, len(joints)))[kept]
    joints, diameters, hang, centres = joints[kept], diameters[kept], hang[kept], centres[kept]

    side = unit(np.cross(hang, rng.normal(size=hang.shape)))
    axes = np.stack([side, np.cross(side, hang), -hang], axis=1)
    lengths = rng.uniform(*variety.lengths, len(kept))
    radii = (diameters / 2 / np.cbrt(lengths))[:, None] * np.column_stack([np.ones((len(kept), 2)), lengths])
    sphere = unit_sphere(15, 25)
    ribs = variety.rib_depth * np.cos(RIBS * np.arctan2(sphere[..., 1:2], sphere[..., :1])) * (1 - sphere[..., 2:] ** 2)
    points = centres[:, None, None] + np.einsum("rci,ni,nij->nrcj", sphere * (1 + ribs), radii, axes)
    skin = Surfaces(points, _skin_colors(rng, sphere, turned), gloss=1.0, mottle=0.04)
    fruit = Fruit(skin, centres, diameters, np.interp(turned, TURNED_SHARES, (0, *MATURITY_CUTS, 1)), -hang)

    tops = centres - hang * radii[:, 2:]
    pedicels = tops[:, None] + (joints - tops)[:, None] * np.linspace(0, 1, 3)[:, None]
    star = headings(np.arange(SEPALS) * 2 * np.pi / SEPALS, 0.0)
    sepal_count = SEPALS * len(kept)
    sepal_lengths = np.repeat(diameters, SEPALS) * rng.uniform(0.25, 0.42, sepal_count)
    sepal_starts = np.repeat(tops - 0.001 * hang, SEPALS, axis=0)
    sepals = arcs(sepal_starts, (star @ axes).reshape(-1, 3), sepal_lengths, np.full(sepal_count, 0.2), 3)
    sepal_widths = np.array([0.003, 0.0025, 0.0003])
    return fruit, [
        Surfaces(tubes(trusses, 0.003), shades(rng, *STEM_COLORS, count)),
        Surfaces(tubes(pedicels, 0.002), shades(rng, *STEM_COLORS, len(kept))),
        Surfaces(
            blades(sepals, sepal_widths, np.repeat(-hang, SEPALS, axis=0), np.array([-1.0, 1.0])),
            shades(rng, *LEAF_COLORS, sepal_count),
        ),
    ]


def _skin_colors(rng: np.random.Generator, sphere: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of fruit on which these `shares` of the skin have turned. Colour spreads from the blossom end to the stalk."""
    count = len(shares)
    ends = Rotation.from_rotvec(rng.normal(0, 0.3, (count, 3))).apply(-UP)
    # Equal steps along a sphere's axis cut off equal areas.
    lead = (shares[:, None, None] - (1 - np.einsum("rci,ni->nrc", sphere, ends)) / 2)[..., None]
    green = shades(rng, (0.36, 0.55, 0.20), (0.62, 0.74, 0.38), count)
    orange = shades(rng, (0.88, 0.60, 0.16), (0.84, 0.48, 0.30), count)
    red = shades(rng, (0.86, 0.17, 0.06), (0.74, 0.15, 0.16), count)
    turned = np.clip(0.5 + lead / 0.5, 0, 1)
    deepened = np.clip((shares[:, None, None, None] - 0.7) / 0.3, 0, 1) * np.clip(0.75 + lead, 0, 1)
    return green * (1 - turned) + (orange * (1 - deepened) + red * deepened) * turned

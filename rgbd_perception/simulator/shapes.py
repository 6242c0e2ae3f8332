"""Surfaces that plants are made of. Each function makes many at once, as a (count, rows, columns, 3) grid of points."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_perception.results import BACKGROUND

UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Surfaces:
    """A batch of grids of one material."""

    points: np.ndarray
    color: np.ndarray
    """sRGB in 0 to 1; broadcasts against `points`."""
    label: int = BACKGROUND
    gloss: float = 0.0
    mottle: float = 0.15
    """How much the colour varies over the surface."""

    @property
    def normals(self) -> np.ndarray:
        return unit(np.cross(*np.gradient(self.points, axis=(1, 2))))

    @property
    def triangles(self) -> np.ndarray:
        """Indices into the flattened points, grid by grid."""
        index = np.arange(self.points[..., 0].size, dtype=np.int32).reshape(self.points.shape[:3])
        a, b, c, d = index[:, :-1, :-1], index[:, :-1, 1:], index[:, 1:, :-1], index[:, 1:, 1:]
        return np.stack([a, b, c, b, d, c], axis=-1).reshape(-1, 3)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-12)


def headings(azimuth: np.ndarray, elevation: np.ndarray | float) -> np.ndarray:
    x, y, z = np.broadcast_arrays(np.cos(azimuth), np.sin(azimuth), np.tan(elevation))
    return unit(np.stack([x, y, z], axis=-1))


def arcs(starts: np.ndarray, directions: np.ndarray, lengths: np.ndarray, droop: np.ndarray, knots: int) -> np.ndarray:
    """Curves of (count, knots, 3) that set out along `directions` and sag under their weight."""
    along = np.linspace(0, 1, knots - 1)[:, None]
    steps = unit(directions[:, None] - UP * droop[:, None, None] * along) * lengths[:, None, None] / (knots - 1)
    return starts[:, None] + np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))


def _cross_axes(curves: np.ndarray, facing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    tangents = unit(np.gradient(curves, axis=1))
    side = unit(np.cross(tangents, facing))
    return side[:, :, None], np.cross(side, tangents)[:, :, None]


def tubes(curves: np.ndarray, radii: np.ndarray | float, sides: int = 5) -> np.ndarray:
    """`radii` broadcasts against (count, knots)."""
    side, normal = _cross_axes(curves, np.array([0.3, 0.9, 0.1]))
    angle = np.linspace(0, 2 * np.pi, sides + 1)[:, None]
    return curves[:, :, None] + np.asarray(radii)[..., None, None] * (side * np.cos(angle) + normal * np.sin(angle))


def blades(curves: np.ndarray, half_widths: np.ndarray, facing: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Leaves, folded along the midrib. `across` places each column of points, from -1 at one edge to 1 at the other."""
    side, normal = _cross_axes(curves, facing[:, None])
    offsets = side * across[:, None] + 0.3 * normal * np.abs(across)[:, None]
    return curves[:, :, None] + half_widths[..., None, None] * offsets


def unit_sphere(rows: int, columns: int) -> np.ndarray:
    """From the top pole to the bottom one."""
    polar, azimuth = np.meshgrid(
        np.linspace(0.01, np.pi - 0.01, rows), np.linspace(0, 2 * np.pi, columns), indexing="ij"
    )
    return headings(azimuth, np.pi / 2 - polar)


def sheet(corner: tuple[float, ...], edge_a: tuple[float, ...], edge_b: tuple[float, ...]) -> np.ndarray:
    a, b = np.mgrid[:2, :2][..., None]
    return (np.array(corner) + a * np.array(edge_a) + b * np.array(edge_b))[None]


def shades(rng: np.random.Generator, first: tuple[float, ...], second: tuple[float, ...], count: int) -> np.ndarray:
    """A colour for each of `count` grids: the batch leans to one of the two, and its members vary around that."""
    mix = np.clip(rng.uniform() + rng.normal(0, 0.2, (count, 1)), 0, 1)
    colors = (np.array(first) * (1 - mix) + np.array(second) * mix) * rng.uniform(0.85, 1.15, (count, 1))
    return colors[:, None, None]

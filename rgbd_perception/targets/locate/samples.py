"""What the images show inside each fruit's box: a grid of rays, and the four planes that bound them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import Tomatoes
from rgbd_perception.targets.geometry import between, lengths, unit

GRID = 10
"""Each box is sampled on this many rows and columns."""
_STEPS = (np.arange(GRID, dtype=np.float32) + 0.5) / GRID
GRID_UV = np.stack(np.meshgrid(_STEPS, _STEPS)).reshape(2, -1)
"""Where the samples lie, as shares of the box's width and height."""
SIDES_UV = np.array([(0, 0.5, 1, 0.5), (0.5, 0, 0.5, 1)], np.float32)
"""The middles of the left, top, right and bottom sides."""
OUTSIDE = 0.1
_ALONG, _BEFORE, _AFTER = (0.3, 0.5, 0.7), 3 * (-OUTSIDE,), 3 * (1 + OUTSIDE,)
OUTSIDE_UV = np.array([_BEFORE + _ALONG + _AFTER + _ALONG, _ALONG + _BEFORE + _ALONG + _AFTER], np.float32)
"""Three more samples lie just outside each side."""
_ALL_UV = np.hstack([GRID_UV, OUTSIDE_UV, SIDES_UV])
_INSIDE, _SAMPLES, _SIDES = slice(GRID**2), slice(-4), slice(-4, None)
_INWARD = np.array([(1, 0, -1, 0), (0, 1, 0, -1), (0, 0, 0, 0)], np.float32)
"""From each side into the box."""
EDGE_PX = 1.5
"""A side this near to the image's edge is that edge, not the fruit's."""
SKIN_REDNESS = 1 / 12
"""Ripe skin has at least this (red - green) / (red + green), even in glare. A leaf has 0 or less."""
DARK_LEVELS = 10
"""Added to that divisor, so that the noise of a black pixel does not look red."""
LEAF_WEIGHT = 0.02
"""What a green sample on a ripe fruit still counts."""


@dataclass(frozen=True)
class BoxSamples:
    """In the optical frame. Vectors are (fruit, xyz, sample): NumPy is several times slower with xyz last."""

    directions: np.ndarray
    """The unit vector of each ray."""
    ranges_m: np.ndarray
    """How far each ray went; 0 where depth is unknown."""
    weights: np.ndarray
    """From 0 to 1: whether the sample has depth, and a colour that the fruit's skin could have."""
    outside_m: np.ndarray
    """(fruit, side, sample): the ranges just outside each side."""
    side_normals: np.ndarray
    """Inward unit normals of the planes through the camera and the box's left, top, right and bottom."""
    cut_sides: np.ndarray
    """Which of those sides are the image's edge."""


def sample_boxes(tomatoes: Tomatoes, frame: RgbdFrame) -> BoxSamples:
    assert frame.depth_m is not None and frame.camera is not None
    boxes, (width, height) = tomatoes.boxes_xyxy.astype(np.float32)[..., None], frame.size
    points = boxes[:, :2] + _ALL_UV * (boxes[:, 2:] - boxes[:, :2])
    pixels = np.floor(between(points, 0, np.array([[width - 1], [height - 1]], np.float32)))
    whole = pixels[..., _SAMPLES].astype(np.intp)
    indices = whole[:, 1] * width + whole[:, 0]
    depth_m, colors = frame.depth_m.take(indices), frame.color.reshape(-1, 3).take(indices[:, _INSIDE], axis=0)

    pixels[..., _SIDES] = points[..., _SIDES] - 0.5  # A box counts from a pixel's corner, a camera from its centre.
    rays = frame.camera.rays(pixels.swapaxes(1, 2)).swapaxes(1, 2).copy()
    ray_lengths = lengths(rays)
    ranges_m = depth_m * ray_lengths[:, _SAMPLES]
    return BoxSamples(
        directions=rays[..., _INSIDE] / ray_lengths[:, None, _INSIDE],
        ranges_m=ranges_m[:, _INSIDE].copy(),
        outside_m=ranges_m[:, _INSIDE.stop :].reshape(-1, 4, 3),
        weights=(depth_m[:, _INSIDE] > 0) * skin_likeness(colors, tomatoes.maturity_probs[:, 2]),
        side_normals=_side_normals(rays[..., _SIDES]),
        cut_sides=cut_sides(tomatoes.boxes_xyxy, frame.size),
    )


def cut_sides(boxes_xyxy: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return (boxes_xyxy - (0, 0, *size)) * (1, 1, -1, -1) < EDGE_PX


def skin_likeness(colors: np.ndarray, mature_probs: np.ndarray) -> np.ndarray:
    """On a ripe fruit, what is green is a leaf. On any other, colour cannot tell."""
    red, green = colors[..., 0].astype(np.float32), colors[..., 1].astype(np.float32)
    redness = (red - green) / (red + green + DARK_LEVELS)
    leafiness = between(1 - redness / SKIN_REDNESS, 0, 1)
    return 1 - (1 - LEAF_WEIGHT) * mature_probs[:, None].astype(np.float32) * leafiness


def _side_normals(side_rays: np.ndarray) -> np.ndarray:
    """The plane of a side at x / z = a has the normal (1, 0, -a), and one at y / z = b has (0, 1, -b)."""
    normals = _INWARD[None].repeat(len(side_rays), axis=0)
    normals[:, 2] = -(side_rays * _INWARD).sum(axis=1)
    return unit(normals)

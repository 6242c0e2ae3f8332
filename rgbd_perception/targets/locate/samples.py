"""What the images show inside each fruit's box: a grid of rays, and the four planes that bound them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import Tomatoes
from rgbd_perception.targets.geometry import lengths, unit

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
_ALL_UV = np.hstack([GRID_UV, OUTSIDE_UV])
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
    boxes, image_size = tomatoes.boxes_xyxy.astype(np.float32), np.array(frame.size, np.float32)
    corners, sizes = boxes[:, :2, None], boxes[:, 2:, None] - boxes[:, :2, None]
    pixels = np.floor(np.minimum(np.maximum(corners + _ALL_UV * sizes, 0), image_size[:, None] - 1))
    indices = pixels[:, 1].astype(np.intp) * frame.size[0] + pixels[:, 0].astype(np.intp)
    inside, outside = np.s_[: GRID**2], np.s_[GRID**2 :]
    depth_m, colors = frame.depth_m.take(indices), frame.color.reshape(-1, 3).take(indices[:, inside], axis=0)

    rays = np.ascontiguousarray(frame.camera.rays(pixels.swapaxes(1, 2)).swapaxes(1, 2))
    ray_lengths = lengths(rays)
    ranges_m = depth_m * ray_lengths
    side_pixels = corners + SIDES_UV * sizes - 0.5  # A box counts from a pixel's corner, a camera from its centre.
    return BoxSamples(
        directions=rays[..., inside] / ray_lengths[:, None, inside],
        ranges_m=ranges_m[:, inside],
        outside_m=ranges_m[:, outside].reshape(-1, 4, 3),
        weights=(depth_m[:, inside] > 0) * _skin_likeness(colors, tomatoes.maturity_probs[:, 2]),
        side_normals=_side_normals(frame.camera.rays(side_pixels.swapaxes(1, 2))),
        cut_sides=cut_sides(boxes, frame.size),
    )


def cut_sides(boxes_xyxy: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.hstack([boxes_xyxy[:, :2] < EDGE_PX, boxes_xyxy[:, 2:] > np.array(size) - EDGE_PX])


def _skin_likeness(colors: np.ndarray, mature_probs: np.ndarray) -> np.ndarray:
    """On a ripe fruit, what is green is a leaf. On any other, colour cannot tell."""
    red, green = colors[..., 0].astype(np.float32), colors[..., 1].astype(np.float32)
    redness = (red - green) / (red + green + DARK_LEVELS)
    leafiness = (1 - redness / SKIN_REDNESS).clip(0, 1)
    return 1 - (1 - LEAF_WEIGHT) * mature_probs[:, None].astype(np.float32) * leafiness


def _side_normals(side_rays: np.ndarray) -> np.ndarray:
    """The plane of a side at x / z = a has the normal (1, 0, -a), and one at y / z = b has (0, 1, -b)."""
    normals = np.zeros((len(side_rays), 3, 4), np.float32)
    normals[:, 0, ::2], normals[:, 2, ::2] = 1, -side_rays[:, ::2, 0]
    normals[:, 1, 1::2], normals[:, 2, 1::2] = 1, -side_rays[:, 1::2, 1]
    normals[..., 2:] *= -1  # From the right and the bottom, inward is the other way.
    return unit(normals)

"""Between polygons, boxes and masks. Coordinates have (0, 0) at the first pixel's outer corner."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np

from rgbd_perception.datasets.formats.labels import Box

FILLS_WHEN_OCCLUDED, FILLS_WHEN_VISIBLE = 0.6, 0.74
"""Shares of the circle around a tomato's outline. Between them, the outline does not tell."""
MIN_TRACED_POINTS = 6
"""Some tools write a plain box as a polygon."""
ELLIPSE_ERROR_PX = 1.0
"""How far the pixels of a drawn ellipse's edge lie from the exact curve."""
SUBPIXEL_BITS = 3


def points(numbers: Any) -> np.ndarray:
    """(points, 2), from x, y, x, y and so on, or from pairs. Numbers may be text."""
    return np.array(numbers, np.float32).reshape(-1, 2)


def bounds(polygons: Sequence[np.ndarray]) -> tuple[float, ...]:
    every = np.concatenate(polygons)
    return (*every.min(axis=0).tolist(), *every.max(axis=0).tolist())


def corners(xyxy: Sequence[float]) -> np.ndarray:
    x1, y1, x2, y2 = xyxy
    return points([x1, y1, x2, y1, x2, y2, x1, y2])


def ellipse_around(centre: Any, radii: Any) -> np.ndarray:
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    return points(centre + radii * np.column_stack([np.cos(turn), np.sin(turn)]))


def turned(polygon: np.ndarray, degrees: float) -> np.ndarray:
    """Clockwise about its middle, as CVAT's `rotation`."""
    middle, cos, sin = polygon.mean(axis=0), np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return points(middle + (polygon - middle) @ [[cos, sin], [-sin, cos]])


def runs_to_pixels(runs: Sequence[int]) -> np.ndarray:
    """Run-length coding: the lengths of runs of 0 and of 1 by turns, beginning with 0."""
    return np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs)


def box_of_mask(name: str, mask: np.ndarray, left: int, top: int) -> Box | None:
    """A mask whose first pixel lies at (left, top), as polygons that draw it back exactly. None if it is empty."""
    contours, tree = cv2.findContours(np.ascontiguousarray(mask, np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    polygons = [points(contour) + points([left + 0.5, top + 0.5]) for contour in contours]  # Pixels' centres.
    parents = tree[0, :, 3]
    outlines = tuple(polygon for polygon, parent in zip(polygons, parents, strict=True) if parent < 0)
    holes = tuple(polygon for polygon, parent in zip(polygons, parents, strict=True) if parent >= 0)
    xyxy = tuple(np.add(bounds(outlines), [-0.5, -0.5, 0.5, 0.5]).tolist())
    return Box(name, xyxy, outlines=outlines, holes=holes, traced=len(polygons) > 1 or not _is_ellipse(outlines[0]))


def _is_ellipse(outline: np.ndarray) -> bool:
    if len(outline) < MIN_TRACED_POINTS:
        return False
    centre, axes, degrees = cv2.fitEllipse(outline)
    if not min(axes) > 0:
        return False
    fitted = turned(ellipse_around(centre, np.divide(axes, 2)), degrees)
    return all(abs(cv2.pointPolygonTest(outline, point, True)) <= ELLIPSE_ERROR_PX for point in fitted.tolist())


def merged(parts: Sequence[Box]) -> Box:
    """One object that was drawn in several parts."""
    return Box(
        parts[0].name,
        bounds([points(part.xyxy) for part in parts]),
        occluded=next((part.occluded for part in parts if part.occluded), parts[0].occluded),
        ignored=parts[0].ignored,
        outlines=tuple(outline for part in parts for outline in part.outlines),
        holes=tuple(hole for part in parts for hole in part.holes),
        traced=all(part.traced for part in parts),
    )


def looks_occluded(box: Box) -> bool | None:
    """A whole tomato nearly fills the circle around its outline."""
    if not box.traced or sum(map(len, box.outlines)) < MIN_TRACED_POINTS:
        return None
    radius = cv2.minEnclosingCircle(np.concatenate(box.outlines))[1]
    area = sum(map(cv2.contourArea, box.outlines)) - sum(map(cv2.contourArea, box.holes))
    filled = area / (np.pi * radius**2 + 1e-6)
    return None if FILLS_WHEN_OCCLUDED < filled < FILLS_WHEN_VISIBLE else bool(filled <= FILLS_WHEN_OCCLUDED)


def draw_outlines(boxes: Iterable[Box], values: Sequence[int], size: tuple[int, int], kind: type) -> np.ndarray:
    """Each polygon filled with its value, on 0. A box without one gets the ellipse inside it."""
    image: np.ndarray = np.zeros(size[::-1], kind)
    for box, value in zip(boxes, values, strict=True):
        low, high = points(box.xyxy)
        outlines = box.outlines or (ellipse_around((low + high) / 2, (high - low) / 2),)
        # Polygons that are filled together cancel where they overlap, which is right only for holes.
        for together in [outlines + box.holes] if box.holes else [(outline,) for outline in outlines]:
            fixed_point = [np.round((polygon - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32) for polygon in together]
            cv2.fillPoly(image, fixed_point, [int(value)], shift=SUBPIXEL_BITS)
    return image

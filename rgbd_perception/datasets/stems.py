"""Labels of the direction from a fruit's centre to its stem."""

from __future__ import annotations

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import Camera

IN_PLANE = 0.85
"""A label on a photo gives no tilt towards the camera. About this much of such a stem lies in the image plane."""


class StemLabels:
    """A CSV file's `photo,x,y,degrees`: a point in the fruit's box, and its stem's direction, clockwise from up."""

    def __init__(self, path: Path | None) -> None:
        self._marks: defaultdict[str, list[list[float]]] = defaultdict(list)
        try:
            for row in csv.DictReader(path.read_text("utf-8-sig").splitlines()) if path else ():
                self._marks[Path(row["photo"]).stem].append([float(row[key]) for key in ("x", "y", "degrees")])
        except (KeyError, TypeError, ValueError) as error:
            raise PerceptionError(
                f"{path} must have the columns photo,x,y,degrees, parted by commas ({error})"
            ) from None

    def of(self, photo: Path, boxes: Sequence[Any], camera: Camera | None) -> np.ndarray:
        """As `FruitLabels.stems`."""
        stems = np.array([box.stem or (np.nan,) * 3 for box in boxes], float).reshape(-1, 3)
        centres = np.reshape([box.xyxy for box in boxes], (-1, 2, 2)).mean(axis=1)
        if camera:
            stems = along_rays(stems, camera.rays(centres - 0.5))
        for x, y, degrees in self._marks[photo.stem] if boxes else ():
            nearest, angle = np.linalg.norm(centres - (x, y), axis=1).argmin(), np.radians(degrees)
            stems[nearest] = IN_PLANE * np.sin(angle), -IN_PLANE * np.cos(angle), np.nan
        return stems


def along_rays(vectors: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Vectors of the optical frame, as a camera would see them that had turned the short way to look along each ray."""
    rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    away = (vectors * rays).sum(axis=1, keepdims=True)
    return np.hstack([vectors[:, :2] - rays[:, :2] * (away + vectors[:, 2:]) / (1 + rays[:, 2:]), away])

"""A labelled image, whatever format it came in."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np

from rgbd_perception.frame import RgbdFrame, resize_color, resize_nearest


@dataclass(frozen=True)
class FruitLabels:
    boxes_xyxy: np.ndarray
    maturities: np.ndarray
    """(N, 3): which maturities each fruit may have. A partial label allows several."""
    occluded: np.ndarray
    """1, 0, or NaN for unknown."""
    ignored: np.ndarray
    ripeness: np.ndarray
    """NaN for unknown."""
    stems: np.ndarray
    """(N, 3): towards the stem, as seen along the ray to the fruit. NaN for unknown, which z alone may be."""

    def __getitem__(self, rows: np.ndarray | list[int]) -> FruitLabels:
        return FruitLabels(*(getattr(self, column.name)[rows] for column in fields(self)))

    def stems_turned(self, turn: np.ndarray) -> FruitLabels:
        """By a 2x2 rotation or mirror of the image."""
        return replace(self, stems=np.column_stack([self.stems[:, :2] @ turn.T, self.stems[:, 2]]))


def joined(parts: list[FruitLabels]) -> FruitLabels:
    return FruitLabels(
        *(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(FruitLabels))
    )


@dataclass(frozen=True)
class Sample:
    frame: RgbdFrame
    fruit: FruitLabels | None = None
    labels: np.ndarray | None = None
    """For each pixel, a row of its data set's `allowed`."""
    clean: np.ndarray | None = None
    """The colour image without highlights."""
    owners: np.ndarray | None = None
    """For each pixel of a photo, 1 + the row of the fruit that it shows, or 0."""
    lures_xyxy: np.ndarray | None = None
    """In an image without fruit, what the detector took for one when training began."""

    def mapped(self, change: Callable[[np.ndarray, Callable[..., np.ndarray]], np.ndarray]) -> Sample:
        """With each image changed. `change` also gets the way of resizing that suits the image."""

        def each(image: np.ndarray | None) -> np.ndarray | None:
            return None if image is None else change(image, resize_color if image.ndim == 3 else resize_nearest)

        frame = RgbdFrame(change(self.frame.color, resize_color), each(self.frame.depth_m), name=self.frame.name)
        return Sample(frame, self.fruit, each(self.labels), each(self.clean), each(self.owners))

    def shrunk(self, scale: float) -> Sample:
        if scale >= 1:
            return self
        size = tuple(max(1, int(side * scale)) for side in self.frame.size)
        scales = np.tile(np.divide(size, self.frame.size), 2)
        fruit = self.fruit and replace(self.fruit, boxes_xyxy=self.fruit.boxes_xyxy * scales)
        return replace(self.mapped(lambda image, resize: resize(image, size)), fruit=fruit)

    @property
    def windows(self) -> list[tuple[slice, slice]]:
        """The rows and columns of each fruit's box."""
        boxes = [] if self.fruit is None else self.fruit.boxes_xyxy.tolist()
        return [np.s_[int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)] for x1, y1, x2, y2 in boxes]

    @property
    def nbytes(self) -> int:
        images = (self.frame.color, self.frame.depth_m, self.labels, self.clean, self.owners)
        return sum(image.nbytes for image in images if image is not None)


def mosaic(pieces: list[tuple[int, int, Sample]], size: tuple[int, int]) -> Sample:
    """One sample from several, each given with its left and top."""
    color, depth_m = np.zeros((*size[::-1], 3), np.uint8), np.zeros(size[::-1], np.float32)
    clean, labels = np.zeros_like(color), np.zeros(size[::-1], np.uint8)
    fruit = []
    for left, top, piece in pieces:
        width, height = piece.frame.size
        images = (piece.frame.color, piece.frame.depth_m, piece.clean, piece.labels)
        for canvas, image in zip((color, depth_m, clean, labels), images, strict=True):
            if image is not None:
                canvas[top : top + height, left : left + width] = image
        if piece.fruit is not None:
            fruit.append(replace(piece.fruit, boxes_xyxy=np.add(piece.fruit.boxes_xyxy, (left, top, left, top))))
    frame = RgbdFrame(color, depth_m, name=pieces[0][2].frame.name)
    return Sample(frame, joined(fruit) if fruit else None, labels, clean)

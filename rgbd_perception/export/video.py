"""Writes images as a video."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from rgbd_perception.errors import PerceptionError


class VideoFile:
    """The first image sets the size; later ones of another size are fitted to it."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate = path, rate
        self._writer: cv2.VideoWriter | None = None

    def add(self, image: np.ndarray) -> None:
        if self._writer is None:
            self._size = image.shape[1], image.shape[0]
            self._writer = cv2.VideoWriter(
                str(self._path.resolve()), cv2.VideoWriter.fourcc(*"mp4v"), self._rate, self._size
            )
            if not self._writer.isOpened():
                raise PerceptionError(f"{self._path} cannot be written")
        scale = min(self._size[0] / image.shape[1], self._size[1] / image.shape[0])
        fitted = image if image.shape[1::-1] == self._size else cv2.warpAffine(image, np.eye(2, 3) * scale, self._size)
        self._writer.write(cv2.cvtColor(fitted, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()

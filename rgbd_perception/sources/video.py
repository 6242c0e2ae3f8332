"""Frames of a video file."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path

import cv2

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame


class VideoSource:
    is_sequence = True
    length_is_exact = False

    def __init__(self, path: Path) -> None:
        self._path = str(path.resolve())
        capture = cv2.VideoCapture(self._path)
        self._count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self.rate = capture.get(cv2.CAP_PROP_FPS) if 0 < capture.get(cv2.CAP_PROP_FPS) < 1000 else None
        if not capture.grab():
            raise PerceptionError(f"{path} is not a bag, photo or video that can be read")

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[RgbdFrame]:
        capture = cv2.VideoCapture(self._path)
        for number in itertools.count():
            found, pixels = capture.read()
            if not found:
                return
            stamp_ns = round(capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
            yield RgbdFrame(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), stamp_ns=stamp_ns, name=f"{number:06d}")

"""Frames of a video file."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.sources.notes import Notes

RETRIES = 1000
"""OpenCV fails alike at a damaged frame and at the end. Only this many failures in a row are taken as the end."""
LENGTH_SLACK_S = 0.5
"""A file's stated length may be that of its sound, which can outlast the pictures."""
UNDECODED = -1
GAP_FRAMES = 2.5
"""A longer step from one frame to the next, in a video whose rate is otherwise steady, is a gap."""


class VideoSource(Notes):
    """Iterating goes on past damage, and notes it in `skipped`."""

    is_sequence = True
    length_is_exact = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        capture = self._open()
        self._count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self.rate = capture.get(cv2.CAP_PROP_FPS) if 0 < capture.get(cv2.CAP_PROP_FPS) < 1000 else None
        if not any(capture.grab() for _ in range(RETRIES)):
            raise PerceptionError(f"{path} is not a bag, photo or video that can be read")

    def _open(self) -> cv2.VideoCapture:
        return cv2.VideoCapture(str(self.path.resolve()))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[RgbdFrame]:
        capture, number, failures = self._open(), 0, 0
        times_s: list[float] = []
        while failures < RETRIES:
            found, pixels = capture.read()
            if not found:
                failures += 1
                continue
            times_s.append(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
            if failures:
                self.skip(f"{self.path} is damaged before {times_s[-1]:.2f} s, where {failures} frames cannot be read")
            number, failures = number + failures, 0
            color = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
            yield RgbdFrame(color, stamp_ns=round(times_s[-1] * 1e9), name=f"{number:06d}")
            number += 1
        if number < self._count and self._lacks_frames(times_s) and self._stored_frames() < self._count:
            self.skip(f"{self.path} is damaged or cut short: {len(times_s)} of its {self._count} frames can be read")

    def _lacks_frames(self, times_s: list[float]) -> bool:
        """FFmpeg passes over some damage without a word. But the stated count of frames may be only an estimate."""
        if not self.rate or len(times_s) < 2:
            return True
        steps_s = np.diff(times_s)
        period_s = float(np.median(steps_s))
        is_steady = np.mean(np.abs(steps_s / period_s - 1) < 0.1) > 0.9 if period_s else False
        # An AVI only counts its frames, so a hole in it shows as an early end. Its count is that of the pictures.
        slack_s = GAP_FRAMES * period_s if self.path.suffix.lower() == ".avi" else max(LENGTH_SLACK_S, period_s)
        ends_early = times_s[-1] + slack_s < (self._count - 1) / self.rate
        return bool(ends_early or (is_steady and steps_s.max() > GAP_FRAMES * period_s))

    def _stored_frames(self) -> int:
        """A video that was trimmed without being encoded again holds, and counts, frames that it does not show."""
        capture, count = self._open(), 0
        capture.set(cv2.CAP_PROP_FORMAT, UNDECODED)
        while (packet := capture.read()[1]) is not None and packet.any():
            count += 1
        return count

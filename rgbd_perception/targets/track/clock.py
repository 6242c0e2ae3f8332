"""Whether a frame follows the last one, and whether a track has been unseen for too long."""

from __future__ import annotations

from collections import deque

import numpy as np

from rgbd_perception.frame import RgbdFrame

COAST_NS, COAST_FRAMES = 500_000_000, 3
"""A track ends when it has been unseen for longer than both, so that it outlives a few frames of a slow camera."""
NOMINAL_PERIOD_NS = 10**9 // 30
"""Of frames that have no stamp."""


class Clock:
    def __init__(self) -> None:
        self.stamp_ns, self.frames = 0, 0
        self._periods_ns: deque[int] = deque(maxlen=5)
        self._view: object = None

    def elapsed_s(self, frame: RgbdFrame) -> float | None:
        """Since the last frame. None if time has gone back or leapt, or the view is new."""
        elapsed_ns = self._stamp_of(frame) - self.stamp_ns
        longest_ns = max(COAST_NS, COAST_FRAMES * max(self._periods_ns, default=elapsed_ns))
        follows = (frame.size, frame.frame_id) == self._view and 0 < elapsed_ns <= longest_ns
        return elapsed_ns / 1e9 if follows else None

    def tick(self, frame: RgbdFrame) -> None:
        stamp_ns = self._stamp_of(frame)
        if self.frames and stamp_ns > self.stamp_ns:
            self._periods_ns.append(stamp_ns - self.stamp_ns)
        self.stamp_ns, self.frames, self._view = stamp_ns, self.frames + 1, (frame.size, frame.frame_id)

    def too_old(self, stamps_ns: np.ndarray, frames: np.ndarray) -> np.ndarray:
        return (self.stamp_ns - stamps_ns > COAST_NS) & (self.frames - frames > COAST_FRAMES)

    def _stamp_of(self, frame: RgbdFrame) -> int:
        return self.stamp_ns + NOMINAL_PERIOD_NS if frame.stamp_ns is None else frame.stamp_ns

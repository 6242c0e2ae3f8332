"""The labelled 3D points that the canopy is judged from, gathered over the last few frames."""

from __future__ import annotations

import functools
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from rgbd_perception.frame import Camera, RgbdFrame

SAMPLES = 20_000
"""About how many pixels are read, whether from one frame or from several."""
INTERLACE = 3
"""The samples are split into 3 by 3 interlaced parts, and each frame renews one of them."""
PARTS = INTERLACE**2
MEMORY_NS = 300_000_000
RANGE_M = 4.5
"""A Kinect V2's. Further away a cell gets too few pixels, and stereo depth errs by more than a panicle's length."""


class _Part(NamedTuple):
    stamp_ns: int | None
    pose: np.ndarray
    points_m: np.ndarray
    """(3, N), in the optical frame."""
    labels: np.ndarray


def _window(camera: Camera, part: int) -> tuple[slice, slice]:
    step = INTERLACE * max(1, round(math.sqrt(camera.width * camera.height / SAMPLES)))
    top, left = (offset * step // INTERLACE for offset in divmod(part, INTERLACE))
    return np.s_[top::step, left::step]


@functools.lru_cache(2 * PARTS)
def _rays(camera: Camera, part: int) -> np.ndarray:
    rows, columns = _window(camera, part)
    pixels = np.stack(np.meshgrid(np.arange(camera.width)[columns], np.arange(camera.height)[rows]), axis=-1)
    return np.ascontiguousarray(camera.rays(pixels).reshape(-1, 3).T)


class RecentPoints:
    """Pooling frames steadies the canopy against noise, wind and shaking, and costs no more than reading one frame."""

    def __init__(self) -> None:
        self._parts: deque[_Part] = deque(maxlen=PARTS)
        self._turn = 0

    def update(self, mask: np.ndarray, frame: RgbdFrame, origin_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points as (3, N), from `origin_m` in the frame that `frame.pose` leads to, and their labels."""
        assert frame.camera is not None and frame.depth_m is not None and frame.pose is not None
        fixed_pose = frame.pose if frame.fixed_pose is None else frame.fixed_pose
        while self._parts and not _is_recent(self._parts[0].stamp_ns, frame.stamp_ns):
            self._parts.popleft()
        if self._parts and not _is_recent(self._parts[-1].stamp_ns, frame.stamp_ns):  # Time ran backwards.
            self._parts.clear()
        for _ in range(max(1, PARTS - len(self._parts))):
            self._turn = (self._turn + 1) % PARTS
            window = _window(frame.camera, self._turn)
            depth_m = frame.depth_m[window].ravel()
            measured = np.flatnonzero((depth_m > 0) & (depth_m <= RANGE_M))
            points_m = _rays(frame.camera, self._turn).take(measured, axis=1) * depth_m[measured]
            self._parts.append(_Part(frame.stamp_ns, fixed_pose, points_m, mask[window].ravel()[measured]))
        # Poses are chained in float64, and the origin taken off, before float32 meets coordinates as large as UTM's.
        poses = frame.pose @ np.linalg.inv(fixed_pose) @ np.array([part.pose for part in self._parts])
        poses[:, :3, 3] -= origin_m
        moved = [
            pose[:3, :3] @ part.points_m + pose[:3, 3:]
            for pose, part in zip(poses.astype(np.float32), self._parts, strict=True)
        ]
        return np.concatenate(moved, axis=1), np.concatenate([part.labels for part in self._parts])


def _is_recent(then_ns: int | None, now_ns: int | None) -> bool:
    return then_ns is not None and now_ns is not None and 0 < now_ns - then_ns <= MEMORY_NS

"""A small TF buffer, for bags and for ROS installations that lack tf2_ros."""

from __future__ import annotations

import bisect
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_perception.errors import PerceptionError
from rgbd_perception.messages.decoding import stamp_ns

KEPT_NS = 10 * 10**9
READ_AHEAD_NS = 10**9


def _numbers(transform: Any) -> np.ndarray:
    t, q = transform.translation, transform.rotation
    return np.array([t.x, t.y, t.z, q.x, q.y, q.z, q.w])


def _matrix(numbers: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_quat(numbers[3:]).as_matrix(), numbers[:3]
    return pose


def to_matrix(transform: Any) -> np.ndarray:
    """A geometry_msgs/Transform as 4x4."""
    return _matrix(_numbers(transform))


def ancestors(frame: str, parents: Mapping[str, str]) -> list[str]:
    """The frame itself, its parent, and so on up to the root."""
    chain = [frame.lstrip("/")]
    while chain[-1] in parents and parents[chain[-1]] not in chain:
        chain.append(parents[chain[-1]])
    return chain


@dataclass
class _Link:
    parent: str
    static: bool
    stamps_ns: list[int] = field(default_factory=list)
    values: list[np.ndarray] = field(default_factory=list)

    def at(self, stamp: int | None) -> np.ndarray | None:
        """Interpolated, never extrapolated: a guess at a moving wrist's pose is a wrong target."""
        if self.static or stamp is None:
            return _matrix(self.values[-1])
        index = bisect.bisect_left(self.stamps_ns, stamp)
        if self.stamps_ns[index : index + 1] == [stamp]:
            return _matrix(self.values[index])
        if not 0 < index < len(self.stamps_ns):
            return None
        (t0, t1), (before, after) = self.stamps_ns[index - 1 : index + 1], self.values[index - 1 : index + 1]
        share = (stamp - t0) / (t1 - t0)
        first, second = Rotation.from_quat(before[3:]), Rotation.from_quat(after[3:])
        turned = first * Rotation.from_rotvec(share * (first.inv() * second).as_rotvec())
        return _matrix(np.concatenate([before[:3] + share * (after[:3] - before[:3]), turned.as_quat()]))


class TransformBuffer:
    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}
        self._lock = threading.Lock()

    def add(self, transform: Any, static: bool) -> None:
        """Takes a geometry_msgs/TransformStamped. As in tf2, one that is not a valid pose is dropped."""
        numbers, stamp = _numbers(transform.transform), stamp_ns(transform)
        if not np.isfinite(numbers).all() or abs(np.linalg.norm(numbers[3:]) - 1) > 0.01:
            return
        child, parent = transform.child_frame_id.lstrip("/"), transform.header.frame_id.lstrip("/")
        with self._lock:
            link = self._links.get(child)
            if link is None or static or link.static or link.parent != parent or stamp < link.stamps_ns[0]:
                link = self._links[child] = _Link(parent, static)
            index = bisect.bisect_left(link.stamps_ns, stamp)
            end = index + (link.stamps_ns[index : index + 1] == [stamp])
            link.stamps_ns[index:end], link.values[index:end] = [stamp], [numbers]
            stale = bisect.bisect_left(link.stamps_ns, stamp - KEPT_NS)
            del link.stamps_ns[:stale], link.values[:stale]

    def parents(self) -> dict[str, str]:
        with self._lock:
            return {child: link.parent for child, link in self._links.items()}

    def _pose(self, chain: list[str], stamp: int | None) -> np.ndarray:
        pose = np.eye(4)
        for frame in chain:
            step = self._links[frame].at(stamp)
            if step is None:
                raise PerceptionError(f"TF has no pose of '{frame}' at the image's stamp")
            pose = step @ pose
        return pose

    def lookup(self, target: str, source: str, stamp: int | None) -> np.ndarray:
        """The 4x4 that takes points from `source` to `target`. Without a stamp it is the latest."""
        parents = self.parents()
        up, down = ancestors(source, parents), ancestors(target, parents)
        common = next((frame for frame in up if frame in down), None)
        if common is None:
            raise PerceptionError(f"TF does not connect '{source}' to '{target}'")
        with self._lock:
            common_from_source = self._pose(up[: up.index(common)], stamp)
            common_from_target = self._pose(down[: down.index(common)], stamp)
        return np.linalg.inv(common_from_target) @ common_from_source


class RecordedTransforms:
    """Hands out a bag's TF a little ahead of its images, so that both neighbours of an image's stamp are known."""

    def __init__(self, transforms: Iterator[tuple[Any, bool]]) -> None:
        self._transforms, self._reached_ns = transforms, -1

    def until(self, stamp: int) -> Iterator[tuple[Any, bool]]:
        while self._reached_ns < stamp + READ_AHEAD_NS and (item := next(self._transforms, None)):
            transform, static = item
            if not static:
                self._reached_ns = stamp_ns(transform)
            yield item


class RecordedTf:
    """A bag's TF, read only as far as it is asked for."""

    def __init__(self, transforms: Iterator[tuple[Any, bool]]) -> None:
        self._recorded, self._buffer = RecordedTransforms(transforms), TransformBuffer()

    def _read_until(self, stamp_ns: int) -> None:
        for transform, static in self._recorded.until(stamp_ns):
            self._buffer.add(transform, static)

    def parents(self, stamp_ns: int) -> Mapping[str, str]:
        self._read_until(stamp_ns)
        return self._buffer.parents()

    def lookup(self, target: str, source: str, stamp_ns: int | None, wait: bool = False) -> np.ndarray:
        self._read_until(stamp_ns or 0)
        return self._buffer.lookup(target, source, stamp_ns)

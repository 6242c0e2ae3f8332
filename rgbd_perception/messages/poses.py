"""Where the camera was, in each frame that the settings name, and which way its images' frame points."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.messages.transforms import ancestors
from rgbd_perception.settings import PerceptionSettings

BODY_FROM_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float)
"""REP 103: a body frame has x forward and z up, an optical frame z forward and y down."""
SAME_PLACE_M = 0.002
SAME_AXES_DEG = 15
"""An Azure Kinect's depth camera, from which its other frames hang, looks down by 6 degrees."""
LEVEL = np.sin(np.radians(20))
"""A unit axis that rises or falls by less than this is level."""
RISING = np.sin(np.radians(30))


class Tf(Protocol):
    """A robot's TF, live or from a bag."""

    def lookup(self, target: str, source: str, stamp_ns: int | None, wait: bool = False) -> np.ndarray:
        """The 4x4 from `source` to `target`, or PerceptionError. Without a stamp it is the latest."""

    def parents(self, stamp_ns: int) -> Mapping[str, str]:
        """The parent of each frame that is known by then."""


def wanted_frames(settings: PerceptionSettings) -> dict[str, str]:
    """The TF frame that each of an RgbdFrame's poses leads to."""
    names = {"pose": settings.target_frame, "fixed_pose": settings.fixed_frame, "reach_pose": settings.reach_frame}
    return {field: name for field, name in names.items() if name}


def known_pose(tf: Tf, target: str, source: str, stamp_ns: int | None = None) -> np.ndarray | None:
    """For the checks, which neither wait for TF nor fail without it."""
    try:
        return tf.lookup(target, source, stamp_ns)
    except PerceptionError:
        return None


def in_one_place(pose: np.ndarray | None) -> bool:
    return pose is not None and bool(np.linalg.norm(pose[:3, 3]) < SAME_PLACE_M)


def same_axes(pose: np.ndarray | None, other: np.ndarray) -> bool:
    if pose is None:
        return False
    cosine = (np.trace(pose[:3, :3].T @ other[:3, :3]) - 1) / 2
    return bool(cosine > np.cos(np.radians(SAME_AXES_DEG)))


def _named_optical(frame: str) -> bool:
    return "optical" in frame.lower()


def optical_pose(frame: str, stamp_ns: int, tf: Tf, frame_axes: str) -> np.ndarray:
    """From the camera's optical frame to the frame that its images are stamped with. Mostly the two are one.

    Gazebo stamps images with an x-forward link, while an Azure Kinect's `rgb_camera_link` is optical. So where the
    name does not say "optical", TF decides.
    """
    if _named_optical(frame) or frame_axes == "optical":
        return np.eye(4)
    if frame_axes == "body":
        return BODY_FROM_OPTICAL
    parents = tf.parents(stamp_ns)
    for twin in _optical_twins(frame, tf, parents):
        for axes in (np.eye(4), BODY_FROM_OPTICAL):
            if same_axes(twin, axes):
                return axes
    above = ancestors(frame, parents)[1:]
    # A driver turns its optical frame from its body frame, at most two links up.
    if any(same_axes(known_pose(tf, body, frame), BODY_FROM_OPTICAL) for body in above[:2]):
        return np.eye(4)
    if above and not _named_optical(above[-1]) and _stands_like_a_body(frame, known_pose(tf, above[-1], frame)):
        raise PerceptionError(
            f"images are stamped with the frame '{frame}', which TF shows with x forward, not z: stamp them with an "
            "optical frame, or set frame_axes to body if the camera looks along x, or to optical if along z"
        )
    return np.eye(4)


def _optical_twins(frame: str, tf: Tf, parents: Mapping[str, str]) -> Iterator[np.ndarray | None]:
    """The poses, in `frame`, of the optical frames that lie where it does."""
    poses = (known_pose(tf, frame, other) for other in parents if _named_optical(other))
    return filter(in_one_place, poses)


def _stands_like_a_body(frame: str, in_root: np.ndarray | None) -> bool:
    """The root of a TF tree has z up (REP 105). In it, an upright optical frame has y down, and a body frame y level.

    A body that looks steeply down stands like an optical frame on its side. Only then does the name decide.
    """
    if in_root is None:
        return False
    _, y_rise, z_rise = in_root[2, :3]
    named_as_link = "link" in frame.lower() or "::" in frame or frame.count("/") >= 2  # Gazebo: model/link/sensor.
    return bool(abs(y_rise) < LEVEL and z_rise > (-LEVEL if named_as_link else RISING))

"""Where the camera was, in each frame that the settings name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.settings import PerceptionSettings

Lookup = Callable[[str, str, int], np.ndarray]


def wanted_frames(settings: PerceptionSettings) -> dict[str, str]:
    """The TF frame that each of an RgbdFrame's poses leads to."""
    names = {"pose": settings.target_frame, "fixed_pose": settings.fixed_frame, "reach_pose": settings.reach_frame}
    return {field: name for field, name in names.items() if name}


def with_poses(frame: RgbdFrame, settings: PerceptionSettings, lookup: Lookup) -> RgbdFrame:
    if frame.blindness or not (wanted := wanted_frames(settings)):
        return frame
    try:
        poses = {name: lookup(name, frame.frame_id, frame.stamp_ns or 0) for name in set(wanted.values())}
    except PerceptionError as error:
        return replace(frame, fault=str(error))
    return replace(frame, **{field: poses[name] for field, name in wanted.items()})  # type: ignore[arg-type]

"""What `doctor` checks of a recording: the camera's input, whether fruit stand still, and the camera's mount."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from rgbd_perception.cli.common import progress
from rgbd_perception.errors import PerceptionError
from rgbd_perception.messages.transforms import ancestors
from rgbd_perception.pipeline import Pipeline
from rgbd_perception.ros.launching.mount_pose import pose_text
from rgbd_perception.settings import BODY_FRAME, LaunchSettings, PerceptionSettings, TopicSettings
from rgbd_perception.sources.bag.source import BagSource
from rgbd_perception.sources.recordings import Recording, open_recording
from rgbd_perception.targets.mount import View, estimate_mount
from rgbd_perception.targets.track import Tracker

MOST_FRAMES = 900
"""Half a minute at 30 Hz."""
STRAY_SHARE = 0.05
"""A healthy recording has a few frames without depth or TF, at its ends."""


def _find_mount(recording: Recording, settings: LaunchSettings) -> tuple[str, str]:
    """The camera's root frame and the frame that it is fixed to, from the settings or else the bag's static TF."""
    if not isinstance(recording, BagSource) or not (first := next(iter(recording), None)):
        return "", ""
    parents = {
        link.child_frame_id.lstrip("/"): link.header.frame_id.lstrip("/")
        for link, static in recording.transforms()
        if static
    }
    chain = ancestors(first.frame_id, parents)
    camera_frame = settings.camera_frame or next((name for name in chain if name.endswith(BODY_FRAME)), chain[0])
    return camera_frame, settings.mount_frame or parents.get(camera_frame, "")


class Examination:
    """Runs the detector over the recording once. Each check then says what was found, or raises."""

    def __init__(self, path: Path, given: LaunchSettings) -> None:
        topics = TopicSettings(**given.model_dump(include=set(TopicSettings.model_fields)))
        self._camera_frame, self._mount_frame = "", ""
        if given.fixed_frame:
            self._camera_frame, self._mount_frame = _find_mount(open_recording(path, topics), given)
        values = given.model_dump(include=set(PerceptionSettings.model_fields)) | {"crops": "tomato"}
        # With these names, each frame's `pose` leads to the mount and its `reach_pose` to the camera's root.
        frames = {"target_frame": self._mount_frame, "reach_frame": self._camera_frame} if self._mount_frame else {}
        self._settings = PerceptionSettings(**values | frames)
        self._blindness: list[str | None] = []
        self._faults: list[str | None] = []
        self._views: list[View] = []
        self._examine(open_recording(path, self._settings))

    def _examine(self, recording: Recording) -> None:
        pipeline, with_tf, without_tf = Pipeline(self._settings), Tracker(), Tracker()
        no_frames = self._settings.model_copy(update={"fixed_frame": "", "target_frame": "", "reach_frame": ""})
        for frame in progress(itertools.islice(recording, MOST_FRAMES), "Examining", min(len(recording), MOST_FRAMES)):
            pipeline.settings = self._settings
            self._blindness.append(frame.blindness)
            self._faults.append(pipeline.process(frame, with_tf if recording.is_sequence else None).fault)
            if frame.fixed_pose is not None and frame.stamp_ns is not None and not frame.blindness:
                pipeline.settings = no_frames  # The TF in doubt must have no say in which fruit is which.
                seen = pipeline.process(replace(frame, pose=None, fixed_pose=None, reach_pose=None), without_tf)
                assert seen.tomatoes is not None
                self._views.append(View(frame.stamp_ns, frame.fixed_pose, seen.tomatoes))
                self._optical_in_mount, self._optical_in_body = frame.pose, frame.reach_pose

    def check_input(self) -> str:
        _raise_commonest(self._blindness, "give no 3D results", STRAY_SHARE)
        return f"{self._blindness.count(None)} of {len(self._blindness)} frames can give 3D results"

    def check_targets(self) -> str:
        _raise_commonest(self._faults, "give no pick targets", 0)
        if not self._settings.fixed_frame:
            return "no fault; with --fixed-frame, TF and the mount are checked too"
        return f"no fruit was seen to move in {self._settings.fixed_frame}"

    def check_mount(self) -> str:
        estimate = estimate_mount(self._views)
        before_mm, after_mm = 1000 * estimate.scatter_before_m, 1000 * estimate.scatter_after_m
        lines = [f"fruit scatter by {before_mm:.1f} mm, and by {after_mm:.1f} mm with these corrections:"]
        if self._mount_frame:
            assert self._optical_in_mount is not None and self._optical_in_body is not None
            mount = self._optical_in_mount @ estimate.correction @ np.linalg.inv(self._optical_in_body)
            names = f"mount_frame:={self._mount_frame} camera_frame:={self._camera_frame}"
            lines.append(f'{names} mount_pose:="{pose_text(mount)}"')
        else:
            lines.append(f"the optical frame is at {pose_text(estimate.correction)} in the one that TF gives")
            lines.append("for a mount_pose, record /tf_static too, or give --mount-frame and --camera-frame")
        lines.append(f"time offset: add {1000 * estimate.time_offset_s:+.1f} ms to the images' stamps")
        lines.append(f"depth scale: multiply depth by {estimate.depth_scale:.3f}")
        lines += [f"this motion cannot show {part}, which is left as it was" for part in estimate.unobservable]
        return "\n".join(lines)


def _raise_commonest(faults: list[str | None], effect: str, tolerated_share: float) -> None:
    if not faults:
        raise PerceptionError("no frame of the recording could be read")
    counts = Counter(filter(None, faults))
    if counts.total() > tolerated_share * len(faults):
        raise PerceptionError(f"{counts.total()} of {len(faults)} frames {effect}: {counts.most_common(1)[0][0]}")

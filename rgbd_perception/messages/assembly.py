"""From a colour message and what came with it to a frame, live and from bags.

A frame gives right positions or none. Whatever makes 3D unsafe becomes its `fault`: the cause, then the fix.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import Camera, RgbdFrame
from rgbd_perception.messages.decoding import Unpack, decode_color, decode_depth, stamp_ns, unpack
from rgbd_perception.messages.gate import admit
from rgbd_perception.messages.lenses import decode_camera, is_rectified, other_lens
from rgbd_perception.messages.poses import Tf, in_one_place, known_pose, optical_pose, same_axes, wanted_frames
from rgbd_perception.messages.registration import register
from rgbd_perception.messages.repeats import Repeats
from rgbd_perception.settings import PerceptionSettings

USE_ALIGNED = "use the camera driver's depth that is aligned to colour"


def camera_info_topic(image_topic: str) -> str:
    """Where image_transport puts an image topic's calibration: beside it."""
    base = image_topic.removesuffix("/compressedDepth").removesuffix("/compressed")
    return "/".join([*base.split("/")[:-1], "camera_info"])


def frame_of(message: Any) -> str:
    """TF ignores the slash that ROS 1 put first."""
    return message.header.frame_id.lstrip("/")


class Assembler:
    """Give it a camera's frames in order.

    `topics` are those of colour and depth, after any remapping. With `in_image_frame`, results that have no
    target_frame are to be stamped with the image's frame, so they need its axes even where those are not optical.
    """

    def __init__(
        self,
        tf: Tf,
        settings: PerceptionSettings,
        topics: tuple[str, str],
        unpack: Unpack = unpack,
        in_image_frame: bool = False,
    ) -> None:
        self._tf, self._settings, self._unpack, self._in_image_frame = tf, settings, unpack, in_image_frame
        self._color_rectified = is_rectified(topics[0], is_color=True)
        self._depth_rectified = is_rectified(topics[1], is_color=False)
        self.repeats = Repeats(tf, settings.target_frame, settings.fixed_frame)

    def __call__(self, color: Any, depth: Any, info: Any, depth_info: Any) -> RgbdFrame:
        """All but `color` may be None. Only a bad colour image raises."""
        frame = RgbdFrame(decode_color(color, self._unpack), stamp_ns=stamp_ns(color), frame_id=color.header.frame_id)
        camera = None
        try:
            if info is not None:
                camera = self._camera(color, info, self._color_rectified)
            depth_m = None if depth is None else self._depth(color, depth, camera, info, depth_info)
        except PerceptionError as error:
            return replace(admit(frame, camera, None), fault=str(error))
        frame = admit(frame, camera, depth_m)
        if frame.blindness:
            return frame
        try:
            poses = self._poses(color)  # First, because this is what waits for TF.
        except PerceptionError as error:
            poses, frame = {}, replace(frame, fault=str(error))
        try:
            self.repeats.check(frame)
        except PerceptionError as error:
            # Depth that may be of another moment would mislead the networks too.
            return replace(frame, depth_m=None, fault=str(error))
        return replace(frame, **poses) if poses else frame

    def _camera(self, image: Any, info: Any, rectified: bool) -> Camera:
        named, meant = frame_of(info), frame_of(image)
        differ = named and meant and named != meant
        if differ and not in_one_place(known_pose(self._tf, meant, named, stamp_ns(image))):
            raise PerceptionError(
                f"the CameraInfo is for the frame '{named}' but its image is in '{meant}': set camera_info_topic to "
                "that image's own, or make the driver give both one frame_id"
            )
        return decode_camera(info, rectified)

    def _depth(self, color: Any, depth: Any, camera: Camera | None, info: Any, depth_info: Any) -> np.ndarray:
        """On the colour image's pixels, at any resolution."""
        depth_m = decode_depth(depth, self._unpack)
        size = depth_m.shape[1], depth_m.shape[0]
        if frame_of(depth) == frame_of(color):
            if camera and depth_info is not None and (lens := other_lens(info, depth_info, size)):
                raise PerceptionError(
                    f"depth has a focal length of {lens.fx * camera.width / lens.width:.0f} px and colour "
                    f"{camera.fx:.0f} px, or another centre, but both name one frame, so no transform is known: "
                    f"{USE_ALIGNED}"
                )
            return depth_m
        try:
            if camera is None or depth_info is None:
                raise PerceptionError(f"{'colour' if camera is None else 'depth'} has no CameraInfo")
            depth_camera = self._camera(depth, depth_info, self._depth_rectified)
            if depth_camera.fault or (depth_camera.width, depth_camera.height) != size:
                raise PerceptionError("its CameraInfo is for another size")
            between = self._tf.lookup(frame_of(color), frame_of(depth), stamp_ns(depth), wait=True)
            color_axes = self._optical_pose(color)
            depth_axes = color_axes if same_axes(between, np.eye(4)) else self._optical_pose(depth)
            pose = np.linalg.inv(color_axes) @ between @ depth_axes
        except PerceptionError as error:
            raise PerceptionError(
                f"depth is in the frame '{frame_of(depth)}' and colour in '{frame_of(color)}', and it cannot be "
                f"registered because {error}; mend that, or {USE_ALIGNED}"
            ) from None
        return register(depth_m, depth_camera, camera, pose)

    def _optical_pose(self, image: Any) -> np.ndarray:
        return optical_pose(frame_of(image), stamp_ns(image), self._tf, self._settings.frame_axes)

    def _poses(self, color: Any) -> dict[str, Any]:
        """RgbdFrame's pose fields."""
        wanted = wanted_frames(self._settings)
        if not wanted and not self._in_image_frame:
            return {}
        try:
            found = {
                name: self._tf.lookup(name, frame_of(color), stamp_ns(color), wait=True)
                for name in dict.fromkeys(wanted.values())
            }
        except PerceptionError as error:
            raise PerceptionError(
                f"{error}: check the frames' names, and that TF is published on the images' clock"
            ) from None
        optical = self._optical_pose(color)
        poses = {field: found[name] @ optical for field, name in wanted.items()}
        if self._in_image_frame and not np.array_equal(optical, np.eye(4)):
            poses.setdefault("pose", optical)
        return poses

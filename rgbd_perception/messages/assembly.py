"""From a colour message and what came with it to a frame. Whatever makes 3D unsafe is left out, with the reason."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame, resize_nearest
from rgbd_perception.messages.decoding import Unpack, decode_camera, decode_color, decode_depth, stamp_ns, unpack
from rgbd_perception.messages.registration import register

Lookup = Callable[[str, str, int], np.ndarray]
"""Gives the 4x4 to a frame from another at a stamp, or raises PerceptionError."""
USE_ALIGNED = "use the camera driver's depth that is aligned to colour"


def _is_rectified(topic: str) -> bool:
    """Nothing in a message says so. By image_proc's convention, the name of its topic does."""
    return bool(re.search(r"(^|[/_])rect($|[/_])", topic))


@dataclass(frozen=True)
class Assembler:
    lookup: Lookup
    color_topic: str = ""
    depth_topic: str = ""
    unpack: Unpack = unpack

    def __call__(self, color: Any, depth: Any, info: Any, depth_info: Any) -> tuple[RgbdFrame, str | None]:
        """The frame, and why it can give no 3D results, if so. Only a bad colour image raises."""
        frame = RgbdFrame(decode_color(color, self.unpack), stamp_ns=stamp_ns(color), frame_id=color.header.frame_id)
        try:
            if info is not None:
                frame = replace(frame, camera=decode_camera(info, _is_rectified(self.color_topic)))
            if depth is not None and depth.header.frame_id != frame.frame_id:
                frame = replace(frame, depth_m=self._registered(frame, depth, depth_info))
            elif depth is not None:
                if info is not None and depth_info is not None:
                    _check_same_lens(info, depth_info)
                frame = replace(frame, depth_m=_fitted(decode_depth(depth, self.unpack), frame.size))
        except PerceptionError as error:
            return frame, str(error)
        return frame, frame.blindness

    def _registered(self, frame: RgbdFrame, depth: Any, depth_info: Any) -> np.ndarray:
        source = depth.header.frame_id
        try:
            if frame.camera is None or depth_info is None:
                raise PerceptionError(f"{'colour' if frame.camera is None else 'depth'} has no CameraInfo")
            pose = self.lookup(frame.frame_id, source, stamp_ns(depth))
            camera, depth_m = (
                decode_camera(depth_info, _is_rectified(self.depth_topic)),
                decode_depth(depth, self.unpack),
            )
            if depth_m.shape != (camera.height, camera.width):
                raise PerceptionError("its CameraInfo is for another size")
        except PerceptionError as error:
            raise PerceptionError(
                f"depth is in the frame '{source}' and colour in '{frame.frame_id}', and it cannot be registered "
                f"because {error}: mend that, or {USE_ALIGNED}"
            ) from None
        return register(depth_m, camera, frame.camera, pose)


def _check_same_lens(info: Any, depth_info: Any) -> None:
    camera = decode_camera(info)
    depth_camera = decode_camera(depth_info).resized(camera.width, camera.height)
    if np.abs(camera.matrix - depth_camera.matrix).max() > 0.01 * camera.fx:
        raise PerceptionError(
            f"depth has a focal length of {depth_camera.fx:.0f} px and colour {camera.fx:.0f} px, or another centre, "
            f"but both name one frame, so no transform is known: {USE_ALIGNED}"
        )


def _fitted(depth_m: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Aligned depth may come at another resolution. One of another shape is left for RgbdFrame to refuse."""
    height, width = depth_m.shape
    same_shape = abs(width * size[1] / (height * size[0]) - 1) < 0.01
    return resize_nearest(depth_m, size) if same_shape and (width, height) != size else depth_m


def camera_info_topic(image_topic: str) -> str:
    """Where image_transport puts an image topic's calibration: beside it."""
    base = image_topic.removesuffix("/compressedDepth").removesuffix("/compressed")
    return "/".join([*base.split("/")[:-1], "camera_info"])

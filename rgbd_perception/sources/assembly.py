"""From a colour message and what came with it to a frame. Whatever makes 3D unsafe is left out, with the reason."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame, resize_nearest
from rgbd_perception.sources.decoding import Unpack, decode_camera, decode_color, decode_depth, stamp_ns, unpack


def assemble(
    color: Any, depth: Any, info: Any, depth_info: Any, color_topic: str = "", unpack: Unpack = unpack
) -> tuple[RgbdFrame, str | None]:
    """The frame, and why it can give no 3D results, if so. Only a bad colour image raises.

    Nothing in a message says whether it is rectified. By image_proc's convention, the name of its topic does.
    """
    frame = RgbdFrame(decode_color(color, unpack), stamp_ns=stamp_ns(color), frame_id=color.header.frame_id)
    try:
        if depth is not None:
            if depth.header.frame_id != frame.frame_id:
                raise PerceptionError(
                    f"depth is in the frame '{depth.header.frame_id}' and colour in '{frame.frame_id}': "
                    "use the camera driver's depth that is aligned to colour"
                )
            if info is not None and depth_info is not None:
                _check_same_lens(info, depth_info)
            frame = replace(frame, depth_m=_fitted(decode_depth(depth, unpack), frame.size))
        if info is not None:
            frame = replace(
                frame, camera=decode_camera(info, rectified=bool(re.search(r"(^|[/_])rect($|[/_])", color_topic)))
            )
    except PerceptionError as error:
        return frame, str(error)
    return frame, frame.blindness


def _check_same_lens(info: Any, depth_info: Any) -> None:
    camera = decode_camera(info)
    depth_camera = decode_camera(depth_info).resized(camera.width, camera.height)
    if np.abs(camera.matrix - depth_camera.matrix).max() > 0.01 * camera.fx:
        raise PerceptionError(
            f"depth has a focal length of {depth_camera.fx:.0f} px and colour {camera.fx:.0f} px, or another centre: "
            "use the camera driver's depth that is aligned to colour"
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

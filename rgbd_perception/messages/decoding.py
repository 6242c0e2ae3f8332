"""Pixels from sensor_msgs, whether rclpy or a bag reader made the message."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import from_millimetres
from rgbd_perception.image_files import check_size, decode_image
from rgbd_perception.messages.rvl import decode_rvl

MAX_SIDE = 4096
"""A message may hold as many pixels as a square of this side."""
# Encoding: channels, and OpenCV's conversion to RGB.
COLOR_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
}
DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}

COMPRESSED_DEPTH_HEADER = struct.Struct("<iff")
"""Of compressed_depth_image_transport: a format code, then A and B of the inverse depth A / z + B."""
RVL_SIZE = struct.Struct("<II")

Unpack = Callable[[Any], np.ndarray]
"""Turns a checked sensor_msgs/Image into an array, in the message's own encoding."""


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def encoding_of(message: Any) -> str:
    """Of an Image, or of the image that a CompressedImage was made from, where it says."""
    return message.encoding if hasattr(message, "encoding") else message.format.split(";")[0].strip()


def _layout(message: Any) -> tuple[np.dtype, int]:
    if message.encoding in DEPTH_ENCODINGS:
        return np.dtype((">" if message.is_bigendian else "<") + DEPTH_ENCODINGS[message.encoding]), 1
    return np.dtype(np.uint8), COLOR_ENCODINGS[message.encoding][0]


def pixel_bytes(message: Any) -> int:
    dtype, channels = _layout(message)
    return dtype.itemsize * channels


def _check(message: Any) -> None:
    size = f"{message.width}x{message.height}"
    check_size(message.width, message.height, MAX_SIDE, "an image")
    if message.step < message.width * pixel_bytes(message) or len(message.data) < message.step * message.height:
        raise PerceptionError(f"a {size} {message.encoding} image has too few bytes for its size and step")
    if COLOR_ENCODINGS.get(message.encoding, (1,))[0] == 2 and message.width % 2:
        raise PerceptionError(f"a {message.encoding} image cannot have the odd width {message.width}")


def unpack(message: Any) -> np.ndarray:
    dtype, channels = _layout(message)
    strides = (message.step, channels * dtype.itemsize, dtype.itemsize)
    pixels = np.ndarray((message.height, message.width, channels), dtype, message.data, strides=strides)
    return np.ascontiguousarray(pixels[..., 0] if channels == 1 else pixels, dtype.newbyteorder("="))


def decode_color(message: Any, unpack: Unpack = unpack) -> np.ndarray:
    if hasattr(message, "format"):
        # image_transport names the payload's channel order last. Without that it is OpenCV's own.
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        pixels = decode_image(bytes(message.data), flags, "a compressed image", MAX_SIDE)
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if message.format.strip().endswith("compressed rgb8") else pixels
    if message.encoding not in COLOR_ENCODINGS:
        raise PerceptionError(f"colour encoding '{message.encoding}' is not one of {', '.join(COLOR_ENCODINGS)}")
    _check(message)
    conversion = COLOR_ENCODINGS[message.encoding][1]
    return unpack(message) if conversion is None else cv2.cvtColor(unpack(message), conversion)


def decode_depth(message: Any, unpack: Unpack = unpack) -> np.ndarray:
    """Metres. Integers are millimetres and floats are metres (REP 118), so there is no scale to set."""
    if hasattr(message, "format"):
        pixels = _decompress_depth(message)
    elif message.encoding in DEPTH_ENCODINGS:
        _check(message)
        pixels = unpack(message)
    else:
        raise PerceptionError(f"depth encoding '{message.encoding}' is not one of {', '.join(DEPTH_ENCODINGS)}")
    # Floats are rounded to millimetres, so that one scene gives the same results in either form.
    with np.errstate(over="ignore", invalid="ignore"):
        return from_millimetres(pixels if pixels.dtype == np.uint16 else np.rint(pixels * 1000))


def _decompress_depth(message: Any) -> np.ndarray:
    data, has_header = bytes(message.data), "compressedDepth" in message.format
    payload = data[COMPRESSED_DEPTH_HEADER.size :] if has_header else data
    if message.format.strip().endswith("rvl"):
        try:
            width, height = RVL_SIZE.unpack_from(payload)
            check_size(width, height, MAX_SIDE, "a compressed depth image")
            pixels = decode_rvl(payload[RVL_SIZE.size :], width * height).reshape(height, width)
        except (ValueError, struct.error) as error:
            raise PerceptionError(f"a compressed depth image is damaged: {error}") from None
    else:
        pixels = decode_image(payload, cv2.IMREAD_UNCHANGED, "a compressed depth image", MAX_SIDE)
    if pixels.dtype != np.uint16 or pixels.ndim != 2:
        raise PerceptionError(f"depth in the format '{message.format}' does not hold one 16-bit channel")
    if has_header and encoding_of(message) == "32FC1":  # Stored as inverse depth.
        _, scale, offset = COMPRESSED_DEPTH_HEADER.unpack_from(data)
        return np.divide(scale, pixels - np.float32(offset), out=np.zeros(pixels.shape, np.float32), where=pixels > 0)
    return pixels

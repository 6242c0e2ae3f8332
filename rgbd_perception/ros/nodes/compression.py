"""Images in image_transport's `compressed` and `compressedDepth` formats, for a camera on another computer."""

from __future__ import annotations

import array

import cv2
from sensor_msgs.msg import CompressedImage, Image

from rgbd_perception.messages.decoding import unpack

JPEG_QUALITY = 95
"""image_transport's own default."""
DEPTH_HEADER = bytes(12)
"""compressedDepth begins with a format number and two quantization terms, all unused for 16UC1."""


def compress_color(image: Image) -> CompressedImage:
    bgr = cv2.cvtColor(unpack(image), cv2.COLOR_RGB2BGR)
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
    return CompressedImage(header=image.header, format="rgb8; jpeg compressed bgr8", data=array.array("B", jpeg))


def compress_depth(image: Image) -> CompressedImage:
    """Lossless. A format that names no codec means PNG, in every distribution."""
    png = DEPTH_HEADER + cv2.imencode(".png", unpack(image))[1].tobytes()
    return CompressedImage(header=image.header, format="16UC1; compressedDepth", data=array.array("B", png))

import struct
from dataclasses import replace
from types import SimpleNamespace as Fields

import cv2
import numpy as np
import pytest
from helpers import CAMERA, image_message, info_message

from rgbd_perception.errors import PerceptionError
from rgbd_perception.sources.assembly import assemble
from rgbd_perception.sources.decoding import decode_camera, decode_color, decode_depth

COLOR = image_message(np.zeros((540, 960, 3), np.uint8), "rgb8")
DEPTH_MM = np.full((540, 960), 1000, np.uint16)


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def test_compressed_colour():
    rgb = np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype=np.uint8)
    for name in ("rgb8; png compressed bgr8", "bgr8; png compressed bgr8", "png"):
        assert np.array_equal(decode_color(Fields(format=name, data=png(rgb[..., ::-1]))), rgb)


def test_compressed_depth():
    depth_mm = np.array([[0, 500, 1000, 4500]], np.uint16)
    inverse = np.array([[0, *(10100 / (depth_mm[0, 1:] / 1000) - 1009)]]).astype(np.uint16)
    for name, data in [
        ("16UC1; compressedDepth png", bytes(12) + png(depth_mm)),
        ("16UC1; compressedDepth", bytes(12) + png(depth_mm)),
        ("16UC1; png compressed ", png(depth_mm)),
        ("32FC1; compressedDepth png", struct.pack("<iff", 0, 10100, -1009) + png(inverse)),
    ]:
        np.testing.assert_allclose(decode_depth(Fields(format=name, data=data)), [[0, 0.5, 1, 4.5]], atol=0.002)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encoding": "bayer_rggb8"}, "bayer_rggb8"),
        ({"data": b"abc"}, "too few bytes"),
        ({"step": 5}, "too few bytes"),
        ({"width": 0}, "outside the limit"),
        ({"width": 10**5, "height": 10**5}, "outside the limit"),
        ({"format": "jpeg", "data": b""}, "not a readable image"),
    ],
)
def test_bad_colour_is_refused(changes, message):
    with pytest.raises(PerceptionError, match=message):
        decode_color(Fields(**vars(COLOR) | changes))


def test_binning_and_region_of_interest():
    camera = decode_camera(info_message(binning=2, roi=(100, 40, 400, 300)))
    assert (camera.width, camera.height, camera.fx, camera.cx, camera.cy) == (200, 150, 270, 189.75, 114.75)


@pytest.mark.parametrize(
    ("depth", "info", "depth_info", "reason"),
    [
        (image_message(DEPTH_MM, "16UC1"), info_message(), info_message(), None),
        (image_message(DEPTH_MM[::2, ::2], "16UC1"), info_message(), info_message(CAMERA.resized(480, 270)), None),
        (None, info_message(), None, "no depth image"),
        (image_message(0 * DEPTH_MM, "16UC1"), info_message(), None, "empty"),
        (image_message(DEPTH_MM, "16UC1"), None, None, "no camera calibration"),
        (image_message(DEPTH_MM, "16UC1", frame_id="ir"), info_message(), None, "in the frame 'ir'"),
        (image_message(DEPTH_MM, "16UC1"), info_message(), info_message(replace(CAMERA, fx=390)), "focal length"),
        (image_message(DEPTH_MM[:424, :512], "16UC1"), info_message(), None, "must be aligned"),
        (image_message(DEPTH_MM, "16UC1"), info_message(CAMERA.resized(640, 480)), None, "calibration is for"),
        (image_message(DEPTH_MM, "rgb8"), info_message(), None, "depth encoding"),
    ],
)
def test_3d_is_refused_with_its_reason(depth, info, depth_info, reason):
    frame, blindness = assemble(COLOR, depth, info, depth_info)
    assert (frame.blindness is None) == (blindness is None) == (reason is None)
    assert reason is None or reason in blindness


@pytest.mark.parametrize(
    ("topic", "fx", "distorted"),
    [
        ("/direct/image_raw", 540, True),
        ("/rgb/image_rect_color", 500, False),
        ("/hd/image_color_rect/compressed", 500, False),
    ],
)
def test_a_rectified_topic_uses_the_projection_matrix(topic, fx, distorted):
    info = info_message(replace(CAMERA, distortion=(0.1, 0, 0, 0, 0)))
    camera = assemble(COLOR, None, info, None, topic)[0].camera
    assert (camera.fx, any(camera.distortion)) == (fx, distorted)

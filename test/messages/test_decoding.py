import itertools
import struct
from types import SimpleNamespace as Fields

import cv2
import numpy as np
import pytest
from helpers import image_message

from rgbd_perception.errors import PerceptionError
from rgbd_perception.messages.decoding import decode_color, decode_depth

COLOR = image_message(np.zeros((540, 960, 3), np.uint8), "rgb8")


def rvl(pixels):
    """The encoder, a number at a time."""
    nibbles, last, flat = [], 0, pixels.ravel().tolist()

    def put(number):
        while number >= 8:
            nibbles.append(number & 7 | 8)
            number >>= 3
        nibbles.append(number)

    while flat:
        zeros = len(list(itertools.takewhile(lambda value: not value, flat)))
        values = list(itertools.takewhile(bool, flat[zeros:]))
        put(zeros), put(len(values))
        for value in values:
            step, last = value - last, value
            put(step << 1 ^ step >> 31)
        del flat[: zeros + len(values)]
    digits = "".join(f"{nibble:x}" for nibble in nibbles) + "0" * (-len(nibbles) % 8)
    words = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", *pixels.shape[::-1], *words)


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
        ("16UC1; tiff compressed", cv2.imencode(".tiff", depth_mm)[1].tobytes()),
        ("16UC1; compressedDepth rvl", bytes(12) + rvl(depth_mm)),
        ("32FC1; compressedDepth rvl", struct.pack("<iff", 0, 10100, -1009) + rvl(inverse)),
        ("32FC1; compressedDepth png", struct.pack("<iff", 0, 10100, -1009) + png(inverse)),
    ]:
        np.testing.assert_allclose(decode_depth(Fields(format=name, data=data)), [[0, 0.5, 1, 4.5]], atol=0.002)


def test_rvl_against_a_worked_word():
    """One zero; two values; +5 as zigzag 10, in the nibbles a and 1; -1 as zigzag 1."""
    data = bytes(12) + struct.pack("<III", 3, 1, 0x12A11000)
    np.testing.assert_allclose(
        decode_depth(Fields(format="16UC1; compressedDepth rvl", data=data)), [[0, 0.005, 0.004]]
    )


@pytest.mark.parametrize("seed", range(20))
def test_rvl_round_trips_and_refuses_a_stream_cut_short(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(3, 20, 2)
    depth_mm = rng.integers(2**16, size=shape, dtype=np.uint16) * (rng.uniform(size=shape) < seed / 19)
    message = Fields(format="16UC1; compressedDepth rvl", data=bytes(12) + rvl(depth_mm))
    np.testing.assert_allclose(decode_depth(message), depth_mm / 1000, rtol=1e-6)
    message.data = message.data[: rng.integers(len(message.data) - 4)]
    with pytest.raises(PerceptionError, match="damaged"):
        decode_depth(message)


def test_a_huge_compressed_image_is_refused_from_its_header(monkeypatch):
    huge = png(np.zeros((4097, 4096), np.uint8))
    assert decode_color(Fields(format="png", data=png(np.zeros((2160, 4096), np.uint8)))).shape == (2160, 4096, 3)
    monkeypatch.setattr(cv2, "imdecode", None)
    for decode, name, data in [
        (decode_color, "png", huge),
        (decode_depth, "16UC1; compressedDepth png", bytes(12) + huge),
        (decode_depth, "16UC1; compressedDepth rvl", bytes(12) + struct.pack("<II", 60000, 60000)),
    ]:
        with pytest.raises(PerceptionError, match="outside the limit"):
            decode(Fields(format=name, data=data))


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_an_image_cut_short_is_refused(suffix):
    data = cv2.imencode(suffix, np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8))[1]
    with pytest.raises(PerceptionError, match="not a readable image"):
        decode_color(Fields(format=suffix, data=data[: len(data) // 2]))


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
